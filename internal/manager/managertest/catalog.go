package managertest

import (
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/api/meta"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/manager/catalogsource"
)

// Catalog is a catalog that a test builds up, and the CatalogSource that serves it.
type Catalog struct {
	// Catalog may be edited directly before Serve or Push.
	*catalog.Catalog
	Name string
	n    *Namespace
}

// Catalog returns the namespace's catalog of that name, which starts out empty and without a CatalogSource.
func (n *Namespace) Catalog(name string) *Catalog {
	if n.catalogs[name] == nil {
		n.catalogs[name] = &Catalog{catalog.New(), name, n}
	}
	return n.catalogs[name]
}

// Publish adds bundles to the catalog that Subscribe uses, and waits until the manager has it.
func (n *Namespace) Publish(bundles ...*bundle.Bundle) {
	n.T.Helper()
	n.Catalog(CatalogName).Add(bundles...).Serve()
}

// BundleImage returns where PushBundle puts a bundle.
func (n *Namespace) BundleImage(b *bundle.Bundle) string {
	return n.Registry + "/" + n.Name + "/" + b.Package + ":v" + strings.ReplaceAll(b.Version().String(), "+", "_")
}

// PushBundle pushes a bundle's image, and returns its reference by digest.
func (n *Namespace) PushBundle(b *bundle.Bundle) string {
	n.T.Helper()
	img, err := b.Image()
	n.Must(err)
	return n.Push(n.BundleImage(b), img)
}

// Push sends an image to a registry that needs no login, and returns its reference by digest.
func (n *Namespace) Push(ref string, artifact image.Artifact) string {
	n.T.Helper()
	pinned, err := image.NewClient(image.Options{}).Push(n.T.Context(), ref, artifact)
	n.Must(err)
	return pinned
}

// Add pushes bundles and lists them.
func (c *Catalog) Add(bundles ...*bundle.Bundle) *Catalog {
	c.n.T.Helper()
	for _, b := range bundles {
		c.n.PushBundle(b)
		c.List(b, c.n.BundleImage(b))
	}
	return c
}

// List adds a bundle under an image that need not exist. With none, its manifests go into the catalog.
// A bundle whose own edges would leave its channel unsound is linked by version.
func (c *Catalog) List(b *bundle.Bundle, imageRef string) *Catalog {
	c.n.T.Helper()
	addition, err := catalog.Describe(b, imageRef)
	c.n.Must(err)
	_, err = c.AddWith(catalog.AddOptions{Overwrite: true}, addition)
	c.n.Must(err)
	return c
}

// Tag is where Push puts the catalog.
func (c *Catalog) Tag() string { return c.n.Registry + "/" + c.n.Name + "/" + c.Name + "-index:latest" }

// Push pushes the catalog's image, and returns its reference by digest.
func (c *Catalog) Push() string {
	c.n.T.Helper()
	img, err := c.Image()
	c.n.Must(err)
	return c.n.Push(c.Tag(), img)
}

// Serve pushes the catalog, points its CatalogSource at that digest, and waits until it is READY.
func (c *Catalog) Serve(edits ...func(*v1alpha1.CatalogSource)) *v1alpha1.CatalogSource {
	c.n.T.Helper()
	pinned := c.Push()
	point := func(source *v1alpha1.CatalogSource) {
		source.Spec.SourceType, source.Spec.Image = v1alpha1.SourceTypeGrpc, pinned
		for _, edit := range edits {
			edit(source)
		}
	}
	source := &v1alpha1.CatalogSource{Name: c.Name}
	found, err := c.n.Client.Find(c.n.T.Context(), c.n.Key(c.Name), source)
	if c.n.Must(err); found {
		Edit(c.n, c.Name, point)
	} else {
		point(source)
		c.n.Create(source)
	}
	return c.n.AwaitCatalog(c.Name, catalogsource.Ready)
}

// AwaitCatalog waits until a CatalogSource's present spec has led to a connection state.
func (n *Namespace) AwaitCatalog(name, state string) *v1alpha1.CatalogSource {
	n.T.Helper()
	return Await(n, name, func(source *v1alpha1.CatalogSource) bool {
		ready := meta.FindStatusCondition(source.Status.Conditions, catalogsource.ReadyCondition)
		return ready != nil && ready.ObservedGeneration == source.Generation && source.Status.GRPCConnectionState.LastObservedState == state
	})
}
