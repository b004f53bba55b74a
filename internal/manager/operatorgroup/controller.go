// Package operatorgroup keeps each OperatorGroup's status, provided APIs, namespace labels and ClusterRoles.
// The other controllers do not wait for it: they work out a group's targets themselves, through membership.
package operatorgroup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/membership"
	"operon.dev/operon/internal/manager/owned"
)

type reconciler struct{ *owned.Keeper }

// Setup adds the controllers of groups and of their namespace labels to a manager.
func Setup(ctx context.Context, mgr manager.Manager, keeper *owned.Keeper) error {
	if err := setupLabels(ctx, mgr, keeper); err != nil {
		return err
	}
	r := reconciler{keeper}
	neighbours := func(ctx context.Context, object client.Object) []reconcile.Request {
		return r.requests(ctx, client.InNamespace(object.GetNamespace()))
	}
	return builder.ControllerManagedBy(mgr).Named("operatorgroup").WithOptions(owned.ControllerOptions(4)).
		For(&operatorsv1.OperatorGroup{}, builder.WithPredicates(membership.GroupChanged)).
		Watches(&operatorsv1.OperatorGroup{}, handler.EnqueueRequestsFromMapFunc(neighbours), builder.WithPredicates(membership.GroupChanged)).
		Watches(&operatorsv1.OperatorGroup{}, owned.Gather(neighbours)).
		Watches(&v1alpha1.ClusterServiceVersion{}, owned.Gather(neighbours)).
		Watches(membership.Namespace(), handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []reconcile.Request {
			return r.requests(ctx, client.MatchingFields{targetIndex: bySelector})
		})).
		Watches(owned.NewRef(install.ClusterRoleKind, "", "").Metadata(), owned.Gather(func(_ context.Context, role client.Object) []reconcile.Request {
			if group, marked := install.OwnerOf(role, operatorsv1.OperatorGroupKind); marked {
				return []reconcile.Request{{NamespacedName: group}}
			}
			return nil
		})).
		Complete(r)
}

func (r reconciler) requests(ctx context.Context, option client.ListOption) []reconcile.Request {
	var groups operatorsv1.OperatorGroupList
	_ = r.Cache.List(ctx, &groups, option, client.UnsafeDisableDeepCopy) // A synced cache gives no error.
	requests := make([]reconcile.Request, len(groups.Items))
	for i := range groups.Items {
		requests[i].NamespacedName = install.Key(&groups.Items[i])
	}
	return requests
}

// snapshot is what a group's status follows from.
type snapshot struct {
	group membership.Group
	// groups is how many the namespace has.
	groups int
	// account is nil if the group names none, or one that is missing.
	account *corev1.ObjectReference
}

func (r reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	object := &operatorsv1.OperatorGroup{}
	if err := r.Cache.Get(ctx, request.NamespacedName, object); apierrors.IsNotFound(err) {
		return reconcile.Result{}, r.deleteRoles(ctx, request.NamespacedName)
	} else if err != nil {
		return reconcile.Result{}, err
	}
	s := snapshot{groups: len(r.requests(ctx, client.InNamespace(object.Namespace)))}
	var err error
	if s.group, err = membership.Resolve(ctx, r.Cache, object); err != nil && !errors.As(err, new(*membership.Problem)) {
		return reconcile.Result{}, err
	}
	if s.account, err = r.ScopedAccount(ctx, s.group); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	missingAccount := err // Service accounts are not watched, so it is returned to be looked for again.
	csvs, err := r.CSVsIn(ctx, object.Namespace)
	if err != nil {
		return reconcile.Result{}, err
	}

	apis := providedAPIs(s.group, csvs)
	before := object.DeepCopy()
	if object.Status = status(s, metav1.Now()); !equality.Semantic.DeepEqual(before.Status, object.Status) {
		if err := r.Direct.Status().Patch(ctx, object, client.MergeFrom(before)); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
	}
	if listed := spell(apis); !object.Spec.StaticProvidedAPIs && listed != object.Annotations[install.ProvidedAPIsAnnotation] {
		patch := owned.MergePatch(map[string]any{"metadata": map[string]any{"annotations": map[string]any{install.ProvidedAPIsAnnotation: listed}}})
		if err := r.Direct.Patch(ctx, object, patch); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
	}
	roles := install.GroupRoles(request.NamespacedName, apis)
	for _, role := range roles {
		install.Mark(role, operatorsv1.OperatorGroupKind, object)
	}
	results, err := r.Apply(ctx, owned.Request{Client: r.Direct}, roles)
	if err = errors.Join(err, missingAccount); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: owned.LongestWait(results)}, nil
}

func (r reconciler) deleteRoles(ctx context.Context, group client.ObjectKey) error {
	for _, ref := range owned.Refs(install.GroupRoles(group, nil)) {
		if err := r.Direct.Delete(ctx, ref.Metadata()); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("delete %s: %w", ref, err)
		}
	}
	return nil
}

func status(s snapshot, now metav1.Time) operatorsv1.OperatorGroupStatus {
	was := s.group.Status
	status := *was.DeepCopy()
	status.Namespaces, status.ServiceAccountRef = s.group.Targets, s.account
	set := func(holds bool, kind, reason, message string) {
		if holds {
			meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: reason, Message: message})
		} else {
			meta.RemoveStatusCondition(&status.Conditions, kind)
		}
	}
	set(s.groups > 1, operatorsv1.MutlipleOperatorGroupCondition, operatorsv1.MultipleOperatorGroupsReason, "Multiple OperatorGroup found in the same namespace") //nolint:misspell // The library's name.
	set(s.group.IsServiceAccountSpecified() && s.account == nil, operatorsv1.OperatorGroupServiceAccountCondition, operatorsv1.OperatorGroupServiceAccountReason,
		"ServiceAccount "+s.group.Spec.ServiceAccountName+" not found")
	if was.LastUpdated == nil || !equality.Semantic.DeepEqual(was, status) {
		status.LastUpdated = &now
	}
	return status
}

// providedAPIs returns those of the group's members, sorted by name.
func providedAPIs(group membership.Group, csvs owned.CSVs) []schema.GroupVersionKind {
	var apis []schema.GroupVersionKind
	for i := range csvs {
		if csv := &csvs[i]; csv.Status.Phase != v1alpha1.CSVPhaseNone && !membership.Rejected(csv) && csv.Annotations[install.GroupAnnotation] == group.Name {
			apis = append(apis, install.ProvidedAPIs(csv)...)
		}
	}
	slices.SortFunc(apis, func(a, b schema.GroupVersionKind) int { return strings.Compare(install.APIName(a), install.APIName(b)) })
	return slices.Compact(apis)
}

func spell(apis []schema.GroupVersionKind) string {
	names := make([]string, len(apis))
	for i, api := range apis {
		names[i] = install.APIName(api)
	}
	return strings.Join(names, ",")
}
