package controller

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	cachev1alpha1 "example.com/memcached/api/v1alpha1"
)

func TestMemcachedBecomesReady(t *testing.T) {
	op := newOperator(t)
	op.start((&MemcachedReconciler{Client: op.GetClient(), Scheme: op.GetScheme()}).SetupWithManager)

	memcached := &cachev1alpha1.Memcached{ObjectMeta: metav1.ObjectMeta{Name: "example", Namespace: op.namespace}}
	if err := admin.Create(t.Context(), memcached); err != nil {
		t.Fatal(err)
	}
	op.eventually(func() error {
		if err := admin.Get(t.Context(), client.ObjectKeyFromObject(memcached), memcached); err != nil {
			return err
		}
		ready := meta.FindStatusCondition(memcached.Status.Conditions, "Ready")
		if ready == nil || ready.Status != metav1.ConditionTrue || ready.ObservedGeneration != memcached.Generation {
			return fmt.Errorf("not ready: %+v", ready)
		}
		return nil
	})
}
