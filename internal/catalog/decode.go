package catalog

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"operon.dev/operon/internal/manifest"
)

// maxInMemory limits what must be held whole: a YAML file, or one JSON blob.
const maxInMemory = 512 << 20

var errTooLarge = fmt.Errorf("larger than %d MiB; split it, or save it as a stream of JSON blobs", maxInMemory>>20)

// decoder turns files into parts. It reuses its buffers from file to file.
type decoder struct {
	stream, nested jsontext.Decoder
	// keep returns the Value for a large text that starts at offset.
	keep func(text []byte, offset int64) (Value, error)
}

// file decodes a stream of JSON blobs in one pass, without holding it.
// Anything else is YAML, of which JSON is a part, and is read whole.
func (d *decoder) file(f catalogFile, spool *Spool) ([]Part, error) {
	if f.lasting == nil {
		f.lasting = f.data
	}
	parts, jsonErr := d.jsonFile(f)
	if !errors.As(jsonErr, new(*jsontext.SyntacticError)) && !errors.Is(jsonErr, errNotObject) {
		return parts, jsonErr
	}
	looksLikeJSON := len(parts) > 0 || !errors.Is(jsonErr, errNotObject)
	documents, err := yamlDocuments(f)
	if err != nil && looksLikeJSON {
		return nil, jsonErr
	} else if err != nil {
		return nil, fmt.Errorf("%w (if the file is no part of the catalog, list it in %s)", err, IgnoreFile)
	}
	d.keep = func(text []byte, _ int64) (Value, error) { return spool.keep(text) }
	parts = parts[:0]
	for _, document := range documents {
		d.stream.Reset(bytes.NewReader(document.JSON), lenient)
		part, err := d.blob(document.Source)
		if err != nil {
			return nil, document.Source.Errorf("%w", err)
		}
		parts = append(parts, part)
	}
	return parts, nil
}

func yamlDocuments(f catalogFile) ([]manifest.Document, error) {
	source := manifest.Source{File: f.name}
	if f.size > maxInMemory {
		return nil, source.Errorf("%w", errTooLarge)
	}
	data := make([]byte, f.size)
	if _, err := io.ReadFull(io.NewSectionReader(f.data, 0, f.size), data); err != nil {
		return nil, source.Errorf("%w", err)
	}
	return manifest.Documents(f.name, data)
}

func (d *decoder) jsonFile(f catalogFile) (parts []Part, err error) {
	in := &lineCounter{r: io.NewSectionReader(f.data, 0, f.size)}
	d.stream.Reset(in, lenient)
	d.keep = func(text []byte, offset int64) (Value, error) { return storedValue(f.lasting, offset, text), nil }
	for {
		in.blobSize = 0
		if d.stream.PeekKind() != '{' {
			if _, err := d.stream.ReadToken(); errors.Is(err, io.EOF) {
				return parts, nil
			}
			return parts, manifest.Source{File: f.name, Line: in.line(&d.stream)}.Errorf("%w", errNotObject)
		}
		source := manifest.Source{File: f.name, Line: in.line(&d.stream)}
		part, err := d.blob(source)
		if syntax := (*jsontext.SyntacticError)(nil); errors.As(err, &syntax) {
			before := &lineCounter{r: io.NewSectionReader(f.data, 0, syntax.ByteOffset)}
			_, _ = io.Copy(io.Discard, before)
			source.Line = before.newlines + 1
			return parts, source.Errorf("invalid JSON: %w", bareSyntaxError{syntax})
		} else if err != nil {
			return parts, source.Errorf("%w", err)
		}
		parts = append(parts, part)
	}
}

// bareSyntaxError leaves out the position, since a line number is given.
type bareSyntaxError struct{ err *jsontext.SyntacticError }

func (e bareSyntaxError) Error() string { return e.err.Err.Error() }
func (e bareSyntaxError) Unwrap() error { return e.err }

// lineCounter counts the lines that pass, and limits the size of a blob.
type lineCounter struct {
	r                  io.Reader
	newlines, blobSize int
}

func (c *lineCounter) Read(p []byte) (int, error) {
	if c.blobSize > maxInMemory {
		return 0, errTooLarge
	}
	n, err := c.r.Read(p)
	c.newlines, c.blobSize = c.newlines+bytes.Count(p[:n], []byte("\n")), c.blobSize+n
	return n, err
}

// line returns the line of the next token that dec will read.
func (c *lineCounter) line(dec *jsontext.Decoder) int {
	return 1 + c.newlines - bytes.Count(bytes.TrimLeft(dec.UnreadBuffer(), " \t\r\n"), []byte("\n"))
}

var errNotObject = errors.New("a catalog file holds objects that each have a schema, one after another; " +
	"if this file is no part of the catalog, list it in " + IgnoreFile)

// member is a field of a blob. Its meaning depends on the schema, which may
// come last.
type member struct {
	name   string
	text   []byte
	offset int64
}

