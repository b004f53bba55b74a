package catalog

import (
	"fmt"
	"slices"
)

// Record is a bundle in the older form that sqlite indexes and the gRPC
// protocol share, where values are JSON text and dependencies stand apart.
type Record struct {
	Name, Package, Image, Version string
	Properties, Dependencies      []RecordProperty
	Provides, Requires            []GVK
	// Objects are manifests, each as JSON.
	Objects [][]byte
}

// RecordProperty is a property or dependency of a Record.
type RecordProperty struct{ Type, Value string }

// Bundle returns the record in today's form, with its manifests in the spool.
func (r Record) Bundle(spool *Spool) (*Bundle, error) {
	b := &Bundle{Name: r.Name, Package: r.Package, Image: r.Image}
	for i, p := range slices.Concat(r.Properties, r.Dependencies) {
		property := Property{Type: p.Type}
		var err error
		if property.Value, err = ParseValue([]byte(p.Value)); err == nil && i >= len(r.Properties) {
			property, err = Requirement(p.Type, property.Value)
		}
		if err == nil {
			property, err = property.normalized()
		}
		if err != nil {
			return nil, fmt.Errorf("bundle %s: %s: %w", r.Name, p.Type, err)
		}
		b.Properties = append(b.Properties, property)
	}
	for _, gvk := range r.Provides {
		b.Properties = append(b.Properties, NewProperty(TypeGVK, gvk))
	}
	for _, gvk := range r.Requires {
		b.Properties = append(b.Properties, NewProperty(TypeGVKRequired, gvk))
	}
	if !b.has(TypePackage) {
		b.Properties = append(b.Properties, NewProperty(TypePackage, PackageVersion{PackageName: r.Package, Version: r.Version}))
	}
	var objects []Property
	for _, object := range r.Objects {
		objects = append(objects, ObjectProperty(object))
	}
	b.Properties = append(sortProperties(b.Properties), sortProperties(objects)...)
	return b, spool.Keep(b.Properties)
}

// normalized spells one way the properties that may be stated twice.
func (p Property) normalized() (Property, error) {
	var value any
	switch p.Type {
	case TypeGVK, TypeGVKRequired:
		value = new(GVK)
	case TypePackageRequired:
		value = new(PackageRange)
	default:
		return p, nil
	}
	err := p.Value.Decode(value)
	return NewProperty(p.Type, value), err
}
