package generate

import (
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/manifest"
)

// startFromBase picks the CSV that holds what people write: the description, install modes, upgrade edges and so on.
func (g *generator) startFromBase() (err error) {
	candidates := g.take(func(o manifest.Object) bool { return o.GetKind() == bundle.CSVKind })
	chosen := slices.IndexFunc(candidates, func(o manifest.Object) bool { return strings.HasPrefix(o.GetName(), g.Package+".") })
	switch {
	case chosen >= 0:
		g.base = candidates[chosen]
	case len(candidates) == 1:
		g.base = candidates[0]
		g.mention(g.base, "taken as the base, although its name does not start with %q", g.Package+".")
	case len(candidates) > 1:
		return candidates[0].Errorf("none of the %d ClusterServiceVersions is named after package %s; rename the base to %[2]s.v0.0.0", len(candidates), g.Package)
	case g.Base != nil:
		g.base = *g.Base
	default:
		if g.base, err = manifest.From(defaultBase(g.Package)); err != nil {
			return err
		}
		g.warn(g.base, "there is no base CSV, so the bundle has no real description, provider or icon; make one with `operon generate kustomize manifests`")
	}
	for _, candidate := range candidates {
		if candidate.Unstructured != g.base.Unstructured {
			g.warn(candidate, "left out, since %s is the base", g.base.GetName())
		}
	}
	g.csv = &v1alpha1.ClusterServiceVersion{}
	if err := g.decode(g.base, g.csv); err != nil {
		return err
	}
	g.csv.APIVersion = v1alpha1.ClusterServiceVersionAPIVersion
	g.csv.Spec.InstallStrategy.StrategyName = v1alpha1.InstallStrategyNameDeployment
	return g.identify()
}

func defaultBase(pkg string) *v1alpha1.ClusterServiceVersion {
	return &v1alpha1.ClusterServiceVersion{
		APIVersion: v1alpha1.ClusterServiceVersionAPIVersion, Kind: bundle.CSVKind,
		Name: pkg + ".v0.0.0", Namespace: "placeholder", Annotations: map[string]string{"capabilities": "Basic Install"},
		Spec: v1alpha1.ClusterServiceVersionSpec{
			DisplayName: pkg,
			Description: "The " + pkg + " operator.",
			Keywords:    []string{pkg},
			Maturity:    "alpha",
			InstallModes: []v1alpha1.InstallMode{
				{Type: v1alpha1.InstallModeTypeOwnNamespace},
				{Type: v1alpha1.InstallModeTypeSingleNamespace},
				{Type: v1alpha1.InstallModeTypeMultiNamespace},
				{Type: v1alpha1.InstallModeTypeAllNamespaces, Supported: true},
			},
		},
	}
}
