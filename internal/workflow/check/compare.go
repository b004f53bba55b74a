package check

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"operon.dev/operon/internal/project/generate"
	"operon.dev/operon/internal/rbac"
	"operon.dev/operon/internal/rbac/infer"
)

// A Status says how a permission that the code needs is met.
type Status string

// The statuses. A limited permission holds only in some namespaces or for some names.
const (
	Granted Status = "granted"
	Limited Status = "limited"
	Missing Status = "missing"
)

// A Permission is something that the code needs.
type Permission struct {
	Rule   rbacv1.PolicyRule `json:"rule"`
	Scope  infer.Scope       `json:"scope"`
	Status Status            `json:"status"`
	// Limit says where or for what a limited permission holds.
	Limit string `json:"limit,omitempty"`
	// Marker would grant a missing permission. MarkedAt is set instead if one is there, but not in the role.
	Marker   string       `json:"marker,omitempty"`
	MarkedAt string       `json:"markedAt,omitempty"`
	NeededBy []infer.Site `json:"neededBy"`
}

// An Excess is something granted beyond what the code is seen to need.
type Excess struct {
	Rule rbacv1.PolicyRule `json:"rule"`
	// Namespace is empty if it is granted everywhere.
	Namespace string `json:"namespace,omitempty"`
	// Source is the marker that grants it or, without one, the role.
	Source string `json:"source"`
}

// A Report is the outcome of a check.
type Report struct {
	Permissions []Permission `json:"permissions"`
	Unused      []Excess     `json:"unused"`
	Wildcards   []Excess     `json:"wildcards"`
	Unknown     []infer.Site `json:"unknown"`
	// UnreadRoles are bound to the operator but are not in its manifests, so what they grant is not counted.
	UnreadRoles []string `json:"unreadRoles,omitempty"`
	// Calls counts the calls that need permissions, and ResolvedCalls those with nothing unknown.
	Calls         int `json:"calls"`
	ResolvedCalls int `json:"resolvedCalls"`
	// RoleIsInferred is false if markers alone make the role.
	RoleIsInferred bool `json:"roleIsInferred"`
}

// With returns the permissions of one status.
func (r *Report) With(status Status) []Permission {
	return slices.DeleteFunc(slices.Clone(r.Permissions), func(p Permission) bool { return p.Status != status })
}

func compare(result *infer.Result, grants []grant, markers []generate.Marker) *Report {
	report := &Report{
		Permissions: []Permission{}, Unused: []Excess{}, Wildcards: []Excess{}, Unknown: append([]infer.Site{}, result.Unknown...),
		Calls: result.Sites, ResolvedCalls: result.Resolved,
	}
	needed := singlePermissions(result.Needs)
	for _, permission := range needed {
		report.addPermission(judge(permission, grants, markers))
	}
	unused := map[[2]string][]rbacv1.PolicyRule{} // by source and namespace
	for _, g := range grants {
		for _, single := range rbac.Split(g.rule) {
			key := [2]string{cmp.Or(markerFor(single, markers, g.namespace != ""), g.source), g.namespace}
			if rbac.HasWildcard(single) || !slices.ContainsFunc(needed, func(p Permission) bool { return serves(single, p.Rule) }) {
				unused[key] = append(unused[key], single)
			}
		}
	}
	for key, rules := range unused {
		for _, rule := range rbac.Merge(slices.DeleteFunc(slices.Clone(rules), rbac.HasWildcard)) {
			report.Unused = append(report.Unused, Excess{rule, key[1], key[0]})
		}
		for _, rule := range rbac.Merge(slices.DeleteFunc(rules, func(rule rbacv1.PolicyRule) bool { return !rbac.HasWildcard(rule) })) {
			report.Wildcards = append(report.Wildcards, Excess{rule, key[1], key[0]})
		}
	}
	for _, list := range [][]Excess{report.Unused, report.Wildcards} {
		slices.SortFunc(list, func(a, b Excess) int {
			return cmp.Or(rbac.Compare(a.Rule, b.Rule), cmp.Compare(a.Source, b.Source), cmp.Compare(a.Namespace, b.Namespace))
		})
	}
	return report
}

// singlePermissions returns one permission for each verb, resource and scope, with all the lines that need it.
func singlePermissions(needs []infer.Need) []Permission {
	var single []Permission
	for _, need := range needs {
		for _, rule := range rbac.Split(need.Rule) {
			single = append(single, Permission{Rule: rule, Scope: need.Scope, NeededBy: []infer.Site{need.Site}})
		}
	}
	order := func(a, b Permission) int { return cmp.Or(cmp.Compare(a.Scope, b.Scope), rbac.Compare(a.Rule, b.Rule)) }
	slices.SortStableFunc(single, order)
	var joined []Permission
	for _, permission := range single {
		if last := len(joined) - 1; last >= 0 && order(joined[last], permission) == 0 {
			joined[last].NeededBy = append(joined[last].NeededBy, permission.NeededBy...)
		} else {
			joined = append(joined, permission)
		}
	}
	return joined
}

// serves reports whether granted allows needed, if only for some names.
func serves(granted, needed rbacv1.PolicyRule) bool {
	if len(needed.ResourceNames) == 0 {
		granted.ResourceNames = nil
	}
	return rbac.Covers([]rbacv1.PolicyRule{granted}, needed)
}

func judge(p Permission, grants []grant, markers []generate.Marker) Permission {
	var limits []string
	for _, g := range grants {
		if !serves(g.rule, p.Rule) {
			continue
		}
		var limit []string
		if len(g.rule.ResourceNames) > 0 && len(p.Rule.ResourceNames) == 0 {
			limit = append(limit, "for "+strings.Join(g.rule.ResourceNames, ", "))
		}
		if g.namespace != "" && (!g.own || p.Scope != infer.OwnNamespace) {
			limit = append(limit, "in namespace "+g.namespace)
		}
		if limit == nil {
			p.Status = Granted
			return p
		}
		limits = append(limits, strings.Join(limit, " "))
	}
	if limits != nil {
		p.Status, p.Limit = Limited, "only "+strings.Join(slices.Compact(limits), " and ")
		return p
	}
	p.Status, p.MarkedAt = Missing, cmp.Or(markerFor(p.Rule, markers, false), markerFor(p.Rule, markers, true))
	return p
}

// markerFor returns the line of the first marker, with a namespace or without, that grants a rule.
func markerFor(rule rbacv1.PolicyRule, markers []generate.Marker, namespaced bool) string {
	for _, marker := range markers {
		if (marker.Namespace != "") == namespaced && rbac.Covers([]rbacv1.PolicyRule{marker.Rule}, rule) {
			return marker.Source.String()
		}
	}
	return ""
}

// addPermission adds a single verb, to an earlier permission if it differs in nothing else.
func (r *Report) addPermission(p Permission) {
	at := slices.IndexFunc(r.Permissions, func(earlier Permission) bool {
		earlier.Rule.Verbs, earlier.Marker = p.Rule.Verbs, ""
		return reflect.DeepEqual(earlier, p)
	})
	if at < 0 {
		at, r.Permissions = len(r.Permissions), append(r.Permissions, p)
	} else {
		r.Permissions[at].Rule.Verbs = append(r.Permissions[at].Rule.Verbs, p.Rule.Verbs...)
	}
	if joined := &r.Permissions[at]; p.Status == Missing && p.MarkedAt == "" {
		joined.Marker = rbac.Marker(joined.Rule)
	}
}
