package release

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"operon.dev/operon/internal/bundle"
	bundlegen "operon.dev/operon/internal/bundle/generate"
	"operon.dev/operon/internal/bundle/validate"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/progress"
	"operon.dev/operon/internal/project/build"
	"operon.dev/operon/internal/project/generate"
)

// releasedAnnotation tells a bundle that passed the gate from one that was pushed for a trial.
const releasedAnnotation = "operon.dev/released"

const architectureLabel = "operatorframework.io/arch."

// candidate is a bundle on its way into channels.
type candidate struct {
	catalog.Addition
	content *bundle.Bundle
}

func describe(b *bundle.Bundle, ref string) (candidate, error) {
	addition, err := catalog.Describe(b, ref)
	return candidate{addition, b}, err
}

// build makes the version from source. If it is published already, the result must be the same.
func (r *release) build(ctx context.Context, known *catalog.Package) (candidate, error) {
	published, _, err := r.pullBundle(ctx, r.bundleRef(r.version))
	if err != nil && !errors.Is(err, image.ErrNotFound) {
		return candidate{}, err
	}
	options := bundlegen.Options{Package: r.Package, Version: r.version.String(), Pin: func(ref string) (string, error) { return r.pin(ctx, ref) }}
	if published != nil {
		options.Channels, options.DefaultChannel = published.Channels, published.DefaultChannel
	} else if options.Channels, err = r.firstChannels(known); err != nil {
		return candidate{}, err
	} else {
		options.DefaultChannel = r.DefaultChannel
	}
	if err := r.Progress.Run("Generate", func(*progress.Step) error { return r.generate(ctx) }); err != nil {
		return candidate{}, err
	}
	if err := r.Progress.Run("Build operator", func(*progress.Step) error { return r.buildOperator(ctx) }); err != nil {
		return candidate{}, err
	}
	var built candidate
	err = r.Progress.Run("Build bundle", func(*progress.Step) error {
		built, err = r.buildBundle(ctx, options)
		return err
	})
	if published != nil {
		built.DefaultChannel = "" // It has had its say, and the catalog may have moved on.
	}
	return built, err
}

func (r *release) firstChannels(known *catalog.Package) ([]string, error) {
	switch {
	case len(r.Channels) > 0:
		return r.Channels, nil
	case known != nil && len(r.version.Pre) > 0:
		return nil, fmt.Errorf("%s is a pre-release, which every subscriber of the default channel would get; name its channels with --channels", r.version)
	case known != nil:
		return []string{known.DefaultChannel}, nil
	case r.project.Has(bundlegen.DefaultDir + "/" + bundle.MetadataDir):
		return nil, nil // Those of the project's bundle.
	}
	return []string{"stable"}, nil
}

func (r *release) generate(ctx context.Context) error {
	result, err := generate.Run(ctx, r.project, generate.Options{Home: r.client.Home()})
	for _, warning := range result.Warnings {
		r.Progress.Warnf("%s", warning)
	}
	if err != nil || !result.Changed() {
		return err
	}
	return r.checkClean(ctx, "generated files were out of date, and are now updated; review and commit them")
}

func (r *release) buildOperator(ctx context.Context) error {
	revision := r.commit
	// Committing the catalog gives the same source a new revision, which must not make it other content.
	switch published, err := r.client.Fetch(ctx, r.operatorRef()); {
	case errors.Is(err, image.ErrNotFound):
	case err != nil:
		return err
	default:
		if revision, err = revisionOf(published); err != nil {
			return err
		}
	}
	options := r.Build
	options.Labels = map[string]string{"org.opencontainers.image.version": r.version.String(), build.RevisionLabel: revision}
	maps.Copy(options.Labels, r.Build.Labels)
	options.Runnable = true
	operator, err := build.Image(ctx, r.project, options)
	if err != nil {
		return err
	}
	r.result.Operator, err = r.stage(ctx, upload{"Push operator", r.operatorRef(), operator})
	return err
}

func revisionOf(published image.Artifact) (string, error) {
	img, err := image.ForPlatform(published, v1.Platform{})
	if err != nil {
		return "", err
	}
	config, err := img.ConfigFile()
	if err != nil {
		return "", err
	}
	return config.Config.Labels[build.RevisionLabel], nil
}

func (r *release) buildBundle(ctx context.Context, options bundlegen.Options) (candidate, error) {
	b, notices, err := bundlegen.FromProject(r.project, r.result.Operator, options)
	if err != nil {
		return candidate{}, err
	}
	for _, notice := range notices {
		if !notice.Routine {
			r.Progress.Warnf("%s", notice)
		}
	}
	b.Annotations[releasedAnnotation] = "true"
	if err := b.EditCSV(r.labelArchitectures); err != nil {
		return candidate{}, err
	}
	if err := validate.Bundle(b).Err(); err != nil {
		return candidate{}, err
	}
	img, err := b.ImageIn(r.Build.Format)
	if err != nil {
		return candidate{}, err
	}
	ref, err := r.stage(ctx, upload{"Push bundle", r.bundleRef(r.version), img})
	if err != nil {
		return candidate{}, err
	}
	// Read back, it is described exactly as a later release that finds it in the registry will describe it.
	if b, err = bundle.FromImage(img); err != nil {
		return candidate{}, err
	}
	return describe(b, ref)
}

// labelArchitectures lets consoles offer the operator where it runs. With no such label they assume amd64 alone.
func (r *release) labelArchitectures(csv *v1alpha1.ClusterServiceVersion) {
	if slices.ContainsFunc(slices.Collect(maps.Keys(csv.Labels)), func(label string) bool { return strings.HasPrefix(label, architectureLabel) }) {
		return
	}
	for _, platform := range r.Build.Platforms {
		metav1.SetMetaDataLabel(&csv.ObjectMeta, architectureLabel+platform.Architecture, "supported")
	}
}

// pin asks only registries, since a cluster cannot pull from the local store.
func (r *release) pin(ctx context.Context, ref string) (string, error) {
	repository := image.Repository(ref)
	if repository == "controller" || repository == image.Repository(r.result.Operator) {
		return r.result.Operator, nil
	}
	digest, err := r.client.Published(ctx, r.asPushed(ref))
	return image.Pin(ref, digest), err
}

// stage queues the push to a version's tag, which must be free or hold the same, and returns the name for clusters.
func (r *release) stage(ctx context.Context, u upload) (string, error) {
	digest, err := u.artifact.Digest()
	if err != nil {
		return "", err
	}
	published, err := r.client.Published(ctx, u.ref)
	if err != nil && !errors.Is(err, image.ErrNotFound) {
		return "", err
	}
	if err == nil && published != digest {
		return "", fmt.Errorf("%s is already published with other content, and a published version never changes; "+
			"release this source under a new version, or add --promote to put the published one in more channels", u.ref)
	}
	r.uploads = append(r.uploads, u)
	return image.Pin(r.asPulled(u.ref), digest), nil
}
