package content

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/resolve"
)

// Source is a CatalogSource with what is known of its content.
type Source struct {
	Object *v1alpha1.CatalogSource
	// Content is nil until the catalog has been read from where Object now points.
	Content *Content
	// Err is why the latest attempt failed. Content may still be there from an earlier one.
	Err error
}

// Content is a catalog at one moment. It never changes.
type Content struct {
	*resolve.Index
	// Address says where it came from: an image by digest, a server or a ConfigMap.
	Address string
	// ConfigMap is the one that was read, if any.
	ConfigMap *v1alpha1.ConfigMapResourceReference

	// id is equal for equal content from the same place.
	id string
}

// Source returns what the store knows of a CatalogSource.
func (s *Store) Source(object *v1alpha1.CatalogSource) *Source {
	source := &Source{Object: object}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if l := s.loaded[source.Key()]; l.origin == originOf(object) {
		source.Content, source.Err = l.content, l.err
	}
	return source
}

// Key names the CatalogSource.
func (s *Source) Key() types.NamespacedName { return client.ObjectKeyFromObject(s.Object) }

// Loading reports whether the first attempt to read the catalog is still to end.
func (s *Source) Loading() bool { return s.Content == nil && s.Err == nil }

// Reference returns what plans and Subscriptions know the CatalogSource by.
func (s *Source) Reference() *corev1.ObjectReference {
	return &corev1.ObjectReference{
		APIVersion: v1alpha1.CatalogSourceCRDAPIVersion, Kind: v1alpha1.CatalogSourceKind,
		Namespace: s.Object.Namespace, Name: s.Object.Name, UID: s.Object.UID,
	}
}

// originOf changes whenever a CatalogSource comes to mean other content.
func originOf(object *v1alpha1.CatalogSource) string {
	spec := object.Spec
	return fmt.Sprintf("%q", []string{string(object.UID), string(spec.SourceType), spec.Image, spec.Address, spec.ConfigMap, catalogDir(object)})
}

func catalogDir(object *v1alpha1.CatalogSource) string {
	if pod := object.Spec.GrpcPodConfig; pod != nil && pod.ExtractContent != nil {
		return pod.ExtractContent.CatalogDir
	}
	return ""
}

// NewCatalogSource returns an empty object to read a CatalogSource into, for DecodeCatalogSource.
func NewCatalogSource() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.CatalogSourceKind))
	return object
}

// DecodeCatalogSource is the safe way to the typed object, whose own decoder panics on `updateStrategy: {}`.
func DecodeCatalogSource(raw *unstructured.Unstructured) (*v1alpha1.CatalogSource, error) {
	if poll, _, _ := unstructured.NestedFieldNoCopy(raw.Object, "spec", "updateStrategy", "registryPoll"); poll == nil {
		raw = raw.DeepCopy()
		unstructured.RemoveNestedField(raw.Object, "spec", "updateStrategy")
	}
	object := &v1alpha1.CatalogSource{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, object); err != nil {
		return nil, fmt.Errorf("CatalogSource %s/%s: %w", raw.GetNamespace(), raw.GetName(), err)
	}
	return object, nil
}

// GetCatalogSource reads one CatalogSource.
func GetCatalogSource(ctx context.Context, reader client.Reader, key types.NamespacedName) (*v1alpha1.CatalogSource, error) {
	raw := NewCatalogSource()
	if err := reader.Get(ctx, key, raw); err != nil {
		return nil, err
	}
	return DecodeCatalogSource(raw)
}

// ListCatalogSources returns the CatalogSources of a namespace, or of all, in order of namespace and name.
// It leaves out one that cannot be decoded, which must not hide the others.
func ListCatalogSources(ctx context.Context, reader client.Reader, namespace string) ([]*v1alpha1.CatalogSource, error) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.CatalogSourceKind + "List"))
	if err := reader.List(ctx, list, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("list CatalogSources: %w", err)
	}
	var objects []*v1alpha1.CatalogSource
	for i := range list.Items {
		if object, err := DecodeCatalogSource(&list.Items[i]); err == nil {
			objects = append(objects, object)
		}
	}
	slices.SortFunc(objects, func(a, b *v1alpha1.CatalogSource) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return objects, nil
}
