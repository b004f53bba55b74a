package descriptors

import (
	"maps"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"operon.dev/operon/internal/manifest"
)

// OwnedPath leads to the descriptions in a ClusterServiceVersion.
var OwnedPath = []string{"spec", "customresourcedefinitions", "owned"}

// Merge puts descriptions into a ClusterServiceVersion. Whatever only it has, stays.
// Where both have a field, such as displayName or specDescriptors, overwrite decides.
func Merge(csv manifest.Object, descriptions []v1alpha1.CRDDescription, overwrite bool) error {
	if len(descriptions) == 0 {
		return nil
	}
	value, _, _ := unstructured.NestedFieldNoCopy(csv.Object, OwnedPath...)
	others, _ := value.([]any)
	var owned []any
	for _, description := range descriptions {
		entry, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&description)
		if err != nil {
			return err
		}
		others = slices.DeleteFunc(others, func(other any) bool {
			written, _ := other.(map[string]any)
			if written["name"] != description.Name || written["version"] != description.Version {
				return false
			}
			if overwrite {
				entry, written = written, entry
			}
			maps.Copy(entry, written)
			return true
		})
		owned = append(owned, entry)
	}
	if parent, _, _ := unstructured.NestedFieldNoCopy(csv.Object, OwnedPath[:2]...); parent == nil {
		unstructured.RemoveNestedField(csv.Object, OwnedPath[:2]...)
	}
	if err := unstructured.SetNestedSlice(csv.Object, append(owned, others...), OwnedPath...); err != nil {
		return csv.Errorf("%w", err)
	}
	return nil
}
