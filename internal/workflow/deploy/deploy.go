package deploy

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/cluster"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/progress"
	"operon.dev/operon/internal/project"
)

// lookupTimeout bounds the question to a registry that this machine may not be able to reach.
const lookupTimeout = 5 * time.Second

// Options are those of Deploy and Undeploy.
type Options struct {
	Cluster *kube.Cluster
	// Namespace replaces the one in the manifests.
	Namespace string
	DryRun    bool
	Progress  *progress.Reporter
}

// Deploy applies the project's manifests with ref as the operator's image, waits until it runs, and prunes what is
// left of earlier deployments. It edits no file.
func Deploy(ctx context.Context, p *project.Project, ref string, images *image.Client, o Options) (changes []kube.Change, err error) {
	if ref != "" {
		if ref, err = pin(ctx, ref, images, o); err != nil {
			return nil, err
		}
	}
	m, err := loadToShip(p, ref)
	if err != nil {
		return nil, err
	}
	target, err := Locate(ctx, o.Cluster, m, o.Namespace)
	if err != nil {
		return nil, err
	}
	if err := RefuseRival(ctx, o.Cluster, m, AsDeployment); err != nil {
		return nil, err
	}
	if err := m.provideCertificates(ctx, o.Cluster, o.Progress); err != nil {
		return nil, err
	}
	err = o.Progress.Run("Apply", func(step *progress.Step) (err error) {
		step.Resultf("%d objects, namespace %s", len(m.Objects), m.Namespace())
		changes, err = target.Apply(ctx, m, o.DryRun)
		return err
	})
	if err == nil && !o.DryRun {
		err = o.Progress.Run("Wait for the operator", func(*progress.Step) error { return await(ctx, target.cluster, m, changes, o.Progress) })
	}
	if err != nil {
		return changes, err
	}
	pruned, err := target.Prune(ctx, m, func(schema.GroupKind) bool { return true }, o.DryRun)
	return append(changes, pruned...), err
}

