// Package operator keeps the cluster-wide Operator objects, each of which lists all that one installed package consists of.
package operator

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/membership"
	"operon.dev/operon/internal/manager/owned"
)

const (
	componentIndex = "operon.component"
	// quickInstall is how long the first list of an Operator's components waits for its install to end.
	quickInstall = 10 * time.Second
)

// reconciler takes a component label for a request's name, since a label cut to length no longer tells the Operator's.
type reconciler struct{ *owned.Keeper }

// Setup adds the controller to a manager.
func Setup(ctx context.Context, mgr manager.Manager, keeper *owned.Keeper) error {
	events := owned.Gather(func(_ context.Context, object client.Object) (requests []reconcile.Request) {
		for _, label := range labelsOf(object) {
			requests = append(requests, reconcile.Request{Name: label})
		}
		return requests
	})
	b := builder.ControllerManagedBy(mgr).Named("operator").WithOptions(owned.ControllerOptions(2)).
		WatchesRawSource(keeper.Source(events)).Watches(&install.CRD{}, events)
	for _, object := range []client.Object{
		&operatorsv1.Operator{}, &v1alpha1.Subscription{}, &v1alpha1.InstallPlan{}, &v1alpha1.ClusterServiceVersion{}, membership.Namespace(),
	} {
		if err := keeper.Cache.IndexField(ctx, object, componentIndex, labelsOf); err != nil {
			return err
		}
		b = b.Watches(object, events)
	}
	return b.Complete(reconciler{keeper})
}

// labelsOf returns the component labels that an object has, or that it gives rise to.
func labelsOf(object client.Object) []string {
	switch object := object.(type) {
	case *operatorsv1.Operator:
		return []string{install.ComponentLabel(object.Name)}
	case *v1alpha1.Subscription:
		if object.Spec != nil && object.Spec.Package != "" {
			return append(install.ComponentLabels(object), install.ComponentLabel(operatorOf(object)))
		}
	}
	return install.ComponentLabels(object)
}

func operatorOf(subscription *v1alpha1.Subscription) string {
	return install.OperatorName(subscription.Spec.Package, subscription.Namespace)
}

func (r reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	label := request.Name
	var operators operatorsv1.OperatorList
	var subscriptions v1alpha1.SubscriptionList
	if err := errors.Join(r.list(ctx, label, &operators), r.list(ctx, label, &subscriptions)); err != nil {
		return reconcile.Result{}, err
	}
	var names []string
	for i := range subscriptions.Items {
		if s := &subscriptions.Items[i]; s.Spec != nil && install.ComponentLabel(operatorOf(s)) == label {
			names = append(names, operatorOf(s))
			if err := r.adopt(ctx, s, label); err != nil {
				return reconcile.Result{}, ignoreInvalid(err)
			}
		}
	}
	refs, err := r.components(ctx, label)
	if err != nil {
		return reconcile.Result{}, err
	}
	if len(names)+len(operators.Items) == 0 && len(refs) > 0 {
		names = append(names, strings.TrimPrefix(label, install.ComponentLabelPrefix))
	}
	for _, name := range names {
		if slices.ContainsFunc(operators.Items, func(o operatorsv1.Operator) bool { return o.Name == name }) {
			continue
		}
		operator := operatorsv1.Operator{Name: name, Labels: map[string]string{install.ManagedLabel: "true"}}
		if err := r.Direct.Create(ctx, &operator); err != nil {
			return reconcile.Result{}, ignoreInvalid(client.IgnoreAlreadyExists(err))
		}
		operators.Items = append(operators.Items, operator)
	}

	components := &operatorsv1.Components{
		LabelSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: label, Operator: metav1.LabelSelectorOpExists}}},
		Refs:          refs,
	}
	var result reconcile.Result
	for i := range operators.Items {
		before := &operators.Items[i]
		if len(names)+len(refs) == 0 && before.Labels[install.ManagedLabel] != "" {
			if err := r.Direct.Delete(ctx, before.DeepCopy()); client.IgnoreNotFound(err) != nil {
				return reconcile.Result{}, err
			}
			continue
		}
		if equality.Semantic.DeepEqual(before.Status.Components, components) {
			continue
		}
		if wait := time.Until(before.CreationTimestamp.Add(quickInstall)); wait > 0 && before.Status.Components == nil && installing(refs) {
			result.RequeueAfter = wait
			continue
		}
		operator := before.DeepCopy()
		operator.Status.Components = components.DeepCopy()
		if err := r.Direct.Status().Patch(ctx, operator, client.MergeFrom(before)); client.IgnoreNotFound(err) != nil {
			return reconcile.Result{}, err
		}
	}
	return result, nil
}

// installing reports whether the components hold a Subscription, and no CSV that has succeeded or failed.
func installing(refs []operatorsv1.RichReference) bool {
	var subscribed bool
	for _, ref := range refs {
		subscribed = subscribed || ref.Kind == subscriptionKind.Kind
		if ref.Kind == install.CSVKind.Kind && len(ref.Conditions) > 0 {
			if phase := v1alpha1.ClusterServiceVersionPhase(ref.Conditions[0].Type); phase == v1alpha1.CSVPhaseSucceeded || phase == v1alpha1.CSVPhaseFailed {
				return false
			}
		}
	}
	return subscribed
}

func (r reconciler) list(ctx context.Context, label string, list client.ObjectList) error {
	return r.Cache.List(ctx, list, client.MatchingFields{componentIndex: label}, client.UnsafeDisableDeepCopy)
}
