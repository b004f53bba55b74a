package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/types"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/resolve"
)

// ParseCatalog reads NAMESPACE/NAME or NAME.
func ParseCatalog(text string) (types.NamespacedName, error) {
	switch parts := strings.Split(text, "/"); {
	case slices.Contains(parts, "") || len(parts) > 2:
		return types.NamespacedName{}, errors.New("name a CatalogSource as NAMESPACE/NAME")
	case len(parts) == 1:
		return types.NamespacedName{Name: text}, nil
	default:
		return types.NamespacedName{Namespace: parts[0], Name: parts[1]}, nil
	}
}

// Catalog returns the content of a CatalogSource that a namespace sees: all of it or, if some are named, those packages.
func (c *Client) Catalog(ctx context.Context, namespace string, source types.NamespacedName, packages ...string) (*catalog.Catalog, error) {
	if c.Flavor == Operon {
		return patiently(ctx, func() (*catalog.Catalog, error) { return c.api.Catalog(ctx, namespace, source, packages...) })
	}
	object, err := content.GetCatalogSource(ctx, c.Cluster, source)
	if err != nil {
		return nil, err
	}
	index, err := c.askCatalogPod(ctx, object)
	if err != nil {
		return nil, fmt.Errorf("get catalog %s: %w", source, err)
	}
	chosen := *index.Catalog
	if len(packages) > 0 {
		chosen.Packages = slices.DeleteFunc(slices.Clone(chosen.Packages), func(p *catalog.Package) bool { return !slices.Contains(packages, p.Name) })
	}
	return &chosen, nil
}

// sources returns the catalogs that a namespace sees, ready for resolution.
func (c *Client) sources(ctx context.Context, namespace string) ([]*content.Source, error) {
	if c.Flavor == OLM {
		return c.olmSources(ctx, namespace)
	}
	return patiently(ctx, func() ([]*content.Source, error) { return c.api.Sources(ctx, namespace) })
}

func hasCatalog(sources []*content.Source, key types.NamespacedName) bool {
	return slices.ContainsFunc(sources, func(source *content.Source) bool { return source.Key() == key })
}

// fetch returns an offer's bundle. It prefers the content that one of the plans pins, since a tag may have moved.
func (c *Client) fetch(ctx context.Context, s *scene, offer resolve.Offer, plans []v1alpha1.InstallPlan) (*bundle.Bundle, error) {
	if b := s.bundles[offer.Name]; b != nil {
		return b, nil
	}
	namespace, source := s.Namespace, types.NamespacedName{Namespace: offer.Source.Namespace, Name: offer.Source.Name}
	for _, plan := range plans {
		pins := slices.ContainsFunc(plan.Status.BundleLookups, func(l v1alpha1.BundleLookup) bool { return l.Identifier == offer.Name })
		if pins && c.Flavor == Operon {
			return patiently(ctx, func() (*bundle.Bundle, error) { return c.api.PlanBundle(ctx, namespace, plan.Name, offer.Name) })
		}
	}
	switch {
	case offer.Record == nil:
		return nil, fmt.Errorf("no catalog holds bundle %s", offer.Name)
	case c.Flavor == Operon && !hasCatalog(s.planned, source):
		return patiently(ctx, func() (*bundle.Bundle, error) { return c.api.Bundle(ctx, namespace, source, offer.Package, offer.Name) })
	case offer.Record.Image == "":
		return offer.Record.Unpack()
	}
	img, err := c.images.Pull(ctx, offer.Record.Image)
	if err != nil {
		return nil, err
	}
	return bundle.FromImage(img)
}

// CatalogProblems says which of the catalogs that a namespace sees cannot be read, and so are missing from Packages.
func (c *Client) CatalogProblems(ctx context.Context, namespace string) (problems []string) {
	if c.Flavor == OLM {
		return nil
	}
	catalogs, _ := c.api.Catalogs(ctx, namespace)
	for _, info := range catalogs {
		if name := info.Namespace + "/" + info.Name; info.Error != "" {
			problems = append(problems, "catalog "+name+" cannot be read: "+info.Error)
		} else if !info.Ready {
			problems = append(problems, "catalog "+name+" is still being read")
		}
	}
	return problems
}
