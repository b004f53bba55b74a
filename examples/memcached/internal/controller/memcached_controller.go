package controller

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	cachev1alpha1 "example.com/memcached/api/v1alpha1"
)

const finalizer = "cache.example.com/announce-deletion"

// MemcachedReconciler runs a Deployment and a Service for each Memcached.
type MemcachedReconciler struct {
	client.Client
	Scheme *runtime.Scheme

	recorder events.EventRecorder
}

// Reconcile brings one Memcached's Deployment, Service and status in line with its spec.
func (r *MemcachedReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	memcached := &cachev1alpha1.Memcached{}
	if err := r.Get(ctx, req.NamespacedName, memcached); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if !memcached.DeletionTimestamp.IsZero() {
		// Kubernetes deletes the Deployment and the Service. Anything outside the cluster would be cleaned up here.
		r.recorder.Eventf(memcached, nil, corev1.EventTypeNormal, "Deleted", "Delete", "The cached data is gone")
		controllerutil.RemoveFinalizer(memcached, finalizer)
		return ctrl.Result{}, client.IgnoreNotFound(r.Update(ctx, memcached))
	}
	if controllerutil.AddFinalizer(memcached, finalizer) {
		return ctrl.Result{}, r.Update(ctx, memcached)
	}

	deployment, err := r.apply(ctx, memcached)
	size, status := memcached.Spec.Size, deployment.Status
	ready := metav1.Condition{
		Type: "Ready", Status: metav1.ConditionFalse, Reason: "Progressing", ObservedGeneration: memcached.Generation,
		Message: fmt.Sprintf("%d of %d pods are ready", status.ReadyReplicas, size),
	}
	if err != nil {
		ready.Reason, ready.Message = "Failed", err.Error()
	} else if status.ObservedGeneration == deployment.Generation && status.Replicas == size && status.UpdatedReplicas == size && status.ReadyReplicas == size {
		ready.Status, ready.Reason = metav1.ConditionTrue, "Reconciled"
	}
	if meta.SetStatusCondition(&memcached.Status.Conditions, ready) {
		memcached.Status.ReadyReplicas = status.ReadyReplicas
		err = errors.Join(err, r.Status().Update(ctx, memcached))
	}
	return ctrl.Result{}, err
}

// apply creates or updates the Deployment and the Service. It sets only its own fields, so that defaults stay.
func (r *MemcachedReconciler) apply(ctx context.Context, memcached *cachev1alpha1.Memcached) (*appsv1.Deployment, error) {
	name := metav1.ObjectMeta{Name: memcached.Name, Namespace: memcached.Namespace}
	labels := map[string]string{"app.kubernetes.io/name": "memcached", "app.kubernetes.io/instance": memcached.Name}

	deployment := &appsv1.Deployment{ObjectMeta: name}
	result, err := ctrl.CreateOrUpdate(ctx, r.Client, deployment, func() error {
		if deployment.CreationTimestamp.IsZero() {
			deployment.Spec.Selector = &metav1.LabelSelector{MatchLabels: labels}
			deployment.Spec.Template.Labels = labels
			deployment.Spec.Template.Spec.Containers = []corev1.Container{{Name: "memcached"}}
		}
		deployment.Spec.Replicas = &memcached.Spec.Size
		deployment.Spec.Template.Spec.Containers[0].Image = memcached.Spec.Image
		return r.own(memcached, deployment)
	})
	if err != nil {
		return deployment, err
	}
	if result != controllerutil.OperationResultNone {
		r.recorder.Eventf(memcached, deployment, corev1.EventTypeNormal, "Applied", "Apply", "The Deployment was %s", result)
	}

	service := &corev1.Service{ObjectMeta: name}
	_, err = ctrl.CreateOrUpdate(ctx, r.Client, service, func() error {
		if service.CreationTimestamp.IsZero() {
			service.Spec.Ports = []corev1.ServicePort{{Name: "memcached", Port: 11211}}
		}
		service.Spec.Selector = labels
		return r.own(memcached, service)
	})
	return deployment, err
}

// own makes a new object the Memcached's, and refuses to take over one that somebody else made.
func (r *MemcachedReconciler) own(memcached *cachev1alpha1.Memcached, object client.Object) error {
	if object.GetUID() == "" {
		return ctrl.SetControllerReference(memcached, object, r.Scheme)
	}
	if !metav1.IsControlledBy(object, memcached) {
		return fmt.Errorf("a %T named %s exists already", object, object.GetName())
	}
	return nil
}

// SetupWithManager says which changes call Reconcile.
func (r *MemcachedReconciler) SetupWithManager(mgr ctrl.Manager) error {
	r.recorder = mgr.GetEventRecorder("memcached")
	return ctrl.NewControllerManagedBy(mgr).
		For(&cachev1alpha1.Memcached{}).
		Owns(&appsv1.Deployment{}).
		Owns(&corev1.Service{}).
		Complete(r)
}
