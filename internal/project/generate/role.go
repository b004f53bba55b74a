package generate

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	rbacgen "sigs.k8s.io/controller-tools/pkg/rbac"

	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/build"
	"operon.dev/operon/internal/project/plugin"
	"operon.dev/operon/internal/project/plugins"
	"operon.dev/operon/internal/project/source"
	"operon.dev/operon/internal/rbac"
	"operon.dev/operon/internal/rbac/infer"
)

const roleNotice = "# Written by `operon generate` from the code and its +kubebuilder:rbac markers. To allow more, add a marker.\n"

// Marker is a +kubebuilder:rbac comment that counts towards the role.
type Marker struct {
	Rule rbacv1.PolicyRule
	// Namespace is empty for a rule of the ClusterRole.
	Namespace string
	Source    manifest.Source
}

// Markers returns a project's RBAC markers.
func Markers(p *project.Project) ([]Marker, error) {
	if plugins.For(p) != nil {
		return nil, nil
	}
	tree, err := source.Read(p.Dir)
	if err != nil {
		return nil, err
	}
	jobs, _, err := plan(p, tree.Dir)
	if err != nil {
		return nil, err
	}
	var found []Marker
	for _, job := range jobsNamed(jobs, "rbac") {
		set, err := readMarkers(p, tree, job)
		if err != nil {
			return nil, err
		}
		for _, placed := range set.placed {
			if slices.ContainsFunc(found, func(m Marker) bool { return m.Source == placed.source }) {
				continue
			}
			rule := placed.value.(rbacgen.Rule)
			for i, group := range rule.Groups {
				if group == "core" {
					rule.Groups[i] = ""
				}
			}
			found = append(found, Marker{Rule: rule.ToRule(), Namespace: rule.Namespace, Source: placed.source})
		}
	}
	return found, nil
}

// Infer finds the permissions that a project's code, charts or roles need.
func Infer(ctx context.Context, p *project.Project, h home.Home) (*infer.Result, error) {
	if kind := plugins.For(p); kind != nil {
		return plugin.Needs(ctx, p, kind)
	}
	program := build.ProgramOf(p)
	options := infer.Options{Dir: p.Dir, Main: program.Package, Tags: program.Tags}
	if h.Cache != "" {
		options.CacheDir = filepath.Join(h.Cache, "declarations")
	}
	return infer.Infer(ctx, options)
}

// addInferredRules adds what the code needs as further markers, so that one generator merges and writes all rules.
func (g *generator) addInferredRules(ctx context.Context, set *markerSet) error {
	inferred, err := Infer(ctx, g.project, g.options.Home)
	if err != nil {
		return fmt.Errorf("the role is not updated: %w", err)
	}
	for _, site := range inferred.Unknown {
		set.warnings = append(set.warnings, fmt.Sprintf("%s; allow it with a +kubebuilder:rbac marker, then add // %s to this line", site, infer.CoveredMarker))
	}
	var lines []string
	for _, rule := range inferred.Rules(infer.Cluster) {
		lines = append(lines, rbac.Marker(rule))
	}
	for _, rule := range inferred.Rules(infer.OwnNamespace) {
		lines = append(lines, rbac.Marker(rule)+",namespace=system")
	}
	return set.addLines(lines)
}
