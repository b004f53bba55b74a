package install

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/manifest"
)

// Key returns an object's namespace and name.
func Key(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// OwnerLabels returns the labels that tie an object to its owner.
func OwnerLabels(kind string, owner types.NamespacedName) map[string]string {
	return map[string]string{
		ManagedLabel: "true", OwnerKindLabel: kind, OwnerLabel: LabelValue(owner.Name), OwnerNamespaceLabel: owner.Namespace,
	}
}

// Mark labels an object as belonging to owner, whose kind is given, and to the Operators that owner belongs to.
func Mark(object metav1.Object, kind string, owner metav1.Object) {
	labels := Merged(object.GetLabels(), OwnerLabels(kind, Key(owner)))
	for _, component := range ComponentLabels(owner) {
		labels[component] = ""
	}
	object.SetLabels(labels)
	if labels[OwnerLabel] != owner.GetName() {
		object.SetAnnotations(Merged(object.GetAnnotations(), map[string]string{OwnerAnnotation: owner.GetName()}))
	}
}

// OwnerOf returns the owner of the given kind that Mark tied an object to.
func OwnerOf(object metav1.Object, kind string) (types.NamespacedName, bool) {
	labels := object.GetLabels()
	name := cmp.Or(object.GetAnnotations()[OwnerAnnotation], labels[OwnerLabel])
	return types.NamespacedName{Namespace: labels[OwnerNamespaceLabel], Name: name}, labels[OwnerKindLabel] == kind && name != ""
}

// ComponentLabels returns the keys of the labels that make an object part of an Operator, sorted.
func ComponentLabels(object metav1.Object) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(object.GetLabels())), func(key string) bool {
		return !strings.HasPrefix(key, ComponentLabelPrefix)
	})
}

// AlongsideAnnotation returns the key of the annotation by which a CRD names a CSV that came with it.
func AlongsideAnnotation(csv types.NamespacedName) string {
	return AlongsideAnnotationPrefix + ShortHash(csv.String())
}

// Alongside returns the CSVs that a CRD came with, sorted.
func Alongside(crd metav1.Object) []types.NamespacedName {
	var csvs []types.NamespacedName
	for key, value := range crd.GetAnnotations() {
		if namespace, name, ok := strings.Cut(value, "/"); ok && strings.HasPrefix(key, AlongsideAnnotationPrefix) {
			csvs = append(csvs, types.NamespacedName{Namespace: namespace, Name: name})
		}
	}
	slices.SortFunc(csvs, func(a, b types.NamespacedName) int { return cmp.Compare(a.String(), b.String()) })
	return csvs
}

// Merged returns a new map with the entries of all, later ones winning.
func Merged(all ...map[string]string) map[string]string {
	merged := map[string]string{}
	for _, entries := range all {
		maps.Copy(merged, entries)
	}
	return merged
}

// Built converts an API object of a kind that this package or the manager builds, which cannot fail.
func Built(kind schema.GroupVersionKind, typed any) manifest.Object {
	object, err := manifest.From(typed)
	if err != nil {
		panic(err)
	}
	object.SetGroupVersionKind(kind)
	return object
}

// madeFor is Built, marked as the CSV's.
func madeFor(csv *v1alpha1.ClusterServiceVersion, kind schema.GroupVersionKind, typed any) manifest.Object {
	object := Built(kind, typed)
	Mark(object, bundle.CSVKind, csv)
	return object
}
