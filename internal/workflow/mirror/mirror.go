// Package mirror copies a catalog, or part of one, with every image that it needs: to another registry, or through
// one archive across an air gap. No image and no reference in the catalog changes; mirror rules lead clusters to the copies.
package mirror

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/validation"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/progress"
)

const parallelImages = 8

// Options say what to mirror. Client, Source and Destination are required.
type Options struct {
	Client *image.Client
	// Source is a catalog in any form, or an archive. Destination is HOST[/PATH], or an archive.
	// The name of an archive ends in ".tar".
	Source, Destination string
	// Packages choose from the catalog, which is otherwise copied whole. What they depend on comes with them.
	Packages []catalog.Selector
	// HeadsOnly keeps the newest chosen version of each channel.
	HeadsOnly bool
	// Name is that of the CatalogSource and of the catalog's repository. It defaults to the source's.
	Name string
	// Platforms and CatalogBase shape the catalog image, where one must be built.
	Platforms   []v1.Platform
	CatalogBase string
	// SkipMissing goes on without the images and dependencies that cannot be had.
	SkipMissing bool
	DryRun      bool
	Progress    *progress.Reporter
}

// Result says what was copied.
type Result struct {
	Name string `json:"name"`
	// Catalog is the catalog image in the destination registry, by digest.
	Catalog string         `json:"catalogImage,omitempty"`
	Images  []Image        `json:"images"`
	Skipped []string       `json:"skipped,omitempty"`
	Rules   []image.Mirror `json:"mirrors,omitempty"`

	// extractDir is set for a catalog image without a server.
	extractDir string
}

// Image is one image of the catalog's.
type Image struct {
	Source      string `json:"source"`
	Destination string `json:"destination,omitempty"`

	// artifact stays nil for one that the destination has already.
	artifact image.Artifact
}

// cargo is what gets copied. In an archive it is the table of contents.
type cargo struct {
	Format int      `json:"format"`
	Name   string   `json:"name"`
	Images []string `json:"images"`

	catalog image.Artifact
	fetch   func(ctx context.Context, ref string) (image.Artifact, error)
}

// IsArchive tells an archive from a registry or a catalog.
func IsArchive(name string) bool { return strings.EqualFold(filepath.Ext(name), ".tar") }

// Run copies everything, and the catalog last. Run again after a failure, it copies only what is missing.
func Run(ctx context.Context, o Options) (result *Result, err error) {
	if !IsArchive(o.Destination) {
		if o.Destination, err = image.ParseNamespace(o.Destination); err != nil {
			return nil, fmt.Errorf("%w; or name an archive that ends in .tar", err)
		}
	}
	var load *cargo
	if IsArchive(o.Source) {
		var closeArchive func() error
		if load, closeArchive, err = o.openArchive(); err != nil {
			return nil, err
		}
		defer func() { _ = closeArchive() }()
	} else if load, err = o.choose(ctx); err != nil {
		return nil, err
	}
	if o.Name != "" {
		load.Name = o.Name
	}
	if problems := validation.IsDNS1035Label(load.Name); len(problems) > 0 {
		return nil, fmt.Errorf("%q cannot name a CatalogSource; give --name in lower-case letters, digits and dashes", load.Name)
	}
	result = &Result{Name: load.Name}
	if err := o.Progress.Run("Find images", func(step *progress.Step) error { return o.find(ctx, step, load, result) }); err != nil {
		return nil, err
	}
	if !IsArchive(o.Destination) {
		return result, o.toRegistry(ctx, load, result)
	}
	if o.DryRun {
		return result, nil
	}
	return result, o.Progress.Run("Write archive", func(step *progress.Step) error { return o.toArchive(ctx, step, load, result) })
}

// find gets every manifest first, so that all that is missing is known before hours go into copying.
func (o Options) find(ctx context.Context, step *progress.Step, load *cargo, result *Result) error {
	for _, ref := range load.Images {
		result.Images = append(result.Images, Image{Source: ref})
	}
	var mu sync.Mutex
	failures := map[string]error{}
	err := forEach(ctx, step, result.Images, func(item *Image) error {
		present, err := o.place(ctx, item)
		if present || err != nil {
			return err
		}
		if item.artifact, err = load.fetch(ctx, item.Source); err != nil {
			mu.Lock()
			defer mu.Unlock()
			failures[item.Source] = err
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	var problems []error
	result.Images = slices.DeleteFunc(result.Images, func(item Image) bool {
		if failure := failures[item.Source]; failure != nil {
			problems, result.Skipped = append(problems, failure), append(result.Skipped, item.Source)
		}
		return failures[item.Source] != nil
	})
	step.Resultf("%d", len(result.Images))
	return o.tolerate(problems, "images cannot be had")
}

// tolerate turns what is missing into warnings if that was asked for, and otherwise into one error.
func (o Options) tolerate(problems []error, what string) error {
	if len(problems) > 0 && !o.SkipMissing {
		return fmt.Errorf("nothing was copied, because some %s:\n%w\nChoose less with --package, or add --skip-missing to go on without them", what, errors.Join(problems...))
	}
	for _, problem := range problems {
		o.Progress.Warnf("skipped: %v", problem)
	}
	return nil
}

// forEach starts no more work after a failure, but lets running copies finish, since the next run keeps them.
func forEach(ctx context.Context, step *progress.Step, images []Image, work func(*Image) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelImages)
	var done atomic.Int64
	for i := range images {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			defer func() { step.Statusf("%d of %d", done.Add(1), len(images)) }()
			return work(&images[i])
		})
	}
	return group.Wait()
}
