package catalogsource

import (
	"context"
	"fmt"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/content"
)

// watchConfigMap marks a catalog's ConfigMap as OLM does. The label brings it into the manager's watch.
func (r *reconciler) watchConfigMap(ctx context.Context, object *v1alpha1.CatalogSource) error {
	if !r.leading() || !content.FromConfigMap(object) || object.Spec.ConfigMap == "" {
		return nil
	}
	found := &metav1.PartialObjectMetadata{}
	found.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMap"))
	if err := r.live.Get(ctx, client.ObjectKey{Namespace: object.Namespace, Name: object.Spec.ConfigMap}, found); err != nil {
		return client.IgnoreNotFound(err)
	}
	marked := found.DeepCopy()
	metav1.SetMetaDataLabel(&marked.ObjectMeta, install.ManagedLabel, "true")
	if err := controllerutil.SetOwnerReference(object, marked, r.client.Scheme()); err != nil {
		return err
	}
	if equality.Semantic.DeepEqual(found, marked) {
		return nil
	}
	if err := r.client.Patch(ctx, marked, client.MergeFromWithOptions(found, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("label ConfigMap %s: %w", found.Name, err)
	}
	return nil
}
