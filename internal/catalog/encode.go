package catalog

import (
	"cmp"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	yaml "go.yaml.in/yaml/v2"
	kubejson "k8s.io/apimachinery/pkg/util/json"
)

// Format is the syntax in which a catalog is written.
type Format string

// The formats, named as their file extensions are.
const (
	JSON Format = "json"
	YAML Format = "yaml"
)

// encoder builds one JSON object, in no particular layout.
type encoder struct {
	buf []byte
	err error
}

var indented = json.JoinOptions(lenient, jsontext.WithIndent("    "), jsontext.PreserveRawStrings(true))

// document appends a part to out, laid out as opm does it.
func (e *encoder) document(out []byte, part Part, format Format) ([]byte, error) {
	e.buf, e.err = e.buf[:0], nil
	part.encode(e)
	for _, f := range part.provenance().Unknown {
		e.field(f.Name, f.Value)
	}
	text := e.finish()
	if e.err != nil {
		return nil, e.err
	}
	return AppendDocument(out, text, format)
}

// AppendDocument appends a JSON text to a stream of documents in that format.
func AppendDocument(out, text []byte, format Format) ([]byte, error) {
	if format != YAML {
		out, err := jsontext.AppendFormat(out, text, indented)
		return append(out, '\n'), err
	}
	var tree any
	if err := kubejson.Unmarshal(text, &tree); err != nil {
		return nil, err
	}
	text, err := yaml.Marshal(tree)
	return append(append(out, "---\n"...), text...), err
}

func (e *encoder) field(name string, value any) {
	if len(e.buf) == 0 {
		e.buf = append(e.buf, '{')
	}
	e.value(name)
	e.buf = append(e.buf, ':')
	e.value(value)
	e.buf = append(e.buf, ',')
}

func (e *encoder) fieldIf(present bool, name string, value any) {
	if present {
		e.field(name, value)
	}
}

func (e *encoder) value(value any) {
	var err error
	switch v := value.(type) {
	case Value:
		e.buf, err = v.appendTo(e.buf)
	case []Property:
		separator := "["
		for _, p := range v {
			e.buf = append(append(e.buf, separator...), `{"type":`...)
			e.value(p.Type)
			e.buf = append(e.buf, `,"value":`...)
			e.value(p.Value)
			e.buf, separator = append(e.buf, '}'), ","
		}
		e.buf = append(e.buf, ']')
	default:
		var text []byte
		text, err = json.Marshal(v, lenient)
		e.buf = append(e.buf, text...)
	}
	e.err = cmp.Or(e.err, err)
}

func (e *encoder) finish() []byte {
	if last := len(e.buf) - 1; last >= 0 && e.buf[last] == ',' {
		e.buf[last] = '}'
	}
	return e.buf
}

func (p *Package) encode(e *encoder) {
	e.field("schema", SchemaPackage)
	e.field("name", p.Name)
	e.field("defaultChannel", p.DefaultChannel)
	e.fieldIf(!p.Icon.IsZero(), "icon", p.Icon)
	e.fieldIf(p.Description != "", "description", p.Description)
	e.fieldIf(len(p.Properties) > 0, "properties", p.Properties)
}

func (ch *Channel) encode(e *encoder) {
	e.field("schema", SchemaChannel)
	e.field("name", ch.Name)
	e.field("package", ch.Package)
	e.field("entries", ch.Entries)
	e.fieldIf(len(ch.Properties) > 0, "properties", ch.Properties)
}

func (b *Bundle) encode(e *encoder) {
	e.field("schema", SchemaBundle)
	e.fieldIf(b.Name != "", "name", b.Name)
	e.fieldIf(b.Package != "", "package", b.Package)
	e.field("image", b.Image)
	e.fieldIf(len(b.Properties) > 0, "properties", b.Properties)
	e.fieldIf(len(b.RelatedImages) > 0, "relatedImages", b.RelatedImages)
	if e.err != nil {
		e.err = fmt.Errorf("bundle %s: %w", b.Name, e.err)
	}
}

func (d *Deprecations) encode(e *encoder) {
	e.field("schema", SchemaDeprecations)
	e.field("package", d.Package)
	e.field("entries", d.Entries)
}

func (b *Blob) encode(e *encoder) { e.value(b.Value) }

// AppendPart appends one blob to a stream of documents in that format.
func AppendPart(out []byte, part Part, format Format) ([]byte, error) {
	return new(encoder).document(out, part, format)
}
