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

// Merge puts descriptions into a ClusterServiceVersion. Whatever only it has stays, in its place.
// Where both have a field, such as displayName or specDescriptors, overwrite decides.
func Merge(csv manifest.Object, descriptions []v1alpha1.CRDDescription, overwrite bool) error {
	if len(descriptions) == 0 {
		return nil
	}
	value, _, _ := unstructured.NestedFieldNoCopy(csv.Object, OwnedPath...)
	entries, _ := value.([]any)
	described := map[int]bool{}
	var owned []any
	for _, description := range descriptions {
		entry, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&description)
		if err != nil {
			return err
		}
		for i, other := range entries {
			written, _ := other.(map[string]any)
			if written["name"] != description.Name || written["version"] != description.Version {
				continue
			}
			if overwrite {
				entry, written = written, entry
			}
			maps.Copy(entry, written)
			described[i] = true
		}
		owned = append(owned, entry)
	}
	for i, other := range entries {
		if !described[i] {
			owned = slices.Insert(owned, min(i, len(owned)), other)
		}
	}
	if parent, _, _ := unstructured.NestedFieldNoCopy(csv.Object, OwnedPath[:2]...); parent == nil {
		unstructured.RemoveNestedField(csv.Object, OwnedPath[:2]...)
	}
	if err := unstructured.SetNestedSlice(csv.Object, owned, OwnedPath...); err != nil {
		return csv.Errorf("%w", err)
	}
	return nil
}
