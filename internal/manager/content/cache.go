package content

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/manifest"
)

const (
	maxDiskBytes = 1 << 30
	// A bundle is asked for several times while it is installed, and then hardly ever. Decoded, it takes some ten times
	// the bytes that are counted here.
	maxMemoryBytes = 4 << 20
	memoryLifetime = 10 * time.Second
)

// bundleCache keeps bundles under the namespace for which they were pulled and their digest.
type bundleCache struct {
	dir string

	mu          sync.Mutex
	recent      map[string]*bundle.Bundle
	memoryBytes int
}

func newBundleCache(dir string) *bundleCache {
	return &bundleCache{dir: filepath.Join(dir, "bundles"), recent: map[string]*bundle.Bundle{}}
}

func (c *bundleCache) path(namespace, pin string) string {
	return filepath.Join(c.dir, fmt.Sprintf("%x.json", sha256.Sum256([]byte(namespace+" "+pin))))
}

// get returns nil for a bundle that is not there, or no longer whole.
func (c *bundleCache) get(namespace, pin string) *bundle.Bundle {
	path := c.path(namespace, pin)
	c.mu.Lock()
	b := c.recent[path]
	c.mu.Unlock()
	if b != nil {
		return b
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil
	}
	if b, err = UnmarshalBundle(data); err != nil {
		return nil
	}
	_ = os.Chtimes(path, time.Time{}, time.Now()) // At worst it is evicted early.
	c.remember(path, b, len(data))
	return b
}

func (c *bundleCache) put(namespace, pin string, b *bundle.Bundle) error {
	data, err := MarshalBundle(b)
	if err != nil {
		return err
	}
	c.evict(maxDiskBytes - int64(len(data)))
	path := c.path(namespace, pin)
	if err := atomicfs.WriteFile(path, data, 0o600); err != nil {
		return fmt.Errorf("keep the bundle in the manager's cache: %w", err)
	}
	c.remember(path, b, len(data))
	return nil
}

func (c *bundleCache) remember(path string, b *bundle.Bundle, size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.recent[path] != nil || c.memoryBytes >= maxMemoryBytes {
		return
	}
	c.recent[path], c.memoryBytes = b, c.memoryBytes+size
	time.AfterFunc(memoryLifetime, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.recent, path)
		c.memoryBytes -= size
	})
}

// evict removes the files that were used longest ago until the rest fit.
func (c *bundleCache) evict(room int64) {
	entries, _ := os.ReadDir(c.dir)
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, file := range files {
		if room -= file.Size(); room < 0 {
			_ = os.Remove(filepath.Join(c.dir, file.Name()))
		}
	}
}

// bundleDocument is a bundle as one piece of JSON, which reads many times faster than its YAML files.
type bundleDocument struct {
	Package        string                       `json:"package"`
	Channels       []string                     `json:"channels,omitempty"`
	DefaultChannel string                       `json:"defaultChannel,omitempty"`
	Annotations    map[string]string            `json:"annotations,omitempty"`
	Dependencies   []bundle.Property            `json:"dependencies,omitempty"`
	Properties     []bundle.Property            `json:"properties,omitempty"`
	Manifests      []*unstructured.Unstructured `json:"manifests"`
}

// MarshalBundle encodes a bundle's manifests and metadata, for the cache and for the manager's clients.
func MarshalBundle(b *bundle.Bundle) ([]byte, error) {
	document := bundleDocument{b.Package, b.Channels, b.DefaultChannel, b.Annotations, b.Dependencies, b.Properties, nil}
	for _, object := range b.Manifests() {
		document.Manifests = append(document.Manifests, object.Unstructured)
	}
	return json.Marshal(document)
}

// UnmarshalBundle undoes MarshalBundle.
func UnmarshalBundle(data []byte) (*bundle.Bundle, error) {
	var document bundleDocument
	if err := json.Unmarshal(data, &document); err != nil {
		return nil, err
	}
	var objects []manifest.Object
	for _, object := range document.Manifests {
		objects = append(objects, manifest.Object{Unstructured: object})
	}
	b, err := bundle.FromObjects(document.Package, objects)
	if err != nil {
		return nil, err
	}
	b.Channels, b.DefaultChannel, b.Annotations = document.Channels, document.DefaultChannel, document.Annotations
	b.Dependencies, b.Properties = document.Dependencies, document.Properties
	return b, nil
}
