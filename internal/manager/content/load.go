package content

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/resolve"
)

// DefaultMaxCatalogBytes is about five times the largest public catalogs.
const DefaultMaxCatalogBytes = 1 << 30

// ConfigMapKey is where a ConfigMap holds a file-based catalog, as JSON or YAML.
const ConfigMapKey = "catalog.json"

const catalogTimeout = 30 * time.Minute

// ErrInvalidSpec marks a CatalogSource that names no place to read from.
var ErrInvalidSpec = errors.New("invalid spec")

// FromConfigMap reports whether a catalog's content lies in a ConfigMap.
func FromConfigMap(object *v1alpha1.CatalogSource) bool {
	return object.Spec.SourceType == v1alpha1.SourceTypeConfigmap || object.Spec.SourceType == v1alpha1.SourceTypeInternal
}

func (s *Store) load(ctx context.Context, source *Source) (*Content, error) {
	ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	switch spec := source.Object.Spec; {
	case FromConfigMap(source.Object) && spec.ConfigMap == "":
		return nil, fmt.Errorf("%w: sourceType %s needs spec.configMap", ErrInvalidSpec, spec.SourceType)
	case FromConfigMap(source.Object):
		return s.loadConfigMap(ctx, source.Object)
	case spec.SourceType != v1alpha1.SourceTypeGrpc:
		return nil, fmt.Errorf("%w: unknown sourceType %q; use grpc, for an image or an address, or configmap", ErrInvalidSpec, spec.SourceType)
	case spec.Image != "":
		return s.loadImage(ctx, source.Object)
	case spec.Address != "":
		return loadServer(ctx, spec.Address)
	}
	return nil, fmt.Errorf("%w: sourceType grpc needs spec.image or spec.address", ErrInvalidSpec)
}

// loadImage asks the registry each time, with this catalog's credentials, before it shares what another has pulled.
func (s *Store) loadImage(ctx context.Context, object *v1alpha1.CatalogSource) (*Content, error) {
	img, pinned, err := s.pull(ctx, object, object.Spec.Image)
	if err != nil {
		return nil, err
	}
	id := pinned + " " + catalogDir(object)
	if known := s.known(id); known != nil {
		return known, nil
	}
	c, err := s.readImage(img, catalogDir(object))
	if errors.Is(err, image.ErrTooLarge) {
		err = fmt.Errorf("%w; cut it down with `operon catalog filter`", err)
	}
	if err != nil {
		return nil, fmt.Errorf("read catalog %s: %w", object.Spec.Image, err)
	}
	return &Content{Index: resolve.NewIndex(c), Address: pinned, id: id}, nil
}

func (s *Store) readImage(img v1.Image, dir string) (*catalog.Catalog, error) {
	if dir != "" {
		return catalog.FromImageDir(img, dir)
	}
	return catalog.FromImage(img)
}

func (s *Store) loadConfigMap(ctx context.Context, object *v1alpha1.CatalogSource) (*Content, error) {
	key := client.ObjectKey{Namespace: object.Namespace, Name: object.Spec.ConfigMap}
	var configMap corev1.ConfigMap
	if err := s.options.Live.Get(ctx, key, &configMap); err != nil {
		return nil, fmt.Errorf("read ConfigMap %s: %w", key, err)
	}
	id := string(configMap.UID) + " " + configMap.ResourceVersion
	if known := s.known(id); known != nil {
		return known, nil
	}
	c, err := catalog.Parse(ConfigMapKey, []byte(configMap.Data[ConfigMapKey]))
	if err != nil {
		return nil, fmt.Errorf("ConfigMap %s: %w", key, err)
	}
	return &Content{Index: resolve.NewIndex(c), Address: "configmap/" + key.Name, id: id, ConfigMap: &v1alpha1.ConfigMapResourceReference{
		Namespace: key.Namespace, Name: key.Name, UID: configMap.UID, ResourceVersion: configMap.ResourceVersion,
	}}, nil
}

func loadServer(_ context.Context, address string) (*Content, error) {
	return nil, fmt.Errorf("cannot read the server at %s: use spec.image", address)
}
