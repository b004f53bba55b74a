package install

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
)

// trial is a dry run of reading, under a new schema, resources that were read in the version from.
type trial struct {
	from, to     string
	source, next *jsonSchema
	// current, if set, is the schema that next replaces. What is wrong under that already is not held against next.
	current *jsonSchema

	openAPI map[*jsonSchema]*spec.Schema
}

func (t *trial) run(resource map[string]any) Misfit {
	invalid, lost := t.under(t.next, resource)
	if t.current != nil && len(invalid)+len(lost) > 0 {
		wasInvalid, wasLost := t.under(t.current, resource)
		invalid, lost = without(invalid, wasInvalid), without(lost, wasLost)
	}
	misfit := Misfit{Version: t.to, Invalid: sortedSet(invalid)}
	for _, path := range sortedSet(lost) {
		if inStatus(path) {
			misfit.LostStatus = append(misfit.LostStatus, path[1:])
		} else {
			misfit.Lost = append(misfit.Lost, path[1:])
		}
	}
	return misfit
}

// under does to a copy of a resource what the API server would: prune, default, validate. CEL rules are not run.
func (t *trial) under(schema *jsonSchema, resource map[string]any) (invalid, lost []string) {
	resource = runtime.DeepCopyJSON(resource)
	lost = coerce(resource, t.source, schema, "")

	if t.openAPI[schema] == nil {
		converted := &spec.Schema{}
		if err := json.Unmarshal(mustJSON(schema), converted); err != nil {
			return []string{"the schema cannot be read: " + err.Error()}, lost
		}
		if t.openAPI == nil {
			t.openAPI = map[*jsonSchema]*spec.Schema{}
		}
		t.openAPI[schema] = converted
	}
	for _, err := range validate.NewSchemaValidator(t.openAPI[schema], nil, "", strfmt.Default).Validate(resource).Errors {
		// The API server ignores formats that it does not know.
		if !strings.Contains(err.Error(), "is an invalid type name") {
			invalid = append(invalid, strings.TrimPrefix(strings.Replace(err.Error(), " in body", "", 1), "."))
		}
	}
	return invalid, lost
}

// coerce prunes and defaults a value in place, and returns the paths of the pruned fields that held something.
// The value was read under source, which may be nil.
func coerce(value any, source, schema *jsonSchema, path string) (lost []string) {
	if source == nil {
		source = &jsonSchema{}
	}
	switch value := value.(type) {
	case []any:
		if items := itemSchema(schema); items != nil {
			for i, item := range value {
				lost = append(lost, coerce(item, itemSchema(source), items, fmt.Sprintf("%s[%d]", path, i))...)
			}
		}
	case map[string]any:
		for name, child := range value {
			was, _ := fieldSchema(source, name, path == "")
			switch field, kept := fieldSchema(schema, name, path == ""); {
			case !kept:
				if holdsData(child, was) {
					lost = append(lost, path+"."+name)
				}
				delete(value, name)
			case field == nil:
			case child == nil && !field.Nullable:
				delete(value, name)
			default:
				lost = append(lost, coerce(child, was, field, path+"."+name)...)
			}
		}
		for name, field := range schema.Properties {
			var fallback any
			if _, set := value[name]; !set && field.Default != nil && kubejson.Unmarshal(field.Default.Raw, &fallback) == nil {
				coerce(fallback, nil, &field, path+"."+name)
				value[name] = fallback
			}
		}
	}
	return lost
}

// holdsData reports whether a value is more than emptiness or its schema's defaults, which no one could remove.
func holdsData(value any, schema *jsonSchema) bool {
	if schema == nil {
		schema = &jsonSchema{}
	}
	if schema.Default != nil && canonical(schema.Default) == string(mustJSON(value)) {
		return false
	}
	switch value := value.(type) {
	case nil:
		return false
	case map[string]any:
		for name, child := range value {
			field, _ := fieldSchema(schema, name, false)
			if _, named := schema.Properties[name]; !named || holdsData(child, field) {
				return true
			}
		}
		return false
	case string, []any:
		return reflect.ValueOf(value).Len() > 0
	}
	return true
}
