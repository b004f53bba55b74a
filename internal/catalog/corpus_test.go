package catalog_test

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/catalogtest"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/testenv"
)

func TestCorpusBundlesRenderAsOpmDid(t *testing.T) {
	reference := catalogtest.Read(t, testenv.Corpus(t, "reference", "catalog"))
	dirs, err := filepath.Glob(testenv.Corpus(t, "bundles", "*", "*", "metadata"))
	must(t, err)
	var mu sync.Mutex
	outcomes := map[string]int{}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, dir := range dirs {
		group.Go(func() error {
			b, err := bundle.ReadDir(filepath.Dir(dir))
			if err != nil {
				return err
			}
			want := reference.Package(b.Package).Bundle(b.Name())
			if want == nil {
				return nil
			}
			got, err := catalog.Render(b, want.Image)
			if err != nil {
				return err
			}
			outcome := compareRecords(got, want)
			if outcome != "equal" {
				b.Objects = slices.CompactFunc(b.Objects, func(a, b manifest.Object) bool { return a.Source.File == b.Source.File })
				if got, err = catalog.Render(b, want.Image); err == nil && compareRecords(got, want) == "equal" {
					outcome = laterDocuments
				}
			}
			mu.Lock()
			defer mu.Unlock()
			outcomes[outcome]++
			return nil
		})
	}
	must(t, group.Wait())
	if diff := cmp.Diff(map[string]int{"equal": 967, laterDocuments: 1}, outcomes); diff != "" {
		t.Error(diff)
	}
}

const laterDocuments = "equal but for a defect: opm drops all documents of a file after the first"

func compareRecords(got, want *catalog.Bundle) (outcome string) {
	switch {
	case !slices.Equal(got.RelatedImages, want.RelatedImages):
		return want.Name + ": related images differ"
	case !slices.EqualFunc(got.Properties, want.Properties, func(a, b catalog.Property) bool { return a.Type == b.Type && a.Value.Equal(b.Value) }):
		return want.Name + ": properties differ"
	}
	return "equal"
}

func TestCorpusMigratesAsOpmDid(t *testing.T) {
	migrated := catalogtest.Read(t, testenv.Corpus(t, "reference", "catalog"))
	must(t, migrated.Validate())
	must(t, migrated.UseCSVMetadata())
	for name, format := range map[string]catalog.Format{"catalog-meta": catalog.JSON, "catalog-yaml": catalog.YAML} {
		dir := testenv.Corpus(t, "reference", name)
		reference := catalogtest.Read(t, dir)
		must(t, reference.Validate())
		if len(reference.Packages) != 189 {
			t.Fatalf("%s has %d packages", name, len(reference.Packages))
		}
		files, err := migrated.Files(format)
		must(t, err)
		for file, got := range files {
			want, err := os.ReadFile(filepath.Join(dir, file))
			if must(t, err); !bytes.Equal(got, want) {
				t.Errorf("%s/%s: %.600s", name, file, cmp.Diff(string(want), string(got)))
			}
		}
	}
}

func TestCorpusCatalogTakesAFewMegabytes(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // The second empties the pools.
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	img, err := catalogtest.Read(t, testenv.Corpus(t, "reference", "catalog")).Image()
	must(t, err)
	before := heap()
	c, err := catalog.FromImage(img)
	must(t, err)
	held := heap() - before
	t.Logf("%d packages take %d kB", len(c.Packages), held>>10)
	if held > 4<<20 {
		t.Error("that is more than 4 MB")
	}
	runtime.KeepAlive(img)
	runtime.KeepAlive(c)
}

// Every way to drop one version of a real package leaves it valid, and makes no new dead end.
func TestCorpusSurvivesRemovingAnyVersion(t *testing.T) {
	for _, p := range catalogtest.Read(t, testenv.Corpus(t, "reference", "catalog-meta")).Packages {
		for _, b := range p.Bundles {
			b.Properties = slices.DeleteFunc(b.Properties, catalog.Property.IsContent)
		}
		for _, b := range p.Bundles {
			c := catalog.New(p)
			if _, err := c.Remove(catalog.Selector{Package: p.Name, Bundles: []string{b.Name}}); err != nil {
				t.Errorf("without %s: %v", b.Name, err)
			} else if left := c.Package(p.Name); left != nil && deadEnds(left) > deadEnds(p) {
				t.Errorf("without %s: %v", b.Name, catalogtest.Channels(left))
			}
		}
	}
}

func deadEnds(p *catalog.Package) (n int) {
	for _, ch := range p.Channels {
		dead, _ := p.DeadEnds(ch)
		n += len(dead)
	}
	return n
}
