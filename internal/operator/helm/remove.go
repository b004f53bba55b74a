package helm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	release "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/operator"
	helmproject "operon.dev/operon/internal/project/helm"
	"operon.dev/operon/internal/project/helm/survey"
)

// removal is what became of an object.
type removal struct {
	// going says that it was there to be deleted.
	going bool
	kept  []string
}

// remove deletes an object if it is the release's, and is not to be kept.
func (j *job) remove(ctx context.Context, o *object) (removal, error) {
	objects := j.client(o.mapping, o.GetNamespace())
	live, err := objects.Get(ctx, o.GetName(), metav1.GetOptions{})
	if err != nil {
		return removal{}, failed("read", o, client.IgnoreNotFound(err))
	}
	// A record can be forged by whoever may write Secrets, so outside the namespace only the resource's own mark counts.
	if !j.owner.Owns(live) && (!j.atHome(o.GetNamespace()) || j.claim(live) != nil) {
		return removal{}, nil
	}
	if kept(live) || kept(o.Unstructured) {
		return removal{kept: []string{o.String()}}, failed("let go of", o, j.letGo(ctx, o, live))
	}
	err = objects.Delete(ctx, o.GetName(), metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: new(live.GetUID())}, PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	return removal{going: true, kept: claimsOf(live)}, failed("delete", o, client.IgnoreNotFound(err))
}

// letGo takes away the reference by which Kubernetes would collect an object that is to be kept.
func (j *job) letGo(ctx context.Context, o *object, live *unstructured.Unstructured) error {
	all := live.GetOwnerReferences()
	others := slices.DeleteFunc(slices.Clone(all), func(r metav1.OwnerReference) bool { return r.UID == j.owner.UID })
	if len(others) == len(all) {
		return nil
	}
	j.owner.Annotate(live)
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{
		"resourceVersion": live.GetResourceVersion(), "ownerReferences": others, "annotations": live.GetAnnotations(),
	}})
	if err == nil {
		_, err = j.client(o.mapping, o.GetNamespace()).Patch(ctx, o.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	}
	return err
}

// claimsOf names the claims that a StatefulSet leaves behind.
func claimsOf(o *unstructured.Unstructured) (names []string) {
	policy, _, _ := unstructured.NestedString(o.Object, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
	if o.GroupVersionKind().GroupKind() != (schema.GroupKind{Group: "apps", Kind: "StatefulSet"}) || policy == "Delete" {
		return nil
	}
	templates, _, _ := unstructured.NestedSlice(o.Object, "spec", "volumeClaimTemplates")
	replicas, _, _ := unstructured.NestedInt64(o.Object, "spec", "replicas")
	first, _, _ := unstructured.NestedInt64(o.Object, "spec", "ordinals", "start")
	for _, template := range templates {
		fields, _ := template.(map[string]any)
		name, _, _ := unstructured.NestedString(fields, "metadata", "name")
		for ordinal := range min(max(replicas, 1), 100) {
			names = append(names, fmt.Sprintf("PersistentVolumeClaim %s/%s-%s-%d", o.GetNamespace(), name, o.GetName(), first+ordinal))
		}
	}
	return names
}

// uninstall removes all that the resource made. The records go last, so that it can be repeated.
func (j *job) uninstall(ctx context.Context) error {
	h, err := j.readHistory(ctx)
	if err != nil && !errors.As(err, &refused{}) {
		return err
	}
	var known []*object
	var last *release.Release
	for _, r := range slices.Backward(h.live()) {
		// A record that cannot be read must not hold the resource for ever. The marks tell what it made.
		if decoded, err := r.decode(); err == nil {
			objects, _ := j.recorded(decoded.Manifest)
			if known = append(known, objects...); last == nil || r == h.deployed() {
				last = decoded
			}
		}
	}
	reported, _, _ := unstructured.NestedString(j.pass.Resource.Object, "status", "deployedRelease", "manifest")
	objects, _ := j.recorded(reported)
	known = append(objects, known...)

	if err := j.deleteHooks(ctx, last, release.HookPreDelete); err != nil {
		return err
	}
	going, left, err := j.removeAll(ctx, known, last)
	if err != nil {
		return err
	}
	if going && j.annotated(uninstallWaitAnnotation) {
		j.pass.RequeueAfter = time.Second
		j.setUninstalled("Waiting until all resources are deleted.")
		j.left = append(j.left, left...)
		return nil
	}
	if err := j.deleteHooks(ctx, last, release.HookPostDelete); err != nil {
		return err
	}
	if last != nil && slices.ContainsFunc(last.Hooks, func(hook *release.Hook) bool { return slices.Contains(hook.Events, release.HookPostDelete) }) {
		if _, _, err := j.removeAll(ctx, nil, last); err != nil {
			return err
		}
	}
	for _, r := range h {
		if err := j.deleteRecord(ctx, r); err != nil {
			return err
		}
	}
	j.reportKept(append(j.left, left...))
	j.setUninstalled("")
	return nil
}

// deleteHooks runs the hooks of an event once, although the uninstall may take several passes.
func (j *job) deleteHooks(ctx context.Context, r *release.Release, event release.HookEvent) error {
	if r == nil || j.annotated(skipHooksAnnotation) || slices.Contains(j.hooksDone, event) {
		return nil
	}
	// Nothing can be made in a namespace that is being deleted, and that must not hold it up.
	if err := j.runHooks(ctx, r, event); err != nil && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return fmt.Errorf("%w; to go on without the hook, annotate the %s with %s=true", err, j.owner.Kind, skipHooksAnnotation)
	}
	j.hooksDone = append(j.hooksDone, event)
	return nil
}

