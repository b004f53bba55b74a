package install

import (
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Converter converts resources to a version of their CRD, as its conversion webhook does.
type Converter func(resources []*unstructured.Unstructured, version string) ([]*unstructured.Unstructured, error)

// RoundTrip returns, by resource, the fields that would be gone or different if resources that were read in the version
// from were stored in the version to, and then read as before.
func RoundTrip(crd *CRD, resources []*unstructured.Unstructured, from, to string, convert Converter) (map[string][]string, error) {
	back := resources
	for _, version := range []string{to, from} {
		var err error
		if back, err = convert(back, version); err != nil {
			return nil, err
		}
		if len(back) != len(resources) {
			return nil, fmt.Errorf("the conversion webhook returned %d of %d resources", len(back), len(resources))
		}
		for _, resource := range back {
			coerce(resource.Object, nil, schemaOf(crd, version), "")
		}
	}
	lost := map[string][]string{}
	for i, resource := range resources {
		for _, name := range without(sortedKeys(resource.Object), []string{"apiVersion", "kind", "metadata"}) {
			if paths := changed(resource.Object[name], back[i].Object[name], name); len(paths) > 0 {
				lost[resourceSubject(resource)] = append(lost[resourceSubject(resource)], paths...)
			}
		}
	}
	return lost, nil
}

// changed returns the paths at which after lacks or alters what before holds. Webhooks leave out zero values freely.
func changed(before, after any, path string) (paths []string) {
	switch before := before.(type) {
	case nil:
	case map[string]any:
		fields, _ := after.(map[string]any)
		for _, name := range sortedKeys(before) {
			paths = append(paths, changed(before[name], fields[name], path+"."+name)...)
		}
	case []any:
		items, _ := after.([]any)
		if len(items) != len(before) {
			return []string{path}
		}
		for i := range before {
			paths = append(paths, changed(before[i], items[i], fmt.Sprintf("%s[%d]", path, i))...)
		}
	default:
		if before != after && (after != nil || !reflect.ValueOf(before).IsZero()) {
			return []string{path}
		}
	}
	return paths
}
