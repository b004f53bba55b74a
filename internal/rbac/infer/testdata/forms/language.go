package main

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/rbac/infer/testdata/forms/api"
)

func (r *reconciler) drop[T client.Object](object T) {
	r.Delete(ctx, object) // delete services; delete daemonsets (apps)
}

// language has generic methods, and literals that name the fields of embedded structs.
func (r *reconciler) language(proxy *api.Proxy) {
	r.drop(&appsv1.DaemonSet{})
	drop := r.drop[*corev1.Service]
	drop(&corev1.Service{})

	r.Delete(ctx, &metav1.PartialObjectMetadata{APIVersion: "batch/v1", Kind: "Job"}) // delete jobs (batch)

	rules := []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get"}}}
	r.Create(ctx, &rbacv1.Role{Name: "promoted", Rules: rules}) // get pods; create roles (rbac.authorization.k8s.io)
	r.Create(ctx, binding("Role", "promoted"))                  // create rolebindings (rbac.authorization.k8s.io)

	owner := metav1.NewControllerRef(proxy, api.GroupVersion.WithKind("Proxy"))         // update proxies/finalizers (example.com)
	r.Update(ctx, &corev1.LimitRange{OwnerReferences: []metav1.OwnerReference{*owner}}) // delete and update limitranges
}