// pin adds its digest to a tag, so that an image that was built again under the same tag is rolled out.
func pin(ctx context.Context, ref string, images *image.Client, o Options) (string, error) {
	_, err := image.ParseReference(ref)
	if err != nil || strings.Contains(ref, "@") {
		return ref, err
	}
	stored, isStored := image.Stored(images.Home(), ref)
	if cluster.IsEmbedded(images.Home(), o.Cluster.Config) {
		if isStored {
			ref += "@" + stored
		}
		return ref, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	published, err := images.Published(ctx, ref)
	if err != nil {
		o.Progress.Warnf("deploying %s by its tag, so a newer image under it will not be rolled out: %v", ref, err)
		return ref, nil
	}
	if isStored && stored != published.String() {
		o.Progress.Warnf("the registry's %s is not the one last built here; 'operon push %[1]s' publishes that", ref)
	}
	return ref + "@" + published.String(), nil
}

// Way is how an operator is about to be run.
type Way int

// The ways.
const (
	AsProcess Way = iota
	AsDeployment
	FromBundle
)

// RefuseRival fails if the operator runs on the cluster already, as two copies would fight over its resources.
// A copy that this way of running it replaces, or that the lifecycle manager watches over, is no rival.
func RefuseRival(ctx context.Context, c *kube.Cluster, m *Manifests, way Way) error {
	var deployments appsv1.DeploymentList
	if err := c.List(ctx, &deployments, client.MatchingFields{"metadata.name": m.Operator.GetName()}); err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	for _, rival := range deployments.Items {
		key := client.ObjectKeyFromObject(&rival)
		own := rival.Namespace == m.Namespace()
		// Projects without a name prefix all call their Deployment the same, so elsewhere the name proves nothing.
		if rival.DeletionTimestamp != nil || !own && !strings.HasPrefix(rival.Name, m.Name) {
			continue
		}
		if rival.Labels["olm.owner"] != "" {
			if way == FromBundle {
				continue
			}
			return fmt.Errorf("the operator runs already as Deployment %s, installed from a bundle; remove it first with 'operon down' or 'operon uninstall'", key)
		}
		if release := rival.Annotations["meta.helm.sh/release-name"]; release != "" {
			return fmt.Errorf("the operator runs already as Deployment %s, installed by Helm; remove it first with 'helm uninstall %s -n %s'", key, release, rival.Namespace)
		}
		// One that is scaled to zero would come back without its webhooks.
		if idle := way == AsProcess && *rival.Spec.Replicas == 0 && len(m.Callers()) == 0; !own || way != AsDeployment && !idle {
			return fmt.Errorf("the operator is on the cluster already as Deployment %s; remove it first with 'operon undeploy -n %s'", key, rival.Namespace)
		}
	}
	return nil
}

// InstallCRDs applies only the project's CRDs.
func InstallCRDs(ctx context.Context, p *project.Project, o Options) ([]kube.Change, error) {
	m, err := Load(p, "")
	if err != nil {
		return nil, err
	}
	m.MoveTo(cmp.Or(o.Namespace, m.Namespace()))
	m.Keep(func(object manifest.Object) bool { return object.GetKind() == crdKind })
	for _, crd := range m.Objects {
		// An operator that is running keeps its conversion webhook.
		live := newObject(crd.GetAPIVersion(), crdKind, "", crd.GetName())
		if _, err := o.Cluster.Find(ctx, client.ObjectKeyFromObject(crd), live.Unstructured); err != nil {
			return nil, err
		}
		if wanted, working := conversionConfig(crd.Object), conversionConfig(live.Object); wanted != nil && working != nil {
			clear(wanted)
			maps.Copy(wanted, working)
		}
	}
	return o.Cluster.ApplyAll(ctx, m.Objects, o.DryRun)
}

// Absent returns the objects that the cluster lacks.
func Absent(ctx context.Context, c *kube.Cluster, objects []manifest.Object) (absent []manifest.Object, err error) {
	for _, object := range objects {
		if found, err := c.Find(ctx, client.ObjectKeyFromObject(object), object.DeepCopy()); err != nil {
			return nil, err
		} else if !found {
			absent = append(absent, object)
		}
	}
	return absent, nil
}

// Undeploy removes the operator. It keeps the namespace and, unless deleteCRDs, the CRDs and their resources.
func Undeploy(ctx context.Context, p *project.Project, deleteCRDs bool, o Options) (changes []kube.Change, err error) {
	m, err := Load(p, "")
	if err != nil {
		return nil, err
	}
	t, err := Locate(ctx, o.Cluster, m, o.Namespace)
	if err != nil {
		return nil, err
	}
	if t.recorded == nil || deleteCRDs {
		// Without a record, as after kubectl apply, the manifests say what there is. They must not reach into another installation.
		if err := RefuseRival(ctx, o.Cluster, m, AsDeployment); err != nil {
			return nil, err
		}
	}
	if t.recorded == nil {
		t.recorded = t.refs(m.Objects)
	}
	refs := t.recorded
	if deleteCRDs {
		if changes, err = t.deleteCRDs(ctx, union(refs, t.refs(m.Objects)), o.DryRun); err != nil {
			return changes, err
		}
		refs = slices.DeleteFunc(slices.Clone(refs), func(r ref) bool { return r.Kind == crdKind })
	}
	removed, err := t.remove(ctx, refs, o.DryRun)
	if changes = append(changes, removed...); err != nil {
		return changes, err
	}
	for _, caller := range m.Callers() {
		if caller.Object.GetKind() == crdKind && slices.Contains(changes, t.cluster.Change(kube.Kept, caller.Object.Unstructured)) {
			o.Progress.Warnf("until the operator is back, %s can be read only in the version in which they are stored", caller.Object.GetName())
		}
	}
	_, err = t.cluster.DeleteAll(ctx, []client.Object{t.recordObject().Unstructured}, o.DryRun)
	return changes, err
}

// deleteCRDs waits until they are gone, while the operator is still there to run its finalizers.
func (t *Target) deleteCRDs(ctx context.Context, refs []ref, dryRun bool) ([]kube.Change, error) {
	crds, err := t.objects(slices.DeleteFunc(refs, func(r ref) bool { return r.Kind != crdKind }))
	if err != nil {
		return nil, err
	}
	changes, err := t.cluster.DeleteAll(ctx, crds, dryRun)
	if err == nil && !dryRun {
		err = t.cluster.AwaitGone(ctx, crds...)
	}
	return changes, err
}
