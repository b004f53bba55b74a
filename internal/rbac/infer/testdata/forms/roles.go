package main

import (
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	rbacv1apply "k8s.io/client-go/applyconfigurations/rbac/v1"

	"operon.dev/operon/internal/rbac/infer/testdata/forms/api"
)

func binding(kind, name string) *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{RoleRef: rbacv1.RoleRef{Kind: kind, Name: name}}
}

func (r *reconciler) roles(proxy *api.Proxy) {
	role := &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Name: proxy.Name + "-reader"}, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get"}},
		{APIGroups: []string{"apps"}, Resources: []string{"deployments"}, Verbs: []string{"patch"}, ResourceNames: []string{proxy.Name}},
	}}
	r.Create(ctx, role)                                    // get pods; patch deployments (apps); create roles (rbac.authorization.k8s.io)
	r.Create(ctx, binding("Role", proxy.Name+"-reader"))   // create rolebindings (rbac.authorization.k8s.io)
	r.Create(ctx, binding("ClusterRole", "view"))          // bind clusterroles named view (rbac.authorization.k8s.io); create rolebindings (rbac.authorization.k8s.io)
	r.Create(ctx, binding("ClusterRole", proxy.Spec.Role)) // create rolebindings (rbac.authorization.k8s.io); unknown

	everything := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"*"}, Verbs: []string{"get"}}
	r.Create(ctx, &rbacv1.ClusterRole{Rules: []rbacv1.PolicyRule{everything}}) // create clusterroles (rbac.authorization.k8s.io); unknown

	rule := rbacv1apply.PolicyRule().WithAPIGroups("").WithResources("services").WithVerbs("list")
	r.Apply(ctx, rbacv1apply.Role("a", "b").WithRules(rule)) // list services; create and patch roles (rbac.authorization.k8s.io)
}
