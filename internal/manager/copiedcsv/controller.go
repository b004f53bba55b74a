// Package copiedcsv shows an operator in the namespaces that it watches, by copies of its CSV that install nothing,
// and reports on OLMConfig whether operators that watch all namespaces are copied.
package copiedcsv

import (
	"context"
	"errors"
	"slices"
	"sync"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/membership"
	"operon.dev/operon/internal/manager/owned"
)

const originalIndex = "operon.original"

type reconciler struct {
	*owned.Keeper
	// copies holds the names and versions of all copies, which the main cache leaves out.
	copies cache.Cache
	// synced holds a map[string]stamp, by namespace, for each original's key.
	synced sync.Map
}

// stamp says that a copy, at one resource version, matched its original at another.
type stamp struct{ copy, original string }

// Setup adds the controllers of copies and of OLMConfig to a manager.
func Setup(ctx context.Context, mgr manager.Manager, keeper *owned.Keeper) error {
	copied, err := labels.Parse(install.CopiedFromLabel)
	if err != nil {
		return err
	}
	copies, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultLabelSelector: copied, DefaultTransform: bare,
	})
	if err != nil {
		return err
	}
	if err := copies.IndexField(ctx, copyForm(), originalIndex, func(object client.Object) []string { return []string{originalOf(object).String()} }); err != nil {
		return err
	}
	r := &reconciler{Keeper: keeper, copies: copies}
	namesakes := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) []reconcile.Request {
		return slices.DeleteFunc(r.originals(ctx), func(request reconcile.Request) bool { return request.Name != object.GetName() })
	})
	everyOriginal := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []reconcile.Request { return r.originals(ctx) })
	deleted := predicate.Funcs{CreateFunc: func(event.CreateEvent) bool { return false }, UpdateFunc: func(event.UpdateEvent) bool { return false }}
	created := predicate.Funcs{CreateFunc: func(e event.CreateEvent) bool { return !e.IsInInitialList }, UpdateFunc: func(event.UpdateEvent) bool { return false }}
	return errors.Join(mgr.Add(copies), r.setupConfig(mgr),
		builder.ControllerManagedBy(mgr).Named("copiedcsv").WithOptions(owned.ControllerOptions(2)).
			For(&v1alpha1.ClusterServiceVersion{}).
			// What is deleted may have stood in the way of another's copy.
			Watches(&v1alpha1.ClusterServiceVersion{}, namesakes, builder.WithPredicates(deleted)).
			WatchesRawSource(source.Kind(copies, copyForm(), namesakes, deleted)).
			WatchesRawSource(source.Kind(copies, copyForm(), handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
				return []reconcile.Request{{NamespacedName: originalOf(object)}}
			}))).
			Watches(&operatorsv1.OperatorGroup{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, group client.Object) []reconcile.Request {
				return r.originals(ctx, client.InNamespace(group.GetNamespace()))
			}), builder.WithPredicates(membership.GroupChanged)).
			Watches(&operatorsv1.OLMConfig{}, everyOriginal).
			Watches(membership.Namespace(), handler.EnqueueRequestsFromMapFunc(r.watching), builder.WithPredicates(created)).
			Complete(r))
}

func copyForm() client.Object { return owned.NewRef(install.CSVKind, "", "").Metadata() }

func originalOf(copied client.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: copied.GetLabels()[install.CopiedFromLabel], Name: copied.GetName()}
}

// bare keeps of a copy only what finds it and tells that it has changed.
func bare(object any) (any, error) {
	if copied, ok := object.(*metav1.PartialObjectMetadata); ok {
		copied.Labels = map[string]string{install.CopiedFromLabel: copied.Labels[install.CopiedFromLabel]}
		copied.Annotations, copied.ManagedFields = nil, nil
	}
	return object, nil
}

func (r *reconciler) originals(ctx context.Context, options ...client.ListOption) []reconcile.Request {
	var csvs v1alpha1.ClusterServiceVersionList
	_ = r.Cache.List(ctx, &csvs, append(options, client.UnsafeDisableDeepCopy)...) // A synced cache gives no error.
	requests := make([]reconcile.Request, len(csvs.Items))
	for i := range csvs.Items {
		requests[i].NamespacedName = install.Key(&csvs.Items[i])
	}
	return requests
}

