package catalog

import (
	"cmp"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/manifest"
)

const propertiesAnnotation = "olm.properties"

// Render returns the record of a bundle as 'opm render' makes it, with every
// manifest embedded. imageRef may be empty.
func Render(b *bundle.Bundle, imageRef string) (*Bundle, error) {
	properties, err := renderProperties(b)
	if err != nil {
		return nil, err
	}
	var objects []Property
	for _, object := range b.Manifests() {
		text, err := stdjson.Marshal(object.Object)
		if err != nil {
			return nil, object.Errorf("%w", err)
		}
		objects = append(objects, ObjectProperty(text))
	}
	return &Bundle{
		Name: b.Name(), Package: b.Package, Image: imageRef,
		Properties:    append(properties, sortProperties(objects)...),
		RelatedImages: RelatedImagesOf(b.CSV, imageRef),
	}, nil
}

// Describe returns what Add needs to publish a bundle. With an image, the
// record holds olm.csv.metadata; without one, the manifests themselves.
func Describe(b *bundle.Bundle, imageRef string) (Addition, error) {
	spec := b.CSV.Spec
	a := Addition{
		Channels: b.Channels, DefaultChannel: b.DefaultChannel,
		Replaces: spec.Replaces, Skips: spec.Skips, SkipRange: b.SkipRange(),
		Description: spec.Description, Icon: IconOf(b.CSV),
	}
	if imageRef == "" {
		var err error
		a.Bundle, err = Render(b, "")
		return a, err
	}
	properties, err := renderProperties(b)
	a.Bundle = &Bundle{
		Name: b.Name(), Package: b.Package, Image: imageRef,
		Properties:    append(properties, NewProperty(TypeCSVMetadata, MetadataOf(b.CSV))),
		RelatedImages: RelatedImagesOf(b.CSV, imageRef),
	}
	return a, err
}

func renderProperties(b *bundle.Bundle) ([]Property, error) {
	identity := PackageVersion{PackageName: b.Package, Version: b.Version().String()}
	if release, _, _ := unstructured.NestedFieldNoCopy(b.RawCSV.Object, "spec", "release"); release != nil {
		identity.Release = fmt.Sprint(release)
	}
	properties := []Property{NewProperty(TypePackage, identity)}
	add := func(typ string, apis ...schema.GroupVersionKind) {
		for _, api := range apis {
			properties = append(properties, NewProperty(typ, GVK{Group: api.Group, Kind: api.Kind, Version: api.Version}))
		}
	}
	for _, crd := range b.OfKind(bundle.CRDKind) {
		add(TypeGVK, bundle.DefinedAPIs(crd)...)
	}
	spec := b.CSV.Spec
	for _, crd := range spec.CustomResourceDefinitions.Required {
		add(TypeGVKRequired, bundle.DescribedAPI(crd))
	}
	for typ, services := range map[string][]v1alpha1.APIServiceDescription{
		TypeGVK: spec.APIServiceDefinitions.Owned, TypeGVKRequired: spec.APIServiceDefinitions.Required,
	} {
		for _, s := range services {
			add(typ, schema.GroupVersionKind{Group: s.Group, Version: s.Version, Kind: s.Kind})
		}
	}
	declared, err := declaredProperties(b)
	return sortProperties(append(properties, declared...)), err
}

func declaredProperties(b *bundle.Bundle) (properties []Property, _ error) {
	declared := slices.Clone(b.Properties)
	if text := b.CSV.Annotations[propertiesAnnotation]; strings.TrimSpace(text) != "" {
		var annotated []bundle.Property
		if err := stdjson.Unmarshal([]byte(text), &annotated); err != nil {
			return nil, b.RawCSV.Errorf("annotation %s is not a JSON list of types and values: %w", propertiesAnnotation, err)
		}
		for _, p := range annotated {
			p.Source = b.RawCSV.Source
			declared = append(declared, p)
		}
	}
	for i, p := range slices.Concat(declared, b.Dependencies) {
		value, err := ParseValue(p.Value)
		property := Property{Type: p.Type, Value: value}
		switch {
		case err != nil:
			err = errors.New("it has no value")
		case i >= len(declared):
			property, err = Requirement(p.Type, value)
		case p.Type == TypePackage:
			continue // The annotations and the CSV decide.
		default:
			property, err = property.normalized()
		}
		if err != nil {
			return nil, p.Source.Errorf("%s: %w", p.Type, inPlainWords("value", err))
		}
		properties = append(properties, property)
	}
	return properties, nil
}

// sortProperties orders properties made in memory by type, then by value, and
// drops repeats.
func sortProperties(properties []Property) []Property {
	slices.SortFunc(properties, func(a, b Property) int {
		return cmp.Or(strings.Compare(a.Type, b.Type), strings.Compare(a.Value.text, b.Value.text))
	})
	return slices.Compact(properties)
}

// RelatedImagesOf returns the images that a CSV lists or runs, and the others, sorted.
func RelatedImagesOf(csv *v1alpha1.ClusterServiceVersion, others ...string) (images []RelatedImage) {
	listed := map[string]bool{"": true}
	for _, r := range csv.Spec.RelatedImages {
		images, listed[r.Image] = append(images, RelatedImage{Name: r.Name, Image: r.Image}), true
	}
	for _, image := range slices.Concat(others, (&bundle.Bundle{CSV: csv}).Images()) {
		if !listed[image] {
			images, listed[image] = append(images, RelatedImage{Image: image}), true
		}
	}
	// Not the stable sort: this one leaves names of one image in the order that opm does.
	slices.SortFunc(images, func(a, b RelatedImage) int { return strings.Compare(a.Image, b.Image) })
	return images
}

// Unpack returns the bundle that is embedded in the record.
func (b *Bundle) Unpack() (*bundle.Bundle, error) {
	texts, err := b.Objects()
	if err != nil {
		return nil, err
	}
	var objects []manifest.Object
	for _, text := range texts {
		parsed, err := manifest.Parse("bundle "+b.Name, text)
		if err != nil {
			return nil, err
		}
		objects = append(objects, parsed...)
	}
	return bundle.FromObjects(b.Package, objects)
}

// UseCSVMetadata replaces the embedded manifests with olm.csv.metadata in each
// bundle that has an image to install from and an embedded CSV.
func (c *Catalog) UseCSVMetadata() error {
	bundles := slices.Collect(c.Bundles())
	return inParallel(len(bundles), func(_ *struct{}, i int) error {
		b := bundles[i]
		if b.Image == "" || b.has(TypeCSVMetadata) {
			return nil
		}
		csv, err := b.embeddedCSV()
		if errors.Is(err, ErrNoCSV) {
			return nil
		} else if err != nil {
			return err
		}
		rest := slices.DeleteFunc(slices.Clone(b.Properties), Property.IsContent)
		b.Properties = append(rest, NewProperty(TypeCSVMetadata, MetadataOf(csv)))
		return nil
	})
}
