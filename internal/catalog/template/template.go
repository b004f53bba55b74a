// Package template renders catalog templates, which name bundles by their
// images alone, and turns catalogs into them.
package template

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/manifest"
)

// Kind is a type of template, as named on the command line.
type Kind string

// The kinds of template.
const (
	Basic       Kind = "basic"
	Semver      Kind = "semver"
	Substitutes Kind = "substitutes"
)

var schemas = map[Kind]string{Basic: "olm.template.basic", Semver: "olm.semver", Substitutes: "olm.template.substitutes"}

// IsKind reports whether a word names a kind of template.
func IsKind(word string) bool { return schemas[Kind(word)] != "" }

// Records returns the records of bundle images, in order.
type Records func(ctx context.Context, images ...string) ([]*catalog.Bundle, error)

// Render turns a template into a catalog. An empty kind is taken from the
// template's schema. The file name only serves messages.
func Render(ctx context.Context, kind Kind, file string, data []byte, records Records) (*catalog.Catalog, error) {
	var document json.RawMessage
	if err := manifest.Unmarshal(file, data, &document); err != nil {
		return nil, err
	}
	var head struct{ Schema string }
	_ = json.Unmarshal(document, &head) // Without a schema it is refused below.
	if kind != "" && head.Schema != schemas[kind] {
		return nil, fmt.Errorf("%s: the schema is %q, but that of a %s template is %s", file, head.Schema, kind, schemas[kind])
	}
	var render func(context.Context, []byte, Records) (*catalog.Catalog, error)
	switch head.Schema {
	case schemas[Basic]:
		render = renderBasic
	case schemas[Semver]:
		render = renderSemver
	case schemas[Substitutes]:
		render = renderSubstitutes
	default:
		return nil, fmt.Errorf("%s: the schema is %q; set it to %s, %s or %s", file, head.Schema, schemas[Basic], schemas[Semver], schemas[Substitutes])
	}
	c, err := render(ctx, document, records)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return c, nil
}

// listTemplate is a basic or a substitutes template.
type listTemplate struct {
	Schema        string            `json:"schema"`
	Entries       []json.RawMessage `json:"entries"`
	Substitutions []substitution    `json:"substitutions,omitzero"`
}

func parseList(document []byte) (*catalog.Catalog, []substitution, error) {
	var t listTemplate
	if err := json.Unmarshal(document, &t); err != nil {
		return nil, nil, err
	}
	all := catalog.New()
	for i, entry := range t.Entries {
		c, err := catalog.Parse(fmt.Sprintf("entries[%d]", i), entry)
		if err != nil {
			return nil, nil, err
		}
		all.Merge(c)
	}
	return all, t.Substitutions, nil
}

func renderBasic(ctx context.Context, document []byte, records Records) (*catalog.Catalog, error) {
	c, _, err := parseList(document)
	if err != nil {
		return nil, err
	}
	var images []string
	for b := range c.Bundles() {
		if b.Image == "" || b.Package != "" || len(b.Properties)+len(b.RelatedImages) > 0 {
			return nil, fmt.Errorf("%s: in a basic template an olm.bundle has only an image; remove the rest", b.Source.File)
		}
		images = append(images, b.Image)
	}
	rendered, err := records(ctx, images...)
	if err != nil {
		return nil, err
	}
	if nameless := c.Package(""); nameless != nil {
		nameless.Bundles = nil
	}
	result := catalog.New()
	result.Merge(c)
	for _, b := range rendered {
		result.Put(b)
	}
	return result, nil
}

// Convert returns, as JSON, the basic or substitutes template of a catalog.
func Convert(c *catalog.Catalog, kind Kind) ([]byte, error) {
	t := listTemplate{Schema: schemas[kind], Entries: []json.RawMessage{}}
	switch kind {
	case Substitutes:
		t.Substitutions = []substitution{}
	case Basic:
	default:
		return nil, errors.New("a catalog converts to a basic or a substitutes template; name one of those")
	}
	for _, part := range c.Parts() {
		if b, ok := part.(*catalog.Bundle); ok && kind == Basic {
			if b.Image == "" {
				return nil, fmt.Errorf("bundle %s has no image, which a basic template needs; build and push one", b.Name)
			}
			part = &catalog.Bundle{Image: b.Image}
		}
		text, err := catalog.AppendPart(nil, part, catalog.JSON)
		if err != nil {
			return nil, err
		}
		t.Entries = append(t.Entries, text)
	}
	return catalog.ValueOf(t).JSON()
}

func unmarshalStrict(document []byte, into any) error {
	dec := json.NewDecoder(bytes.NewReader(document))
	dec.DisallowUnknownFields()
	if err := dec.Decode(into); err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

func without(names []string, name string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(n string) bool { return n == name })
}
