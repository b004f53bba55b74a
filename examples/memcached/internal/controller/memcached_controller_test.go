package controller

import (
	"errors"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	cachev1alpha1 "example.com/memcached/api/v1alpha1"
)

func TestMemcachedFromCreationToDeletion(t *testing.T) {
	op := newOperator(t)
	op.start((&MemcachedReconciler{Client: op.GetClient(), Scheme: op.GetScheme()}).SetupWithManager)

	memcached := &cachev1alpha1.Memcached{
		ObjectMeta: metav1.ObjectMeta{Name: "example", Namespace: op.namespace},
		Spec:       cachev1alpha1.MemcachedSpec{Size: 2},
	}
	key := client.ObjectKeyFromObject(memcached)
	if err := admin.Create(t.Context(), memcached); err != nil {
		t.Fatal(err)
	}
	op.eventually(func() error {
		if err := errors.Join(admin.Get(t.Context(), key, memcached), admin.Get(t.Context(), key, &corev1.Service{})); err != nil {
			return err
		}
		if !meta.IsStatusConditionTrue(memcached.Status.Conditions, "Ready") || memcached.Status.ReadyReplicas != 2 {
			return fmt.Errorf("not ready: %+v", memcached.Status)
		}
		return nil
	})

	if err := admin.Delete(t.Context(), memcached); err != nil {
		t.Fatal(err)
	}
	for _, object := range []client.Object{memcached, &appsv1.Deployment{}, &corev1.Service{}} {
		op.eventually(func() error {
			if err := admin.Get(t.Context(), key, object); !apierrors.IsNotFound(err) {
				return fmt.Errorf("the %T is not gone: %v", object, err)
			}
			return nil
		})
	}
}
