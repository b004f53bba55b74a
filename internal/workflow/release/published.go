package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/blang/semver/v4"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/bundle/generate"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/source"
	"operon.dev/operon/internal/image"
)

// withdrawnSchema is that of the blobs which keep a withdrawn version from being restored. The name is the version.
const withdrawnSchema = "operon.dev.withdrawn"

func (r *release) fetch(ctx context.Context, ref string) (v1.Image, error) {
	artifact, err := r.client.Fetch(ctx, r.asPushed(ref))
	if err != nil {
		return nil, err
	}
	return image.ForPlatform(artifact, v1.Platform{})
}

// pullBundle returns a bundle from the registry, and its name for clusters.
func (r *release) pullBundle(ctx context.Context, ref string) (b *bundle.Bundle, pinned string, err error) {
	img, err := r.fetch(ctx, ref)
	if err != nil {
		return nil, "", err
	}
	if b, err = bundle.FromImage(img); err != nil {
		return nil, "", fmt.Errorf("%s: %w", ref, err)
	}
	pinned, err = image.Pinned(r.asPulled(ref), img)
	return b, pinned, err
}

func (r *release) contentOf(ctx context.Context, record *catalog.Bundle) (*bundle.Bundle, error) {
	if record.Image == "" {
		return record.Unpack()
	}
	b, _, err := r.pullBundle(ctx, r.asPushed(record.Image))
	return b, err
}

func (r *release) publishedCatalog(ctx context.Context) (*catalog.Catalog, error) {
	img, err := r.fetch(ctx, r.catalogRef(r.CatalogTag))
	if errors.Is(err, image.ErrNotFound) {
		return catalog.New(), nil
	}
	if err != nil {
		return nil, err
	}
	published, err := source.FromImage(ctx, img)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.catalogRef(r.CatalogTag), err)
	}
	return published, nil
}

// recordsOf returns the bundles of a package, which may be nil, by version.
func recordsOf(p *catalog.Package) map[string]*catalog.Bundle {
	records := map[string]*catalog.Bundle{}
	if p != nil {
		for _, record := range slices.Backward(p.Bundles) {
			records[record.Version().String()] = record
		}
	}
	return records
}

func channelsOf(p *catalog.Package, name string) (channels []string) {
	if p != nil {
		for _, channel := range p.Channels {
			if channel.Entry(name) != nil {
				channels = append(channels, channel.Name)
			}
		}
	}
	return channels
}

func isWithdrawn(c *catalog.Catalog, pkg string, version semver.Version) bool {
	return slices.ContainsFunc(c.Others, func(blob *catalog.Blob) bool {
		return blob.Schema == withdrawnSchema && blob.Package == pkg && blob.Name == version.String()
	})
}

// withdrawnBelow names the lower versions that were withdrawn. Clusters may run them, and need an edge to move on.
func (r *release) withdrawnBelow(c *catalog.Catalog, limit semver.Version) (names []string) {
	for _, blob := range c.Others {
		if version, err := semver.Parse(blob.Name); err == nil && version.LT(limit) && blob.Schema == withdrawnSchema && blob.Package == r.Package {
			names = append(names, generate.CSVName(r.Package, version))
		}
	}
	return names
}