// blob decodes the next object of d.stream.
func (d *decoder) blob(source manifest.Source) (Part, error) {
	dec := &d.stream
	if dec.PeekKind() != '{' {
		return nil, errNotObject
	}
	if _, err := dec.ReadToken(); err != nil {
		return nil, err
	}
	var (
		schema     string
		members    []member
		properties []Property
		spellings  = map[string]string{}
	)
	err := eachMember(dec, func(name string) (err error) {
		key := strings.ToLower(name)
		if other, ok := spellings[key]; ok && other != name {
			return fmt.Errorf("keys %q and %q differ only in letter case; keep one", other, name)
		}
		spellings[key] = name
		if key == "properties" && schema == SchemaBundle {
			// This is the bulk of a catalog: go through it once, and copy nothing.
			properties, err = d.properties(dec, 0)
			return err
		}
		text, err := dec.ReadValue()
		if err != nil {
			return err
		}
		members = append(members, member{name, bytes.Clone(text), dec.InputOffset() - int64(len(text))})
		if key == "schema" {
			return decodeField(name, text, &schema)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	part, err := d.part(schema, members, properties)
	if err != nil {
		return nil, err
	}
	part.provenance().Source = source
	return part, nil
}

func (d *decoder) part(schema string, members []member, properties []Property) (Part, error) {
	switch schema {
	case "":
		return nil, fmt.Errorf("no schema: %w", errNoSchema)
	case SchemaPackage:
		p := &Package{}
		return p, d.fill(p, members, map[string]any{
			"name": &p.Name, "defaultchannel": &p.DefaultChannel, "description": &p.Description, "icon": &p.Icon, "properties": &p.Properties,
		})
	case SchemaChannel:
		ch := &Channel{}
		return ch, d.fill(ch, members, map[string]any{"name": &ch.Name, "package": &ch.Package, "entries": &ch.Entries, "properties": &ch.Properties})
	case SchemaBundle:
		b := &Bundle{Properties: properties}
		return b, d.fill(b, members, map[string]any{
			"name": &b.Name, "package": &b.Package, "image": &b.Image, "relatedimages": &b.RelatedImages, "properties": &b.Properties,
		})
	case SchemaDeprecations:
		dep := &Deprecations{}
		return dep, d.fill(dep, members, map[string]any{"package": &dep.Package, "entries": &dep.Entries})
	}
	blob := &Blob{Schema: schema}
	if err := d.fill(blob, members, map[string]any{"name": &blob.Name, "package": &blob.Package}); err != nil {
		return nil, err
	}
	whole, err := new(encoder).document(func(e *encoder) {
		e.token(jsontext.BeginObject)
		for _, m := range members {
			e.field(m.name, jsontext.Value(m.text))
		}
		e.token(jsontext.EndObject)
	}, JSON)
	if blob.Unknown = nil; err == nil {
		blob.Value, err = ParseValue(whole)
	}
	return blob, err
}

var errNoSchema = errors.New("give the document one, such as olm.package, or list the file in " + IgnoreFile + " if it is no part of the catalog")

// fill decodes each member into the field of that lower-case name.
func (d *decoder) fill(part Part, members []member, fields map[string]any) (err error) {
	for _, m := range members {
		key := strings.ToLower(m.name)
		switch field := fields[key].(type) {
		case nil:
			if key != "schema" {
				unknown := Field{Name: m.name}
				unknown.Value, err = ParseValue(m.text)
				part.provenance().Unknown = append(part.provenance().Unknown, unknown)
			}
		case *[]Property:
			d.nested.Reset(bytes.NewBuffer(m.text), lenient)
			*field, err = d.properties(&d.nested, m.offset)
		case *Value:
			if string(m.text) != "null" {
				*field, err = d.value(m.text, m.offset, true)
			}
		default:
			err = decodeField(m.name, m.text, field)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var errProperties = errors.New("properties must be a list of objects, each with a type and a value")

// properties decodes a list of properties. The input of dec starts at base.
func (d *decoder) properties(dec *jsontext.Decoder, base int64) (list []Property, _ error) {
	switch start, err := dec.ReadToken(); {
	case err != nil || start.Kind() == 'n':
		return nil, err
	case start.Kind() != '[':
		return nil, errProperties
	}
	for {
		switch next, err := dec.ReadToken(); {
		case err != nil || next.Kind() == ']':
			return slices.Clip(list), err
		case next.Kind() != '{':
			return nil, errProperties
		}
		var p Property
		err := eachMember(dec, func(name string) error {
			text, err := dec.ReadValue()
			switch {
			case err != nil:
			case strings.EqualFold(name, "type"):
				err = decodeField("properties.type", text, &p.Type)
			case strings.EqualFold(name, "value"):
				p.Value, err = d.value(text, base+dec.InputOffset()-int64(len(text)), p.Type == "" || p.IsContent())
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		list = append(list, p)
	}
}

func (d *decoder) value(text []byte, offset int64, mayStay bool) (Value, error) {
	if mayStay && len(text) >= largeValue {
		return d.keep(text, offset)
	}
	return ParseValue(text)
}

// eachMember goes through an object whose opening brace has been read. visit
// must read the member's value.
func eachMember(dec *jsontext.Decoder, visit func(name string) error) error {
	for {
		token, err := dec.ReadToken()
		if err != nil || token.Kind() == '}' {
			return err
		}
		if err := visit(token.String()); err != nil {
			return err
		}
	}
}

func decodeField(name string, text []byte, into any) error {
	return inPlainWords(name, json.Unmarshal(text, into, lenient))
}

// inPlainWords rewrites an error about the type of a value without Go's terms.
func inPlainWords(name string, err error) error {
	var mismatch *json.SemanticError
	if !errors.As(err, &mismatch) || mismatch.GoType == nil {
		return err
	}
	name += strings.ReplaceAll(string(mismatch.JSONPointer), "/", ".")
	switch kind := mismatch.GoType.Kind(); {
	case mismatch.Err != nil:
		return fmt.Errorf("%s: %w", name, mismatch.Err)
	case kind == reflect.String:
		return fmt.Errorf("%s must be a string; put it in quotes", name)
	case kind == reflect.Slice:
		return fmt.Errorf("%s must be a list", name)
	case kind == reflect.Struct || kind == reflect.Map:
		return fmt.Errorf("%s must be an object", name)
	default:
		return fmt.Errorf("%s must be of type %s", name, kind)
	}
}
