// Package api has no generated deep-copy code: inference must not need it.
// +kubebuilder:object:generate=true
package api

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var GroupVersion = schema.GroupVersion{Group: "example.com", Version: "v1"}

// +kubebuilder:object:root=true
type Proxy struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	Spec   struct{ Group, Kind, Role string }
	Status struct{ Ready bool }
}

// +kubebuilder:resource:scope=Cluster,path=octopodes

// Octopus has a plural of its own.
type Octopus struct {
	metav1.TypeMeta
	metav1.ObjectMeta
}

type OctopusList struct {
	metav1.TypeMeta
	metav1.ListMeta
	Items []Octopus
}
