package owned

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manifest"
)

const restartedAnnotation = "kubectl.kubernetes.io/restartedAt"

// replaceable are the kinds that hold no data, and so are made anew when a field that cannot change must.
var replaceable = []schema.GroupKind{
	install.DeploymentKind.GroupKind(), install.ServiceKind.GroupKind(),
	install.RoleBindingKind.GroupKind(), install.ClusterRoleBindingKind.GroupKind(),
	{Group: "scheduling.k8s.io", Kind: "PriorityClass"},
}

func (k *Keeper) write(ctx context.Context, request Request, object manifest.Object, hash string, result *Result) error {
	current, c := result.Object, request.Client
	if request.DryRun {
		c = client.NewDryRunClient(c)
	}
	object = dress(request, result.Ref, object, hash, current)
	written, err := put(ctx, c, object, current)
	if current != nil && isImmutable(err) && slices.Contains(replaceable, result.GVK().GroupKind()) {
		written, err = replace(ctx, request, c, object, current)
	}
	if request.DryRun {
		if apierrors.IsNotFound(err) && stageOf(result.Ref) == 1 {
			return nil // A binding is checked against its role, which a dry run does not make.
		}
		return err
	}
	if err != nil {
		return err
	}
	result.Object, result.Created = written, current == nil
	result.Changed = current == nil || current.GetUID() != written.GetUID() || current.GetGeneration() != written.GetGeneration() ||
		written.GetGeneration() == 0 && current.GetResourceVersion() != written.GetResourceVersion()
	k.ledger.record(result.Ref, hash, written, result.Changed && !request.Seize && (current == nil || k.ledger.get(result.Ref).hash == hash))
	return nil
}

// dress returns a copy of an object with the metadata that depends on the cluster.
func dress(request Request, ref Ref, object manifest.Object, hash string, current client.Object) manifest.Object {
	object = object.Clone()
	annotations := install.Merged(object.GetAnnotations(), map[string]string{install.HashAnnotation: hash})
	csv, shared := request.CSV, slices.Contains(request.Shared, ref)
	switch {
	case shared && current != nil && (adopted(current) || !madeHere(current) && current.GetLabels()[install.ManagedLabel] == ""):
		annotations[install.AdoptedAnnotation] = "true"
	case csv != nil && ref.Namespace == csv.Namespace:
		owners := []metav1.OwnerReference{{
			APIVersion: install.CSVKind.GroupVersion().String(), Kind: install.CSVKind.Kind, Name: csv.Name, UID: csv.UID,
			Controller: new(false), BlockOwnerDeletion: new(false),
		}}
		if shared && current != nil {
			for _, owner := range current.GetOwnerReferences() {
				if owner.Kind == install.CSVKind.Kind && owner.Name != csv.Name {
					owners = append(owners, owner)
				}
			}
		}
		object.SetOwnerReferences(owners)
	}
	object.SetAnnotations(annotations)
	return object
}

func put(ctx context.Context, c client.Client, object manifest.Object, current client.Object) (client.Object, error) {
	if object.GroupVersionKind() == install.DeploymentKind {
		return putDeployment(ctx, c, object, current != nil)
	}
	applied := object.DeepCopy()
	return applied, c.Apply(ctx, client.ApplyConfigurationFromUnstructured(applied), client.ForceOwnership)
}

// putDeployment replaces the whole spec. Server-side apply would keep what others added to the pods, trip over
// defaults of the version before, and refuse the repeated variables and ports that real bundles have.
func putDeployment(ctx context.Context, c client.Client, object manifest.Object, exists bool) (client.Object, error) {
	want := &appsv1.Deployment{}
	if err := object.As(want); err != nil {
		return nil, err
	}
	if !exists {
		return want, c.Create(ctx, want)
	}
	var live *appsv1.Deployment
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live = &appsv1.Deployment{}
		if err := c.Get(ctx, client.ObjectKeyFromObject(want), live); err != nil {
			return err
		}
		spec := *want.Spec.DeepCopy()
		if spec.Replicas == nil {
			spec.Replicas = live.Spec.Replicas
		}
		if restarted, was := live.Spec.Template.Annotations[restartedAnnotation]; was {
			metav1.SetMetaDataAnnotation(&spec.Template.ObjectMeta, restartedAnnotation, restarted)
		}
		delete(live.Annotations, install.OwnerAnnotation)
		live.Spec, live.OwnerReferences = spec, want.OwnerReferences
		live.Labels, live.Annotations = install.Merged(live.Labels, want.Labels), install.Merged(live.Annotations, want.Annotations)
		return c.Update(ctx, live)
	})
	return live, err
}

func isImmutable(err error) bool {
	return apierrors.IsInvalid(err) && slices.ContainsFunc([]string{"immutable", "cannot change", "may not change", "may not be changed"},
		func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
}

// replace deletes an object and makes it anew, once a dry run has shown that the new one will be accepted.
func replace(ctx context.Context, request Request, c client.Client, object manifest.Object, current client.Object) (client.Object, error) {
	if err := request.Client.Create(ctx, object.DeepCopy(), client.DryRunAll); client.IgnoreAlreadyExists(err) != nil {
		return nil, err
	}
	if err := c.Delete(ctx, object.DeepCopy(), client.Preconditions{UID: new(current.GetUID())}); err != nil || request.DryRun {
		return nil, err
	}
	return put(ctx, c, object, nil)
}
