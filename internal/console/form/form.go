package form

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// crowded is the number of fields above which a group shows only those that matter, and the rest on request.
const crowded = 8

// Problem is a fault in a resource.
type Problem struct {
	// Field is named as by the API server, and empty for the resource as a whole.
	Field, Message string
}

// Form is a resource being edited.
type Form struct {
	Definition Definition
	Document   Document
	// Initial is the resource when the form was opened. The layout follows it, so that fields do not move about.
	Initial map[string]any
	// Open has, by name, the groups that were opened or closed. Others are open if they hold something.
	Open     map[string]bool
	Problems []Problem

	// unread is text that is no value, by the name of its field.
	unread map[string]string
}

var stringMap = Schema{Type: "object", AdditionalProperties: &apiextensionsv1.JSONSchemaPropsOrBool{Schema: &Schema{Type: "string"}}}

// Fields returns the form's sections: metadata, spec, and whatever else the API has beside status.
func (f *Form) Fields() []*Field {
	metadata := Schema{Type: "object", Required: []string{"name"},
		Properties: map[string]Schema{"name": {Type: "string"}, "labels": stringMap, "annotations": stringMap}}
	if f.Definition.namespaced {
		metadata.Properties["namespace"], metadata.Required = Schema{Type: "string"}, []string{"name", "namespace"}
	}
	schema := f.Definition.schema
	sections := []*Field{f.field(nil, path{"metadata"}, metadata, true)}
	keys := slices.Concat(slices.Collect(maps.Keys(schema.Properties)), slices.Collect(maps.Keys(f.Document.Object)))
	if len(schema.Properties) == 0 {
		keys = append(keys, "spec")
	}
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		property := schema.Properties[key]
		if key == "spec" {
			property.Type = cmp.Or(property.Type, "object")
		}
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "status"}, key) {
			sections = append(sections, f.field(nil, path{key}, property, key == "spec"))
		}
	}
	for _, problem := range f.Problems {
		if at := closest(sections, problem.Field); at != nil && at.Path() == problem.Field {
			at.Problems = append(at.Problems, problem.Message)
		} else if at != nil {
			at.Problems = append(at.Problems, problem.Field+": "+problem.Message)
		}
	}
	return sections
}

// closest returns the deepest field that holds the one named.
func closest(fields []*Field, name string) (found *Field) {
	walk(fields, func(field *Field) {
		if field.Widget != More && field.path.holds(name) && (found == nil || len(field.Path()) > len(found.Path())) {
			found = field
		}
	})
	return found
}

// Showing returns the name of the field at which a problem is shown, or "".
func Showing(fields []*Field, problem Problem) string {
	if field := closest(fields, problem.Field); field != nil {
		return field.Name
	}
	return ""
}

// Referred returns the kinds of object that the fields name.
func Referred(fields []*Field) (kinds []string) {
	walk(fields, func(field *Field) {
		if field.Refers != "" && !slices.Contains(kinds, field.Refers) {
			kinds = append(kinds, field.Refers)
		}
	})
	return kinds
}

func walk(fields []*Field, visit func(*Field)) {
	for _, field := range fields {
		visit(field)
		walk(field.Children, visit)
	}
}

func (f *Form) field(parent *Field, p path, schema Schema, required bool) *Field {
	value, d := p.get(f.Document.Object), f.Definition.descriptors[p.keys()]
	field := &Field{Name: p.name(), Required: required, Set: value != nil, path: p, parent: parent}
	if key, isKey := p[len(p)-1].(string); isKey {
		field.Label, field.Help = cmp.Or(d.label, Label(key)), cmp.Or(d.help, schema.Description)
	} else {
		field.Label, field.Removable = fmt.Sprintf("%s %d", parent.Label, p[len(p)-1].(int)+1), true
	}
	example := p.get(f.Initial)
	if example == nil || value != nil && typeOf(example) != "number" {
		example = value
	}
	if schema.Type == "" && example == nil && len(f.described(p)) > 0 {
		schema.Type = "object"
	}
	field.schema = refine(schema, d, example)
	field.Secret = f.Definition.isSecret(f.Document.Object, p)
	field.chooseWidget(value, d)
	if text, ok := f.unread[field.Name]; ok {
		field.Value = text
	}
	if field.Open = field.Holds() && f.isOpen(field.Name, p, field.Set || required); !field.Open {
		return field
	}
	if field.Widget == Group {
		f.fillGroup(field)
	}
	items, _ := value.([]any)
	for i := range items {
		field.Children = append(field.Children, f.field(field, p.to(i), itemSchema(field.schema), false))
	}
	return field
}

