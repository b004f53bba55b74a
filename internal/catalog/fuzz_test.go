package catalog_test

import (
	"testing"
	"testing/fstest"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/catalogtest"
)

func FuzzRead(f *testing.F) {
	red := catalogtest.Package("red", "stable: 1.0.0; 1.1.0 replaces=1.0.0 skips=1.0.1 range=<1.1.0")
	for _, format := range []catalog.Format{catalog.JSON, catalog.YAML} {
		f.Add(catalogtest.Text(f, red, format), "*.md\n!/a/**/[bc].json\n", "red/stable@>=1.0.0")
	}
	f.Fuzz(func(t *testing.T, text, ignore, selector string) {
		c, err := catalog.Read(fstest.MapFS{"a/b.json": {Data: []byte(text)}, catalog.IgnoreFile: {Data: []byte(ignore)}})
		if err != nil {
			return
		}
		written := catalogtest.Text(t, c, catalog.JSON)
		again, err := catalog.Parse("again", []byte(written))
		if err != nil {
			t.Fatalf("%v\n%s", err, written)
		}
		if got := catalogtest.Text(t, again, catalog.JSON); got != written {
			t.Errorf("written twice, %s became %s", written, got)
		}
		_, _ = c.Check()
		if chosen, err := catalog.ParseSelector(selector); err == nil {
			_, _ = c.Remove(chosen)
		}
	})
}
