package source

import (
	"context"
	"fmt"
	"os"
	"strings"
	"text/template"

	"golang.org/x/sync/errgroup"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/catalog"
)

const loadsAtOnce = 8

// Render joins catalogs and the records of bundles, as 'opm render' does:
// without validating, and without dropping duplicates.
func (l Loader) Render(ctx context.Context, refs ...string) (*catalog.Catalog, error) {
	spool := new(catalog.Spool)
	catalogs, err := each(ctx, refs, func(ctx context.Context, ref string) (*catalog.Catalog, error) {
		c, b, err := l.load(ctx, ref)
		if err != nil || b == nil {
			return c, err
		}
		record, err := l.record(b, ref, spool)
		if err != nil {
			return nil, err
		}
		return catalog.New(record), nil
	})
	if err != nil {
		return nil, err
	}
	all := catalog.New()
	for _, c := range catalogs {
		all.Merge(c)
	}
	return all, nil
}

// ImageRecords renders bundle images, in order.
func (l Loader) ImageRecords(ctx context.Context, refs ...string) ([]*catalog.Bundle, error) {
	spool := new(catalog.Spool)
	return each(ctx, refs, func(ctx context.Context, ref string) (*catalog.Bundle, error) {
		if isDir, err := bundle.IsDir(ref); isDir || err != nil {
			return nil, fmt.Errorf("%q is not an image with a registry or tag; build the bundle, and name its image", ref)
		}
		b, err := bundle.Load(ctx, l.Images, ref)
		if err != nil {
			return nil, err
		}
		return l.record(b, ref, spool)
	})
}

// Additions describes bundle directories and images for Catalog.Add, in order.
func (l Loader) Additions(ctx context.Context, refs ...string) ([]catalog.Addition, error) {
	return each(ctx, refs, func(ctx context.Context, ref string) (catalog.Addition, error) {
		b, err := bundle.Load(ctx, l.Images, ref)
		if err == nil {
			ref, err = l.imageOf(b, ref)
		}
		if err == nil && l.Pin && ref != "" {
			ref, err = l.Images.Digest(ctx, ref)
		}
		if err != nil {
			return catalog.Addition{}, err
		}
		return catalog.Describe(b, ref)
	})
}

func (l Loader) record(b *bundle.Bundle, ref string, spool *catalog.Spool) (*catalog.Bundle, error) {
	ref, err := l.imageOf(b, ref)
	if err != nil {
		return nil, err
	}
	record, err := catalog.Render(b, ref)
	if err != nil {
		return nil, err
	}
	return record, spool.Keep(record.Properties)
}

func (l Loader) imageOf(b *bundle.Bundle, ref string) (string, error) {
	switch _, err := os.Stat(ref); {
	case err != nil:
		return ref, nil
	case l.BundleImage == nil:
		return "", nil
	}
	return l.BundleImage(b)
}

// ImageTemplate returns a Loader.BundleImage for a Go template over .Package,
// .Name and .Version. An empty text gives no image.
func ImageTemplate(text string) (func(*bundle.Bundle) (string, error), error) {
	t, err := template.New("image").Option("missingkey=error").Parse(text)
	if err != nil {
		return nil, fmt.Errorf("image template: %w", err)
	}
	return func(b *bundle.Bundle) (string, error) {
		if text == "" {
			return "", nil
		}
		var ref strings.Builder
		if err := t.Execute(&ref, map[string]string{"Package": b.Package, "Name": b.Name(), "Version": b.Version().String()}); err != nil {
			return "", fmt.Errorf("image template: %w; it has .Package, .Name and .Version", err)
		}
		return ref.String(), nil
	}, nil
}

func each[T any](ctx context.Context, refs []string, load func(context.Context, string) (T, error)) ([]T, error) {
	results := make([]T, len(refs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(loadsAtOnce)
	for i, ref := range refs {
		group.Go(func() (err error) {
			if err = ctx.Err(); err == nil {
				results[i], err = load(ctx, ref)
			}
			return err
		})
	}
	return results, group.Wait()
}
