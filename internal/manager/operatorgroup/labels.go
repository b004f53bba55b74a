package operatorgroup

import (
	"context"
	"slices"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"operon.dev/operon/internal/manager/membership"
	"operon.dev/operon/internal/manager/owned"
)

const (
	// targetIndex finds groups by the namespaces that they target, and under bySelector those that select them by label.
	targetIndex = "operon.target"
	bySelector  = "by selector"
)

// labeller gives each namespace the label of every group that targets it, by which webhooks select it.
type labeller struct{ *owned.Keeper }

func setupLabels(ctx context.Context, mgr manager.Manager, keeper *owned.Keeper) error {
	if err := keeper.Cache.IndexField(ctx, &operatorsv1.OperatorGroup{}, targetIndex, func(object client.Object) []string {
		group := object.(*operatorsv1.OperatorGroup)
		if group.Spec.Selector != nil {
			return append(targets(group), bySelector)
		}
		return targets(group)
	}); err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).Named("operatorgroup-labels").WithOptions(owned.ControllerOptions(4)).
		For(membership.Namespace()).
		Watches(&operatorsv1.OperatorGroup{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, group client.Object) []reconcile.Request {
			var requests []reconcile.Request
			for _, name := range targets(group.(*operatorsv1.OperatorGroup)) {
				requests = append(requests, reconcile.Request{Name: name})
			}
			return requests
		})).
		Complete(labeller{keeper})
}

func targets(group *operatorsv1.OperatorGroup) []string {
	return slices.DeleteFunc(slices.Clone(group.Status.Namespaces), func(name string) bool { return name == "" })
}

func (l labeller) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	namespace := membership.Namespace()
	if err := l.Cache.Get(ctx, request.NamespacedName, namespace); err != nil || namespace.DeletionTimestamp != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	var groups operatorsv1.OperatorGroupList
	if err := l.Cache.List(ctx, &groups, client.MatchingFields{targetIndex: namespace.Name}, client.UnsafeDisableDeepCopy); err != nil {
		return reconcile.Result{}, err
	}
	changes := map[string]any{}
	for key := range namespace.Labels {
		if operatorsv1.IsOperatorGroupLabel(key) {
			changes[key] = nil
		}
	}
	for i := range groups.Items {
		key := operatorsv1.OperatorGroupLabelPrefix + string(groups.Items[i].UID)
		if _, has := namespace.Labels[key]; has {
			delete(changes, key)
		} else {
			changes[key] = ""
		}
	}
	if len(changes) == 0 {
		return reconcile.Result{}, nil
	}
	err := l.Direct.Patch(ctx, namespace, owned.MergePatch(map[string]any{"metadata": map[string]any{"labels": changes}}))
	return reconcile.Result{}, client.IgnoreNotFound(err)
}
