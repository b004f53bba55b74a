package rbac

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// BuiltIn returns the rules of one of Kubernetes' own ClusterRoles, if they are the same on every cluster.
func BuiltIn(name string) []rbacv1.PolicyRule {
	switch name {
	case "system:auth-delegator":
		return []rbacv1.PolicyRule{Rule("authentication.k8s.io", "tokenreviews", "create"), Rule("authorization.k8s.io", "subjectaccessreviews", "create")}
	case "cluster-admin":
		return []rbacv1.PolicyRule{Rule("*", "*", "*"), {NonResourceURLs: []string{"*"}, Verbs: []string{"*"}}}
	}
	return nil
}

// Bound returns the index of the role that a binding names, then those of all that it aggregates.
// Roles and bindings of both kinds are given in one shape, with their Kind set.
func Bound(binding *rbacv1.RoleBinding, roles []*rbacv1.ClusterRole) []int {
	var found []int
	for i, role := range roles {
		if role.Kind == binding.RoleRef.Kind && role.Name == binding.RoleRef.Name && (found == nil || role.Namespace == binding.Namespace) {
			found = []int{i}
		}
	}
	for next := 0; next < len(found); next++ {
		for i, role := range roles {
			if aggregates(roles[found[next]], role) && !slices.Contains(found, i) {
				found = append(found, i)
			}
		}
	}
	return found
}

func aggregates(whole, part *rbacv1.ClusterRole) bool {
	if whole.AggregationRule == nil || part.Kind != "ClusterRole" {
		return false
	}
	return slices.ContainsFunc(whole.AggregationRule.ClusterRoleSelectors, func(s metav1.LabelSelector) bool {
		selector, err := metav1.LabelSelectorAsSelector(&s)
		return err == nil && selector.Matches(labels.Set(part.Labels))
	})
}
