package owned

import (
	"context"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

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
