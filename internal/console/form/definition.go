package form

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Schema describes a value.
type Schema = apiextensionsv1.JSONSchemaProps

// Definition is what is known of the shape of one API's resources.
type Definition struct {
	schema      Schema
	namespaced  bool
	descriptors map[string]descriptor
}

// Define joins an API's schema, which may be nil, and what its CSV says of it.
func Define(schema *Schema, namespaced bool, described v1alpha1.CRDDescription) Definition {
	d := Definition{namespaced: namespaced, descriptors: map[string]descriptor{}}
	if schema != nil {
		d.schema = *schema
	}
	for _, given := range described.StatusDescriptors {
		d.descriptors["status."+indexes.ReplaceAllString(given.Path, "")] = descriptor{hints: given.XDescriptors}
	}
	for i, given := range described.SpecDescriptors {
		key := "spec." + indexes.ReplaceAllString(given.Path, "")
		known := d.descriptors[key]
		d.descriptors[key] = descriptor{
			rank: cmp.Or(known.rank, i+1), hints: append(known.hints, given.XDescriptors...),
			label: cmp.Or(known.label, given.DisplayName), help: cmp.Or(known.help, given.Description),
		}
	}
	return d
}

// SchemaOf returns the schema of one version of a v1 or v1beta1 CRD, or nil if it has none.
func SchemaOf(crd map[string]any, version string) (*Schema, error) {
	found := path{"spec", "validation", "openAPIV3Schema"}.get(crd)
	versions, _ := path{"spec", "versions"}.get(crd).([]any)
	for _, v := range versions {
		if own := (path{"schema", "openAPIV3Schema"}).get(v); own != nil && (path{"name"}).get(v) == version {
			found = own
		}
	}
	var schema *Schema
	text, err := json.Marshal(found)
	if err == nil {
		err = json.Unmarshal(text, &schema)
	}
	if err != nil {
		return nil, fmt.Errorf("the schema of CustomResourceDefinition %v: %w", path{"metadata", "name"}.get(crd), err)
	}
	return schema, nil
}

var indexes = regexp.MustCompile(`\[\d*\]`)

// descriptor is what a CSV says of one field.
type descriptor struct {
	// rank counts from 1.
	rank        int
	label, help string
	hints       []string
}

const (
	widgetHint = "urn:alm:descriptor:com.tectonic.ui:"
	kindHint   = "urn:alm:descriptor:io.kubernetes:"
)

func (d descriptor) is(widgets ...string) bool {
	return slices.ContainsFunc(widgets, func(widget string) bool { return slices.Contains(d.hints, widgetHint+widget) })
}

// arguments returns what follows the prefix in each hint that has it.
func (d descriptor) arguments(prefix string) (arguments []string) {
	for _, hint := range d.hints {
		if argument, ok := strings.CutPrefix(hint, prefix); ok {
			arguments = append(arguments, argument)
		}
	}
	return arguments
}

// applies tells whether the fields that this one depends on have the values that it asks for.
func (d descriptor) applies(object map[string]any) bool {
	for _, dependency := range d.arguments(widgetHint + "fieldDependency:") {
		field, wanted, _ := strings.Cut(dependency, ":")
		if fmt.Sprint(cmp.Or(scalar(Lookup(object, "spec."+field)), any(false))) != wanted {
			return false
		}
	}
	return true
}

// Lookup returns the value at a descriptor's path, such as status.nodes[0].name, or nil.
func Lookup(object map[string]any, field string) any {
	var p path
	for step := range strings.FieldsFuncSeq(field, func(r rune) bool { return r == '.' || r == '[' }) {
		var index uint16
		if _, err := fmt.Sscanf(step, "%d]", &index); err == nil {
			p = append(p, int(index))
		} else {
			p = append(p, step)
		}
	}
	return p.get(object)
}

func scalar(value any) any {
	if kind := typeOf(value); kind == "object" || kind == "array" {
		return nil
	}
	return value
}

// Concealed stands in place of a secret value.
const Concealed = "••••••••"

var secretKey = regexp.MustCompile(`(?i)(password|passwd|passphrase|token|(secret|api|private|access|license)[-_]?key|client[-_]?secret)$`)

// isSecret goes by the descriptor or, since few CSVs have one, by the name.
func (d Definition) isSecret(object map[string]any, p path) bool {
	key, _ := p[len(p)-1].(string)
	if key == "value" { // as in a list of environment variables
		key, _ = p[:len(p)-1].to("name").get(object).(string)
	}
	return d.descriptors[p.keys()].is("password") || secretKey.MatchString(key)
}

// Conceal returns a copy of a resource without its passwords and the like, and whether it had any.
func (d Definition) Conceal(object map[string]any) (concealed map[string]any, found bool) {
	concealed = runtime.DeepCopyJSON(object)
	var walk func(p path, value any)
	walk = func(p path, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, item := range value {
				walk(p.to(key), item)
			}
		case []any:
			for i, item := range value {
				walk(p.to(i), item)
			}
		case string, int64:
			if value != "" && d.isSecret(object, p) {
				p.set(concealed, Concealed)
				found = true
			}
		}
	}
	walk(nil, object)
	return concealed, found
}
