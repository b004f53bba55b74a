package helm

import (
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project/plugin"
)

// Kinds whose objects hold other people's data, and so are never deleted.
var (
	CRDKind       = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	NamespaceKind = schema.GroupKind{Kind: "Namespace"}
)

// kinds tells about kinds with no cluster to ask. It has the specs of the chart's own definitions.
type kinds map[schema.GroupKind]map[string]any

func kindsOf(c *chart.Chart) kinds {
	known := kinds{}
	for _, crd := range c.CRDObjects() {
		objects, _ := manifest.Parse(crd.Filename, crd.File.Data) // The operator reports one that is broken.
		for _, object := range objects {
			spec, _ := object.Object["spec"].(map[string]any)
			group, _ := spec["group"].(string)
			kind, _, _ := unstructured.NestedString(spec, "names", "kind")
			known[schema.GroupKind{Group: group, Kind: kind}] = spec
		}
	}
	return known
}

func (k kinds) clusterScoped(kind schema.GroupKind) bool {
	if spec, defined := k[kind]; defined {
		return spec["scope"] == "Cluster"
	}
	return plugin.ClusterScoped(kind.Kind)
}

func (k kinds) resource(kind schema.GroupKind, others plugin.Plurals) string {
	if plural, _, _ := unstructured.NestedString(k[kind], "names", "plural"); plural != "" {
		return plural
	}
	return others.Of(kind)
}
