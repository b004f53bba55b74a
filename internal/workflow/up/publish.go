package up

import (
	"context"
	"errors"
	"fmt"

	"github.com/blang/semver/v4"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/bundle/generate"
	"operon.dev/operon/internal/bundle/validate"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/servable"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/progress"
)

const (
	channel = "dev"

	// The project's CatalogSource records its one version, and the digest of that version's bundle.
	versionAnnotation = "operon.dev/up-version"
	bundleAnnotation  = "operon.dev/up-bundle"
)

func catalogName(pkg string) string { return pkg + "-dev" }

// release is the project as one version in a catalog of its own.
type release struct {
	bundle       *bundle.Bundle
	bundleDigest string
	catalogImage string
	// isNew is false if the cluster has been given this bundle before.
	isNew bool
	// installed is what the cluster ran beforehand.
	installed admin.Operator
}

func (r *run) publish(ctx context.Context, operatorImage string) (*release, error) {
	var rel *release
	var bundleImage string
	err := r.Progress.Run("Push bundle", func(step *progress.Step) (err error) {
		var artifact image.Artifact
		if rel, artifact, err = r.nextRelease(ctx, operatorImage); err != nil {
			return err
		}
		step.Resultf("%s", rel.bundle.Name())
		bundleImage, err = r.push(ctx, r.project.Name+"-bundle", artifact)
		return err
	})
	if err != nil {
		return nil, err
	}
	return rel, r.Progress.Run("Push catalog", func(step *progress.Step) error {
		artifact, err := r.catalogOf(ctx, rel.bundle, bundleImage)
		if err != nil {
			return err
		}
		rel.catalogImage, err = r.push(ctx, r.project.Name+"-catalog", artifact)
		step.Resultf("%s", abbreviate(rel.catalogImage))
		return err
	})
}

// nextRelease keeps the published version if the project still gives the same bundle, and else goes one higher.
func (r *run) nextRelease(ctx context.Context, operatorImage string) (*release, image.Artifact, error) {
	rel := &release{}
	version, publishedDigest, err := r.published(ctx, rel)
	if err != nil {
		return nil, nil, err
	}
	if publishedDigest == "" {
		version.Patch++
	}
	artifact, notices, err := r.pack(rel, operatorImage, version)
	if err == nil && publishedDigest != "" && rel.bundleDigest != publishedDigest {
		version.Patch++
		artifact, notices, err = r.pack(rel, operatorImage, version)
	}
	if rel.isNew = rel.bundleDigest != publishedDigest; err != nil || !rel.isNew {
		return rel, artifact, err
	}
	for _, notice := range notices {
		if !notice.Routine {
			r.Progress.Warnf("%s", notice)
		}
	}
	return rel, artifact, validate.Bundle(rel.bundle).Err()
}

// published returns the highest version that the cluster knows, with its bundle's digest if that is on record.
func (r *run) published(ctx context.Context, rel *release) (version semver.Version, digest string, err error) {
	rel.installed, err = findOwn(ctx, r.cluster, r.namespace, r.project.Name)
	if err != nil && !errors.Is(err, admin.ErrNoManager) { // A dry run has not installed one.
		return version, "", err
	}
	source, err := content.GetCatalogSource(ctx, r.cluster, client.ObjectKey{Namespace: r.namespace, Name: catalogName(r.project.Name)})
	if err == nil {
		if source.Labels[admin.MadeForLabel] == "" {
			return version, "", fmt.Errorf("CatalogSource %s/%s was not made by 'operon up'; choose another namespace with --namespace", source.Namespace, source.Name)
		}
		version, _ = semver.Parse(source.Annotations[versionAnnotation])
		digest = source.Annotations[bundleAnnotation]
	}
	for _, csv := range rel.installed.CSVs {
		if csv.Spec.Version.GT(version) {
			version, digest = csv.Spec.Version.Version, ""
		}
	}
	return version, digest, kube.IgnoreAbsent(err)
}

// findOwn returns the project's operator, which may be absent, and refuses one that was installed another way.
func findOwn(ctx context.Context, cluster *kube.Cluster, namespace, pkg string) (admin.Operator, error) {
	operator, err := admin.FindOperator(ctx, cluster, namespace, pkg)
	if errors.Is(err, admin.ErrNotInstalled) {
		return admin.Operator{Package: pkg, Namespace: namespace}, nil
	}
	sub, csv := operator.Subscription, operator.CSV()
	if sub != nil && sub.Spec.CatalogSource != catalogName(pkg) || sub == nil && csv != nil && csv.Annotations[versionAnnotation] == "" {
		return operator, fmt.Errorf("package %s in namespace %s was not installed by 'operon up', so it is left alone; choose another namespace with --namespace, or remove it with 'operon uninstall'", pkg, namespace)
	}
	return operator, err
}

// pack makes the project's bundle as a version that any earlier one upgrades to.
func (r *run) pack(rel *release, operatorImage string, version semver.Version) (image.Artifact, []generate.Notice, error) {
	b, notices, err := generate.FromProject(r.project, operatorImage, generate.Options{
		Version: version.String(), Channels: []string{channel}, DefaultChannel: channel,
	})
	if err != nil {
		return nil, nil, err
	}
	err = b.EditCSV(func(csv *v1alpha1.ClusterServiceVersion) {
		csv.Spec.Replaces, csv.Spec.Skips = "", nil
		metav1.SetMetaDataAnnotation(&csv.ObjectMeta, v1alpha1.SkipRangeAnnotationKey, "<"+version.String())
		metav1.SetMetaDataAnnotation(&csv.ObjectMeta, versionAnnotation, version.String())
	})
	if err != nil {
		return nil, nil, err
	}
	artifact, err := b.Image()
	if err != nil {
		return nil, nil, err
	}
	digest, err := artifact.Digest()
	rel.bundle, rel.bundleDigest = b, digest.String()
	return artifact, notices, err
}

// catalogOf returns the image of a catalog with one bundle. Only OLM needs a server in it.
func (r *run) catalogOf(ctx context.Context, b *bundle.Bundle, bundleImage string) (image.Artifact, error) {
	addition, err := catalog.Describe(b, bundleImage)
	if err != nil {
		return nil, err
	}
	c := catalog.New()
	if _, err := c.Add(addition); err != nil {
		return nil, err
	}
	if r.manager.Flavor != admin.OLM {
		return c.Image()
	}
	return servable.Build(ctx, c, servable.Options{Home: r.Images.Home, Platforms: r.platforms})
}
