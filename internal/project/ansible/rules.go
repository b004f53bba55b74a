package ansible

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/plugin"
	"operon.dev/operon/internal/rbac"
	"operon.dev/operon/internal/rbac/infer"
)

// This file knows the requests that each module sends.

var clusterProgram = regexp.MustCompile(`(?:^|[\s/|;&(])(kubectl|oc|helm)(?:\s|$)`)

func (r *reader) judge(t task) {
	if t.module == "command" || t.module == "shell" {
		words := t.values("", "cmd")
		for _, word := range items(field(t.arguments, "argv")) {
			words = append(words, word.Value)
		}
		if program := clusterProgram.FindStringSubmatch(strings.Join(words, " ")); program != nil {
			r.result.Sites++
			r.unknown(t, "the task runs "+program[1])
		}
		return
	}
	before := len(r.result.Unknown)
	r.result.Sites++
	read := "list"
	if field(t.arguments, "name") != nil {
		read = "get"
	}
	switch t.module {
	case "k8s", "k8s_service":
		r.judgeWrite(t)
	case "k8s_info", "k8s_facts":
		r.onKinds(t, "", read)
	case "k8s_json_patch":
		r.onKinds(t, "", "get", "patch")
	case "k8s_scale":
		r.onKinds(t, "", "get", read)
		r.onKinds(t, "/scale", "patch")
	case "k8s_status":
		r.onKinds(t, "", "get")
		if r.onKinds(t, "/status", "patch"); t.may("replace", "force") {
			r.onKinds(t, "/status", "update")
		}
	case "k8s_exec", "k8s_cp":
		r.need(t, t.module+" runs a command in a pod", rbac.Rule("", "pods", "get"), rbac.Rule("", "pods/exec", "get", "create"))
	case "k8s_log":
		r.need(t, "k8s_log reads a pod's log", rbac.Rule("", "pods", "get", "list"), rbac.Rule("", "pods/log", "get"))
		if field(t.arguments, "kind") != nil {
			r.onKinds(t, "", "get")
		}
	case "k8s_event":
		r.need(t, "k8s_event records an event", rbac.Rule("", "events", "get", "create", "patch"))
		if t.values("present", "state")[0] != "present" {
			r.need(t, "k8s_event removes an event", rbac.Rule("", "events", "delete"))
		}
	case "k8s_cluster_info", "helm_template", "helm_repository", "helm_pull", "helm_plugin", "helm_plugin_info":
	default:
		r.unknown(t, "what "+t.module+" asks of the cluster depends on what it finds")
	}
	if len(r.result.Unknown) == before {
		r.result.Resolved++
	}
}

func (r *reader) judgeWrite(t task) {
	var verbs []string
	states := t.values("present", "state")
	can := func(state string) bool {
		return slices.ContainsFunc(states, func(s string) bool { return s == state || strings.Contains(s, unknown) })
	}
	for _, when := range []struct {
		so    bool
		verbs []string
	}{
		{true, []string{"get"}},
		{can("present"), []string{"create", "patch"}},
		{can("present") && r.watching, []string{"list", "watch"}},
		{can("present") && t.may("force"), []string{"update"}},
		{can("patched"), []string{"patch"}},
		{can("absent"), []string{"delete"}},
		{can("absent") && (field(t.arguments, "label_selectors") != nil || t.may("delete_all", "all")), []string{"list"}},
	} {
		if when.so {
			verbs = append(verbs, when.verbs...)
		}
	}
	r.onKinds(t, "", verbs...)
	if !can("present") && !can("patched") {
		return
	}
	for _, object := range t.objects() {
		// Owner references may be changed only by those who could delete the object.
		if field(field(object, "metadata"), "ownerReferences") != nil {
			r.onObject(t, object, "", "delete")
		}
		r.judgeGrants(t, object)
	}
}

// onKinds notes verbs on each kind that the task names.
func (r *reader) onKinds(t task, subresource string, verbs ...string) {
	objects := t.objects()
	if objects == nil {
		objects = []*yaml.Node{nil}
	}
	for _, object := range objects {
		r.onObject(t, object, subresource, verbs...)
	}
}

func (r *reader) onObject(t task, object *yaml.Node, subresource string, verbs ...string) {
	for _, kind := range t.kinds(object) {
		if kind.Kind == "" || strings.Contains(kind.Group+kind.Kind, unknown) {
			r.unknown(t, fmt.Sprintf("the kind that %s acts on is not known until it runs", t.module))
			continue
		}
		if i := slices.IndexFunc(r.project.Resources, func(own project.Resource) bool { return own.Kind == kind.Kind }); i >= 0 && kind.Group == "" && !scheme.Scheme.Recognizes(kind.WithVersion("v1")) {
			kind.Group = r.project.Resources[i].APIGroup()
		}
		if misplaced(kind) {
			r.unknown(t, fmt.Sprintf("the API group of the %s that %s acts on is not known until it runs", kind.Kind, t.module))
			continue
		}
		r.need(t, fmt.Sprintf("%s acts on %s", t.module, kind.Kind), rbac.Rule(kind.Group, r.plurals.Of(kind)+subresource, verbs...))
	}
}

