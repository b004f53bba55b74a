package csv

import (
	"context"
	"slices"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/installplan"
	"operon.dev/operon/internal/manager/membership"
	"operon.dev/operon/internal/manager/owned"
)

// dependencyIndex finds CSVs by the APIs that they provide and the CRDs and APIServices that they name, and
// OperatorGroups by the APIs that they reserve and the namespaces that they name.
const dependencyIndex = "operon.dependency"

func reservedTag(api string) string     { return "reserves " + api }
func targetTag(namespace string) string { return "targets " + namespace }

// Setup adds the controller to a manager.
func Setup(ctx context.Context, mgr manager.Manager, keeper *owned.Keeper) error {
	if err := keeper.Cache.IndexField(ctx, &CSV{}, dependencyIndex, csvTags); err != nil {
		return err
	}
	if err := keeper.Cache.IndexField(ctx, &operatorsv1.OperatorGroup{}, dependencyIndex, groupTags); err != nil {
		return err
	}
	if err := mgr.Add(census{keeper.Cache}); err != nil {
		return err
	}
	r := reconciler{keeper}
	wake := func(find func(context.Context, client.Object) []types.NamespacedName) handler.EventHandler {
		return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) []reconcile.Request {
			var requests []reconcile.Request
			for _, key := range find(ctx, object) {
				requests = append(requests, reconcile.Request{NamespacedName: key})
			}
			return requests
		})
	}
	afterStart := builder.WithPredicates(predicate.Funcs{CreateFunc: func(e event.CreateEvent) bool { return !e.IsInInitialList }})
	return builder.ControllerManagedBy(mgr).Named("csv").WithOptions(owned.ControllerOptions(8)).
		For(&CSV{}).
		Watches(&CSV{}, wake(r.relatives), afterStart).
		Watches(&v1alpha1.InstallPlan{}, wake(planned), builder.WithPredicates(predicate.Funcs{UpdateFunc: notUnderWay})).
		Watches(&v1alpha1.Subscription{}, wake(r.subscribed), afterStart).
		Watches(&operatorsv1.OperatorGroup{}, wake(r.affectedByGroup), afterStart, builder.WithPredicates(membership.GroupChanged)).
		Watches(&operatorsv1.OLMConfig{}, wake(func(ctx context.Context, _ client.Object) []types.NamespacedName { return r.list(ctx) }),
			builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&install.CRD{}, wake(func(ctx context.Context, crd client.Object) []types.NamespacedName {
			return append(r.tagged(ctx, crd.GetName()), install.Alongside(crd)...)
		})).
		Watches(membership.Namespace(), wake(r.concernedWithNamespace), afterStart).
		WatchesRawSource(keeper.Source(wake(r.ownersOf))).
		Complete(r)
}

func csvTags(object client.Object) []string {
	csv := object.(*CSV)
	tags := apiNames(csv)
	for _, crd := range csv.GetAllCRDDescriptions() {
		tags = append(tags, crd.Name)
	}
	for _, service := range csv.GetAllAPIServiceDescriptions() {
		tags = append(tags, service.GetName())
	}
	return tags
}

func groupTags(object client.Object) []string {
	group := membership.Group{OperatorGroup: object.(*operatorsv1.OperatorGroup)}
	var tags []string
	for _, namespace := range group.Spec.TargetNamespaces {
		tags = append(tags, targetTag(namespace))
	}
	if group.Spec.StaticProvidedAPIs {
		for _, api := range group.ListedAPIs() {
			tags = append(tags, reservedTag(api))
		}
	}
	return tags
}

// list ignores errors, which a synced cache does not give.
func (r reconciler) list(ctx context.Context, options ...client.ListOption) []types.NamespacedName {
	var csvs v1alpha1.ClusterServiceVersionList
	_ = r.Cache.List(ctx, &csvs, append(options, client.UnsafeDisableDeepCopy)...)
	keys := make([]types.NamespacedName, len(csvs.Items))
	for i := range csvs.Items {
		keys[i] = install.Key(&csvs.Items[i])
	}
	return keys
}

func (r reconciler) tagged(ctx context.Context, tags ...string) []types.NamespacedName {
	var keys []types.NamespacedName
	for _, tag := range tags {
		keys = append(keys, r.list(ctx, client.MatchingFields{dependencyIndex: tag})...)
	}
	return keys
}

