// Package operatorcondition mirrors what operators say of themselves into the status of their OperatorConditions.
// The CSV controller makes those objects, and obeys Upgradeable.
package operatorcondition

import (
	"context"
	"slices"

	operatorsv2 "github.com/operator-framework/api/pkg/operators/v2"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

type mirror struct{ client.Client }

// Setup adds the controller to a manager.
func Setup(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).Named("operatorcondition").For(&operatorsv2.OperatorCondition{}).
		Complete(reconcile.AsReconciler(mgr.GetClient(), mirror{mgr.GetClient()}))
}

func (m mirror) Reconcile(ctx context.Context, condition *operatorsv2.OperatorCondition) (reconcile.Result, error) {
	before := condition.DeepCopy()
	condition.Status.Conditions = slices.Clone(condition.Spec.Conditions)
	for i := range condition.Status.Conditions {
		condition.Status.Conditions[i].ObservedGeneration = condition.Generation
	}
	if equality.Semantic.DeepEqual(before.Status, condition.Status) {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{}, client.IgnoreNotFound(m.Status().Patch(ctx, condition, client.MergeFrom(before)))
}
