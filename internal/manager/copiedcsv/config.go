package copiedcsv

import (
	"context"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"operon.dev/operon/internal/manager/membership"
	"operon.dev/operon/internal/manager/owned"
)

var configKey = types.NamespacedName{Name: owned.OLMConfigName}

// config returns the OLMConfig, or nil, and whether operators that watch all namespaces are to be copied.
// Unlike in OLM, they are only if it says so.
func (r *reconciler) config(ctx context.Context) (*operatorsv1.OLMConfig, bool, error) {
	config := &operatorsv1.OLMConfig{}
	if err := r.Cache.Get(ctx, configKey, config); err != nil {
		return nil, false, client.IgnoreNotFound(err)
	}
	features := config.Spec.Features
	return config, features != nil && features.DisableCopiedCSVs != nil && !*features.DisableCopiedCSVs, nil
}

func (r *reconciler) setupConfig(mgr manager.Manager) error {
	wake := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: configKey}}
	})
	return builder.ControllerManagedBy(mgr).Named("olmconfig").
		Watches(&operatorsv1.OLMConfig{}, wake).
		WatchesRawSource(source.Kind(r.copies, copyForm(), wake)).
		Complete(reconcile.Func(r.reportConfig))
}

func (r *reconciler) reportConfig(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	config, enabled, err := r.config(ctx)
	if config == nil {
		return reconcile.Result{}, err
	}
	condition := metav1.Condition{
		Type: operatorsv1.DisabledCopiedCSVsConditionType, Status: metav1.ConditionFalse, ObservedGeneration: config.Generation,
		Reason: "CopiedCSVsEnabled", Message: "Copied CSVs are enabled",
	}
	if !enabled {
		condition.Reason, condition.Message = "CopiedCSVsDisabled", "Copied CSVs are disabled, and those of operators that watch all namespaces are being removed"
		if remain, err := r.globalCopiesRemain(ctx); err != nil {
			return reconcile.Result{}, err
		} else if !remain {
			condition.Status, condition.Message = metav1.ConditionTrue, "Copied CSVs are disabled, and no operator that watches all namespaces has any"
		}
	}
	before := config.DeepCopy()
	if !meta.SetStatusCondition(&config.Status.Conditions, condition) {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{}, client.IgnoreNotFound(r.Direct.Status().Patch(ctx, config, client.MergeFrom(before)))
}

func (r *reconciler) globalCopiesRemain(ctx context.Context) (bool, error) {
	for _, original := range r.originals(ctx) {
		copies, err := r.copiesOf(ctx, original.NamespacedName)
		if err != nil {
			return false, err
		}
		if len(copies) == 0 {
			continue
		}
		if group, err := membership.Of(ctx, r.Cache, original.Namespace); err == nil && group.Global() {
			return true, nil
		}
	}
	return false, nil
}