// restore adds the released versions that have a tag but are not in c, as after a release that was interrupted
// or whose catalog was never committed.
func (r *release) restore(ctx context.Context, c, published *catalog.Catalog) error {
	tags, err := r.client.Tags(ctx, image.Repository(r.bundleRef(r.version)))
	if err != nil {
		return err
	}
	var missing []catalog.Addition
	records := recordsOf(c.Package(r.Package))
	for _, tag := range tags {
		version, ok := versionOf(tag)
		if !ok || records[version.String()] != nil || isWithdrawn(c, r.Package, version) {
			continue
		}
		if isWithdrawn(published, r.Package, version) && !r.Prune {
			markWithdrawn(c, r.Package, version)
			continue
		}
		b, ref, err := r.pullBundle(ctx, r.bundleRef(version))
		if err != nil {
			return err
		}
		channels := channelsOf(published.Package(r.Package), b.Name())
		if b.Package != r.Package || b.Annotations[releasedAnnotation] == "" && channels == nil {
			continue
		}
		found, err := describe(b, ref)
		if err != nil {
			return err
		}
		if channels != nil {
			found.Channels, found.DefaultChannel = channels, published.Package(r.Package).DefaultChannel
		}
		missing, r.result.Restored = append(missing, found.Addition), append(r.result.Restored, b.Name())
		r.Progress.Warnf("%s is published, but %s/ lacked it; it is restored from %s", b.Name(), r.CatalogDir, r.bundleRef(version))
	}
	return r.link(c, missing...)
}

// checkNothingIsLost stops a checkout that is behind from undoing what others have published.
func (r *release) checkNothingIsLost(c, published *catalog.Catalog) error {
	var lost []string
	for _, p := range published.Packages {
		own := c.Package(p.Name)
		for _, channel := range p.Channels {
			kept := own.Channel(channel.Name).ByName()
			for _, entry := range channel.Entries {
				if kept[entry.Name] == nil && !isWithdrawn(c, p.Name, p.Bundle(entry.Name).Version()) {
					lost = append(lost, fmt.Sprintf("%s would leave channel %s", entry.Name, channel.Name))
				}
			}
		}
		deprecated := own.Deprecated()
		for ref := range p.Deprecated() {
			if deprecated[ref] == "" && own != nil && own.Has(ref) {
				lost = append(lost, cmp.Or(ref.Name, p.Name)+" would no longer be deprecated")
			}
		}
	}
	for record := range c.Bundles() {
		if isWithdrawn(published, record.Package, record.Version()) {
			lost = append(lost, record.Name+" was withdrawn, and would come back")
		}
	}
	if slices.Sort(lost); len(lost) == 0 || r.Prune {
		return nil
	}
	return fmt.Errorf("%s/ would undo what is published in %s:%s\nBring it up to date (git pull, or 'operon catalog render %[2]s'), or add --prune if this is meant",
		r.CatalogDir, r.catalogRef(r.CatalogTag), bulleted(lost))
}

func (r *release) promoted(ctx context.Context, known *catalog.Package) (candidate, error) {
	record := recordsOf(known)[r.version.String()]
	if record == nil {
		return candidate{}, fmt.Errorf("version %s is not released, so it cannot be promoted; 'operon catalog list %s' shows those that are", r.version, r.CatalogDir)
	}
	b, err := r.contentOf(ctx, record)
	if err != nil {
		return candidate{}, err
	}
	found, err := describe(b, record.Image)
	found.Bundle, found.DefaultChannel = record, ""
	return found, err
}

func (r *release) withdraw(c *catalog.Catalog) error {
	record := recordsOf(c.Package(r.Package))[r.version.String()]
	if record == nil {
		if r.result.Name = generate.CSVName(r.Package, r.version); isWithdrawn(c, r.Package, r.version) {
			return nil
		}
		return fmt.Errorf("version %s is not released, so it cannot be withdrawn", r.version)
	}
	if len(c.Package(r.Package).Bundles) == 1 {
		return fmt.Errorf("%s is the only version; release the one that takes its place first", record.Name)
	}
	r.result.Name = record.Name
	notices, err := c.Remove(catalog.Selector{Package: r.Package, Bundles: []string{record.Name}})
	r.tell(notices)
	markWithdrawn(c, r.Package, r.version)
	return err
}

func markWithdrawn(c *catalog.Catalog, pkg string, version semver.Version) {
	blob := &catalog.Blob{Schema: withdrawnSchema, Package: pkg, Name: version.String()}
	blob.Value = catalog.ValueOf(map[string]string{"schema": blob.Schema, "package": blob.Package, "name": blob.Name})
	c.Put(blob)
}