// removeAll removes the known objects, and all others that Kubernetes would not collect. It names those that are kept.
func (j *job) removeAll(ctx context.Context, known []*object, last *release.Release) (going bool, left []string, err error) {
	var hooks []*object
	if last != nil {
		for _, hook := range last.Hooks {
			objects, _ := j.recorded(hook.Manifest)
			hooks = append(hooks, objects...)
		}
	}
	marked, err := j.findMarked(ctx, slices.Concat(known, hooks))
	if err != nil {
		return false, nil, err
	}
	done := map[identity]bool{}
	for _, o := range slices.Backward(slices.Concat(marked, known)) {
		if done[o.identity()] {
			continue
		}
		outcome, err := j.remove(ctx, o)
		if err != nil {
			return false, nil, err
		}
		done[o.identity()], going, left = true, going || outcome.going, append(left, outcome.kept...)
	}
	for _, crd := range j.chart.CRDObjects() {
		definitions, _ := j.parse(string(crd.File.Data))
		for _, o := range definitions {
			left = append(left, o.String())
		}
	}
	return going, left, nil
}

// findMarked lists, wherever the resource may have made something outside its namespace, what has its annotation.
func (j *job) findMarked(ctx context.Context, known []*object) (found []*object, err error) {
	type place struct {
		kind      schema.GroupKind
		namespace string
	}
	var places []place
	for _, o := range known {
		if !j.atHome(o.GetNamespace()) {
			places = append(places, place{o.kind(), o.GetNamespace()})
		}
	}
	for _, reach := range slices.Concat(j.allowed(false).Objects, j.surveyedClusterKinds()) {
		for _, namespace := range reach.Namespaces {
			places = append(places, place{reach.GroupKind(), strings.TrimPrefix(namespace, survey.AllNamespaces)})
		}
		if reach.Namespaces == nil {
			places = append(places, place{kind: reach.GroupKind()})
		}
	}
	for i, p := range places {
		if slices.Index(places, p) < i {
			continue
		}
		mapping, err := j.mapping(p.kind.WithVersion(""))
		if meta.IsNoMatchError(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		if clusterScoped(mapping) {
			p.namespace = ""
		}
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(mapping.GroupVersionKind)
		// What the operator may not list it has hardly made, unless it is known by name.
		if err := j.GetAPIReader().List(ctx, list, client.InNamespace(p.namespace), client.HasLabels{ChartLabel}); client.IgnoreNotFound(err) != nil && !apierrors.IsForbidden(err) {
			return nil, fmt.Errorf("list %s: %w", mapping.Resource.GroupResource(), err)
		}
		for _, item := range list.Items {
			if item.Annotations[operator.OwnerAnnotation] != "" && j.owner.Owns(&item) {
				o := &object{&unstructured.Unstructured{}, mapping}
				o.SetGroupVersionKind(mapping.GroupVersionKind)
				o.SetNamespace(item.Namespace)
				o.SetName(item.Name)
				found = append(found, o)
			}
		}
	}
	return found, nil
}

// surveyedClusterKinds returns the cluster-scoped kinds that the templates make, even if they are no longer allowed.
func (j *job) surveyedClusterKinds() []helmproject.Reach {
	return helmproject.AllowedBy(j.survey, func(kind schema.GroupKind) bool {
		mapping, err := j.mapping(kind.WithVersion(""))
		return err == nil && clusterScoped(mapping)
	}).Objects
}
