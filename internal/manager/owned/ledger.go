package owned

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/install"
)

const (
	// freeRepairs in a row are made at once. Further ones mean a fight with another controller, and slow down.
	freeRepairs = 5
	longestWait = 5 * time.Minute
	// repairMemory is how long after a repair the next still counts as one in a row.
	repairMemory = 2 * longestWait
)

// ledger remembers how each object looked after it was last applied. That tells an edit from metadata alone, and lets
// a reconcile that has nothing to do send no request. It starts empty, so a new leader applies everything once.
type ledger struct {
	mu      sync.Mutex
	entries map[Ref]entry
}

type entry struct {
	hash            string
	uid             types.UID
	resourceVersion string
	generation      int64
	// labels is a hash of a Deployment's, which its generation does not count.
	labels string

	repairs    int
	repairedAt time.Time
}

func (l *ledger) get(ref Ref) entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.entries[ref]
}

// record notes an object as applied. Repaired says that this undid someone's change.
func (l *ledger) record(ref Ref, hash string, object client.Object, repaired bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.entries[ref]
	if e.hash != hash || time.Since(e.repairedAt) > repairMemory {
		e.repairs = 0
	}
	if repaired {
		e.repairs, e.repairedAt = e.repairs+1, time.Now()
	}
	e.hash, e.uid, e.resourceVersion, e.generation = hash, object.GetUID(), object.GetResourceVersion(), object.GetGeneration()
	if ref.GVK() == install.DeploymentKind {
		e.labels = install.Hash(object.GetLabels())
	}
	if l.entries == nil {
		l.entries = map[Ref]entry{}
	}
	l.entries[ref] = e
}

// deleted forgets an object: at once, or if it may be fought over, when its repairs no longer count.
func (l *ledger) deleted(ref Ref, uid types.UID) {
	forget := func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.entries[ref].uid == uid {
			delete(l.entries, ref)
		}
	}
	if e := l.get(ref); e.repairs == 0 {
		forget()
	} else {
		time.AfterFunc(time.Until(e.repairedAt.Add(repairMemory)), forget)
	}
}

// untouched reports whether no one has changed the object since it was applied.
func (e entry) untouched(ref Ref, object client.Object) bool {
	if ref.GVK() == install.DeploymentKind {
		// Its status changes all the time.
		return e.uid == object.GetUID() && e.generation == object.GetGeneration() && e.labels == install.Hash(object.GetLabels())
	}
	return e.resourceVersion == object.GetResourceVersion()
}

// wait returns how long the next repair must be put off.
func (e entry) wait() time.Duration {
	if e.repairs < freeRepairs {
		return 0
	}
	return max(0, time.Until(e.repairedAt.Add(min(time.Second<<min(e.repairs-freeRepairs, 10), longestWait))))
}

// older reports whether resource version a is known to precede b.
func older(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}
