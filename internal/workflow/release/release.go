// Package release publishes a version of an operator: its image, its bundle and the catalog that lists it.
//
// Everything is built and judged before anything is pushed, and every push can be repeated. A version is published
// once its bundle has its tag. The catalog directory is written last.
package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/blang/semver/v4"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/servable"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/progress"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/build"
)

// Defaults of [Options].
const (
	DefaultCatalogDir = "catalog"
	DefaultCatalogTag = "latest"
)

// Action is what happens to the version.
type Action int

const (
	// Publish builds the version from the project's source.
	Publish Action = iota
	// Promote adds a published version to more channels, and builds nothing.
	Promote
	// Withdraw takes a version out of the catalog. Its images stay.
	Withdraw
)

// Options describe a release. Version, Registry and Build.Client are required.
type Options struct {
	Action  Action
	Version string
	// Registry, HOST[/PATH], is pushed to. PullRegistry, if set, is its name in the bundle and the catalog.
	Registry, PullRegistry string
	// Package defaults to the project's name.
	Package string
	// Channels default to the package's default channel.
	Channels       []string
	DefaultChannel string

	// CatalogDir is relative to the project. CatalogTag is the tag that clusters follow.
	CatalogDir, CatalogTag string
	// CatalogBase is an image with /bin/opm to serve the catalog, in place of Operon's runtime.
	CatalogBase string

	// AllowBreaking lets the release pass the upgrade gate whatever it finds.
	AllowBreaking bool
	// Prune allows the catalog to lack what the published one has.
	Prune  bool
	DryRun bool

	Build    build.Options
	Progress *progress.Reporter
}

// Result says what was published. Images are named as clusters pull them, by digest.
type Result struct {
	Name     string `json:"name"`
	Operator string `json:"operatorImage,omitempty"`
	Bundle   string `json:"bundleImage,omitempty"`
	Catalog  string `json:"catalogImage"`
	// CatalogTag is the reference that always names the newest catalog.
	CatalogTag string `json:"catalogTag"`
	// Channels has, for each channel that holds the version, the entry that it replaces there.
	Channels map[string]string `json:"channels,omitempty"`
	// Restored are the published versions that the catalog directory lacked.
	Restored []string  `json:"restored,omitempty"`
	Upgrades []Upgrade `json:"upgrades,omitempty"`
}

// Upgrade is what the gate found for one step from or to the version.
type Upgrade struct {
	From     string            `json:"from"`
	To       string            `json:"to"`
	Findings []install.Finding `json:"findings,omitempty"`
}

// release is one run.
type release struct {
	Options
	project *project.Project
	client  *image.Client
	version semver.Version
	commit  string
	// uploads are pushed in order, once nothing else can fail.
	uploads []upload
	result  Result
}

type upload struct {
	title, ref string
	artifact   image.Artifact
}

// Run makes the release.
func Run(ctx context.Context, p *project.Project, options Options) (*Result, error) {
	r := &release{Options: options, project: p, client: options.Build.Client}
	if err := r.checkOptions(); err != nil {
		return nil, err
	}
	if err := r.checkClean(ctx, "the tree has changes that are not committed, so the release could not be built again; commit or remove them"); err != nil {
		return nil, err
	}
	var notices []string
	var err error
	if dir := p.Path(r.CatalogDir); r.DryRun {
		c := catalog.New()
		if _, statErr := os.Stat(dir); !errors.Is(statErr, fs.ErrNotExist) {
			if c, err = catalog.ReadPath(dir); err != nil {
				return nil, err
			}
		}
		err = r.run(ctx, c)
	} else {
		notices, err = catalog.Update(ctx, dir, "", func(c *catalog.Catalog) ([]string, error) { return nil, r.run(ctx, c) })
	}
	if err != nil {
		return nil, err
	}
	r.tell(notices)
	return &r.result, nil
}

func (r *release) checkOptions() (err error) {
	if r.version, err = semver.Parse(strings.TrimPrefix(r.Version, "v")); err != nil {
		return fmt.Errorf("version %q is not semantic: write it like 1.2.3", r.Version)
	}
	if r.Registry, err = image.ParseNamespace(r.Registry); err != nil {
		return err
	}
	if r.PullRegistry, err = image.ParseNamespace(cmp.Or(r.PullRegistry, r.Registry)); err != nil {
		return err
	}
	r.Package, r.CatalogDir, r.CatalogTag = cmp.Or(r.Package, r.project.Name), cmp.Or(r.CatalogDir, DefaultCatalogDir), cmp.Or(r.CatalogTag, DefaultCatalogTag)
	if filepath.IsAbs(r.CatalogDir) {
		if r.CatalogDir, err = filepath.Rel(r.project.Dir, r.CatalogDir); err != nil {
			return err
		}
	}
	if _, isVersion := versionOf(r.CatalogTag); isVersion {
		return fmt.Errorf("the catalog tag %s would move, and a version's tag never does; choose a word such as %s", r.CatalogTag, DefaultCatalogTag)
	}
	if r.Action == Promote && len(r.Channels) == 0 {
		return errors.New("name the channels to promote to, with --channels")
	}
	if len(r.Build.Platforms) == 0 {
		r.Build.Platforms = image.PublishingPlatforms()
	}
	return cmp.Or(image.CheckTag(r.catalogRef(r.CatalogTag)), image.CheckTag(r.bundleRef(r.version)))
}

