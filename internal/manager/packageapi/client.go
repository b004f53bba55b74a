package packageapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/resolve"
)

// Client calls the API with the rights of its user. PackageManifests and Icon work on OLM too; there the rest gives
// a NotFound error. Each method takes the namespace from which the user looks.
type Client struct{ rest *rest.RESTClient }

// NewClient returns a client for the cluster that config reaches.
func NewClient(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion, config.NegotiatedSerializer = "/apis", &GroupVersion, scheme.Codecs.WithoutConversion()
	client, err := rest.RESTClientFor(config)
	return &Client{client}, err
}

// IsOperon tells whether Operon's manager serves the API, and not OLM.
func (c *Client) IsOperon(ctx context.Context) (bool, error) {
	var served metav1.APIResourceList
	data, err := body(c.rest.Get().Do(ctx))
	if err == nil {
		err = json.Unmarshal(data, &served)
	}
	return slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return slices.Contains(r.Categories, Category) }), err
}

// PackageManifests lists the packages that a namespace sees, or those of all namespaces. A name that is not empty
// keeps only that package, from every catalog that has it.
func (c *Client) PackageManifests(ctx context.Context, namespace, name string) ([]PackageManifest, error) {
	request := c.rest.Get().Namespace(namespace).Resource(PackageManifests)
	if name != "" {
		request.Param("fieldSelector", "metadata.name="+name)
	}
	return list[PackageManifest](ctx, request)
}

// Icon returns a package's picture. The catalog may be zero, for the first that has the package.
func (c *Client) Icon(ctx context.Context, namespace string, source types.NamespacedName, pkg string) (icon catalog.Icon, err error) {
	request := c.rest.Get().Namespace(namespace).Resource(PackageManifests).Name(pkg).SubResource("icon")
	if source.Name != "" {
		request.Param("labelSelector", "catalog-namespace="+source.Namespace+",catalog="+source.Name)
	}
	icon.Data, err = body(request.Do(ctx).ContentType(&icon.MediaType))
	return icon, err
}

// Catalogs lists the catalogs that a namespace sees.
func (c *Client) Catalogs(ctx context.Context, namespace string) ([]Catalog, error) {
	return list[Catalog](ctx, c.rest.Get().Namespace(namespace).Resource(Catalogs))
}

// Catalog returns the whole of a catalog or, if some are named, of those packages.
func (c *Client) Catalog(ctx context.Context, namespace string, source types.NamespacedName, packages ...string) (*catalog.Catalog, error) {
	request := c.catalog(namespace, source)
	for _, pkg := range packages {
		request.Param(PackageParameter, pkg)
	}
	return readCatalog(ctx, request, source)
}

// Sources returns the catalogs that a namespace sees, with just what resolution needs: no manifests, descriptions or
// icons. It is what subscription.Observe takes.
func (c *Client) Sources(ctx context.Context, namespace string) ([]*content.Source, error) {
	catalogs, err := c.Catalogs(ctx, namespace)
	if err != nil {
		return nil, err
	}
	sources := make([]*content.Source, len(catalogs))
	group, ctx := errgroup.WithContext(ctx)
	for i, info := range catalogs {
		source := &content.Source{Object: &v1alpha1.CatalogSource{
			Namespace: info.Namespace, Name: info.Name,
			Spec: v1alpha1.CatalogSourceSpec{Priority: info.Priority, DisplayName: info.DisplayName, Publisher: info.Publisher},
		}}
		if sources[i] = source; info.Error != "" {
			source.Err = errors.New(info.Error)
		}
		if info.Ready {
			group.Go(func() error {
				index, err := readCatalog(ctx, c.catalog(namespace, source.Key()).Param(IndexParameter, "true"), source.Key())
				if err == nil {
					source.Content = &content.Content{Index: resolve.NewIndex(index)}
				}
				return err
			})
		}
	}
	return sources, group.Wait()
}

// Bundle has the manager pull a bundle of a catalog.
func (c *Client) Bundle(ctx context.Context, namespace string, source types.NamespacedName, pkg, name string) (*bundle.Bundle, error) {
	return readBundle(ctx, c.catalog(namespace, source).Param(PackageParameter, pkg), name)
}

// PlanBundle returns one of the bundles that an InstallPlan pins.
func (c *Client) PlanBundle(ctx context.Context, namespace, plan, name string) (*bundle.Bundle, error) {
	return readBundle(ctx, c.rest.Get().Namespace(namespace).Resource(Plans).Name(plan), name)
}

func (c *Client) catalog(namespace string, source types.NamespacedName) *rest.Request {
	return c.rest.Get().Namespace(namespace).Resource(Catalogs).Name(source.Name).Param(CatalogNamespaceParameter, source.Namespace)
}

func readCatalog(ctx context.Context, request *rest.Request, source types.NamespacedName) (*catalog.Catalog, error) {
	data, err := body(request.Do(ctx))
	if err != nil {
		return nil, fmt.Errorf("get catalog %s: %w", source, err)
	}
	return catalog.Parse(source.String(), data)
}

func readBundle(ctx context.Context, request *rest.Request, name string) (*bundle.Bundle, error) {
	data, err := body(request.SubResource("bundle").Param(BundleParameter, name).Do(ctx))
	if err != nil {
		return nil, fmt.Errorf("get bundle %s: %w", name, err)
	}
	return content.UnmarshalBundle(data)
}

func list[T any](ctx context.Context, request *rest.Request) ([]T, error) {
	var answer List[T]
	data, err := body(request.Do(ctx))
	if err == nil {
		err = json.Unmarshal(data, &answer)
	}
	return answer.Items, err
}

// body prefers the server's own words for an error, which Raw leaves out.
func body(result rest.Result) ([]byte, error) {
	data, _ := result.Raw()
	return data, result.Error()
}
