package owned

import (
	"context"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/install"
)

// InterceptingKinds send other people's requests to an operator.
var InterceptingKinds = []schema.GroupVersionKind{install.ValidatingWebhookKind, install.MutatingWebhookKind, install.APIServiceKind}

// Remove takes away those of a CSV's objects that doomed selects. It deletes them, but leaves one that was there
// before the operator, and hands one that another operator ships over to that.
func (k *Keeper) Remove(ctx context.Context, csv types.NamespacedName, doomed func(Found) bool) error {
	all, err := k.Of(ctx, csv)
	if err != nil {
		return err
	}
	// What points at a server goes before the server.
	var stages [2][]Found
	for _, found := range all {
		switch {
		case !doomed(found) || found.Object.GetDeletionTimestamp() != nil:
		case slices.Contains(InterceptingKinds, found.GVK()):
			stages[0] = append(stages[0], found)
		default:
			stages[1] = append(stages[1], found)
		}
	}
	if len(stages[0])+len(stages[1]) == 0 {
		return nil
	}
	heirs, err := k.heirs(ctx, csv)
	if err != nil {
		return err
	}
	for _, stage := range stages {
		if err := Parallel(len(stage), func(i int) error {
			return wrap(client.IgnoreNotFound(k.remove(ctx, stage[i], heirs)), "remove %s", stage[i].Ref)
		}); err != nil {
			return err
		}
	}
	return nil
}

// Applied reports whether the manager made the object, as against someone who gave it a CSV's labels.
func (f Found) Applied() bool { return madeHere(f.Object) }

// WatchShared makes sure that Of and Remove know the kinds that a receipt names, as far as the cluster has them.
func (k *Keeper) WatchShared(ctx context.Context, receipt *Receipt) error {
	for _, ref := range receipt.Shared {
		if err := k.watch(ctx, ref.GVK()); err != nil && !meta.IsNoMatchError(err) {
			return err
		}
	}
	return nil
}

// heirs returns, by the ID of each shared object, another CSV that wants it. One that is being replaced wants nothing.
func (k *Keeper) heirs(ctx context.Context, except types.NamespacedName) (map[string]types.NamespacedName, error) {
	receipts, err := k.Receipts.All(ctx)
	if err != nil {
		return nil, err
	}
	heirs := map[string]types.NamespacedName{}
	for _, receipt := range receipts {
		csv := &v1alpha1.ClusterServiceVersion{}
		if err := k.Cache.Get(ctx, receipt.CSV(), csv, client.UnsafeDisableDeepCopy); apierrors.IsNotFound(err) || receipt.CSV() == except {
			continue
		} else if err != nil {
			return nil, err
		}
		if phase := csv.Status.Phase; phase == v1alpha1.CSVPhaseDeleting || phase == v1alpha1.CSVPhaseReplacing && csv.Namespace == except.Namespace {
			continue
		}
		for _, ref := range receipt.Shared {
			heirs[ref.ID()] = receipt.CSV()
		}
	}
	return heirs, nil
}

// remove fails if the object has changed since it was cached, as a successor may just have taken it over.
func (k *Keeper) remove(ctx context.Context, found Found, heirs map[string]types.NamespacedName) error {
	version := found.Object.GetResourceVersion()
	labels, annotations := map[string]any{}, map[string]any{install.OwnerAnnotation: nil}
	if heir, inherited := heirs[found.ID()]; inherited {
		for key, value := range install.OwnerLabels(install.CSVKind.Kind, heir) {
			labels[key] = value
		}
		if install.LabelValue(heir.Name) != heir.Name {
			annotations[install.OwnerAnnotation] = heir.Name
		}
	} else if adopted(found.Object) {
		for key := range install.OwnerLabels("", heir) {
			labels[key] = nil
		}
		annotations[install.HashAnnotation], annotations[install.AdoptedAnnotation] = nil, nil
	} else {
		return k.Direct.Delete(ctx, found.Metadata(), client.Preconditions{ResourceVersion: &version})
	}
	for _, component := range install.ComponentLabels(found.Object) {
		labels[component] = nil
	}
	return k.Direct.Patch(ctx, found.Metadata(), MergePatch(map[string]any{
		"metadata": map[string]any{"resourceVersion": version, "labels": labels, "annotations": annotations},
	}))
}
