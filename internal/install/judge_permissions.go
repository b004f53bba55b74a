package install

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/rbac"
)

// access is all that a bundle gives, to any of its service accounts, so that renaming one is no change.
type access struct {
	namespaced, cluster []rbacv1.PolicyRule
	// outsideRoles are those that its bindings name and it does not ship, such as "ClusterRole cluster-admin".
	outsideRoles []string
}

func accessOf(b *bundle.Bundle) access {
	var all access
	strategy := b.CSV.Spec.InstallStrategy.StrategySpec
	for _, account := range PermittedAccounts(b.CSV) {
		all.namespaced = append(all.namespaced, Rules(strategy.Permissions, account)...)
		all.cluster = append(all.cluster, Rules(strategy.ClusterPermissions, account)...)
	}
	// What does not decode here is refused by the cluster, and so gives nothing.
	roles := map[string]rbacv1.ClusterRole{}
	for _, object := range slices.Concat(b.OfKind(RoleKind.Kind), b.OfKind(ClusterRoleKind.Kind)) {
		if role := (rbacv1.ClusterRole{}); object.Decode(&role) == nil && role.AggregationRule == nil {
			roles[object.String()] = role
		}
	}
	for kind, rules := range map[string]*[]rbacv1.PolicyRule{RoleBindingKind.Kind: &all.namespaced, ClusterRoleBindingKind.Kind: &all.cluster} {
		for _, object := range b.OfKind(kind) {
			var binding rbacv1.RoleBinding
			if object.Decode(&binding) != nil {
				continue
			}
			name := binding.RoleRef.Kind + " " + binding.RoleRef.Name
			if role, shipped := roles[name]; shipped {
				*rules = append(*rules, role.Rules...)
			} else {
				all.outsideRoles = append(all.outsideRoles, name+" through a "+kind)
			}
		}
	}
	return all
}

// Rights returns what a bundle gives in the watched namespaces and in the whole cluster, and the roles that it binds
// without shipping them.
func Rights(b *bundle.Bundle) (namespaced, cluster []rbacv1.PolicyRule, outsideRoles []string) {
	all := accessOf(b)
	return all.namespaced, all.cluster, sortedSet(all.outsideRoles)
}

func judgePermissions(old, next *bundle.Bundle) []Finding {
	before, after := accessOf(old), accessOf(next)
	var findings []Finding
	add := func(severity Severity, reason, remedy string) {
		findings = append(findings, Finding{severity, CheckPermissions, csvSubject(next.CSV), reason, remedy})
	}
	const remedy = "approve the upgrade only if the operator should have this"
	for _, rule := range rbac.Missing(before.cluster, after.cluster) {
		add(Warning, "new permission in the whole cluster: "+rbac.Explain(rule), remedy)
	}
	for _, rule := range rbac.Missing(slices.Concat(before.cluster, before.namespaced, after.cluster), after.namespaced) {
		add(Warning, "new permission in the watched namespaces: "+rbac.Explain(rule), remedy)
	}
	for _, role := range without(sortedSet(after.outsideRoles), before.outsideRoles) {
		add(Warning, "new permissions: all of "+role, remedy)
	}
	for _, rule := range rbac.Missing(slices.Concat(after.cluster, after.namespaced), slices.Concat(before.cluster, before.namespaced)) {
		add(Notice, "permission dropped: "+rbac.Explain(rule), "")
	}
	return findings
}
