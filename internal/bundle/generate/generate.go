// Package generate turns an operator's plain manifests into a bundle.
// What would not take effect after install is carried over another way, or named in a Notice.
package generate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/blang/semver/v4"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/version"
)

// Options says which bundle to make. Only Package is required.
type Options struct {
	Package string
	// Version is strict semver. If it is empty the base's stays.
	Version string
	// Replaces, a CSV name, overrides the base's spec.replaces unless it is empty.
	Replaces string
	// Channels and DefaultChannel default to those of Existing, then to "alpha" and none.
	Channels       []string
	DefaultChannel string
	// Base is the CSV to start from if the objects hold none.
	Base *manifest.Object
	// ExtraServiceAccounts have their roles folded into the CSV, like those of the Deployments.
	ExtraServiceAccounts []string
	// Layout is the project's plugin chain, recorded in annotations.
	Layout []string
	// CreatedAt overrides the base's createdAt annotation unless it is zero.
	CreatedAt time.Time
	// Pin, if set, returns an image's reference by digest. Every image is then pinned and listed as related.
	Pin func(ref string) (string, error)
	// Existing, if set, is the bundle directory whose hand-written parts carry over.
	Existing *Existing
}

// Notice names something in the input that is not in the bundle as it was written.
type Notice struct {
	Source  manifest.Source `json:"source,omitzero"`
	Object  string          `json:"object,omitempty"`
	Message string          `json:"message"`
	// Routine is set if the operator loses nothing by it.
	Routine bool `json:"routine,omitempty"`
}

func (n Notice) String() string {
	parts := []string{n.Source.String(), n.Object, n.Message}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

// generator holds one run. Each step fills its part of csv, and takes out of rest the objects that it folds in.
type generator struct {
	Options
	base        manifest.Object
	csv         *v1alpha1.ClusterServiceVersion
	deployments []*deployment
	// namespace is where the input put the operator. A bundle is installed wherever its user likes.
	namespace string
	rest      []manifest.Object
	notices   []Notice
}

// Generate makes a bundle. The same input gives the same bundle, and the objects are not changed.
func Generate(objects []manifest.Object, options Options) (*bundle.Bundle, []Notice, error) {
	b, err := Metadata(options)
	if err != nil {
		return nil, nil, err
	}
	g := &generator{Options: options}
	steps := []func() error{
		func() error { return g.collect(objects) },
		g.startFromBase, g.foldDeployments, g.foldRBAC, g.foldWebhooks, g.ownCRDs, g.foldExamples, g.relateImages, g.pinImages,
		func() error { return g.takeScorecard(b) },
		g.leaveOutOtherKinds, g.detachFromNamespace,
		func() error { return g.finish(b) },
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return nil, nil, err
		}
	}
	return b, g.notices, nil
}

// Metadata returns all of the bundle that does not depend on manifests. It has no CSV.
func Metadata(o Options) (*bundle.Bundle, error) {
	if o.Package == "" {
		return nil, errors.New("the package has no name; give --package, or run this in a project")
	}
	previous := &bundle.Bundle{}
	if o.Existing != nil {
		previous = o.Existing.metadata
	}
	b := &bundle.Bundle{
		Package: o.Package, Channels: o.Channels, DefaultChannel: o.DefaultChannel,
		Annotations: map[string]string{}, Dependencies: previous.Dependencies, Properties: previous.Properties,
		Extras: maps.Clone(previous.Extras),
	}
	if len(b.Channels) == 0 {
		b.Channels, b.DefaultChannel = previous.Channels, cmp.Or(b.DefaultChannel, previous.DefaultChannel)
	}
	if len(b.Channels) == 0 {
		b.Channels = []string{"alpha"}
	}
	maps.Copy(b.Annotations, previous.Annotations)
	b.Annotations[bundle.BuilderKey] = builder()
	b.Annotations[bundle.MetricsMediaTypeKey] = bundle.MetricsMediaType
	b.Annotations[bundle.ProjectLayoutKey] = o.layout()
	return b, nil
}

func builder() string { return "operon-" + version.Operon() }

func (o Options) layout() string { return cmp.Or(strings.Join(o.Layout, ","), "unknown") }

func (g *generator) identify() error {
	csv := g.csv
	if g.Version != "" {
		parsed, err := semver.Parse(g.Version)
		if err != nil {
			return fmt.Errorf("version %q is not semantic: %w; write it like 1.2.3, with no v", g.Version, err)
		}
		csv.Spec.Version.Version = parsed
	}
	if g.Version != "" || csv.Name == g.Package+".vX.Y.Z" || csv.Name == "" {
		csv.Name = CSVName(g.Package, csv.Spec.Version.Version)
		if release := csv.Spec.Release.String(); release != "" {
			csv.Name = fmt.Sprintf("%s-v%s-%s", g.Package, csv.Spec.Version, release)
		}
	}
	csv.Spec.Replaces = cmp.Or(g.Replaces, csv.Spec.Replaces)
	if csv.Annotations == nil {
		csv.Annotations = map[string]string{}
	}
	csv.Annotations[bundle.CSVBuilderKey], csv.Annotations[bundle.CSVLayoutKey] = builder(), g.layout()
	if !g.CreatedAt.IsZero() {
		csv.Annotations["createdAt"] = g.CreatedAt.UTC().Format(time.RFC3339)
	}
	return nil
}

// CSVName returns the name that a version of a package gets. A "+" cannot stand in a name, and becomes "-".
func CSVName(pkg string, version semver.Version) string {
	return pkg + ".v" + strings.ToLower(strings.ReplaceAll(version.String(), "+", "-"))
}

func (g *generator) finish(b *bundle.Bundle) error {
	raw, err := manifest.From(g.csv)
	if err != nil {
		return err
	}
	if spec, _ := raw.Object["spec"].(map[string]any); !g.csv.Spec.Cleanup.Enabled {
		delete(spec, "cleanup")
	}
	raw.Source = g.base.Source
	b.Objects = g.rest
	if err := b.SetCSV(raw); err != nil {
		return err
	}
	if g.Existing == nil {
		return nil
	}
	return g.Existing.addHandWritten(b, g)
}

func (g *generator) warn(object manifest.Object, format string, args ...any) {
	g.notices = append(g.notices, Notice{Source: object.Source, Object: object.String(), Message: fmt.Sprintf(format, args...)})
}

func (g *generator) mention(object manifest.Object, format string, args ...any) {
	g.warn(object, format, args...)
	g.notices[len(g.notices)-1].Routine = true
}
