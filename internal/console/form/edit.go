package form

import (
	"fmt"
	"net/url"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
)

// newKeySuffix follows a Group's name in that of the input for a new entry's key.
const newKeySuffix = "#key"

// Enter takes over what differs between the inputs and what Fields showed, and then carries out the action, if it is
// one of "toggle NAME", "add NAME" and "remove NAME". It adds a Problem for each input that it cannot take.
func (f *Form) Enter(inputs url.Values, action string) {
	verb, name, _ := strings.Cut(action, " ")
	object := runtime.DeepCopyJSON(f.Document.Object)
	if f.Open == nil {
		f.Open = map[string]bool{}
	}
	f.unread = map[string]string{}
	var target *Field
	var keyed []*Field
	walk(f.Fields(), func(field *Field) {
		if field.Name == name {
			target = field
		}
		if field.Extensible && inputs.Get(field.Name+newKeySuffix) != "" {
			keyed = append(keyed, field)
		}
		if text := unixLines(inputs.Get(field.Name)); !field.Holds() && inputs.Has(field.Name) && text != field.Value {
			f.enter(object, field, text)
		}
	})
	for _, group := range keyed {
		f.addEntry(object, group, strings.TrimSpace(inputs.Get(group.Name+newKeySuffix)))
	}
	switch {
	case target == nil:
	case verb == "toggle":
		f.Open[name] = !target.Open
	case verb == "add" && target.Widget == List:
		items, _ := target.path.get(object).([]any)
		item := blank(itemSchema(target.schema))
		if item == nil && len(items) > 0 {
			item = blank(Schema{Type: typeOf(items[0])})
		}
		target.path.set(object, append(items, item))
		f.Open[name], f.Open[target.path.to(len(items)).name()] = true, true
	case verb == "remove" && target.Widget != More && len(f.unread) == 0: // Unread text is filed by index.
		target.clear(object)
	}
	f.Document = f.Document.With(object)
}

func (f *Form) enter(object map[string]any, field *Field, text string) {
	value, err := field.read(text)
	switch {
	case err != nil:
		f.unread[field.Name] = text
		f.Problems = append(f.Problems, Problem{field.Path(), "This is not valid YAML: " + strings.TrimPrefix(err.Error(), "yaml: ")})
	case text == "" && !field.Removable:
		field.clear(object)
	default:
		field.path.set(object, value)
	}
}

func (f *Form) addEntry(object map[string]any, group *Field, key string) {
	if p := group.path.to(key); p.get(object) != nil {
		f.Problems = append(f.Problems, Problem{group.Path(), fmt.Sprintf("There is an entry %q already.", key)})
	} else {
		p.set(object, blank(entrySchema(group.schema)))
	}
}

// clear removes the field's value, and the optional objects and lists that held nothing else.
func (f *Field) clear(object map[string]any) {
	f.path.remove(object)
	if parent := f.parent; parent != nil && !parent.Removable && !parent.Required {
		switch rest := parent.path.get(object).(type) {
		case map[string]any:
			if len(rest) == 0 {
				parent.clear(object)
			}
		case []any:
			if len(rest) == 0 {
				parent.clear(object)
			}
		}
	}
}

// blank returns the value with which a new item or entry starts.
func blank(schema Schema) any {
	if schema.XIntOrString {
		return ""
	}
	return map[string]any{
		"object": map[string]any{}, "array": []any{}, "string": "", "boolean": false, "integer": int64(0), "number": int64(0),
	}[schema.Type]
}
