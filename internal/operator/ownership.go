package operator

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// These annotations name the owner of an object that cannot have a reference to it. Kubernetes does not collect such objects.
const (
	OwnerAnnotation     = "operator-sdk/primary-resource"
	OwnerKindAnnotation = "operator-sdk/primary-resource-type"
)

// Owner is a resource that makes objects.
type Owner struct {
	schema.GroupVersionKind
	types.NamespacedName
	UID types.UID
}

// OwnerOf returns a resource as an owner.
func OwnerOf(resource *unstructured.Unstructured) Owner {
	return Owner{resource.GroupVersionKind(), types.NamespacedName{Namespace: resource.GetNamespace(), Name: resource.GetName()}, resource.GetUID()}
}

func (o Owner) String() string {
	return o.Kind + " " + strings.TrimPrefix(o.NamespacedName.String(), "/")
}

// CanBeReferenced reports whether an object in namespace, or in none, may have a reference to the owner.
func (o Owner) CanBeReferenced(namespace string) bool {
	return o.Namespace == "" || o.Namespace == namespace
}

// Mark marks an object as the owner's: by reference where Kubernetes allows one, and else by annotation.
// The object's namespace must be set if it has one. References that are there stay, and so does their controller.
func (o Owner) Mark(object metav1.Object, controller bool) {
	if !o.CanBeReferenced(object.GetNamespace()) {
		o.Annotate(object)
		return
	}
	references := object.GetOwnerReferences()
	if slices.ContainsFunc(references, func(r metav1.OwnerReference) bool { return r.UID == o.UID }) {
		return
	}
	reference := metav1.OwnerReference{APIVersion: o.GroupVersion().String(), Kind: o.Kind, Name: o.Name, UID: o.UID}
	if controller && metav1.GetControllerOfNoCopy(object) == nil {
		reference.Controller, reference.BlockOwnerDeletion = new(true), new(true)
	}
	object.SetOwnerReferences(append(references, reference))
}

// Annotate marks an object as the owner's in the way that lets it outlive the owner.
func (o Owner) Annotate(object metav1.Object) {
	annotations := object.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[OwnerAnnotation], annotations[OwnerKindAnnotation] = o.Namespace+"/"+o.Name, o.GroupKind().String()
	object.SetAnnotations(annotations)
}

// Owns reports whether an object has the owner's mark.
func (o Owner) Owns(object metav1.Object) bool {
	annotated, ok := annotatedOwner(object, o.GroupKind())
	return ok && annotated == o.NamespacedName ||
		slices.ContainsFunc(object.GetOwnerReferences(), func(r metav1.OwnerReference) bool { return r.UID == o.UID })
}

func annotatedOwner(object metav1.Object, kind schema.GroupKind) (types.NamespacedName, bool) {
	annotations := object.GetAnnotations()
	namespace, name, ok := strings.Cut(annotations[OwnerAnnotation], "/")
	if !ok {
		namespace, name = "", namespace
	}
	return types.NamespacedName{Namespace: namespace, Name: name}, name != "" && annotations[OwnerKindAnnotation] == kind.String()
}

// ownersOf returns the resources of one kind that an object is marked for.
func ownersOf(object metav1.Object, kind schema.GroupKind, namespaced bool) (owners []types.NamespacedName) {
	if annotated, ok := annotatedOwner(object, kind); ok {
		owners = append(owners, annotated)
	}
	for _, reference := range object.GetOwnerReferences() {
		if schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind() == kind {
			owner := types.NamespacedName{Name: reference.Name}
			if namespaced {
				owner.Namespace = object.GetNamespace()
			}
			owners = append(owners, owner)
		}
	}
	return owners
}
