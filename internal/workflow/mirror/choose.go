package mirror

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/servable"
	"operon.dev/operon/internal/catalog/source"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/progress"
	"operon.dev/operon/internal/resolve"
)

// choose reads the catalog and lists what to copy. A catalog image that is copied whole keeps its digest.
func (o Options) choose(ctx context.Context) (*cargo, error) {
	load := &cargo{Name: nameOf(o.Source), fetch: o.Client.Get}
	var c *catalog.Catalog
	err := o.Progress.Run("Read catalog", func(*progress.Step) (err error) {
		if c, load.catalog, err = o.read(ctx); err != nil {
			return err
		}
		if o.narrows() {
			return o.filter(c)
		}
		return c.Validate()
	})
	if err != nil {
		return nil, err
	}
	if load.Images, err = imagesOf(c); err != nil {
		return nil, err
	}
	if load.catalog != nil && !o.narrows() && o.CatalogBase == "" && len(o.Platforms) == 0 {
		return load, nil
	}
	return load, o.Progress.Run("Build catalog", func(*progress.Step) (err error) {
		options := servable.Options{Home: o.Client.Home(), Platforms: o.Platforms}
		if len(o.Platforms) == 0 {
			options.Platforms = image.PublishingPlatforms()
		}
		if o.CatalogBase != "" {
			if options.Base, err = o.Client.Get(ctx, o.CatalogBase); err != nil {
				return err
			}
		}
		built, err := servable.Build(ctx, c, options)
		// Where the source suits a registry that takes only Docker's media types, so must what stands in for it.
		if err == nil && isDocker(load.catalog) {
			built, err = image.Docker.Apply(built)
		}
		load.catalog = built
		return err
	})
}

func (o Options) narrows() bool { return len(o.Packages) > 0 || o.HeadsOnly }

func isDocker(a image.Artifact) bool {
	if a == nil {
		return false
	}
	format, _ := image.FormatOf(a) // Its manifest has been read.
	return format == image.Docker
}

// read also returns the source's image, if it is one.
func (o Options) read(ctx context.Context) (*catalog.Catalog, image.Artifact, error) {
	if local, notImage := bundle.IsDir(o.Source); local || notImage != nil || strings.Contains(o.Source, "://") {
		c, err := source.Loader{Images: o.Client, Progress: o.Progress}.Catalog(ctx, o.Source)
		return c, nil, err
	}
	artifact, err := o.Client.Get(ctx, o.Source)
	if err != nil {
		return nil, nil, err
	}
	img, err := image.ForPlatform(artifact, v1.Platform{})
	if err != nil {
		return nil, nil, err
	}
	c, err := source.FromImage(ctx, img)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", o.Source, err)
	}
	return c, artifact, nil
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

func nameOf(source string) string {
	if dir, err := filepath.Abs(source); err == nil && strings.HasPrefix(source, ".") {
		source = dir
	}
	return strings.Trim(notInName.ReplaceAllString(strings.ToLower(path.Base(image.Repository(source))), "-"), "-")
}

func (o Options) filter(c *catalog.Catalog) error {
	selectors := slices.Clone(o.Packages)
	if len(selectors) == 0 {
		for _, p := range c.Packages {
			selectors = append(selectors, catalog.Selector{Package: p.Name})
		}
	}
	for i := range selectors {
		selectors[i].HeadsOnly = o.HeadsOnly
	}
	chosen := c.Clone()
	if _, err := chosen.Filter(selectors...); err != nil {
		return err
	}
	needed, problems := dependencies(c, chosen)
	if err := o.tolerate(problems, "dependencies are not in the catalog"); err != nil {
		return err
	}
	told := map[string]bool{}
	for _, selector := range needed {
		if name := selector.Bundles[0]; chosen.Package(selector.Package).Bundle(name) == nil && !told[name] {
			told[name] = true
			o.Progress.Infof("note: %s comes along as a dependency", name)
		}
	}
	notices, err := c.Filter(append(selectors, needed...)...)
	for _, notice := range notices {
		o.Progress.Infof("note: %s", notice)
	}
	return err
}

// dependencies returns what a cluster would install from the whole catalog along with each chosen bundle.
func dependencies(whole, chosen *catalog.Catalog) (needed []catalog.Selector, problems []error) {
	from := &resolve.Source{Name: "catalog", Index: resolve.NewIndex(whole)}
	for record := range chosen.Bundles() {
		operator := from.Operator(record.Package, record.Name)
		if operator == nil || len(operator.RequiredPackages)+len(operator.RequiredAPIs)+len(operator.RequiredLabels)+len(operator.Constraints) == 0 {
			continue
		}
		outcome := resolve.Resolve(resolve.Problem{
			Sources:  []*resolve.Source{from},
			Requests: []resolve.Request{{Name: record.Name, Package: record.Package, Source: from, Exactly: &resolve.Offer{Operator: operator, Source: from}}},
		})[0]
		if outcome.Err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", record.Name, outcome.Err))
		}
		for _, change := range outcome.Plan {
			if change.Package != record.Package {
				needed = append(needed, catalog.Selector{Package: change.Package, Channels: []string{change.Channel}, Bundles: []string{change.Name}})
			}
		}
	}
	return needed, problems
}

func imagesOf(c *catalog.Catalog) ([]string, error) {
	var refs []string
	for record := range c.Bundles() {
		refs = append(refs, record.Images()...)
		// A bundle that is only embedded was not rendered from an image, and may not list what it runs.
		if record.Image == "" {
			csv, err := c.Package(record.Package).CSV(record)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", record.Name, err)
			}
			for _, related := range catalog.RelatedImagesOf(csv) {
				refs = append(refs, related.Image)
			}
		}
	}
	slices.Sort(refs)
	return slices.DeleteFunc(slices.Compact(refs), func(ref string) bool { return ref == "" }), nil
}
