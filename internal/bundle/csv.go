package bundle

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"operon.dev/operon/internal/manifest"
)

// ExamplesKey is the CSV annotation that holds sample custom resources as a JSON array.
const ExamplesKey = "alm-examples"

// CSV annotations that say what made it.
const (
	CSVBuilderKey = "operators.operatorframework.io/builder"
	CSVLayoutKey  = "operators.operatorframework.io/project_layout"
)

// SetCSV replaces the bundle's ClusterServiceVersion.
func (b *Bundle) SetCSV(object manifest.Object) error {
	csv := &v1alpha1.ClusterServiceVersion{}
	if err := object.Decode(csv); err != nil {
		return err
	}
	b.RawCSV, b.CSV = object, csv
	return nil
}

// EditCSV changes the CSV through its type. Whatever edit leaves alone stays as written, unknown fields included.
func (b *Bundle) EditCSV(edit func(*v1alpha1.ClusterServiceVersion)) error {
	edited := b.CSV.DeepCopy()
	edit(edited)
	before, err := manifest.From(b.CSV)
	if err != nil {
		return err
	}
	after, err := manifest.From(edited)
	if err != nil {
		return err
	}
	raw := b.RawCSV.Clone()
	raw.Object, _ = carryChange(raw.Object, before.Object, after.Object).(map[string]any)
	return b.SetCSV(raw)
}

// carryChange makes in raw the change that led from before to after.
func carryChange(raw, before, after any) any {
	if reflect.DeepEqual(before, after) {
		return raw
	}
	rawFields, _ := raw.(map[string]any)
	beforeFields, _ := before.(map[string]any)
	afterFields, _ := after.(map[string]any)
	if rawFields == nil || beforeFields == nil || afterFields == nil {
		return after
	}
	for key := range beforeFields {
		if _, kept := afterFields[key]; !kept {
			delete(rawFields, key)
		}
	}
	for key, value := range afterFields {
		if !reflect.DeepEqual(beforeFields[key], value) {
			rawFields[key] = carryChange(rawFields[key], beforeFields[key], value)
		}
	}
	return rawFields
}

// Examples returns the CSV's sample custom resources. An entry may lack any field, its kind too.
func (b *Bundle) Examples() ([]manifest.Object, error) {
	text, found := b.CSV.Annotations[ExamplesKey]
	if !found {
		text = b.CSV.Annotations["olm.examples"]
	}
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	var entries []json.RawMessage
	if err := json.Unmarshal([]byte(text), &entries); err != nil {
		return nil, fmt.Errorf("%s is not a JSON array: %w", ExamplesKey, err)
	}
	examples := make([]manifest.Object, len(entries))
	for i, entry := range entries {
		examples[i] = manifest.Object{Unstructured: &unstructured.Unstructured{}, Source: b.RawCSV.Source}
		if err := kubejson.Unmarshal(entry, &examples[i].Object); err != nil {
			return nil, fmt.Errorf("entry %d of %s is not a JSON object: %w", i+1, ExamplesKey, err)
		}
	}
	return examples, nil
}

// Images returns the related images and those of all containers, sorted, each once.
func (b *Bundle) Images() []string {
	var images []string
	for _, related := range b.CSV.Spec.RelatedImages {
		images = append(images, related.Image)
	}
	for _, deployment := range b.CSV.Spec.InstallStrategy.StrategySpec.DeploymentSpecs {
		pod := deployment.Spec.Template.Spec
		for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
			images = append(images, container.Image)
		}
	}
	slices.Sort(images)
	return slices.DeleteFunc(slices.Compact(images), func(image string) bool { return image == "" })
}

// DescribedAPI returns the API of an owned or required CRD, whose group is its name after the first dot.
func DescribedAPI(crd v1alpha1.CRDDescription) schema.GroupVersionKind {
	_, group, _ := strings.Cut(crd.Name, ".")
	return schema.GroupVersionKind{Group: group, Version: crd.Version, Kind: crd.Kind}
}

// DefinedAPIs returns an API for each version of a v1 or v1beta1 CRD, served or not.
func DefinedAPIs(crd manifest.Object) []schema.GroupVersionKind {
	group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
	var apis []schema.GroupVersionKind
	add := func(name any) {
		version, _ := name.(string)
		if api := (schema.GroupVersionKind{Group: group, Version: version, Kind: kind}); version != "" && !slices.Contains(apis, api) {
			apis = append(apis, api)
		}
	}
	spec, _ := crd.Object["spec"].(map[string]any)
	versions, _ := spec["versions"].([]any)
	for _, version := range versions {
		fields, _ := version.(map[string]any)
		add(fields["name"])
	}
	add(spec["version"])
	return apis
}

// ProvidedAPIs returns the APIs of the CRDs and API services that a CSV owns.
func ProvidedAPIs(csv *v1alpha1.ClusterServiceVersion) []schema.GroupVersionKind {
	var apis []schema.GroupVersionKind
	for _, crd := range csv.Spec.CustomResourceDefinitions.Owned {
		apis = append(apis, DescribedAPI(crd))
	}
	for _, service := range csv.Spec.APIServiceDefinitions.Owned {
		apis = append(apis, schema.GroupVersionKind{Group: service.Group, Version: service.Version, Kind: service.Kind})
	}
	return apis
}
