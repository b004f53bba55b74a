package helm

import (
	"cmp"
	"testing"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func chartOf(files map[string]string) *chart.Chart {
	loaded := []*archive.BufferedFile{{Name: "Chart.yaml", Data: []byte(cmp.Or(files["Chart.yaml"], "{apiVersion: v2, name: app, version: 1.0.0}"))}}
	for name, text := range files {
		if name != "Chart.yaml" {
			loaded = append(loaded, &archive.BufferedFile{Name: name, Data: []byte(text)})
		}
	}
	return must(loader.LoadFiles(loaded))
}

func TestSchemaDescribesValuesAndTakesWhatTheChartTakes(t *testing.T) {
	c := chartOf(map[string]string{
		"values.yaml": `
# A heading.

# How many pods.
# foo: bar
replicaCount: 1
image:
  # -- The tag.
  tag: ""
## @param debug Log more
debug: false
resources: {limits: {cpu: 1}}
maxUnavailable: 1 # At a time.
tolerations: {}
annotations: {}
unset:
mode: a
`,
		"values.schema.json": `{"properties": {"mode": {"$ref": "#/$defs/mode"}, "tree": {"$ref": "#/$defs/tree"}, "either": {"anyOf": [{"type": "string"}, {"type": "object"}]}},
"required": ["mode"], "$defs": {"mode": {"type": "string", "description": "The mode.", "enum": ["a"], "default": "a"},
"tree": {"type": "object", "additionalProperties": false, "properties": {"next": {"$ref": "#/$defs/tree"}}}}}`,
		"templates/t.yaml":      `{{ if typeIs "string" .Values.annotations }}{{ end }}`,
		"charts/db/Chart.yaml":  "{apiVersion: v2, name: db, version: 1.0.0}",
		"charts/db/values.yaml": "# Its name.\nname: x",
	})
	spec := must(specSchema(c, must(inspect(c))))
	for want, got := range map[string]props{
		"How many pods. (default: 1)": spec.Properties["replicaCount"], "The tag.": spec.Properties["image"].Properties["tag"],
		"Log more (default: false)": spec.Properties["debug"], "At a time. (default: 1)": spec.Properties["maxUnavailable"],
		`The mode. (default: "a") One of ["a"].`: spec.Properties["mode"], `Its name. (default: "x")`: spec.Properties["db"].Properties["name"],
		"The chart's value unset.": spec.Properties["unset"],
	} {
		if got.Description != want || !got.Nullable || got.Default != nil {
			t.Errorf("want a nullable %q with no default, got %+v", want, got)
		}
	}

	var internal apiextensions.JSONSchemaProps
	root := &props{Type: "object", Properties: map[string]props{"spec": *spec}}
	must(0, apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(root, &internal, nil))
	shape := must(structural.NewStructural(&internal))
	must(0, structural.ValidateStructural(nil, shape).ToAggregate())
	validator, _, err := validation.NewSchemaValidator(&internal)
	must(0, err)
	for values, valid := range map[string]bool{
		`{image: {tag: 1.5, new: 1}, resources: {limits: {cpu: 500m, memory: 1Gi}}, maxUnavailable: "25%"}`:       true,
		"{tolerations: [{key: a}], annotations: text, unset: [{a: 1}], either: {a: 1}, tree: {next: {next: {}}}}": true,
		"{replicaCount: null, mode: null, image: null, global: {a: 1}, db: {enabled: true}}":                      true,
		"{replicaCount: many}": false, "{debug: 1}": false, "{image: text}": false, "{mode: 1}": false,
	} {
		var resource map[string]any
		must(0, yaml.Unmarshal([]byte("spec: "+values), &resource))
		if faults := validation.ValidateCustomResource(nil, resource, validator); (len(faults) == 0) != valid {
			t.Errorf("%s: want valid=%t, got %v", values, valid, faults)
		}
		if pruned := pruning.PruneWithOptions(resource, shape, true, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}); len(pruned) > 0 {
			t.Errorf("%s loses %v", values, pruned)
		}
	}
}
