package owned

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	operatorsv2 "github.com/operator-framework/api/pkg/operators/v2"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/install"
)

// Conditions returns the status.conditions of an object of any kind.
func Conditions(object runtime.Object) ([]operatorsv1.Condition, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	var typed struct {
		Status struct {
			Conditions []operatorsv1.Condition `json:"conditions"`
		} `json:"status"`
	}
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &typed)
	return typed.Status.Conditions, err
}

// APIServiceConditions reads an APIService's conditions, which the cache does not hold.
func (k *Keeper) APIServiceConditions(ctx context.Context, name string) ([]operatorsv1.Condition, error) {
	service := &unstructured.Unstructured{}
	service.SetGroupVersionKind(install.APIServiceKind)
	if err := k.Direct.Get(ctx, types.NamespacedName{Name: name}, service); err != nil {
		return nil, err
	}
	return Conditions(service)
}

// Veto returns why one of the named CSVs does not want to be upgraded, or "".
func (k *Keeper) Veto(ctx context.Context, namespace string, csvs []string) (string, error) {
	for _, name := range csvs {
		condition := &operatorsv2.OperatorCondition{}
		if err := k.Cache.Get(ctx, types.NamespacedName{Namespace: namespace, Name: name}, condition); client.IgnoreNotFound(err) != nil {
			return "", err
		}
		if reason := veto(condition); reason != "" {
			return fmt.Sprintf("%s; to upgrade anyway, set Upgradeable to True in spec.overrides of OperatorCondition %s", reason, name), nil
		}
	}
	return "", nil
}

// veto reads the operator's own words, in the spec, so that it need not wait for their mirror in the status.
func veto(condition *operatorsv2.OperatorCondition) string {
	if override := meta.FindStatusCondition(condition.Spec.Overrides, operatorsv2.Upgradeable); override != nil {
		if override.Status == metav1.ConditionTrue {
			return ""
		}
		return strings.TrimSuffix("an administrator's override forbids it: "+override.Message, ": ")
	}
	if said := meta.FindStatusCondition(condition.Spec.Conditions, operatorsv2.Upgradeable); said != nil && said.Status == metav1.ConditionFalse {
		return cmp.Or(said.Message, said.Reason, "it says so")
	}
	return ""
}
