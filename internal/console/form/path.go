package form

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// path leads to a value, by keys (string) and indexes (int).
type path []any

func (p path) to(step any) path { return append(slices.Clip(p), step) }

// name is the path as the name of an input: /spec/ports/0.
func (p path) name() string {
	var name strings.Builder
	for _, step := range p {
		name.WriteString("/" + url.PathEscape(fmt.Sprint(step)))
	}
	return name.String()
}

// String is the path as the API server writes it: spec.ports[0].
func (p path) String() string {
	var text strings.Builder
	for _, step := range p {
		if index, ok := step.(int); ok {
			fmt.Fprintf(&text, "[%d]", index)
		} else {
			fmt.Fprintf(&text, ".%s", step)
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

// keys is the path without its indexes, which is what descriptors are filed under.
func (p path) keys() string {
	var keys []string
	for _, step := range p {
		if key, ok := step.(string); ok {
			keys = append(keys, key)
		}
	}
	return strings.Join(keys, ".")
}

// holds tells whether a field of the API server's messages lies at or under p. Those write a map's key either way.
func (p path) holds(field string) bool {
	dotted := strings.NewReplacer("[", ".", "]", "")
	return strings.HasPrefix(dotted.Replace(field)+".", dotted.Replace(p.String())+".")
}

func (p path) get(value any) any {
	for _, step := range p {
		switch step := step.(type) {
		case string:
			fields, _ := value.(map[string]any)
			value = fields[step]
		case int:
			items, _ := value.([]any)
			if step >= len(items) {
				return nil
			}
			value = items[step]
		}
	}
	return value
}

// set returns the container with the value at p, making objects on the way. Indexes must exist.
func (p path) set(container, value any) any {
	if len(p) == 0 {
		return value
	}
	if index, ok := p[0].(int); ok {
		items := container.([]any)
		items[index] = p[1:].set(items[index], value)
		return items
	}
	fields, ok := container.(map[string]any)
	if !ok {
		fields = map[string]any{}
	}
	key := p[0].(string)
	fields[key] = p[1:].set(fields[key], value)
	return fields
}

func (p path) remove(root map[string]any) {
	parent := p[:len(p)-1]
	switch container := parent.get(root).(type) {
	case map[string]any:
		delete(container, p[len(p)-1].(string))
	case []any:
		index := p[len(p)-1].(int)
		parent.set(root, slices.Delete(container, index, index+1))
	}
}
