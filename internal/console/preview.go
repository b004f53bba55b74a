package console

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"golang.org/x/sync/errgroup"

	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/source"
	"operon.dev/operon/internal/manager/packageapi"
)

// Preview is a catalog that is shown with no cluster.
type Preview struct {
	name    string
	catalog *catalog.Catalog
	// tried is the bundle whose forms were opened last. Each input in a form needs it again.
	tried atomic.Pointer[bundle.Bundle]
}

// previewSource stands where a cluster has a CatalogSource.
var previewSource = &v1alpha1.CatalogSource{Namespace: "local", Name: "preview"}

// LoadPreview reads a catalog or a bundle, from wherever the loader can.
func LoadPreview(ctx context.Context, loader source.Loader, ref string) (*Preview, error) {
	loader.Snapshot = true // Authors edit the files while they look.
	c, err := loader.CatalogOrBundle(ctx, ref)
	return &Preview{name: ref, catalog: c}, err
}

func (p *Preview) listing(name string) packageapi.Listing {
	return packageapi.Listing{Source: previewSource, Package: p.catalog.Package(name)}
}

func (p *Preview) unpack(record *catalog.Bundle) (*bundle.Bundle, error) {
	if b := p.tried.Load(); b != nil && b.Package == record.Package && b.Name() == record.Name {
		return b, nil
	}
	b, err := record.Unpack()
	p.tried.Store(b)
	return b, err
}

// packages returns what a cluster would list, and names those that it would leave out.
func (p *Preview) packages() (packages []admin.Package, problems []string) {
	packages = make([]admin.Package, len(p.catalog.Packages))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, pkg := range p.catalog.Packages {
		group.Go(func() error {
			if m := p.listing(pkg.Name).Manifest(""); m != nil {
				packages[i] = admin.PackageOf(m)
			}
			return nil
		})
	}
	_ = group.Wait()
	for i, pkg := range p.catalog.Packages {
		if packages[i].Manifest == nil {
			problems = append(problems, fmt.Sprintf("package %s is left out, since none of its channels has a readable head; 'operon catalog validate' says why", pkg.Name))
		}
	}
	return slices.DeleteFunc(packages, func(p admin.Package) bool { return p.Manifest == nil }), problems
}
