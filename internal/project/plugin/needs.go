package plugin

import (
	"context"
	"os"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/config"
	"operon.dev/operon/internal/project/watches"
	"operon.dev/operon/internal/rbac"
	"operon.dev/operon/internal/rbac/infer"
)

// ExtraRoleFile holds the rules that a project's author adds to the generated ones.
const ExtraRoleFile = "config/rbac/extra.yaml"

// RoleFile returns the file in which a project's author allows the operator more.
func RoleFile(p *project.Project) string {
	if p.InfersRBAC() {
		return ExtraRoleFile
	}
	return "config/rbac/role.yaml"
}

type entry struct {
	watches.Watch
	ManageStatus *bool `json:"manageStatus"`
}

// Needs returns all the permissions that a project's operator needs.
func Needs(ctx context.Context, p *project.Project, plugin Plugin) (*infer.Result, error) {
	data, err := os.ReadFile(p.Path(watches.FileName))
	if err != nil {
		return nil, err
	}
	entries, err := watches.Parse[entry](watches.FileName, data)
	if err != nil {
		return nil, err
	}
	result, err := plugin.Needs(ctx, p)
	if err != nil {
		return nil, err
	}
	need := func(at infer.Position, scope infer.Scope, why string, rules ...rbacv1.PolicyRule) {
		for _, rule := range rules {
			result.Needs = append(result.Needs, infer.Need{Position: at, Why: why, Rule: rule, Scope: scope})
		}
	}
	plurals := PluralsOf(p)
	for _, w := range entries {
		resource := plurals.Of(w.GVK().GroupKind())
		rules := []rbacv1.PolicyRule{rbac.Rule(w.Group, resource, "get", "list", "watch", "patch")}
		if w.ManageStatus == nil || *w.ManageStatus {
			rules = append(rules, rbac.Rule(w.Group, resource+"/status", "patch"))
		}
		if p.Native() || !plugin.Runtime().Frugal {
			rules = append(rules, rbac.Rule(w.Group, resource+"/finalizers", "update"), rbac.Rule("", "events", "create"))
		}
		need(infer.Position(w.Source), infer.Cluster, "the operator reconciles "+w.Kind, rules...)
		// Without this an event that repeats is lost, which other scaffolds put up with.
		if p.Native() {
			need(infer.Position(w.Source), infer.Cluster, "the operator counts events that repeat", rbac.Rule("", "events", "patch"))
		}
	}

	manifests, err := config.Load(p, config.Options{})
	if err != nil {
		return nil, err
	}
	deployment, _, err := manifests.Operator()
	if err != nil {
		return nil, err
	}
	// A generated role is a ClusterRole, since OLM may give the operator other namespaces.
	if !p.InfersRBAC() && watchesOwnNamespace(deployment) {
		confine(result.Needs, p, plurals)
	}
	at := infer.Position(deployment.Source)
	if hasFlag(deployment.Object, "--leader-elect") || hasFlag(deployment.Object, "--enable-leader-election") {
		need(at, infer.OwnNamespace, "the operator elects a leader",
			rbac.Rule("coordination.k8s.io", "leases", "get", "create", "update"), rbac.Rule("", "events", "create"))
	}
	if hasFlag(deployment.Object, "--metrics-require-rbac") {
		need(at, infer.Cluster, "the metrics endpoint checks its callers",
			rbac.Rule("authentication.k8s.io", "tokenreviews", "create"), rbac.Rule("authorization.k8s.io", "subjectaccessreviews", "create"))
	}
	return result, nil
}

func hasFlag(deployment map[string]any, flag string) bool {
	containers, _, _ := unstructured.NestedSlice(deployment, "spec", "template", "spec", "containers")
	return slices.ContainsFunc(containers, func(container any) bool {
		fields, _ := container.(map[string]any)
		command, _, _ := unstructured.NestedStringSlice(fields, "command")
		args, _, _ := unstructured.NestedStringSlice(fields, "args")
		return slices.ContainsFunc(append(command, args...), func(arg string) bool { return strings.TrimSuffix(arg, "=true") == flag })
	})
}
