package content

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"
	"syscall"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/legacy"
	"operon.dev/operon/internal/catalog/registry"
	"operon.dev/operon/internal/catalog/source"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/resolve"
)

// DefaultMaxCatalogBytes is about five times the largest public catalogs.
const DefaultMaxCatalogBytes = 1 << 30

// ConfigMapKey is where a ConfigMap holds a file-based catalog, as JSON or YAML.
const ConfigMapKey = "catalog.json"

const (
	catalogTimeout = 30 * time.Minute
	serverTimeout  = 5 * time.Minute
	dialTimeout    = 5 * time.Second
)

// ErrInvalidSpec marks a CatalogSource that names no place to read from.
var ErrInvalidSpec = errors.New("invalid spec")

// FromConfigMap reports whether a catalog's content lies in a ConfigMap.
func FromConfigMap(object *v1alpha1.CatalogSource) bool {
	return object.Spec.SourceType == v1alpha1.SourceTypeConfigmap || object.Spec.SourceType == v1alpha1.SourceTypeInternal
}

func (s *Store) load(ctx context.Context, object *v1alpha1.CatalogSource) (*Content, error) {
	ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	switch spec := object.Spec; {
	case FromConfigMap(object) && spec.ConfigMap == "":
		return nil, fmt.Errorf("%w: sourceType %s needs spec.configMap", ErrInvalidSpec, spec.SourceType)
	case FromConfigMap(object):
		return s.loadConfigMap(ctx, object)
	case spec.SourceType != v1alpha1.SourceTypeGrpc:
		return nil, fmt.Errorf("%w: unknown sourceType %q; use grpc, for an image or an address, or configmap", ErrInvalidSpec, spec.SourceType)
	case spec.Image != "":
		return s.loadImage(ctx, object)
	case spec.Address != "":
		return s.loadServer(ctx, spec.Address)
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
	c, err := s.readImage(ctx, img, catalogDir(object))
	if errors.Is(err, image.ErrTooLarge) {
		err = fmt.Errorf("%w; cut it down with `operon catalog filter`", err)
	}
	if err != nil {
		return nil, fmt.Errorf("read catalog %s: %w", object.Spec.Image, err)
	}
	return &Content{Index: resolve.NewIndex(c), Address: pinned, id: id}, nil
}

func (s *Store) readImage(ctx context.Context, img v1.Image, dir string) (*catalog.Catalog, error) {
	config, err := img.ConfigFile()
	if err != nil {
		return nil, err
	}
	budget := newBudget(maxCatalogMemory)
	defer budget.lift()
	if dir = cmp.Or(dir, config.Config.Labels[catalog.ConfigsLabel]); dir == "" {
		return budget.read(ctx, func(ctx context.Context) (*catalog.Catalog, error) { return source.FromImage(ctx, img) })
	}
	limits := image.DefaultLimits
	limits.Bytes = s.options.MaxCatalogBytes
	files, err := limits.FilesIn(img, budget.keep, dir)
	if err != nil {
		return nil, err
	}
	return catalog.FromUnpacked(files, dir)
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
	c, err := parseConfigMap(configMap.Data)
	if err != nil {
		return nil, fmt.Errorf("ConfigMap %s: %w", key, err)
	}
	return &Content{Index: resolve.NewIndex(c), Address: "configmap/" + key.Name, id: id, ConfigMap: &v1alpha1.ConfigMapResourceReference{
		Namespace: key.Namespace, Name: key.Name, UID: configMap.UID, ResourceVersion: configMap.ResourceVersion,
	}}, nil
}

func parseConfigMap(data map[string]string) (*catalog.Catalog, error) {
	if text, ok := data[ConfigMapKey]; ok {
		return catalog.Parse(ConfigMapKey, []byte(text))
	}
	return legacy.FromConfigMap(data)
}

func (s *Store) loadServer(ctx context.Context, address string) (*Content, error) {
	ctx, cancel := context.WithTimeout(ctx, serverTimeout)
	defer cancel()
	dialer := net.Dialer{Timeout: dialTimeout, Control: func(_, resolved string, _ syscall.RawConn) error {
		target, err := netip.ParseAddrPort(resolved)
		if err != nil {
			return err
		}
		return CheckAddress(target.Addr())
	}}
	ctx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	tooLarge := fmt.Errorf("catalog server %s: %w: it sends more than %d MiB", address, image.ErrTooLarge, s.options.MaxCatalogBytes>>20)
	var left atomic.Int64
	left.Store(s.options.MaxCatalogBytes)
	c, err := newBudget(maxCatalogMemory).read(ctx, func(ctx context.Context) (*catalog.Catalog, error) {
		return registry.ReadAddress(ctx, address, grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, "tcp", address)
			return meteredConn{conn, &left, func() { refuse(tooLarge) }}, err
		}))
	})
	if err != nil {
		return nil, err
	}
	return &Content{Index: resolve.NewIndex(c), Address: address}, nil
}
