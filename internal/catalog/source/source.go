// Package source loads a catalog from wherever it is, in whatever format.
package source

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/legacy"
	"operon.dev/operon/internal/catalog/registry"
	"operon.dev/operon/internal/catalog/sqlite"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/progress"
)

// Loader loads catalogs and bundles by reference. A reference is one of:
//
//   - a directory: a file-based catalog, package manifests, or a tree of operators
//   - a file: JSON, YAML or a sqlite index; "-" is standard input
//   - grpc://HOST:PORT, a catalog server
//   - an image, file-based or sqlite
type Loader struct {
	Images *image.Client
	// Stdin is read for "-". Nil means the process's.
	Stdin io.Reader
	// Progress is told what a legacy format made necessary to leave out or change.
	Progress *progress.Reporter
	// Snapshot is for a catalog that must outlast changes to its files.
	Snapshot bool
	// Pin makes Additions record bundle images by digest.
	Pin bool
	// BundleImage gives the image for a bundle that is read from a directory. Nil means none.
	BundleImage func(*bundle.Bundle) (string, error)
}

// Load is Loader.Catalog with defaults.
func Load(ctx context.Context, images *image.Client, ref string) (*catalog.Catalog, error) {
	return Loader{Images: images}.Catalog(ctx, ref)
}

// Catalog loads a catalog, and does not validate it.
func (l Loader) Catalog(ctx context.Context, ref string) (*catalog.Catalog, error) {
	c, b, err := l.load(ctx, ref)
	if err == nil && b != nil {
		err = fmt.Errorf("%s is a bundle, not a catalog; 'operon catalog add' puts it in one", ref)
	}
	return c, err
}

// FromImage reads a file-based or sqlite catalog image.
func FromImage(ctx context.Context, img v1.Image) (*catalog.Catalog, error) {
	config, err := img.ConfigFile()
	if err != nil {
		return nil, err
	}
	labels := config.Config.Labels
	if database := labels[catalog.DatabaseLabel]; database != "" && labels[catalog.ConfigsLabel] == "" {
		return sqlite.FromImage(ctx, img, database)
	}
	return catalog.FromImage(img)
}

// load returns a catalog or a bundle.
func (l Loader) load(ctx context.Context, ref string) (c *catalog.Catalog, b *bundle.Bundle, err error) {
	info, statErr := os.Stat(ref)
	address, isServer := strings.CutPrefix(ref, "grpc://")
	switch {
	case ref == "-":
		c, err = catalog.ReadStream("stdin", cmp.Or[io.Reader](l.Stdin, os.Stdin))
	case isServer:
		c, err = registry.ReadAddress(ctx, address)
	case statErr != nil:
		// This keeps a mistyped path from being sent to a registry.
		if _, err = bundle.IsDir(ref); err == nil {
			return l.pull(ctx, ref)
		}
	case legacy.IsBundle(ref):
		b, err = bundle.ReadDir(ref)
	case info.Mode().IsRegular() && sqlite.IsDatabase(ref):
		c, err = sqlite.Read(ctx, ref)
	default:
		c, err = l.readPath(ref)
	}
	return c, b, err
}

func (l Loader) readPath(name string) (*catalog.Catalog, error) {
	read := catalog.ReadPath
	if l.Snapshot {
		read = catalog.Snapshot
	}
	// Plain manifests have no schema, so they fail here at once.
	c, err := read(name)
	if err == nil || !legacy.IsTree(name) || hasCatalogFile(name) {
		return c, err
	}
	c, notices, err := legacy.ReadTree(name)
	for _, notice := range notices {
		l.Progress.Warnf("%s", notice)
	}
	return c, err
}

// hasCatalogFile tells a file-based catalog that has a mistake, and bundles beside it, from a tree of bundles.
func hasCatalogFile(dir string) bool {
	shallow, _ := fs.Glob(os.DirFS(dir), "*")
	deeper, _ := fs.Glob(os.DirFS(dir), "*/*")
	return slices.ContainsFunc(append(shallow, deeper...), func(name string) bool {
		name = filepath.Join(dir, name)
		if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
			return false
		}
		c, err := catalog.ReadPath(name)
		return filepath.Base(name) == catalog.IgnoreFile || err == nil && len(c.Packages) > 0
	})
}

func (l Loader) pull(ctx context.Context, ref string) (c *catalog.Catalog, b *bundle.Bundle, _ error) {
	img, err := l.Images.Pull(ctx, ref)
	if err != nil {
		return nil, nil, err
	}
	config, err := img.ConfigFile()
	switch {
	case err != nil:
	case config.Config.Labels[catalog.ConfigsLabel] == "" && config.Config.Labels[bundle.PackageKey] != "":
		b, err = bundle.FromImage(img)
	default:
		c, err = FromImage(ctx, img)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", ref, err)
	}
	return c, b, nil
}

// CatalogOrBundle is Catalog, except that it makes a catalog of a lone bundle, with the manifests embedded.
func (l Loader) CatalogOrBundle(ctx context.Context, ref string) (*catalog.Catalog, error) {
	c, b, err := l.load(ctx, ref)
	if err != nil || b == nil {
		return c, err
	}
	addition, err := catalog.Describe(b, "")
	if err != nil {
		return nil, err
	}
	c = catalog.New()
	_, err = c.AddWith(catalog.AddOptions{Unchecked: true}, addition)
	return c, err
}