// misplaced reports whether a kind is not in the built-in group that it is given, as when that is only a default for
// a variable that other kinds share.
func misplaced(kind schema.GroupKind) bool {
	if kind.Group == "" || !scheme.Scheme.IsGroupRegistered(kind.Group) {
		return false
	}
	var usual plugin.Plurals
	for known := range scheme.Scheme.AllKnownTypes() {
		if known.Group == kind.Group && usual.Of(known.GroupKind()) == usual.Of(kind) {
			return false
		}
	}
	return true
}

// kinds returns what an object, or else the task's arguments, can name.
func (t task) kinds(object *yaml.Node) (kinds []schema.GroupKind) {
	values := func(key string, fallback []string) (found []string) {
		for _, value := range fields(object, key) {
			found = append(found, t.scope.expand(value.Value)...)
		}
		if found == nil {
			return fallback
		}
		return found
	}
	var kind string
	if t.module == "k8s_service" {
		kind = "Service"
	}
	for _, kind := range values("kind", t.values(kind, "kind")) {
		for _, apiVersion := range values("apiVersion", t.values("v1", "api_version", "api", "version")) {
			group, _, grouped := strings.Cut(apiVersion, "/")
			// The modules look in every group for a kind that they are told is "v1".
			if !grouped && !strings.Contains(group, unknown) {
				group = usualGroups[strings.ToLower(kind)]
			}
			kinds = append(kinds, schema.GroupKind{Group: group, Kind: kind})
		}
	}
	return kinds
}

var usualGroups = map[string]string{
	"deployment": "apps", "statefulset": "apps", "daemonset": "apps", "replicaset": "apps", "job": "batch", "cronjob": "batch",
	"ingress": "networking.k8s.io", "networkpolicy": "networking.k8s.io", "poddisruptionbudget": "policy", "horizontalpodautoscaler": "autoscaling",
	"role": rbacv1.GroupName, "rolebinding": rbacv1.GroupName, "clusterrole": rbacv1.GroupName, "clusterrolebinding": rbacv1.GroupName,
	"storageclass": "storage.k8s.io", "customresourcedefinition": "apiextensions.k8s.io", "route": "route.openshift.io",
}

// binding is a task's binding to the role of a kind and name.
type binding struct {
	task
	role [2]string
}

// judgeGrants covers the API server's guard against escalation: whoever writes a role must hold its rules.
func (r *reader) judgeGrants(t task, object *yaml.Node) {
	known := func(node *yaml.Node) string {
		if values := t.scope.expand(text(node)); len(values) == 1 {
			return values[0]
		}
		return unknown
	}
	switch kind := text(field(object, "kind")); kind {
	case "RoleBinding", "ClusterRoleBinding":
		ref := field(object, "roleRef")
		r.bindings = append(r.bindings, binding{t, [2]string{known(field(ref, "kind")), known(field(ref, "name"))}})
	case "Role", "ClusterRole":
		r.roles = append(r.roles, [2]string{kind, known(field(field(object, "metadata"), "name"))})
		rules := items(field(object, "rules"))
		for _, node := range rules {
			list := func(key string) (values []string) {
				for _, item := range items(field(node, key)) {
					values = append(values, t.scope.expand(item.Value)...)
				}
				return values
			}
			rule := rbacv1.PolicyRule{APIGroups: list("apiGroups"), Resources: list("resources"), ResourceNames: list("resourceNames"), NonResourceURLs: list("nonResourceURLs"), Verbs: list("verbs")}
			if rule.Verbs == nil || strings.Contains(rule.String(), unknown) {
				rules = nil
			} else {
				r.need(t, "a "+kind+" that k8s writes grants it", rule)
			}
		}
		if rules == nil {
			r.unknown(t, "the operator must hold all that the "+kind+" grants, which is not known until it runs")
		}
	}
}

// needBound lets the operator bind the roles that it does not make itself.
func (r *reader) needBound() {
	for _, b := range r.bindings {
		switch kind, name := b.role[0], b.role[1]; {
		case slices.Contains(r.roles, b.role):
		case name == "" || strings.Contains(kind+name, unknown):
			r.unknown(b.task, "the operator must be allowed to bind a role that is not known until it runs")
		default:
			rule := rbac.Rule(rbacv1.GroupName, strings.ToLower(kind)+"s", "bind")
			rule.ResourceNames = []string{name}
			r.need(b.task, fmt.Sprintf("k8s binds the %s %s", kind, name), rule)
		}
	}
}

func (r *reader) need(t task, why string, rules ...rbacv1.PolicyRule) {
	for _, rule := range rules {
		r.result.Needs = append(r.result.Needs, infer.Need{Position: t.Position, Why: why, Rule: rule, Scope: infer.Cluster})
	}
}

func (r *reader) unknown(t task, why string) {
	if site := (infer.Site{Position: t.Position, Why: why}); !t.covered && !slices.Contains(r.result.Unknown, site) {
		r.result.Unknown = append(r.result.Unknown, site)
	}
}