// watching returns the originals that a new namespace may need a copy of. A group that selects it by label says so
// in its status.
func (r *reconciler) watching(ctx context.Context, namespace client.Object) []reconcile.Request {
	if _, enabled, _ := r.config(ctx); enabled {
		return r.originals(ctx)
	}
	var groups operatorsv1.OperatorGroupList
	_ = r.Cache.List(ctx, &groups, client.UnsafeDisableDeepCopy)
	var requests []reconcile.Request
	for i := range groups.Items {
		if group := &groups.Items[i]; slices.Contains(group.Spec.TargetNamespaces, namespace.GetName()) {
			requests = append(requests, r.originals(ctx, client.InNamespace(group.Namespace))...)
		}
	}
	return requests
}

func (r *reconciler) copiesOf(ctx context.Context, original types.NamespacedName) ([]metav1.PartialObjectMetadata, error) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(install.CSVKind.GroupVersion().WithKind(install.CSVKind.Kind + "List"))
	err := r.copies.List(ctx, list, client.MatchingFields{originalIndex: original.String()})
	return list.Items, err
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	original := &v1alpha1.ClusterServiceVersion{}
	if err := r.Cache.Get(ctx, request.NamespacedName, original, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	wanted, disabled, err := r.wantedIn(ctx, original)
	if err != nil {
		return reconcile.Result{}, err
	}
	existing, err := r.copiesOf(ctx, request.NamespacedName)
	if err != nil {
		return reconcile.Result{}, err
	}
	known, _ := r.synced.Load(request.NamespacedName)
	before, _ := known.(map[string]stamp)
	stamps := map[string]stamp{}
	var surplus []*metav1.PartialObjectMetadata
	for i := range existing {
		copied := &existing[i]
		if _, found := slices.BinarySearch(wanted, copied.Namespace); !found {
			surplus = append(surplus, copied)
		} else if now := (stamp{copied.ResourceVersion, original.ResourceVersion}); before[copied.Namespace] == now {
			stamps[copied.Namespace] = now
		}
	}
	if disabled && len(surplus) > 0 {
		r.Event(original, true, operatorsv1.DisabledCopiedCSVsConditionType, "CSV copying disabled for "+request.String())
	}
	removing := owned.Parallel(len(surplus), func(i int) error {
		return client.IgnoreNotFound(r.Direct.Delete(ctx, surplus[i], client.Preconditions{UID: &surplus[i].UID}))
	})
	writing := r.sync(ctx, request.NamespacedName, slices.DeleteFunc(wanted, func(namespace string) bool { return stamps[namespace] != stamp{} }), stamps)
	if r.synced.Store(request.NamespacedName, stamps); len(stamps) == 0 {
		r.synced.Delete(request.NamespacedName)
	}
	return reconcile.Result{}, errors.Join(removing, writing)
}

// wantedIn returns the namespaces that should have a copy, sorted, and whether there are none because of OLMConfig.
func (r *reconciler) wantedIn(ctx context.Context, original *v1alpha1.ClusterServiceVersion) (namespaces []string, disabled bool, err error) {
	if original.IsUncopiable() {
		return nil, false, nil
	}
	group, err := membership.Of(ctx, r.Cache, original.Namespace)
	if errors.As(err, new(*membership.Problem)) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	candidates := group.Targets
	if group.Global() {
		if _, enabled, err := r.config(ctx); !enabled {
			return nil, true, err
		}
		all := membership.Namespaces()
		if err := r.Cache.List(ctx, all, client.UnsafeDisableDeepCopy); err != nil {
			return nil, false, err
		}
		candidates = nil
		for i := range all.Items {
			candidates = append(candidates, all.Items[i].Name)
		}
	}
	for _, namespace := range candidates {
		if usable, err := r.Usable(ctx, namespace); err != nil {
			return nil, false, err
		} else if usable && namespace != original.Namespace {
			namespaces = append(namespaces, namespace)
		}
	}
	slices.Sort(namespaces)
	return namespaces, false, nil
}
