package packageserver

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/manager/catalogsource"
	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/manager/packageapi"
)

const (
	catchUpTime     = 20 * time.Second
	catchUpInterval = 20 * time.Millisecond
)

// sources returns the catalogs that the request's namespace sees. It gives this replica time to read one whose status
// already says READY, as after a restart or when the leader was quicker.
func (s *server) sources(c call) (sources []*content.Source, err error) {
	behind := func(source *content.Source) bool { return source.Loading() && catalogsource.IsReady(source.Object) }
	_ = wait.PollUntilContextTimeout(c.Context(), catchUpInterval, catchUpTime, true, func(context.Context) (bool, error) {
		sources, err = s.store.Sources(c.Context(), c.info.Namespace)
		return !slices.ContainsFunc(sources, behind), nil
	})
	return sources, err
}

func (s *server) listCatalogs(c call) error {
	sources, err := s.sources(c)
	if err != nil {
		return err
	}
	list := packageapi.List[packageapi.Catalog]{Items: []packageapi.Catalog{}}
	for _, source := range sources {
		object := source.Object
		item := packageapi.Catalog{
			Name: object.Name, Namespace: object.Namespace, Ready: source.Content != nil,
			DisplayName: object.Spec.DisplayName, Publisher: object.Spec.Publisher, Priority: object.Spec.Priority,
		}
		if source.Content == nil && source.Err != nil {
			item.Error = source.Err.Error()
		}
		list.Items = append(list.Items, item)
	}
	return c.answer(list)
}

// source finds a catalog among those that the request's namespace sees, which is what the caller was allowed.
func (s *server) source(c call) (*content.Source, error) {
	sources, err := s.sources(c)
	if err != nil {
		return nil, err
	}
	namespace := c.URL.Query().Get(packageapi.CatalogNamespaceParameter)
	for _, source := range sources {
		switch {
		case source.Object.Name != c.info.Name || source.Object.Namespace != cmp.Or(namespace, source.Object.Namespace):
		case source.Loading():
			return nil, fmt.Errorf("catalog %s is still being read; try again", source.Key())
		case source.Content == nil:
			return nil, fmt.Errorf("catalog %s cannot be read: %w", source.Key(), source.Err)
		default:
			return source, nil
		}
	}
	return nil, c.notFound()
}

func (s *server) getCatalog(c call) error {
	source, err := s.source(c)
	if err != nil {
		return err
	}
	query, shown := c.URL.Query(), source.Content.Catalog
	if names := query[packageapi.PackageParameter]; len(names) > 0 {
		shown = &catalog.Catalog{Packages: slices.DeleteFunc(slices.Clone(shown.Packages), func(p *catalog.Package) bool { return !slices.Contains(names, p.Name) })}
	}
	if query.Get(packageapi.IndexParameter) == "true" {
		shown = indexOf(source.Content, shown)
	}
	c.contentType("application/jsonl")
	if err := shown.Write(c.ResponseWriter, catalog.JSON); err != nil {
		// Part of a catalog must not pass for all of it.
		panic(http.ErrAbortHandler)
	}
	return nil
}

// indexOf keeps of some packages what resolution reads.
func indexOf(all *content.Content, shown *catalog.Catalog) *catalog.Catalog {
	index := &catalog.Catalog{}
	for _, p := range shown.Packages {
		slim := &catalog.Package{Name: p.Name, DefaultChannel: p.DefaultChannel, Channels: p.Channels, Deprecations: p.Deprecations}
		for _, b := range p.Bundles {
			slim.Bundles = append(slim.Bundles, &catalog.Bundle{Name: b.Name, Package: b.Package, Image: b.Image, Properties: all.Operator(p.Name, b.Name).Properties})
		}
		index.Packages = append(index.Packages, slim)
	}
	return index
}

func (s *server) getCatalogBundle(c call) error {
	source, err := s.source(c)
	if err != nil {
		return err
	}
	query := c.URL.Query()
	operator := source.Content.Operator(query.Get(packageapi.PackageParameter), query.Get(packageapi.BundleParameter))
	if operator == nil {
		return c.noBundle()
	}
	_, b, err := s.store.Pin(c.Context(), source, operator)
	return c.answerBundle(b, err)
}

func (s *server) getPlanBundle(c call) error {
	var plan v1alpha1.InstallPlan
	if err := s.live.Get(c.Context(), client.ObjectKey{Namespace: c.info.Namespace, Name: c.info.Name}, &plan); err != nil {
		return err
	}
	for _, lookup := range plan.Status.BundleLookups {
		if lookup.Identifier == c.URL.Query().Get(packageapi.BundleParameter) {
			return c.answerBundle(s.store.Bundle(c.Context(), plan.Namespace, lookup))
		}
	}
	return c.noBundle()
}

func (c call) noBundle() error {
	return apierrors.NewNotFound(schema.GroupResource{Resource: "bundles"}, c.URL.Query().Get(packageapi.BundleParameter))
}

func (c call) answerBundle(b *bundle.Bundle, err error) error {
	if err != nil {
		return err
	}
	data, err := content.MarshalBundle(b)
	if err != nil {
		return err
	}
	c.contentType("application/json")
	_, _ = c.ResponseWriter.Write(data)
	return nil
}
