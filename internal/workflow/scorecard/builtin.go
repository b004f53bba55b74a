package scorecard

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/apis/scorecard/v1alpha3"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/bundle/validate"
	"operon.dev/operon/internal/manifest"
)

// builtInProgram is the first word of a built-in test's entrypoint; the second is its name.
const builtInProgram = "scorecard-test"

type builtIn struct {
	name, suite string
	check       func(*bundle.Bundle, *result)
}

var builtIns = []builtIn{
	{"basic-check-spec", "basic", forEachExample(hasSpec)},
	{"olm-bundle-validation", "olm", isValid},
	{"olm-crds-have-validation", "olm", forEachExample(fieldsAreInSchema)},
	{"olm-crds-have-resources", "olm", listsResources},
	{"olm-spec-descriptors", "olm", forEachExample(specIsDescribed)},
	{"olm-status-descriptors", "olm", forEachExample(statusIsDescribed)},
}

func defaultConfig() v1alpha3.Configuration {
	stage := v1alpha3.StageConfiguration{Parallel: true}
	for _, test := range builtIns {
		stage.Tests = append(stage.Tests, v1alpha3.TestConfiguration{
			Entrypoint: []string{builtInProgram, test.name},
			Labels:     map[string]string{"suite": test.suite, "test": test.name + "-test"},
		})
	}
	return v1alpha3.Configuration{Stages: []v1alpha3.StageConfiguration{stage}}
}

func builtInFor(test v1alpha3.TestConfiguration) *builtIn {
	if len(test.Entrypoint) != 2 || path.Base(test.Entrypoint[0]) != builtInProgram {
		return nil
	}
	if i := slices.IndexFunc(builtIns, func(b builtIn) bool { return b.name == test.Entrypoint[1] }); i >= 0 {
		return &builtIns[i]
	}
	return nil
}

func (t *builtIn) run(b *bundle.Bundle) v1alpha3.TestStatus {
	r := result{Name: t.name, State: v1alpha3.PassState}
	t.check(b, &r)
	return v1alpha3.TestStatus{Results: []v1alpha3.TestResult{v1alpha3.TestResult(r)}}
}

type result v1alpha3.TestResult

func (r *result) fail(format string, args ...any) {
	r.State, r.Errors = v1alpha3.FailState, appendOnce(r.Errors, fmt.Sprintf(format, args...))
}

func (r *result) suggest(format string, args ...any) {
	r.Suggestions = appendOnce(r.Suggestions, fmt.Sprintf(format, args...))
}

func appendOnce(list []string, text string) []string {
	if slices.Contains(list, text) {
		return list
	}
	return append(list, text)
}

func forEachExample(check func(*bundle.Bundle, manifest.Object, *result)) func(*bundle.Bundle, *result) {
	return func(b *bundle.Bundle, r *result) {
		examples, err := b.Examples()
		if err != nil {
			r.fail("%v", err)
		}
		for _, example := range examples {
			check(b, example, r)
		}
	}
}

func keysOf(example manifest.Object, section string) []string {
	fields, _ := example.Object[section].(map[string]any)
	return slices.Sorted(maps.Keys(fields))
}

func hasSpec(_ *bundle.Bundle, example manifest.Object, r *result) {
	if example.Object["spec"] == nil {
		r.suggest("the example %s has no spec; show one", example)
	}
}

func isValid(b *bundle.Bundle, r *result) {
	for _, finding := range validate.Bundle(b) {
		if finding.Severity == validate.Error {
			r.fail("%s", finding)
		} else {
			r.suggest("%s", finding)
		}
	}
}

func fieldsAreInSchema(b *bundle.Bundle, example manifest.Object, r *result) {
	api := example.GroupVersionKind()
	for _, crd := range b.OfKind(bundle.CRDKind) {
		if !slices.Contains(bundle.DefinedAPIs(crd), api) {
			continue
		}
		schema := schemaOf(crd, api.Version)
		if schema == nil {
			r.suggest("%s %s has no schema; add one to its CRD", api.Kind, api.Version)
			continue
		}
		for _, section := range []string{"spec", "status"} {
			for _, key := range keysOf(example, section) {
				if _, found, _ := unstructured.NestedFieldNoCopy(schema, "properties", section, "properties", key); !found {
					r.fail("the schema of %s %s lacks %s.%s, which an example sets; add it to the CRD", api.Kind, api.Version, section, key)
				}
			}
		}
	}
}

// schemaOf returns the schema of a version of a v1 or v1beta1 CRD.
func schemaOf(crd manifest.Object, name string) map[string]any {
	spec, _ := crd.Object["spec"].(map[string]any)
	validation, _ := spec["validation"].(map[string]any)
	versions, _ := spec["versions"].([]any)
	for _, version := range versions {
		fields, _ := version.(map[string]any)
		if own, ok := fields["schema"].(map[string]any); ok && fields["name"] == name {
			validation = own
		}
	}
	schema, _ := validation["openAPIV3Schema"].(map[string]any)
	return schema
}

func listsResources(b *bundle.Bundle, r *result) {
	for _, owned := range b.CSV.Spec.CustomResourceDefinitions.Owned {
		if len(owned.Resources) == 0 {
			r.fail("%s %s does not say which resources it creates; list them under resources in its owned entry", owned.Kind, owned.Version)
		}
	}
}

func ownedEntry(b *bundle.Bundle, example manifest.Object, r *result) *v1alpha1.CRDDescription {
	for _, owned := range b.CSV.Spec.CustomResourceDefinitions.Owned {
		if bundle.DescribedAPI(owned) == example.GroupVersionKind() {
			return &owned
		}
	}
	r.fail("the example %s is of no CRD that the CSV owns; correct or remove it", example)
	return nil
}

func specIsDescribed(b *bundle.Bundle, example manifest.Object, r *result) {
	owned := ownedEntry(b, example, r)
	if owned == nil {
		return
	}
	if example.Object["spec"] == nil {
		r.fail("the example %s has no spec; show one", example)
	}
	for _, key := range keysOf(example, "spec") {
		if !slices.ContainsFunc(owned.SpecDescriptors, func(d v1alpha1.SpecDescriptor) bool {
			return d.Path == key || strings.HasPrefix(d.Path, key+".") || strings.HasPrefix(d.Path, key+"[")
		}) {
			r.fail("spec.%s of %s has no descriptor; add one to specDescriptors, or mark the Go field +operator-sdk:csv:customresourcedefinitions:type=spec", key, owned.Kind)
		}
	}
}

func statusIsDescribed(b *bundle.Bundle, example manifest.Object, r *result) {
	switch owned := ownedEntry(b, example, r); {
	case owned == nil || len(owned.StatusDescriptors) > 0:
	case len(keysOf(example, "status")) > 0:
		r.fail("%s has a status but no descriptor of it; add one to statusDescriptors", owned.Kind)
	default:
		r.suggest("%s has no status descriptor; add one if the operator reports a status", owned.Kind)
	}
}
