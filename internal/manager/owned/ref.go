package owned

import (
	"slices"

	operatorsv2 "github.com/operator-framework/api/pkg/operators/v2"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manifest"
)

// ConditionKind is that of an OperatorCondition.
var ConditionKind = operatorsv2.GroupVersion.WithKind("OperatorCondition")

// Ref names an object.
type Ref struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
}

// NewRef names an object of a kind.
func NewRef(kind schema.GroupVersionKind, namespace, name string) Ref {
	return Ref{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Namespace: namespace, Name: name}
}

// Refs names each of the objects.
func Refs(objects []manifest.Object) []Ref {
	refs := make([]Ref, len(objects))
	for i, object := range objects {
		refs[i] = NewRef(object.GroupVersionKind(), object.GetNamespace(), object.GetName())
	}
	return refs
}

// GVK returns the object's kind.
func (r Ref) GVK() schema.GroupVersionKind { return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind) }

// ID names the object whatever the API version that it is read in.
func (r Ref) ID() string { return r.GVK().Group + " " + r.String() }

// In reports whether one of the references names the same object.
func (r Ref) In(refs []Ref) bool {
	return slices.ContainsFunc(refs, func(other Ref) bool { return other.Name == r.Name && other.ID() == r.ID() })
}

// Key returns the object's namespace and name.
func (r Ref) Key() types.NamespacedName {
	return types.NamespacedName{Namespace: r.Namespace, Name: r.Name}
}

func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Key().String()
}

// Metadata returns an object that holds nothing but the reference.
func (r Ref) Metadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{
		APIVersion: r.APIVersion, Kind: r.Kind,
		Namespace: r.Namespace, Name: r.Name,
	}
}

// cachedForm returns an empty object and list of the form in which a kind is cached: mostly its metadata alone.
func cachedForm(kind schema.GroupVersionKind) (client.Object, client.ObjectList) {
	switch kind {
	case install.DeploymentKind:
		return &appsv1.Deployment{}, &appsv1.DeploymentList{}
	case ConditionKind:
		return &operatorsv2.OperatorCondition{}, &operatorsv2.OperatorConditionList{}
	}
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	return NewRef(kind, "", "").Metadata(), list
}
