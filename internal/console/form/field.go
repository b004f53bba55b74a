package form

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// Widget is how a field is entered.
type Widget string

// The widgets. The last three hold other fields.
const (
	Text     Widget = "text"
	Password Widget = "password"
	Lines    Widget = "lines"
	Number   Widget = "number"
	Switch   Widget = "switch"
	Choice   Widget = "choice"
	// Raw takes YAML, for a value that no other widget would give back as it is.
	Raw   Widget = "yaml"
	Group Widget = "group"
	List  Widget = "list"
	// More holds the fields of a Group that few people need.
	More Widget = "more"
)

// Field is an input of a form, or a group of them.
type Field struct {
	// Name is unique in the form, and is that of the input.
	Name, Label, Help string
	Widget            Widget
	Value             string
	// Default is what the server takes if the field stays empty.
	Default string
	Options []string
	// Refers is the kind of object that the value names, as in Secret or apps:v1:Deployment.
	Refers   string
	Required bool
	// Secret marks a value that is not to be readable on the screen.
	Secret   bool
	Problems []string

	// Children are there only while the field is Open, since a schema may have thousands.
	Children []*Field
	Open     bool
	// Set tells whether the resource has a value here.
	Set bool
	// Removable marks an item of a list, or an entry that the schema does not name.
	Removable bool
	// Extensible marks a Group that takes keys of the user's choosing.
	Extensible bool

	path   path
	schema Schema
	parent *Field
}

// Path names the field as the API server does.
func (f *Field) Path() string { return f.path.String() }

// Holds tells whether the field holds others.
func (f *Field) Holds() bool { return f.Widget == Group || f.Widget == List || f.Widget == More }

func typeOf(value any) string {
	switch value.(type) {
	case map[string]any:
		return "object"
	case []any:
		return "array"
	case string:
		return "string"
	case bool:
		return "boolean"
	case int64, float64:
		return "number"
	}
	return ""
}

var quantities = Schema{Type: "object", AdditionalProperties: &apiextensionsv1.JSONSchemaPropsOrBool{Schema: &Schema{XIntOrString: true}},
	Properties: map[string]Schema{"cpu": {XIntOrString: true}, "memory": {XIntOrString: true}}}

// refine fills in what a schema leaves open, from the descriptor and then from a value.
func refine(schema Schema, d descriptor, example any) Schema {
	if d.is("resourceRequirements") && len(schema.Properties) == 0 && cmp.Or(schema.Type, "object") == "object" {
		return Schema{Type: "object", Description: schema.Description, Properties: map[string]Schema{"limits": quantities, "requests": quantities}}
	}
	if entries := schema.AdditionalProperties; entries != nil && entries.Schema != nil && entries.Schema.XIntOrString && strings.Contains(schema.Description, "compute resources") {
		schema.Properties = quantities.Properties
	}
	switch {
	case schema.Type != "" || schema.XIntOrString:
	case len(schema.Properties) > 0:
		schema.Type = "object"
	case example != nil:
		schema.Type = typeOf(example)
	case d.is("booleanSwitch", "checkbox"):
		schema.Type = "boolean"
	case d.is("number", "podCount"):
		schema.Type = "number"
	case d.is("text", "password", "imagePullPolicy") || len(d.arguments(kindHint))+len(d.arguments(widgetHint+"select:")) > 0:
		schema.Type = "string"
	}
	return schema
}

// chooseWidget sets how the field shows a value, which is nil if there is none.
func (f *Field) chooseWidget(value any, d descriptor) {
	text, isText := value.(string)
	kind, wanted := typeOf(value), strings.Replace(f.schema.Type, "integer", "number", 1)
	if f.schema.XIntOrString {
		wanted = "string"
	}
	// Text that was typed for a number stays, for the server to refuse.
	fits := value == nil || kind == wanted || isText && wanted == "number" || kind == "number" && f.schema.XIntOrString
	switch {
	case !fits || wanted == "" || strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }):
		if f.Widget = Raw; value != nil {
			f.Value = strings.TrimSuffix(toYAML(value), "\n")
		}
		return
	case wanted == "object":
		f.Widget = Group
		return
	case wanted == "array":
		f.Widget = List
		return
	}
	f.Value, f.Options = display(value), f.options(d)
	switch {
	case strings.Contains(text, "\n"):
		f.Widget = Lines
	case wanted == "boolean":
		f.Widget = Switch
	case len(f.Options) > 0:
		if f.Widget = Choice; f.Value != "" && !slices.Contains(f.Options, f.Value) {
			f.Options = append(f.Options, f.Value)
		}
	case wanted == "number":
		f.Widget = Number
	case f.Secret:
		f.Widget = Password
	default:
		f.Widget = Text
		f.Refers = cmp.Or(d.arguments(kindHint)...)
	}
	if f.schema.Default != nil {
		f.Default = displayJSON(*f.schema.Default)
	}
}

func (f *Field) options(d descriptor) (options []string) {
	for _, option := range f.schema.Enum {
		options = append(options, displayJSON(option))
	}
	if len(options) == 0 {
		options = d.arguments(widgetHint + "select:")
	}
	if len(options) == 0 && d.is("imagePullPolicy") {
		options = []string{"Always", "IfNotPresent", "Never"}
	}
	return slices.DeleteFunc(options, func(option string) bool { return option == "" })
}

func display(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	}
	return fmt.Sprint(value)
}

func displayJSON(text apiextensionsv1.JSON) string {
	var value any
	_ = json.Unmarshal(text.Raw, &value)
	return display(value)
}

// read returns the value that the text stands for in this field.
func (f *Field) read(text string) (any, error) {
	trimmed := strings.TrimSpace(text)
	switch {
	case f.Widget == Raw:
		return fromYAML(text)
	case f.Widget == Switch:
		return text == "true", nil
	case f.schema.XIntOrString:
		if number, err := strconv.ParseInt(trimmed, 10, 64); err == nil {
			return number, nil
		}
	case f.schema.Type == "integer" || f.schema.Type == "number":
		if number, err := strconv.ParseInt(trimmed, 10, 64); err == nil {
			return number, nil
		}
		if number, _ := fromYAML(trimmed); typeOf(number) == "number" {
			return number, nil
		}
	}
	return text, nil
}

var words = regexp.MustCompile(`[A-Z]{2,}s\b|[A-Z]+[a-z0-9]*|[^A-Z_-]+`)
var acronymEnd = regexp.MustCompile(`([A-Z])([A-Z][a-z]{2})`)

// Label turns a key into words: imagePullPolicy gives "Image pull policy", and clusterIPs "Cluster IPs".
func Label(key string) string {
	parts := words.FindAllString(acronymEnd.ReplaceAllString(key, "${1}_$2"), -1)
	for i, part := range parts {
		if len(part) < 2 || !unicode.IsUpper(rune(part[1])) {
			parts[i] = strings.ToLower(part)
		}
		if slices.Contains(acronyms, parts[i]) {
			parts[i] = strings.ToUpper(part)
		}
	}
	label := []rune(strings.Join(parts, " "))
	if len(label) == 0 {
		return strconv.Quote(key)
	}
	label[0] = unicode.ToUpper(label[0])
	return string(label)
}

var acronyms = []string{"api", "ca", "cpu", "dns", "grpc", "ha", "http", "https", "id", "ip", "rbac", "ssl", "sso", "tls", "uri", "url"}
