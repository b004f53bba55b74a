// Package content pulls catalogs and bundles for the manager and keeps them by digest. What was pulled for one
// namespace reaches another only if that one can pull it too, or if it comes from the global namespace.
package content

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Options configure a Store.
type Options struct {
	// Cached lists CatalogSources. Live reads Secrets and ConfigMaps, which the manager does not hold.
	Cached, Live client.Reader
	// Namespace is the manager's, where its configuration lies.
	Namespace string
	// GlobalNamespace holds the catalogs that every namespace sees.
	GlobalNamespace string
	// Dir is where content is kept. The Store takes it to be its own.
	Dir string
	// Clouds give the credentials that the configuration may turn on, by name.
	Clouds map[string]authn.Keychain
	// MaxCatalogBytes bounds the unpacked files of a catalog image, and what a catalog server sends. Zero means DefaultMaxCatalogBytes.
	MaxCatalogBytes int64
}

// Store holds the content of the cluster's catalogs and the bundles that plans name. It is safe for concurrent use.
type Store struct {
	options Options
	bundles *bundleCache

	mu        sync.RWMutex
	loaded    map[types.NamespacedName]loaded
	listeners []func(namespace string)
}

// loaded is the outcome of the latest attempt to read a catalog.
type loaded struct {
	origin  string
	content *Content
	err     error
}

// NewStore returns an empty store.
func NewStore(options Options) *Store {
	if options.MaxCatalogBytes == 0 {
		options.MaxCatalogBytes = DefaultMaxCatalogBytes
	}
	return &Store{options: options, bundles: newBundleCache(options.Dir), loaded: map[types.NamespacedName]loaded{}}
}

// GlobalNamespace returns the namespace whose catalogs every namespace sees.
func (s *Store) GlobalNamespace() string { return s.options.GlobalNamespace }

// OnChange has notify called, with the catalog's namespace, when a catalog's content or health changes.
func (s *Store) OnChange(notify func(namespace string)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(s.listeners, notify)
}

// Sources returns the catalogs that a namespace sees: its own by name, then the global ones. For no namespace it
// returns all.
func (s *Store) Sources(ctx context.Context, namespace string) ([]*Source, error) {
	namespaces := []string{namespace}
	if namespace != "" && namespace != s.options.GlobalNamespace {
		namespaces = append(namespaces, s.options.GlobalNamespace)
	}
	var sources []*Source
	for _, namespace := range namespaces {
		objects, err := ListCatalogSources(ctx, s.options.Cached, namespace)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			sources = append(sources, s.Source(object))
		}
	}
	return sources, nil
}

// Refresh reads a catalog unless it has not changed. If that fails, what was read before from the same place stays.
func (s *Store) Refresh(ctx context.Context, source *Source) *Source {
	content, err := s.load(ctx, source.Object)
	if errors.Is(ctx.Err(), context.Canceled) {
		return source
	}
	if err != nil {
		content = source.Content
	}
	s.change(source.Object.Namespace, func() {
		s.loaded[source.Key()] = loaded{originOf(source.Object), content, err}
	})
	return s.Source(source.Object)
}

// Forget drops a deleted catalog.
func (s *Store) Forget(key types.NamespacedName) {
	s.change(key.Namespace, func() { delete(s.loaded, key) })
}

func (s *Store) change(namespace string, edit func()) {
	s.mu.Lock()
	edit()
	listeners := slices.Clone(s.listeners)
	s.mu.Unlock()
	for _, notify := range listeners {
		notify(namespace)
	}
}

// known returns content that some catalog already holds.
func (s *Store) known(id string) *Content {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, l := range s.loaded {
		if l.content != nil && l.content.id == id {
			return l.content
		}
	}
	return nil
}
