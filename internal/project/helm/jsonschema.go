package helm

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// declaration is a part of a values.schema.json. Its fields are nil where the file says nothing.
type declaration struct {
	fields, root map[string]any
	// followed has the references on the way here, none of which is followed again.
	followed []string
}

func (d declaration) with(value any) declaration {
	d.fields, _ = value.(map[string]any)
	return d
}

func (d declaration) field(key string) declaration { return d.with(d.fields[key]) }

// resolved takes in what the declaration refers to within the file, and the parts of its allOf.
func (d declaration) resolved(depth int) declaration {
	parts, _ := d.fields["allOf"].([]any)
	if ref, _ := d.fields["$ref"].(string); strings.HasPrefix(ref, "#/") && !slices.Contains(d.followed, ref) {
		target := d.with(d.root)
		for _, step := range strings.Split(ref, "/")[1:] {
			target = target.field(strings.NewReplacer("~1", "/", "~0", "~").Replace(step))
		}
		parts, d.followed = append(slices.Clip(parts), target.fields), append(slices.Clip(d.followed), ref)
	}
	if parts == nil || depth > maxSchemaDepth {
		return d
	}
	fields, properties := map[string]any{}, map[string]any{}
	for _, part := range parts {
		part := d.with(part).resolved(depth + 1)
		maps.Copy(fields, part.fields)
		maps.Copy(properties, part.field("properties").fields)
	}
	maps.Copy(fields, d.fields)
	maps.Copy(properties, d.field("properties").fields)
	fields["properties"] = properties
	return d.with(fields)
}

// types returns, in order, the types other than null that are declared. It is empty but not nil if any may do.
func (d declaration) types(depth int) (types []string) {
	named, _ := d.fields["type"].([]any)
	for _, name := range append(slices.Clip(named), d.fields["type"]) {
		if name, ok := name.(string); ok {
			types = append(types, name)
		}
	}
	for _, key := range []string{"anyOf", "oneOf"} {
		options, _ := d.fields[key].([]any)
		if types != nil || depth > maxSchemaDepth {
			break
		}
		for _, option := range options {
			option := d.with(option).resolved(depth + 1)
			own := option.types(depth + 1)
			if len(own) == 0 && option.fields["type"] != "null" {
				return []string{}
			}
			types = append(types, own...)
		}
	}
	slices.Sort(types)
	return slices.DeleteFunc(slices.Compact(types), func(name string) bool { return name == "null" })
}

// constrain carries over the limits that mean the same in a CRD.
func (d declaration) constrain(p *props) {
	if p.Type == "object" || p.Type == "array" {
		return
	}
	// An enum would refuse null.
	if allowed, err := json.Marshal(d.fields["enum"]); err == nil && d.fields["enum"] != nil {
		p.Description += " One of " + string(allowed) + "."
	}
	if minimum, ok := d.fields["minimum"].(float64); ok {
		p.Minimum = &minimum
	}
	if maximum, ok := d.fields["maximum"].(float64); ok {
		p.Maximum = &maximum
	}
}
