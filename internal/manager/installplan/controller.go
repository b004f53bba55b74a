// Package installplan carries out InstallPlans: it lists their steps, checks them whole, and, once they are approved,
// applies CRDs, the CSV, the bundle's other objects and its RBAC. No failure is final: a plan is tried until it works.
package installplan

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	operatorsv2 "github.com/operator-framework/api/pkg/operators/v2"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"operon.dev/operon/internal/manager/owned"
)

type reconciler struct {
	*owned.Keeper
	turns *turns
}

// Setup adds the controller to a manager.
func Setup(mgr manager.Manager, keeper *owned.Keeper) error {
	r := reconciler{keeper, &turns{}}
	stuck := handler.EnqueueRequestsFromMapFunc(r.stuckPlans)
	edited := builder.WithPredicates(predicate.AnnotationChangedPredicate{})
	return builder.ControllerManagedBy(mgr).Named("installplan").WithOptions(owned.ControllerOptions(8)).
		For(&v1alpha1.InstallPlan{}, builder.WithPredicates(predicate.Funcs{UpdateFunc: changedByOthers})).
		Watches(&v1alpha1.InstallPlan{}, stuck, builder.WithPredicates(predicate.Funcs{UpdateFunc: ended})).
		Watches(&operatorsv1.OperatorGroup{}, stuck).
		Watches(&operatorsv2.OperatorCondition{}, stuck).
		Watches(&v1alpha1.Subscription{}, stuck, edited).
		Watches(&v1alpha1.ClusterServiceVersion{}, stuck, edited).
		Complete(r)
}

func changedByOthers(e event.UpdateEvent) bool {
	old, plan := e.ObjectOld.(*v1alpha1.InstallPlan), e.ObjectNew.(*v1alpha1.InstallPlan)
	return old.Generation != plan.Generation || !maps.Equal(old.Annotations, plan.Annotations) ||
		len(old.Status.BundleLookups) != len(plan.Status.BundleLookups)
}

func ended(e event.UpdateEvent) bool {
	return Running(e.ObjectOld.(*v1alpha1.InstallPlan)) && !Running(e.ObjectNew.(*v1alpha1.InstallPlan))
}

// stuckPlans returns the plans beside an object that wait or have failed.
func (r reconciler) stuckPlans(ctx context.Context, object client.Object) []reconcile.Request {
	var plans v1alpha1.InstallPlanList
	if r.Cache.List(ctx, &plans, client.InNamespace(object.GetNamespace()), client.UnsafeDisableDeepCopy) != nil {
		return nil
	}
	var requests []reconcile.Request
	for i := range plans.Items {
		if plan := &plans.Items[i]; Trouble(plan) != "" && plan.UID != object.GetUID() {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(plan)})
		}
	}
	return requests
}

func (r reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	// A cache that lags would have a finished plan run again, so only its "nothing to do" is believed.
	var plan *v1alpha1.InstallPlan
	for _, reader := range []client.Reader{r.Cache, r.Direct} {
		plan = &v1alpha1.InstallPlan{}
		if err := reader.Get(ctx, request.NamespacedName, plan); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		if plan.Status.Phase == v1alpha1.InstallPlanPhaseComplete || len(plan.Status.BundleLookups) == 0 || plan.DeletionTimestamp != nil {
			return reconcile.Result{}, nil
		}
	}
	attempt := &attempt{reconciler: r, plan: plan, saved: plan.DeepCopy()}
	err := attempt.run(ctx)
	if ctx.Err() != nil {
		return reconcile.Result{}, nil // The next leader goes on from here.
	} else if errors.Is(err, owned.ErrFetching) || errors.Is(err, errBusy) {
		return reconcile.Result{RequeueAfter: owned.FetchPatience}, nil
	}
	conclude(plan, err, attempt.notes, metav1.Now())
	if saveErr := attempt.save(ctx); saveErr != nil {
		return reconcile.Result{}, client.IgnoreNotFound(saveErr)
	}
	if trouble := Trouble(plan); plan.Status.Phase == v1alpha1.InstallPlanPhaseFailed && trouble != attempt.reported {
		r.Event(plan, true, string(v1alpha1.InstallPlanReasonComponentFailed), trouble)
	}
	if Trouble(plan) != "" && !apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: nextTry(plan, time.Now())}, nil // The status tells of it.
	}
	return reconcile.Result{}, err
}

// save writes the plan's status if it has changed.
func (a *attempt) save(ctx context.Context) error {
	if equality.Semantic.DeepEqual(a.plan.Status, a.saved.Status) {
		return nil
	}
	if err := a.Direct.Status().Patch(ctx, a.plan.DeepCopy(), client.MergeFrom(a.saved)); err != nil {
		return err
	}
	a.saved = a.plan.DeepCopy()
	return nil
}

// run goes as far with the plan as it can.
func (a *attempt) run(ctx context.Context) error {
	a.reported = Trouble(a.plan)
	if err := a.load(ctx); err != nil {
		return err
	}
	endTurn, err := a.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer endTurn()
	err = a.observe(ctx)
	if err = errors.Join(a.listSteps(), err); !a.plan.Spec.Approved {
		if refusal := (*refusal)(nil); err == nil || !errors.As(err, &refusal) {
			a.preview(ctx, err == nil)
			return nil
		}
	}
	if err != nil {
		return err
	}
	if a.plan.Status.StartTime == nil {
		a.plan.Status.StartTime = new(metav1.Now())
	}
	if a.reported == "" && a.plan.Status.Phase != v1alpha1.InstallPlanPhaseInstalling {
		a.plan.Status.Phase = v1alpha1.InstallPlanPhaseInstalling
		if err := a.save(ctx); err != nil {
			return err
		}
	}
	if err := a.check(ctx); err != nil {
		return err
	}
	ctx, warnings := owned.CollectWarnings(ctx)
	for _, part := range a.parts {
		if err := a.apply(ctx, part); err != nil {
			return err
		}
	}
	for _, warning := range slices.Compact(slices.Sorted(slices.Values(warnings()))) {
		warningsTotal.Inc()
		a.Event(a.plan, true, "AppliedWithWarnings", warning)
	}
	return nil
}
