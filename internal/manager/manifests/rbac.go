package manifests

import (
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// managerRights are unbounded, as OLM's are: the manager grants whatever an approved bundle asks for.
func managerRights(options Options) []client.Object {
	all := []string{"*"}
	cluster := metav1.ObjectMeta{Name: Name, Labels: Labels()}
	return []client.Object{
		&corev1.ServiceAccount{ObjectMeta: options.meta()},
		&rbacv1.ClusterRole{ObjectMeta: cluster, Rules: []rbacv1.PolicyRule{
			{APIGroups: all, Resources: all, Verbs: all},
			{NonResourceURLs: all, Verbs: all},
		}},
		&rbacv1.ClusterRoleBinding{
			ObjectMeta: cluster,
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: Name},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: options.Namespace, Name: Name}},
		},
	}
}

// userRoles add OLM's kinds to Kubernetes' admin, edit and view roles, under OLM's names.
func userRoles() []client.Object {
	role := func(name string, into []string, rules ...rbacv1.PolicyRule) client.Object {
		labels := map[string]string{}
		for _, level := range into {
			labels["rbac.authorization.k8s.io/aggregate-to-"+level] = "true"
		}
		return &rbacv1.ClusterRole{Name: name, Labels: labels, Rules: rules}
	}
	olm := []string{v1alpha1.GroupName}
	return []client.Object{
		role("aggregate-olm-edit", []string{"admin", "edit"},
			rbacv1.PolicyRule{APIGroups: olm, Resources: []string{"subscriptions"}, Verbs: []string{"create", "update", "patch", "delete"}},
			rbacv1.PolicyRule{APIGroups: olm, Resources: []string{"clusterserviceversions", "catalogsources", "installplans"}, Verbs: []string{"delete"}},
		),
		role("aggregate-olm-view", []string{"admin", "edit", "view"},
			rbacv1.PolicyRule{
				APIGroups: olm, Verbs: []string{"get", "list", "watch"},
				Resources: []string{"clusterserviceversions", "catalogsources", "installplans", "subscriptions", "operatorgroups"},
			},
			rbacv1.PolicyRule{APIGroups: []string{PackagesGroup}, Resources: []string{"packagemanifests", "packagemanifests/icon", "catalogs"}, Verbs: []string{"get", "list"}},
		),
		// A bundle may ship Secrets, which the view role must not show.
		role("aggregate-operon-bundles", []string{"admin", "edit"},
			rbacv1.PolicyRule{APIGroups: []string{PackagesGroup}, Resources: []string{"catalogs/bundle", "plans/bundle"}, Verbs: []string{"get"}},
		),
	}
}
