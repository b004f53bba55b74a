package generate

import (
	"encoding/json"
	"reflect"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/manifest"
)

// ownCRDs lists each served version as owned, with the base's description of it if there is one.
func (g *generator) ownCRDs() error {
	described := g.csv.Spec.CustomResourceDefinitions.Owned
	var owned []v1alpha1.CRDDescription
	for _, crd := range g.find(apiextensionsv1.GroupName, bundle.CRDKind) {
		for _, api := range bundle.DefinedAPIs(crd) {
			if !isServed(crd, api.Version) {
				continue
			}
			entry := v1alpha1.CRDDescription{Name: crd.GetName(), Version: api.Version, Kind: api.Kind}
			if i := slices.IndexFunc(described, sameAPI(entry)); i >= 0 {
				entry = described[i]
			}
			owned = append(owned, entry)
		}
	}
	for _, entry := range described {
		if !slices.ContainsFunc(owned, sameAPI(entry)) {
			g.warn(g.base, "left out its description of %s %s, as no CRD in the manifests serves that; add the CRD or remove the entry", entry.Name, entry.Version)
		}
	}
	g.csv.Spec.CustomResourceDefinitions.Owned = owned
	return nil
}

func sameAPI(a v1alpha1.CRDDescription) func(v1alpha1.CRDDescription) bool {
	return func(b v1alpha1.CRDDescription) bool {
		return a.Name == b.Name && a.Version == b.Version && a.Kind == b.Kind
	}
}

func isServed(crd manifest.Object, name string) bool {
	spec, _ := crd.Object["spec"].(map[string]any)
	versions, _ := spec["versions"].([]any)
	for _, version := range versions {
		if fields, _ := version.(map[string]any); fields["name"] == name {
			return fields["served"] == true
		}
	}
	return true // a v1beta1 CRD's only version
}

// foldExamples takes the objects of the provided APIs as examples. The base's stay for APIs that have none.
func (g *generator) foldExamples() error {
	provided := bundle.ProvidedAPIs(g.csv)
	examples := g.take(func(o manifest.Object) bool { return slices.Contains(provided, o.GroupVersionKind()) })
	sampled := map[schema.GroupVersionKind]bool{}
	for _, example := range examples {
		sampled[example.GroupVersionKind()] = true
	}
	inBase, err := (&bundle.Bundle{CSV: g.csv, RawCSV: g.base}).Examples()
	if err != nil {
		return g.base.Errorf("%w; correct it, or set it to []", err)
	}
	for _, example := range inBase {
		switch api := example.GroupVersionKind(); {
		case !slices.Contains(provided, api):
			g.warn(g.base, "left out its example %s, as the operator does not provide %s %s", example, example.GetAPIVersion(), api.Kind)
		case !sampled[api]:
			examples = append(examples, example)
		case !slices.ContainsFunc(examples, func(o manifest.Object) bool { return reflect.DeepEqual(o.Object, example.Object) }):
			g.warn(g.base, "left out its example %s in favour of the sample of that kind; remove it from %s", example, bundle.ExamplesKey)
		}
	}
	contents := make([]map[string]any, len(examples))
	for i, example := range examples {
		contents[i] = example.Object
	}
	text, err := json.MarshalIndent(contents, "", "  ")
	g.csv.Annotations[bundle.ExamplesKey] = string(text)
	return err
}
