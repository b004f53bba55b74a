package up

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manifest"
)

// sampleAnnotation identifies the sample that a resource was last set from. Until the sample's file changes,
// the resource is left as people have edited it.
const sampleAnnotation = "operon.dev/sample"

// placeSamples returns the project's samples in a namespace that the operator watches.
func (r *run) placeSamples(target install.Target) (samples []manifest.Object) {
	namespace := r.cluster.Namespace
	if len(target.TargetNamespaces) > 0 {
		namespace = target.TargetNamespaces[0]
	}
	for _, sample := range r.config.Samples {
		sample = sample.Clone()
		sample.SetNamespace(cmp.Or(sample.GetNamespace(), namespace))
		sample.SetAnnotations(install.Merged(sample.GetAnnotations(), map[string]string{sampleAnnotation: install.Hash(sample.Object)}))
		// Samples of one name in several API versions are one resource.
		if i := slices.IndexFunc(samples, func(other manifest.Object) bool { return sameResource(other, sample) }); i >= 0 {
			r.Progress.Infof("%s has a sample in %s and in %s; the latter is applied", sample, samples[i].GetAPIVersion(), sample.GetAPIVersion())
			samples = slices.Delete(samples, i, i+1)
		}
		samples = append(samples, sample)
	}
	return samples
}

func sameResource(a, b manifest.Object) bool {
	return a.GroupVersionKind().GroupKind() == b.GroupVersionKind().GroupKind() && client.ObjectKeyFromObject(a) == client.ObjectKeyFromObject(b)
}

// live returns a sample's resource, or nil.
func (r *run) live(ctx context.Context, sample manifest.Object) (*unstructured.Unstructured, error) {
	resource := &unstructured.Unstructured{}
	resource.SetGroupVersionKind(sample.GroupVersionKind())
	if found, err := r.cluster.Find(ctx, client.ObjectKeyFromObject(sample), resource); !found {
		return nil, err
	}
	return resource, nil
}

func upToDate(resource *unstructured.Unstructured, sample manifest.Object) bool {
	return resource != nil && resource.GetAnnotations()[sampleAnnotation] == sample.GetAnnotations()[sampleAnnotation]
}

// applySamples applies those that are new or edited, and tells whether there were any.
func (r *run) applySamples(ctx context.Context, samples []manifest.Object) (applied bool, err error) {
	err = r.cluster.Until(ctx, r.namespace, nil, func(ctx context.Context) (string, error) {
		var due []manifest.Object
		for _, sample := range samples {
			resource, err := r.live(ctx, sample)
			if err == nil && upToDate(resource, sample) {
				continue
			}
			due, applied = append(due, sample), true
		}
		_, err := r.cluster.ApplyAll(ctx, due, false)
		// A Service reaches a pod a moment after that has turned ready.
		if (apierrors.IsInternalError(err) || apierrors.ReasonForError(err) == "") && strings.Contains(fmt.Sprint(err), "webhook") && !strings.Contains(err.Error(), "denied the request") {
			return "the operator's webhook to answer (" + err.Error() + ")", nil
		}
		return "", err
	})
	return applied, err
}

// dropRemovedFields takes the fields that were deleted from a sample's file off its resource, ahead of an upgrade
// that may drop them from the schema. If that fails, the manager's own check names them.
func (r *run) dropRemovedFields(ctx context.Context, samples []manifest.Object) {
	for _, sample := range samples {
		resource, _ := r.live(ctx, sample)
		if resource == nil || resource.GetAnnotations()[sampleAnnotation] == "" || upToDate(resource, sample) {
			continue
		}
		// A server-side apply would do, but for turning a map that loses its last field into null.
		applied := &unstructured.Unstructured{}
		if managedfields.ExtractInto(resource, typed.DeducedParseableType, kube.FieldOwner, applied, "") != nil {
			continue
		}
		applied.SetNamespace(resource.GetNamespace())
		applied.SetName(resource.GetName())
		kept := &unstructured.Unstructured{Object: restrict(applied.Object, sample.Object)}
		_ = r.cluster.Patch(ctx, kept, client.MergeFrom(applied))
	}
}

// restrict returns the fields of values that shape has too.
func restrict(values, shape map[string]any) map[string]any {
	kept := map[string]any{}
	for key, value := range values {
		nestedValues, isMap := value.(map[string]any)
		if nestedShape, ok := shape[key].(map[string]any); ok && isMap {
			kept[key] = restrict(nestedValues, nestedShape)
		} else if _, ok := shape[key]; ok {
			kept[key] = value
		}
	}
	return kept
}