func (f *Form) isOpen(name string, p path, usually bool) bool {
	open, chosen := f.Open[name]
	return open || !chosen && usually || f.hasProblem(p)
}

func (f *Form) hasProblem(p path) bool {
	return slices.ContainsFunc(f.Problems, func(problem Problem) bool { return p.holds(problem.Field) })
}

func itemSchema(list Schema) Schema {
	if list.Items == nil || list.Items.Schema == nil {
		return Schema{}
	}
	return *list.Items.Schema
}

func entrySchema(group Schema) Schema {
	if group.AdditionalProperties == nil || group.AdditionalProperties.Schema == nil {
		return Schema{}
	}
	return *group.AdditionalProperties.Schema
}

// described returns the keys under p that descriptors speak of, each with the rank of the first that does.
func (f *Form) described(p path) map[string]int {
	ranks, prefix := map[string]int{}, p.keys()+"."
	for field, d := range f.Definition.descriptors {
		if rest, ok := strings.CutPrefix(field, prefix); ok {
			key, _, _ := strings.Cut(rest, ".")
			ranks[key] = min(cmp.Or(ranks[key], d.rank), d.rank)
		}
	}
	return ranks
}

func (f *Form) fillGroup(group *Field) {
	schema, p := group.schema, group.path
	group.Extensible = len(schema.Properties) == 0 || schema.AdditionalProperties != nil || schema.XPreserveUnknownFields != nil && *schema.XPreserveUnknownFields
	value, _ := p.get(f.Document.Object).(map[string]any)
	initial, _ := p.get(f.Initial).(map[string]any)
	ranks := f.described(p)
	keys := slices.Concat(slices.Collect(maps.Keys(schema.Properties)), slices.Collect(maps.Keys(value)))
	if group.Extensible {
		keys = slices.AppendSeq(keys, maps.Keys(ranks))
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)

	more := &Field{Name: group.Name + "#more", Widget: More, path: p}
	var rare []*Field
	used := false
	for _, key := range keys {
		child := f.member(group, key, ranks[key] > 0)
		if child == nil {
			continue
		}
		advanced := f.Definition.descriptors[child.path.keys()].is("advanced")
		unremarkable := len(keys) > crowded && !child.Removable && (ranks[key] == 0 || len(ranks) > crowded)
		if initial[key] == nil && !child.Required && (advanced || unremarkable) {
			rare, used = append(rare, child), used || child.Set
			more.Open = more.Open || f.hasProblem(child.path)
		} else {
			group.Children = append(group.Children, child)
		}
	}
	if len(group.Children) == 0 {
		group.Children, rare = rare, nil
	}
	sortFields(group.Children, ranks)
	if len(rare) == 0 {
		return
	}
	open, chosen := f.Open[more.Name]
	if more.Open = more.Open || open || !chosen && used; more.Open {
		sortFields(rare, ranks)
		more.Children = rare
	}
	more.Label = fmt.Sprintf("More fields (%d)", len(rare))
	group.Children = append(group.Children, more)
}

// member returns a group's field for a key, or nil if its descriptor keeps it out of the form.
func (f *Form) member(group *Field, key string, described bool) *Field {
	p, required := group.path.to(key), slices.Contains(group.schema.Required, key)
	d := f.Definition.descriptors[p.keys()]
	if !f.hasProblem(p) && (d.is("hidden") || !required && p.get(f.Document.Object) == nil && !d.applies(f.Document.Object)) {
		return nil
	}
	schema, named := group.schema.Properties[key]
	if !named {
		schema = entrySchema(group.schema)
	}
	child := f.field(group, p, schema, required)
	if child.Removable = !named && !described; child.Removable {
		child.Label = cmp.Or(key, child.Label)
	}
	return child
}

// sortFields puts single values before groups, and within each the required, then the described in the CSV's order.
func sortFields(fields []*Field, ranks map[string]int) {
	order := func(field *Field) []int {
		key := []int{0, 1, cmp.Or(ranks[field.path[len(field.path)-1].(string)], math.MaxInt)}
		if field.Holds() {
			key[0] = 1
		}
		if field.Required {
			key[1] = 0
		}
		return key
	}
	slices.SortStableFunc(fields, func(a, b *Field) int { return slices.Compare(order(a), order(b)) })
}
