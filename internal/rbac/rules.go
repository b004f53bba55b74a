// Package rbac merges, compares and explains Kubernetes RBAC rules, and reads
// the API server's refusals. It talks to no cluster.
package rbac

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"
)

// Rule returns the rule for verbs on one resource, such as "deployments/scale".
// The core group is "".
func Rule(group, resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}

// Split returns rules with one verb, group, resource and name (or URL) each.
func Split(rules ...rbacv1.PolicyRule) []rbacv1.PolicyRule {
	var single []rbacv1.PolicyRule
	for _, rule := range rules {
		single = append(single, validation.BreakdownRule(rule)...)
	}
	return single
}

// Covers reports whether have allows everything that want does.
func Covers(have []rbacv1.PolicyRule, want ...rbacv1.PolicyRule) bool {
	covered, _ := validation.Covers(have, want)
	return covered
}

// Missing returns, merged, what want allows and have does not.
func Missing(have, want []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	_, missing := validation.Covers(have, want)
	return Merge(missing)
}

// HasWildcard reports whether the rule's groups, resources or verbs hold a "*".
func HasWildcard(rule rbacv1.PolicyRule) bool {
	return slices.ContainsFunc(slices.Concat(rule.APIGroups, rule.Resources, rule.Verbs), isWild)
}

func isWild(word string) bool { return strings.Contains(word, "*") }

// Merge returns rules that allow exactly what the given ones do, with nothing
// said twice. The result depends only on what is allowed, not on how the input
// was ordered or grouped. Resources of one API group share a rule when their
// verbs and names are equal.
func Merge(rules []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	merged := essential(Split(rules...))
	merged = fold(merged, func(r *rbacv1.PolicyRule) *[]string { return &r.Verbs })
	merged = fold(merged, func(r *rbacv1.PolicyRule) *[]string { return &r.ResourceNames })
	merged = fold(merged, func(r *rbacv1.PolicyRule) *[]string { return &r.Resources })
	return fold(merged, func(r *rbacv1.PolicyRule) *[]string { return &r.NonResourceURLs })
}

// Compare orders rules by group, resource, name, URL and verb.
func Compare(a, b rbacv1.PolicyRule) int {
	return cmp.Or(
		slices.Compare(a.NonResourceURLs, b.NonResourceURLs),
		slices.Compare(a.APIGroups, b.APIGroups),
		slices.Compare(a.Resources, b.Resources),
		slices.Compare(a.ResourceNames, b.ResourceNames),
		slices.Compare(a.Verbs, b.Verbs),
	)
}

// essential drops each single rule that another one covers.
func essential(single []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	kept := map[string]rbacv1.PolicyRule{}
	wild := map[string]rbacv1.PolicyRule{}
	for _, rule := range single {
		kept[key(rule)] = rule
		if HasWildcard(rule) || slices.ContainsFunc(rule.NonResourceURLs, isWild) {
			wild[key(rule)] = rule
		}
	}
	for _, id := range slices.Sorted(maps.Keys(kept)) {
		rule := kept[id]
		delete(kept, id)
		unnamed := rule
		unnamed.ResourceNames = nil
		_, covered := kept[key(unnamed)]
		for other, wider := range wild {
			_, stands := kept[other]
			covered = covered || stands && Covers([]rbacv1.PolicyRule{wider}, rule)
		}
		if !covered {
			kept[id] = rule
		}
	}
	return slices.Collect(maps.Values(kept))
}

// fold joins rules that differ only in one field. An empty field stays apart:
// no names means all of them.
func fold(rules []rbacv1.PolicyRule, field func(*rbacv1.PolicyRule) *[]string) []rbacv1.PolicyRule {
	slices.SortFunc(rules, Compare)
	var folded []rbacv1.PolicyRule
	index := map[string]int{}
	for _, rule := range rules {
		rest := rule
		if len(*field(&rest)) > 0 {
			*field(&rest) = []string{"folded"}
		}
		if at, ok := index[key(rest)]; ok {
			*field(&folded[at]) = append(*field(&folded[at]), *field(&rule)...)
			continue
		}
		index[key(rest)] = len(folded)
		folded = append(folded, rule)
	}
	return folded
}

func key(rule rbacv1.PolicyRule) string {
	var id strings.Builder
	for _, field := range [][]string{rule.APIGroups, rule.Resources, rule.ResourceNames, rule.NonResourceURLs, rule.Verbs} {
		for _, word := range field {
			id.WriteString(word + "\x00")
		}
		id.WriteByte(1)
	}
	return id.String()
}
