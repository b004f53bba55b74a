package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// UnknownFields returns the sorted paths of the object's fields that Decode finds no place for in typed.
func (o Object) UnknownFields(typed any) []string {
	unknown := unknownFields(o.Object, reflect.TypeOf(typed))
	for i := range unknown {
		unknown[i] = strings.TrimPrefix(unknown[i], ".")
	}
	slices.Sort(unknown)
	return unknown
}

func unknownFields(value any, into reflect.Type) (unknown []string) {
	for into.Kind() == reflect.Pointer {
		into = into.Elem()
	}
	switch value := value.(type) {
	case []any:
		if into.Kind() != reflect.Slice {
			return nil
		}
		for i, item := range value {
			for _, below := range unknownFields(item, into.Elem()) {
				unknown = append(unknown, fmt.Sprintf("[%d]%s", i, below))
			}
		}
	case map[string]any:
		fields := fieldsOf(into)
		if fields == nil {
			return nil
		}
		for key, item := range value {
			field, known := fields[strings.ToLower(key)]
			if !known {
				unknown = append(unknown, "."+key)
				continue
			}
			for _, below := range unknownFields(item, field) {
				unknown = append(unknown, "."+key+below)
			}
		}
	}
	return unknown
}

var fieldCache sync.Map

// fieldsOf returns a struct's fields by lower-case JSON name, or nil for a type that takes any key.
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.(map[string]reflect.Type)
	}
	var fields map[string]reflect.Type
	if t.Kind() == reflect.Struct && !reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		fields = map[string]reflect.Type{}
		for field := range t.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			switch {
			case name == "" && field.Anonymous:
				maps.Copy(fields, fieldsOf(field.Type))
			case name != "-":
				fields[strings.ToLower(cmp.Or(name, field.Name))] = field.Type
			}
		}
	}
	fieldCache.Store(t, fields)
	return fields
}
