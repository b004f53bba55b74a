package manifest

import (
	"bytes"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Object is a Kubernetes object and the place that it was read from, if any.
type Object struct {
	*unstructured.Unstructured
	Source Source
}

// Parse reads every object in a file. The items of a List count as objects.
func Parse(file string, data []byte) ([]Object, error) {
	values, err := values(file, data)
	if err != nil {
		return nil, err
	}
	var objects []Object
	for _, value := range values {
		if objects, err = appendObjects(objects, value.content, value.source); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

func appendObjects(objects []Object, content any, source Source) (_ []Object, err error) {
	fields, _ := content.(map[string]any)
	object := Object{&unstructured.Unstructured{Object: fields}, source}
	switch object.GetKind() {
	case "":
		return nil, source.Errorf("this is not a Kubernetes object, as it has no kind; add apiVersion and kind, or move it elsewhere")
	case "List":
		items, _ := fields["items"].([]any)
		for _, item := range items {
			if objects, err = appendObjects(objects, item, source); err != nil {
				return nil, err
			}
		}
		return objects, nil
	}
	return append(objects, object), nil
}

// From converts a pointer to a typed object whose apiVersion and kind are set. It leaves out the status.
func From(typed any) (Object, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return Object{}, fmt.Errorf("convert %T: %w", typed, err)
	}
	delete(fields, "status")
	return Object{Unstructured: &unstructured.Unstructured{Object: fields}}, nil
}

// As converts the object into a typed one.
func (o Object) As(typed any) error {
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, typed); err != nil {
		return o.Errorf("%w", err)
	}
	return nil
}

// Clone returns a deep copy with the same source.
func (o Object) Clone() Object { return Object{o.DeepCopy(), o.Source} }

// String names the object for people, as in "Service metrics".
func (o Object) String() string { return o.GetKind() + " " + o.GetName() }

// Errorf returns an error that names the object and, if it has one, its source.
func (o Object) Errorf(format string, args ...any) error {
	err := fmt.Errorf("%s: %w", o, fmt.Errorf(format, args...))
	if o.Source.File == "" {
		return err
	}
	return &Error{Source: o.Source, Err: err}
}

// Marshal writes objects as one YAML stream with sorted keys.
func Marshal(objects ...Object) ([]byte, error) {
	documents := make([][]byte, len(objects))
	for i, object := range objects {
		var err error
		if documents[i], err = marshalYAML(object.Object); err != nil {
			return nil, object.Errorf("%w", err)
		}
	}
	return bytes.Join(documents, []byte("---\n")), nil
}
