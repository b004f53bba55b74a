package install

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

type jsonSchema = apiextensionsv1.JSONSchemaProps

// schemaChange is a way in which a schema accepts less than before, or fills in something else.
type schemaChange struct {
	severity           Severity
	path, what, remedy string
}

func (c schemaChange) String() string {
	return cmp.Or(strings.TrimPrefix(c.path, "."), "resource") + ": " + c.what
}

const schemaRemedy = "keep it as it was, or make the change in a new API version"

// compareSchemas ignores descriptions, titles, examples and whatever only loosens the schema.
func compareSchemas(old, next *jsonSchema, path string) []schemaChange {
	// Only the operator writes the status, so a change there breaks no one's manifests.
	severity := Breaking
	if inStatus(path) {
		severity = Warning
	}
	if was, now := typeOf(old), typeOf(next); !accepts(now, was) {
		return []schemaChange{{severity, path, "its type changes from " + was + " to " + now, schemaRemedy}}
	}
	var changes []schemaChange
	for _, what := range tightenings(old, next) {
		changes = append(changes, schemaChange{severity, path, what, schemaRemedy})
	}
	// Kubernetes 1.30 gave the name in every object reference an empty default, which programs read as unset.
	emptyDefault := old.Default == nil && next.Default != nil && string(next.Default.Raw) == `""`
	if was, now := canonical(old.Default), canonical(next.Default); was != now && !emptyDefault {
		changes = append(changes, schemaChange{Warning, path, fmt.Sprintf("its default changes from %s to %s", cmp.Or(was, "none"), cmp.Or(now, "none")),
			"check the resources that leave it unset, as they change too"})
	}
	for _, name := range without(next.Required, old.Required) {
		if next.Properties[name].Default == nil {
			changes = append(changes, schemaChange{severity, path + "." + name, "it becomes required", "make it optional, or give it a default"})
		}
	}
	for _, name := range sortedKeys(old.Properties) {
		before, child := old.Properties[name], path+"."+name
		if after, kept := fieldSchema(next, name, path == ""); after != nil {
			changes = append(changes, compareSchemas(&before, after, child)...)
		} else if !kept && inStatus(child) {
			changes = append(changes, schemaChange{Warning, child, "the field is removed", "check that no client reads it"})
		} else if !kept {
			changes = append(changes, schemaChange{Breaking, child, "the field is removed", "keep it and mark it as deprecated, or remove it in a new API version"})
		}
	}
	if before, after := itemSchema(old), itemSchema(next); before != nil && after != nil {
		changes = append(changes, compareSchemas(before, after, path+"[*]")...)
	}
	if before, after := valueSchema(old), valueSchema(next); before != nil && after != nil {
		changes = append(changes, compareSchemas(before, after, path+".*")...)
	}
	return changes
}

func inStatus(path string) bool { return path == ".status" || strings.HasPrefix(path, ".status.") }

const intOrString, anyType = "integer or string", "any"

func typeOf(s *jsonSchema) string {
	if s.XIntOrString {
		return intOrString
	}
	return cmp.Or(s.Type, anyType)
}

func accepts(wide, narrow string) bool {
	return wide == narrow || wide == anyType || wide == "number" && narrow == "integer" ||
		wide == intOrString && (narrow == "integer" || narrow == "string")
}

func tightenings(old, next *jsonSchema) []string {
	found := slices.Concat(
		bound("minimum", old.Minimum, next.Minimum, 1), bound("maximum", old.Maximum, next.Maximum, -1),
		bound("minLength", old.MinLength, next.MinLength, 1), bound("maxLength", old.MaxLength, next.MaxLength, -1),
		bound("minItems", old.MinItems, next.MinItems, 1), bound("maxItems", old.MaxItems, next.MaxItems, -1),
		bound("minProperties", old.MinProperties, next.MinProperties, 1), bound("maxProperties", old.MaxProperties, next.MaxProperties, -1))
	when := func(tightened bool, what string) {
		if tightened {
			found = append(found, what)
		}
	}
	when(next.ExclusiveMinimum && !old.ExclusiveMinimum && same(old.Minimum, next.Minimum), "its minimum becomes exclusive")
	when(next.ExclusiveMaximum && !old.ExclusiveMaximum && same(old.Maximum, next.Maximum), "its maximum becomes exclusive")
	when(next.MultipleOf != nil && !same(old.MultipleOf, next.MultipleOf), "its multipleOf changes")
	when(next.Pattern != "" && next.Pattern != old.Pattern, "it must now match "+next.Pattern)
	when(next.Format != "" && next.Format != old.Format && next.Format != "int64" && next.Format != "double", "it must now have the format "+next.Format)
	when(old.Nullable && !next.Nullable, "it can no longer be null")
	when(takesAnyField(old) && !takesAnyField(next), "it no longer keeps fields that the schema does not name")
	when(uniqueBy(next) != "" && uniqueBy(next) != uniqueBy(old), "its items must now be unique by "+uniqueBy(next))
	when(!next.XIntOrString && combinators(next) != combinators(&jsonSchema{}) && combinators(next) != combinators(old), "its allOf, anyOf, oneOf or not changes")

	was, now := enumOf(old), enumOf(next)
	when(len(was) == 0 && len(now) > 0, "it is now limited to "+strings.Join(now, ", "))
	if dropped := without(was, now); len(now) > 0 && len(dropped) > 0 {
		found = append(found, "it no longer takes "+strings.Join(dropped, ", "))
	}
	for _, rule := range without(rulesOf(next), rulesOf(old)) {
		found = append(found, "it has the new rule "+rule)
	}
	return found
}

// bound reports a limit that is new or has moved in the direction (1 or -1) that tightens it.
func bound[T int64 | float64](name string, old, next *T, direction int) []string {
	switch {
	case next == nil, old == nil && direction > 0 && *next == 0 && name != "minimum":
		return nil
	case old == nil:
		return []string{fmt.Sprintf("it gets the %s %v", name, *next)}
	case cmp.Compare(*next, *old) == direction:
		return []string{fmt.Sprintf("its %s tightens from %v to %v", name, *old, *next)}
	}
	return nil
}

func same[T comparable](a, b *T) bool { return a == b || a != nil && b != nil && *a == *b }

func enumOf(s *jsonSchema) []string {
	var values []string
	for _, value := range s.Enum {
		values = append(values, canonical(&value))
	}
	return values
}

func rulesOf(s *jsonSchema) []string {
	var rules []string
	for _, rule := range s.XValidations {
		rules = append(rules, strings.Join(strings.Fields(rule.Rule), " "))
	}
	return rules
}

func uniqueBy(s *jsonSchema) string {
	if s.XListType != nil && *s.XListType == "set" {
		return "value"
	}
	return strings.Join(sortedSet(s.XListMapKeys), " and ")
}

// combinators can be compared as text, since Kubernetes allows no description inside them.
func combinators(s *jsonSchema) string {
	return string(mustJSON(jsonSchema{AllOf: s.AllOf, AnyOf: s.AnyOf, OneOf: s.OneOf, Not: s.Not}))
}

// canonical spells a JSON value in one way, and a missing one as "".
func canonical(raw *apiextensionsv1.JSON) string {
	var value any
	if raw == nil || json.Unmarshal(raw.Raw, &value) != nil {
		return ""
	}
	return string(mustJSON(value))
}

// fieldSchema returns the schema of an object's field, if it has one, and whether the API server keeps the field.
func fieldSchema(object *jsonSchema, name string, root bool) (field *jsonSchema, kept bool) {
	if (root || object.XEmbeddedResource) && (name == "apiVersion" || name == "kind" || name == "metadata") {
		return nil, true
	}
	if field, named := object.Properties[name]; named {
		return &field, true
	}
	return valueSchema(object), takesAnyField(object)
}

func takesAnyField(s *jsonSchema) bool {
	return s.XPreserveUnknownFields != nil && *s.XPreserveUnknownFields ||
		s.AdditionalProperties != nil && (s.AdditionalProperties.Allows || s.AdditionalProperties.Schema != nil)
}

func valueSchema(s *jsonSchema) *jsonSchema {
	if s.AdditionalProperties == nil {
		return nil
	}
	return s.AdditionalProperties.Schema
}

func itemSchema(s *jsonSchema) *jsonSchema {
	if s.Items == nil {
		return nil
	}
	return s.Items.Schema
}
