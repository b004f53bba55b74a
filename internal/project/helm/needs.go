package helm

import (
	"context"
	"path"
	"slices"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	rbacv1 "k8s.io/api/rbac/v1"

	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/helm/survey"
	"operon.dev/operon/internal/project/plugin"
	"operon.dev/operon/internal/project/watches"
	"operon.dev/operon/internal/rbac"
	"operon.dev/operon/internal/rbac/infer"
)

var manageVerbs = []string{"get", "list", "watch", "create", "update", "patch", "delete"}

// Needs implements plugin.Plugin.
func (Plugin) Needs(_ context.Context, p *project.Project) (*infer.Result, error) {
	entries, err := ReadWatches(p.Path(watches.FileName), watches.FileName)
	if err != nil {
		return nil, err
	}
	result := &infer.Result{}
	for _, w := range entries {
		c, s, err := w.Load(p.Dir)
		if err != nil {
			return nil, err
		}
		addNeeds(result, p, w, c, s)
	}
	return result, nil
}

func addNeeds(result *infer.Result, p *project.Project, w Watch, c *chart.Chart, s *survey.Survey) {
	known, plurals := kindsOf(c), plugin.PluralsOf(p)
	inChart := func(source manifest.Source) manifest.Source {
		return manifest.Source{File: path.Join(w.Chart, source.File), Line: source.Line}
	}
	need := func(at manifest.Source, why string, rule rbacv1.PolicyRule) {
		result.Needs = append(result.Needs, infer.Need{Position: infer.Position(at), Why: why, Rule: rule, Scope: infer.Cluster})
		result.Sites, result.Resolved = result.Sites+1, result.Resolved+1
	}
	need(w.Source, "Helm keeps releases in Secrets", rbac.Rule("", "secrets", manageVerbs...))
	for _, crd := range c.CRDObjects() {
		at := manifest.Source{File: strings.TrimPrefix(crd.Filename, c.Name()+"/"), Line: 1}
		need(inChart(at), "the chart installs this definition", rbac.Rule(CRDKind.Group, "customresourcedefinitions", "get", "create"))
	}
	for _, use := range s.Objects {
		verbs := manageVerbs
		if use.GroupKind == CRDKind || use.GroupKind == NamespaceKind {
			verbs = slices.DeleteFunc(slices.Clone(verbs), func(verb string) bool { return verb == "delete" })
		}
		need(inChart(use.Source), "the chart makes this "+use.Kind, rbac.Rule(use.Group, known.resource(use.GroupKind, plurals), verbs...))
	}
	for _, use := range s.Lookups {
		need(inChart(use.Source), "the chart looks up "+use.Kind, rbac.Rule(use.Group, known.resource(use.GroupKind, plurals), "get", "list"))
	}
	for _, grant := range s.Grants {
		need(inChart(grant.Source), "only one who holds this may grant it", grant.Rule)
	}
	for _, binding := range s.Bindings {
		rule := rbac.Rule(rbacv1.GroupName, strings.ToLower(binding.Kind)+"s", "bind")
		rule.ResourceNames = []string{binding.Name}
		need(inChart(binding.Source), "the chart binds the role "+binding.Name, rule)
	}
	for _, unknown := range s.Unknown {
		if at := infer.Position(inChart(unknown.Source)); !infer.IsCovered(p.Dir, at) {
			result.Unknown, result.Sites = append(result.Unknown, infer.Site{Position: at, Why: unknown.Why}), result.Sites+1
		}
	}
}
