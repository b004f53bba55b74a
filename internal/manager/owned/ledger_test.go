package owned

import (
	"testing"
	"testing/synctest"
	"time"

	"operon.dev/operon/internal/install"
)

func TestTheLedgerForgetsWhatStaysDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l ledger
		gone, back := NewRef(install.RoleKind, "here", "gone"), NewRef(install.RoleKind, "here", "back")
		for _, ref := range []Ref{gone, back} {
			object := ref.Metadata()
			object.UID = "first"
			l.record(ref, "hash", object, true)
			l.deleted(ref, object.UID)
		}
		l.record(back, "hash", back.Metadata(), true)
		time.Sleep(repairMemory)
		synctest.Wait()
		if l.get(gone) != (entry{}) || l.get(back).repairs != 2 {
			t.Errorf("the ledger holds %+v and %+v", l.get(gone), l.get(back))
		}
	})
}
