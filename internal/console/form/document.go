// Package form turns a CRD's schema and a CSV's descriptors into the fields of a form, and what is entered there into
// changes to a resource. The resource's YAML is the only state: a form changes just the values that the user did.
package form

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/kyaml/comments"
	"sigs.k8s.io/kustomize/kyaml/order"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"

	"operon.dev/operon/internal/manifest"
)

// documentName stands for a file's name in messages about the text being edited.
const documentName = "YAML"

// Document is a resource as the user wrote it, and as Kubernetes reads that.
type Document struct {
	Text   string
	Object map[string]any
}

// NewDocument writes an object as YAML.
func NewDocument(object map[string]any) Document {
	return Document{Text: toYAML(object), Object: object}
}

// Parse reads one resource from YAML or JSON.
func Parse(text string) (Document, error) {
	d := Document{Text: unixLines(text)}
	documents, err := manifest.Documents(documentName, []byte(d.Text))
	if err != nil {
		return d, err
	}
	if len(documents) != 1 {
		return d, fmt.Errorf("the YAML holds %d documents; write exactly one resource", len(documents))
	}
	if json.Unmarshal(documents[0].JSON, &d.Object) != nil {
		return d, errors.New("the YAML is not a resource; it needs apiVersion, kind and metadata")
	}
	// Of two equal keys, one would be dropped.
	if _, err := yaml.YAMLToJSONStrict([]byte(d.Text)); err != nil && strings.Contains(err.Error(), "already set") {
		return d, err
	}
	return d, nil
}

// With returns the document with other content, keeping its comments and order of keys.
func (d Document) With(object map[string]any) Document {
	if reflect.DeepEqual(d.Object, object) {
		return d
	}
	plain := NewDocument(object)
	from, errFrom := kyaml.Parse(d.Text)
	to, errTo := kyaml.Parse(plain.Text)
	if errFrom != nil || errTo != nil || order.SyncOrder(from, to) != nil || comments.CopyComments(from, to) != nil {
		return plain
	}
	text, _ := kyaml.String(to.Document())
	// Values come before looks, should the two YAML libraries disagree.
	if styled, err := Parse(text); err == nil && reflect.DeepEqual(styled.Object, object) {
		return styled
	}
	return plain
}

// Line returns the line of a field, named as the API server names it, or 0.
func (d Document) Line(field string) int {
	if field == "" {
		return 0
	}
	return manifest.NewLocator([]byte(d.Text)).Find(manifest.Source{File: documentName, Line: 1}, field).Line
}

func toYAML(value any) string {
	text, _ := yaml.Marshal(value) // What came from JSON goes back.
	return string(text)
}

func fromYAML(text string) (value any, err error) {
	data, err := yaml.YAMLToJSONStrict([]byte(text))
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	return value, err
}

// unixLines undoes what browsers do to the lines of a field.
func unixLines(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }
