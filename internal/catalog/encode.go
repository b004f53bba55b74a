package catalog

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"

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

// encoder writes one document after another, and reuses its buffers.
type encoder struct {
	out     bytes.Buffer
	json    jsontext.Encoder
	scratch []byte
	err     error
}

var (
	verbatim = json.JoinOptions(lenient, jsontext.PreserveRawStrings(true))
	indented = json.JoinOptions(verbatim, jsontext.WithIndent("    "))
)

// AppendPart appends one blob to a stream of documents in that format.
func AppendPart(out []byte, part Part, format Format) ([]byte, error) {
	text, err := new(encoder).document(part.encode, format)
	return append(out, text...), err
}

// AppendDocument is AppendPart for any JSON text.
func AppendDocument(out, text []byte, format Format) ([]byte, error) {
	text, err := new(encoder).document(func(e *encoder) { e.check(e.json.WriteValue(text)) }, format)
	return append(out, text...), err
}

// document returns what write writes, laid out as opm does it. The text is
// valid until the next call.
func (e *encoder) document(write func(*encoder), format Format) ([]byte, error) {
	layout := indented
	if format == YAML {
		layout = verbatim
	}
	e.out.Reset()
	e.json.Reset(&e.out, layout)
	e.err = nil
	if write(e); e.err != nil || format != YAML {
		return e.out.Bytes(), e.err
	}
	var tree any
	if err := kubejson.Unmarshal(e.out.Bytes(), &tree); err != nil {
		return nil, err
	}
	text, err := yaml.Marshal(tree)
	return append([]byte("---\n"), text...), err
}

func (e *encoder) check(err error) { e.err = cmp.Or(e.err, err) }

func (e *encoder) token(t jsontext.Token) { e.check(e.json.WriteToken(t)) }

func (e *encoder) begin(schema string) {
	e.token(jsontext.BeginObject)
	e.field("schema", schema)
}

func (e *encoder) end(from Provenance) {
	for _, f := range from.Unknown {
		e.field(f.Name, f.Value)
	}
	e.token(jsontext.EndObject)
}

func (e *encoder) field(name string, value any) {
	e.token(jsontext.String(name))
	e.value(value)
}

func (e *encoder) fieldIf(present bool, name string, value any) {
	if present {
		e.field(name, value)
	}
}

func (e *encoder) value(value any) {
	switch v := value.(type) {
	case Value:
		var err error
		e.scratch, err = v.appendTo(e.scratch[:0])
		e.check(err)
		e.check(e.json.WriteValue(e.scratch))
	case []Property:
		e.token(jsontext.BeginArray)
		for _, p := range v {
			e.token(jsontext.BeginObject)
			e.field("type", p.Type)
			e.field("value", p.Value)
			e.token(jsontext.EndObject)
		}
		e.token(jsontext.EndArray)
	default:
		e.check(json.MarshalEncode(&e.json, v))
	}
}

func (p *Package) encode(e *encoder) {
	e.begin(SchemaPackage)
	e.field("name", p.Name)
	e.field("defaultChannel", p.DefaultChannel)
	e.fieldIf(!p.Icon.IsZero(), "icon", p.Icon)
	e.fieldIf(p.Description != "", "description", p.Description)
	e.fieldIf(len(p.Properties) > 0, "properties", p.Properties)
	e.end(p.Provenance)
}

func (ch *Channel) encode(e *encoder) {
	e.begin(SchemaChannel)
	e.field("name", ch.Name)
	e.field("package", ch.Package)
	e.field("entries", ch.Entries)
	e.fieldIf(len(ch.Properties) > 0, "properties", ch.Properties)
	e.end(ch.Provenance)
}

func (b *Bundle) encode(e *encoder) {
	e.begin(SchemaBundle)
	e.fieldIf(b.Name != "", "name", b.Name)
	e.fieldIf(b.Package != "", "package", b.Package)
	e.field("image", b.Image)
	e.fieldIf(len(b.Properties) > 0, "properties", b.Properties)
	e.fieldIf(len(b.RelatedImages) > 0, "relatedImages", b.RelatedImages)
	e.end(b.Provenance)
}

func (d *Deprecations) encode(e *encoder) {
	e.begin(SchemaDeprecations)
	e.field("package", d.Package)
	e.field("entries", d.Entries)
	e.end(d.Provenance)
}

func (b *Blob) encode(e *encoder) { e.value(b.Value) }
