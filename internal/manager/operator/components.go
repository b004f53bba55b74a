package operator

import (
	"cmp"
	"context"
	"errors"
	"slices"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/membership"
	"operon.dev/operon/internal/manager/owned"
)

var (
	subscriptionKind = v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.SubscriptionKind)
	planKind         = v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.InstallPlanKind)
)

// ignoreInvalid gives up on a package whose name no label or object can have.
func ignoreInvalid(err error) error {
	if apierrors.IsInvalid(err) {
		return nil
	}
	return err
}

// adopt labels a Subscription, its latest plan and no earlier one, and the CRDs of its CSV. The CSV and all else that is
// made for it are labelled as they are made.
func (r reconciler) adopt(ctx context.Context, subscription *v1alpha1.Subscription, label string) error {
	errs := []error{r.setLabel(ctx, subscriptionKind, subscription, label, true)}
	var plans v1alpha1.InstallPlanList
	errs = append(errs, r.Cache.List(ctx, &plans, client.InNamespace(subscription.Namespace), client.UnsafeDisableDeepCopy))
	if latest := subscription.Status.InstallPlanRef; latest != nil {
		for i := range plans.Items {
			errs = append(errs, r.setLabel(ctx, planKind, &plans.Items[i], label, plans.Items[i].Name == latest.Name))
		}
	}
	csv := &v1alpha1.ClusterServiceVersion{}
	if r.Cache.Get(ctx, types.NamespacedName{Namespace: subscription.Namespace, Name: subscription.Status.InstalledCSV}, csv) == nil {
		for _, described := range csv.Spec.CustomResourceDefinitions.Owned {
			if crd := (&install.CRD{}); r.Cache.Get(ctx, types.NamespacedName{Name: described.Name}, crd) == nil {
				errs = append(errs, r.setLabel(ctx, install.CRDKind, crd, label, true))
			}
		}
	}
	return errors.Join(errs...)
}

func (r reconciler) setLabel(ctx context.Context, kind schema.GroupVersionKind, object client.Object, label string, wanted bool) error {
	if _, has := object.GetLabels()[label]; has == wanted {
		return nil
	}
	var value any
	if wanted {
		value = ""
	}
	patch := owned.MergePatch(map[string]any{"metadata": map[string]any{"labels": map[string]any{label: value}}})
	return client.IgnoreNotFound(r.Direct.Patch(ctx, owned.NewRef(kind, object.GetNamespace(), object.GetName()).Metadata(), patch))
}

// components returns a reference, with its conditions, to each object that has the label.
func (r reconciler) components(ctx context.Context, label string) ([]operatorsv1.RichReference, error) {
	found, err := r.Labelled(ctx, label)
	if err != nil {
		return nil, err
	}
	crds, err := r.CRDsTagged(ctx, label)
	if err != nil {
		return nil, err
	}
	for kind, list := range map[schema.GroupVersionKind]client.ObjectList{
		subscriptionKind: &v1alpha1.SubscriptionList{}, planKind: &v1alpha1.InstallPlanList{},
		install.CSVKind: &v1alpha1.ClusterServiceVersionList{}, membership.Namespace().GroupVersionKind(): membership.Namespaces(),
		install.CRDKind: &install.CRDList{Items: crds},
	} {
		if kind != install.CRDKind {
			err = r.list(ctx, label, list)
		}
		if err = cmp.Or(err, meta.EachListItem(list, func(item runtime.Object) error {
			object := item.(client.Object)
			found = append(found, owned.Found{Ref: owned.NewRef(kind, object.GetNamespace(), object.GetName()), Object: object})
			return nil
		})); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(found, func(a, b owned.Found) int { return cmp.Compare(a.String(), b.String()) })

	refs := make([]operatorsv1.RichReference, len(found))
	for i, component := range found {
		refs[i].ObjectReference = &corev1.ObjectReference{APIVersion: component.APIVersion, Kind: component.Kind, Namespace: component.Namespace, Name: component.Name}
		if refs[i].Conditions, err = r.conditions(ctx, component); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
	}
	return refs, nil
}

func (r reconciler) conditions(ctx context.Context, component owned.Found) ([]operatorsv1.Condition, error) {
	csv, isCSV := component.Object.(*v1alpha1.ClusterServiceVersion)
	switch {
	case component.GVK() == install.APIServiceKind:
		return r.APIServiceConditions(ctx, component.Name)
	case !isCSV:
		return owned.Conditions(component.Object)
	case csv.Status.Phase == v1alpha1.CSVPhaseNone:
		return nil, nil
	}
	// A CSV's own conditions are a history of phases.
	return []operatorsv1.Condition{{
		Type: operatorsv1.ConditionType(csv.Status.Phase), Status: corev1.ConditionTrue, Reason: string(csv.Status.Reason), Message: csv.Status.Message,
		LastUpdateTime: csv.Status.LastUpdateTime, LastTransitionTime: csv.Status.LastTransitionTime,
	}}, nil
}
