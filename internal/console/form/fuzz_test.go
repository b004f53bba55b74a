package form_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"operon.dev/operon/internal/console/form"
)

// An edit keeps the text around it, and must still say just what was entered.
func FuzzEdit(f *testing.F) {
	f.Add("# Mine\nkind: A\nspec:\n  size: 1 # one\n  list: [a, {b: c}]\n  text: |\n    x\n", "kind: A\nspec: {size: 2, list: [a], other: 'yes'}")
	f.Fuzz(func(t *testing.T, before, after string) {
		document, err := form.Parse(before)
		wanted, wantedErr := form.Parse(after)
		if err != nil || wantedErr != nil {
			return
		}
		got, err := form.Parse(document.With(wanted.Object).Text)
		if diff := cmp.Diff(wanted.Object, got.Object); err != nil || diff != "" {
			t.Errorf("%v: %s", err, diff)
		}
	})
}
