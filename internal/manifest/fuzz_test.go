package manifest_test

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"operon.dev/operon/internal/manifest"
)

func FuzzParse(f *testing.F) {
	for _, seed := range []string{clean, "\ufeff%YAML 1.1\r\n---\r\nkind: A\r\n...\r\n", `{"kind": "List", "items": [{"kind": "A"}]} {"kind": "B"}`, "kind: &a A\nb: {<<: {c: *a}}"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		objects, err := manifest.Parse("f.yaml", data)
		if err != nil {
			if !errors.As(err, new(*manifest.Error)) {
				t.Fatalf("the error names no file: %v", err)
			}
			return
		}
		locator := manifest.NewLocator(data)
		for _, object := range objects {
			locator.Find(object.Source, "spec.items[0].name")
		}
		written, err := manifest.Marshal(objects...)
		if err != nil {
			return
		}
		if diff := cmp.Diff(len(objects), len(contents(t, string(written)))); diff != "" {
			t.Errorf("written and read again, the number of objects differs: %s", diff)
		}
	})
}