// relatives are the CSVs of the same chain, and those that provide the same APIs.
func (r reconciler) relatives(ctx context.Context, object client.Object) []types.NamespacedName {
	csv := object.(*CSV)
	neighbours, _ := r.CSVsIn(ctx, csv.Namespace)
	names := neighbours.Predecessors(csv.Name, csv.Spec.Replaces)
	for i := range neighbours {
		if next := &neighbours[i]; next.Spec.Replaces == csv.Name {
			names = append(names, next.Name)
			for _, later := range neighbours.Successors(next.Name) {
				names = append(names, later.Name)
			}
		}
	}
	keys := r.tagged(ctx, apiNames(csv)...)
	for _, name := range names {
		keys = append(keys, types.NamespacedName{Namespace: csv.Namespace, Name: name})
	}
	return keys
}

// notUnderWay spares a CSV the steps of its plan, which it waits out.
func notUnderWay(e event.UpdateEvent) bool {
	return !installplan.Running(e.ObjectNew.(*v1alpha1.InstallPlan))
}

func planned(_ context.Context, object client.Object) []types.NamespacedName {
	plan := object.(*v1alpha1.InstallPlan)
	var keys []types.NamespacedName
	if plan.Spec.Approved || plan.Status.StartTime != nil {
		for _, lookup := range plan.Status.BundleLookups {
			keys = append(keys, types.NamespacedName{Namespace: plan.Namespace, Name: lookup.Identifier})
		}
	}
	return keys
}

func (r reconciler) subscribed(ctx context.Context, object client.Object) []types.NamespacedName {
	subscription := object.(*v1alpha1.Subscription)
	if subscription.Spec == nil {
		return nil
	}
	component := install.ComponentLabel(install.OperatorName(subscription.Spec.Package, subscription.Namespace))
	keys := r.list(ctx, client.InNamespace(subscription.Namespace), client.HasLabels{component})
	if name := subscription.Status.InstalledCSV; name != "" {
		keys = append(keys, types.NamespacedName{Namespace: subscription.Namespace, Name: name})
	}
	return keys
}

func (r reconciler) affectedByGroup(ctx context.Context, object client.Object) []types.NamespacedName {
	group := membership.Group{OperatorGroup: object.(*operatorsv1.OperatorGroup)}
	members, _ := r.CSVsIn(ctx, group.Namespace)
	apis := group.ListedAPIs()
	for i := range members {
		apis = append(apis, apiNames(&members[i])...) // The list lags behind them.
	}
	return append(r.list(ctx, client.InNamespace(group.Namespace)), r.tagged(ctx, apis...)...)
}

// concernedWithNamespace leaves out groups that select by label: their status changes, and tells of it.
func (r reconciler) concernedWithNamespace(ctx context.Context, namespace client.Object) []types.NamespacedName {
	var groups operatorsv1.OperatorGroupList
	_ = r.Cache.List(ctx, &groups, client.MatchingFields{dependencyIndex: targetTag(namespace.GetName())}, client.UnsafeDisableDeepCopy)
	keys := r.list(ctx, client.InNamespace(namespace.GetName()))
	for i := range groups.Items {
		keys = append(keys, r.list(ctx, client.InNamespace(groups.Items[i].Namespace))...)
	}
	return keys
}

// ownersOf returns the CSVs that an object belongs to, or that wait for it.
func (r reconciler) ownersOf(ctx context.Context, object client.Object) []types.NamespacedName {
	var keys []types.NamespacedName
	if csv, isReceipt := r.Receipts.For(object); isReceipt {
		keys = append(keys, csv)
	}
	if csv, marked := install.OwnerOf(object, install.CSVKind.Kind); marked {
		keys = append(keys, csv)
		if object.GetName() == csv.Name { // Its OperatorCondition, which successors obey.
			keys = append(keys, r.relatives(ctx, &CSV{ObjectMeta: owned.NewRef(install.CSVKind, csv.Namespace, csv.Name).Metadata().ObjectMeta})...)
		}
	}
	if object.GetNamespace() == "" {
		keys = append(keys, r.tagged(ctx, object.GetName())...) // Perhaps a required APIService.
	}
	for _, owner := range object.GetOwnerReferences() {
		if owner.Kind == install.CSVKind.Kind {
			keys = append(keys, types.NamespacedName{Namespace: object.GetNamespace(), Name: owner.Name})
		} else if slices.Contains([]string{install.CRDKind.Kind, install.APIServiceKind.Kind}, owner.Kind) {
			keys = append(keys, r.tagged(ctx, owner.Name)...)
		}
	}
	return keys
}
