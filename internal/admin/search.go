package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/manager/packageapi"
)

// Package is one package of one catalog, described by the head of its default channel.
type Package struct {
	Name        string `json:"name"`
	DisplayName string `json:"displayName,omitempty"`
	Version     string `json:"version"`
	// Catalog is NAMESPACE/NAME.
	Catalog        string   `json:"catalog"`
	Provider       string   `json:"provider,omitempty"`
	Summary        string   `json:"summary,omitempty"`
	DefaultChannel string   `json:"defaultChannel"`
	Channels       []string `json:"channels"`
	// Versions holds those of each channel, highest first.
	Versions   map[string][]string `json:"versions"`
	Categories []string            `json:"categories,omitempty"`
	Capability string              `json:"capability,omitempty"`
	// Deprecated is the catalog's message, if the whole package is.
	Deprecated string `json:"deprecated,omitempty"`

	Manifest *packageapi.PackageManifest `json:"-"`
	Head     *packageapi.Description     `json:"-"`

	// searched holds in lower case the texts that words are looked for in, weightiest first.
	searched [3]string
}

// Source names the package's CatalogSource.
func (p Package) Source() types.NamespacedName {
	return types.NamespacedName{Namespace: p.Manifest.Status.CatalogSourceNamespace, Name: p.Manifest.Status.CatalogSource}
}

// PackageOf sums up a PackageManifest.
func PackageOf(m *packageapi.PackageManifest) Package {
	status := &m.Status
	p := Package{Name: m.Name, Provider: status.Provider.Name, DefaultChannel: status.DefaultChannel, Manifest: m, Head: &packageapi.Description{}}
	p.Versions = map[string][]string{}
	for i, channel := range status.Channels {
		for _, entry := range channel.Entries {
			p.Versions[channel.Name] = append(p.Versions[channel.Name], entry.Version)
		}
		if p.Channels = append(p.Channels, channel.Name); i == 0 || channel.Name == status.DefaultChannel {
			p.Head = &status.Channels[i].CurrentCSVDesc
		}
	}
	if status.Deprecation != nil {
		p.Deprecated = status.Deprecation.Message
	}
	head := p.Head
	firstLine, _, _ := strings.Cut(strings.TrimSpace(head.Description), "\n")
	p.Catalog, p.DisplayName, p.Version, p.Capability = p.Source().String(), head.DisplayName, head.Version, head.Annotations["capabilities"]
	p.Summary = strings.Join(strings.Fields(cmp.Or(head.Annotations["description"], strings.TrimLeft(firstLine, "# "))), " ")
	for category := range strings.SplitSeq(head.Annotations["categories"], ",") {
		if category = strings.TrimSpace(category); category != "" {
			p.Categories = append(p.Categories, category)
		}
	}
	terms := slices.Concat(head.Keywords, p.Categories, []string{p.Provider})
	for _, crd := range head.CustomResourceDefinitions.Owned {
		terms = append(terms, crd.Kind)
	}
	for i, text := range []string{p.Name + "\n" + p.DisplayName, strings.Join(terms, "\n"), p.Summary} {
		p.searched[i] = strings.ToLower(text)
	}
	return p
}

// Packages returns what a namespace can install or, if it is empty, what any can, by name.
func (c *Client) Packages(ctx context.Context, namespace string) ([]Package, error) {
	return c.packagesNamed(ctx, namespace, "")
}

// packagesNamed is Packages for one name, which several catalogs may have.
func (c *Client) packagesNamed(ctx context.Context, namespace, name string) ([]Package, error) {
	manifests, err := patiently(ctx, func() ([]packageapi.PackageManifest, error) { return c.api.PackageManifests(ctx, namespace, name) })
	if err != nil {
		return nil, fmt.Errorf("list the packages of context %s: %w", c.Cluster.Context, err)
	}
	packages := make([]Package, len(manifests))
	for i := range manifests {
		packages[i] = PackageOf(&manifests[i])
	}
	slices.SortFunc(packages, func(a, b Package) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Catalog, b.Catalog)) })
	return packages, nil
}

// Search returns the packages of some catalogs, or of all, that match a query. With no namespace it looks in every one,
// or from the context's if the user may not.
func (c *Client) Search(ctx context.Context, namespace string, source types.NamespacedName, query string) ([]Package, error) {
	packages, err := c.Packages(ctx, namespace)
	if namespace == "" && apierrors.IsForbidden(err) {
		packages, err = c.Packages(ctx, c.Cluster.Namespace)
	}
	return Match(slices.DeleteFunc(packages, func(p Package) bool { return !names(source, p.Source()) }), query), err
}

// Icon returns a package's picture, as a namespace sees it.
func (c *Client) Icon(ctx context.Context, namespace string, p Package) (catalog.Icon, error) {
	return patiently(ctx, func() (catalog.Icon, error) { return c.api.Icon(ctx, namespace, p.Source(), p.Name) })
}

// Match returns the packages that have every word of a query in their names, keywords, kinds or summary, best first.
func Match(packages []Package, query string) []Package {
	words := strings.Fields(strings.ToLower(query))
	type match struct{ position, distance int }
	var matches []match
	for i := range packages {
		if distance, ok := packages[i].distance(words); ok {
			matches = append(matches, match{i, distance})
		}
	}
	slices.SortStableFunc(matches, func(a, b match) int { return a.distance - b.distance })
	found := make([]Package, len(matches))
	for i, m := range matches {
		found[i] = packages[m.position]
	}
	return found
}

func (p *Package) distance(words []string) (sum int, ok bool) {
	for _, word := range words {
		switch at := slices.IndexFunc(p.searched[:], func(text string) bool { return strings.Contains(text, word) }); {
		case at < 0:
			return 0, false
		case word == p.Name:
		case strings.HasPrefix(p.Name, word):
			sum++
		default:
			sum += 2 + at
		}
	}
	return sum, true
}
