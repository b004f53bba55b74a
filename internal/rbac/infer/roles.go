package infer

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"operon.dev/operon/internal/rbac"
	"operon.dev/operon/internal/rbac/infer/flow"
)

// needGranted covers the API server's guard against escalation: whoever writes
// a role must hold its rules, and whoever binds one must hold them or may "bind" it.
func (r *reader) needGranted() {
	var roles, bindings []objectWrite
	for _, write := range r.writes {
		if write.kind.group != rbacv1.GroupName {
			continue
		}
		if resource, _ := r.resource(write.kind); strings.HasSuffix(resource, "bindings") {
			bindings = append(bindings, write)
		} else {
			roles = append(roles, write)
		}
	}
	made := map[[2]string]bool{} // by kind and name
	for _, role := range roles {
		objects := role.objects()
		if !role.needRules(objects) && !role.revises(roles) {
			role.unknown(role.Name+" of a role whose rules are not seen: the operator must hold all that it grants", role.kind.object)
		}
		for _, name := range r.objectNames(objects) {
			made[[2]string{role.kind.name, name}] = name != unknownText[0]
		}
	}
	for _, binding := range bindings {
		if !binding.needBind(made) && !binding.revises(bindings) {
			binding.unknown(binding.Name+" of a binding whose role is not seen: the operator must hold its rules, or may bind it", binding.kind.object)
		}
	}
}

func (w objectWrite) objects() []*flow.Node {
	if w.kind.object == nil {
		return nil
	}
	return w.Unbox(w.kind.object)
}

// revises reports whether w changes a fetched object of a kind that the code also creates, and which is judged there.
func (w objectWrite) revises(all []objectWrite) bool {
	return !w.creates && slices.ContainsFunc(all, func(other objectWrite) bool { return other.creates && other.kind.name == w.kind.name })
}

// fetched reports whether n is a part of an object that the program holds, as the API server filled it in.
func fetched(n, object *flow.Node) bool { return n.Value == object.Value && n.Parent != nil }

// needRules notes the rules of roles and reports whether it saw any.
func (w objectWrite) needRules(roles []*flow.Node) (seen bool) {
	for _, role := range roles {
		if len(w.Written(w.Part(role, "AggregationRule"))) > 0 {
			w.unknown(w.Name+" of an aggregated ClusterRole takes the verb escalate", w.kind.object)
		}
		lists := slices.DeleteFunc(slices.Clone(w.Load(w.Part(role, "Rules"))), func(n *flow.Node) bool { return fetched(n, role) })
		for _, n := range each(w.reader, "rules", w.Elements(lists), w.Copies) {
			rule, constant := w.policyRule(n)
			if !constant {
				w.unknown(w.Name+" of a role with a rule that is not constant: the operator must hold all that it grants", w.kind.object)
			} else if len(rule.Verbs) > 0 {
				w.need(Cluster, rule, w.Name+" "+w.kind.name+" grants it", w.kind.object)
			}
			seen = true
		}
	}
	return seen
}

func (r *reader) policyRule(n *flow.Node) (rule rbacv1.PolicyRule, constant bool) {
	constant = !r.Unseen(n) || len(r.Written(r.Part(n, "Verbs"))) > 0
	words := func(field string) []string {
		items := r.Items(r.Written(r.Part(n, field)))
		if len(items) == 0 {
			return nil
		}
		return slices.Sorted(slices.Values(r.texts(items)))
	}
	rule = rbacv1.PolicyRule{
		APIGroups: words("APIGroups"), Resources: words("Resources"), ResourceNames: words("ResourceNames"),
		NonResourceURLs: words("NonResourceURLs"), Verbs: words("Verbs"),
	}
	// Names that are known only at run time can be any.
	if !isConstant(strings.Join(rule.ResourceNames, "")) {
		rule.ResourceNames = nil
	}
	return rule, constant && isConstant(strings.Join(slices.Concat(rule.APIGroups, rule.Resources, rule.NonResourceURLs, rule.Verbs), ""))
}

func (r *reader) objectNames(objects []*flow.Node) []string {
	return each(r, "names", objects, func(n *flow.Node) []string {
		for _, call := range r.Calls(n) {
			if strings.HasSuffix(call.Name, "Role") && call.Receiver == nil && len(call.Args) > 0 { // an apply configuration
				return r.texts(r.Origins(call.Arg(0), n.Frame))
			}
		}
		return r.fieldTexts(n, "ObjectMeta", "Name")
	})
}

// needBind notes the right to bind roles that the code does not make, and reports whether it saw a reference.
func (w objectWrite) needBind(made map[[2]string]bool) (seen bool) {
	references := each(w.reader, "reference", w.objects(), func(n *flow.Node) []*flow.Node { return w.Copies(w.Part(n, "RoleRef")) })
	for _, reference := range references {
		names := w.Written(w.Part(reference, "Name"))
		if len(names) == 0 {
			continue
		}
		seen = true
		for _, roleKind := range w.texts(w.Written(w.Part(reference, "Kind"))) {
			for _, name := range w.texts(names) {
				switch {
				case made[[2]string{roleKind, name}]:
				case isConstant(roleKind + name):
					rule := rbac.Rule(rbacv1.GroupName, plural(roleKind), "bind")
					rule.ResourceNames = []string{name}
					w.need(Cluster, rule, w.Name+" "+w.kind.name+" refers to it", w.kind.object)
				default:
					w.unknown(w.Name+" of a binding to a role whose name is not constant: the operator must hold its rules, or may bind it", w.kind.object)
				}
			}
		}
	}
	return seen
}