// checkClean passes over the catalog directory, which the last release may have left uncommitted.
func (r *release) checkClean(ctx context.Context, complaint string) error {
	revision, err := build.ReadRevision(ctx, r.project.Dir, r.CatalogDir)
	if errors.Is(err, build.ErrNoRevision) {
		return fmt.Errorf("a release is made from a commit; run 'git init', 'git add .' and 'git commit' first: %w", err)
	}
	if err == nil && len(revision.Changes) > 0 {
		return fmt.Errorf("%s:%s", complaint, bulleted(revision.Changes))
	}
	r.commit = revision.Commit
	return err
}

func (r *release) run(ctx context.Context, c *catalog.Catalog) error {
	if err := c.Validate(); err != nil {
		return err
	}
	var published *catalog.Catalog
	err := r.Progress.Run("Compare with registry", func(*progress.Step) (err error) {
		if published, err = r.publishedCatalog(ctx); err != nil {
			return err
		}
		return r.restore(ctx, c, published)
	})
	if err != nil {
		return err
	}
	if r.Action == Withdraw {
		err = r.withdraw(c)
	} else {
		err = r.add(ctx, c)
	}
	if err != nil {
		return err
	}
	if r.DefaultChannel != "" {
		if c.Package(r.Package).Channel(r.DefaultChannel) == nil {
			return fmt.Errorf("the default channel %s would hold no version; add it to --channels", r.DefaultChannel)
		}
		c.Package(r.Package).DefaultChannel = r.DefaultChannel
	}
	if err := cmp.Or(c.Validate(), r.checkNothingIsLost(c, published)); err != nil {
		return err
	}
	if err := r.Progress.Run("Build catalog", func(*progress.Step) error { return r.buildCatalog(ctx, c) }); err != nil || r.DryRun {
		return err
	}
	for _, u := range r.uploads {
		err := r.Progress.Run(u.title, func(step *progress.Step) error {
			step.Resultf("%s", u.ref)
			_, err := r.client.Push(ctx, u.ref, u.artifact)
			return err
		})
		if err != nil {
			return fmt.Errorf("%w\nIt is safe to run the same release again", err)
		}
	}
	return nil
}

// add puts the version in its channels, if the gate lets it.
func (r *release) add(ctx context.Context, c *catalog.Catalog) error {
	if isWithdrawn(c, r.Package, r.version) {
		return fmt.Errorf("version %s was withdrawn; release a new one, or delete its %s blob in %s/", r.version, withdrawnSchema, r.CatalogDir)
	}
	before := c.Clone().Package(r.Package)
	obtain := r.build
	if r.Action == Promote {
		obtain = r.promoted
	}
	candidate, err := obtain(ctx, before)
	if err != nil {
		return err
	}
	if len(r.Channels) > 0 {
		candidate.Channels = r.Channels
	}
	if err := r.link(c, candidate.Addition); err != nil {
		return err
	}
	after := c.Package(r.Package)
	r.result.Name, r.result.Bundle, r.result.Channels = candidate.Bundle.Name, candidate.Bundle.Image, map[string]string{}
	for _, channel := range after.Channels {
		if entry := channel.Entry(r.result.Name); entry != nil {
			r.result.Channels[channel.Name] = entry.Replaces
		}
	}
	return r.Progress.Run("Check upgrades", func(*progress.Step) error { return r.gate(ctx, before, after, candidate.content) })
}

// link adds bundles to the catalog, with the edges that only the package's history can tell.
func (r *release) link(c *catalog.Catalog, additions ...catalog.Addition) error {
	before := c.Clone().Package(r.Package)
	for i, addition := range additions {
		additions[i].Skips = slices.Concat(addition.Skips, r.withdrawnBelow(c, addition.Bundle.Version()))
	}
	notices, err := c.Add(additions...)
	if r.tell(notices); err != nil || before == nil {
		return err
	}
	// A new channel starts from the default one, so that its subscribers can switch over.
	after := c.Package(r.Package)
	for _, channel := range after.Channels {
		first := channel.Entry(slices.MinFunc(channel.Entries, after.CompareEntries).Name)
		if before.Channel(channel.Name) == nil && first.Replaces == "" {
			first.Replaces = releaseBefore(after, first.Name, before.Channel(before.DefaultChannel))
		}
	}
	return nil
}

func (r *release) buildCatalog(ctx context.Context, c *catalog.Catalog) (err error) {
	options := servable.Options{Home: r.client.Home(), Platforms: r.Build.Platforms}
	if r.CatalogBase != "" {
		if options.Base, err = r.client.Get(ctx, r.CatalogBase); err != nil {
			return err
		}
	}
	artifact, err := servable.Build(ctx, c, options)
	if err != nil {
		return err
	}
	if artifact, err = r.Build.Format.Apply(artifact); err != nil {
		return err
	}
	// The version's tag keeps the catalog as it first was, also from a registry's garbage collection.
	snapshot := r.catalogRef(tagOf(r.version))
	switch _, err := r.client.Published(ctx, snapshot); {
	case err == nil || r.Action != Publish:
	case errors.Is(err, image.ErrNotFound):
		r.uploads = append(r.uploads, upload{"Push catalog", snapshot, artifact})
	default:
		return err
	}
	r.uploads = append(r.uploads, upload{"Publish catalog", r.catalogRef(r.CatalogTag), artifact})
	r.result.CatalogTag = r.asPulled(r.catalogRef(r.CatalogTag))
	r.result.Catalog, err = image.Pinned(r.result.CatalogTag, artifact)
	return err
}

func (r *release) tell(notices []string) {
	for _, notice := range notices {
		r.Progress.Infof("note: %s", notice)
	}
}

func bulleted(lines []string) string {
	const most = 20
	if len(lines) > most {
		lines = append(lines[:most:most], fmt.Sprintf("and %d more", len(lines)-most))
	}
	return "\n  " + strings.Join(lines, "\n  ")
}
