// Package instance reads and writes the resources of an operator's APIs, with the user's rights.
package instance

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/console/form"
	"operon.dev/operon/internal/kube"
)

// internalAnnotation lists the CRDs that are not for people to use.
const internalAnnotation = "operators.operatorframework.io/internal-objects"

// API is one that a CSV provides.
type API struct {
	v1alpha1.CRDDescription
	Group string
	// Internal marks one that the operator uses for itself.
	Internal bool
	// Versioned marks one whose kind the CSV provides in other versions too.
	Versioned bool

	annotations map[string]string
}

// APIs returns those of a CSV, in its order.
func APIs(crds v1alpha1.CustomResourceDefinitions, services v1alpha1.APIServiceDefinitions, annotations map[string]string) (apis []API) {
	var internal []string
	_ = json.Unmarshal([]byte(annotations[internalAnnotation]), &internal)
	owned := slices.Clone(crds.Owned)
	for _, s := range services.Owned {
		owned = append(owned, v1alpha1.CRDDescription{
			Name: s.Name + "." + s.Group, Version: s.Version, Kind: s.Kind, DisplayName: s.DisplayName, Description: s.Description,
			Resources: s.Resources, SpecDescriptors: s.SpecDescriptors, StatusDescriptors: s.StatusDescriptors,
		})
	}
	for _, crd := range owned {
		apis = append(apis, API{
			CRDDescription: crd, Group: bundle.DescribedAPI(crd).Group, Internal: slices.Contains(internal, crd.Name), annotations: annotations,
			Versioned: slices.ContainsFunc(owned, func(other v1alpha1.CRDDescription) bool {
				return other.Name == crd.Name && other.Version != crd.Version
			}),
		})
	}
	return apis
}

// GVK names the API for a client.
func (a API) GVK() schema.GroupVersionKind { return bundle.DescribedAPI(a.CRDDescription) }

// ID names the API as kubectl takes it: plural.version.group.
func (a API) ID() string {
	plural, _, _ := strings.Cut(a.Name, ".")
	return plural + "." + a.Version + "." + a.Group
}

// Title names the API for people.
func (a API) Title() string { return cmp.Or(a.DisplayName, a.Kind) }

// Samples returns the CSV's examples of the API or, if it has none that can be read, an empty resource.
func (a API) Samples() (samples []map[string]any) {
	examples, _ := (&bundle.Bundle{CSV: &v1alpha1.ClusterServiceVersion{Annotations: a.annotations}}).Examples()
	for _, example := range examples {
		if example.GroupVersionKind() == a.GVK() {
			samples = append(samples, example.Object)
		}
	}
	if len(samples) > 0 {
		return samples
	}
	return []map[string]any{{
		"apiVersion": a.GVK().GroupVersion().String(), "kind": a.Kind, "metadata": map[string]any{"name": "example"}, "spec": map[string]any{},
	}}
}

// Namespaced tells whether the API's resources live in namespaces.
func (a API) Namespaced(cluster *kube.Cluster) (bool, error) {
	return cluster.IsObjectNamespaced(a.empty())
}

// Schema returns the API's schema as the cluster has it, or nil if it has none.
func (a API) Schema(ctx context.Context, cluster *kube.Cluster) (*form.Schema, error) {
	var crd apiextensionsv1.CustomResourceDefinition
	_, err := cluster.Find(ctx, client.ObjectKey{Name: a.Name}, &crd)
	if apierrors.IsForbidden(err) {
		return a.publishedSchema(ctx, cluster)
	}
	for _, version := range crd.Spec.Versions {
		if version.Name == a.Version && version.Schema != nil {
			return version.Schema.OpenAPIV3Schema, nil
		}
	}
	return nil, err
}

// publishedSchema reads the OpenAPI document, which is open to users whose roles end at their namespace.
func (a API) publishedSchema(ctx context.Context, cluster *kube.Cluster) (*form.Schema, error) {
	data, err := cluster.Core.RESTClient().Get().AbsPath("/openapi/v3/apis", a.Group, a.Version).DoRaw(ctx)
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	var document struct {
		Components struct{ Schemas map[string]*form.Schema }
	}
	err = json.Unmarshal(data, &document)
	domain := strings.Split(a.Group, ".")
	slices.Reverse(domain)
	return document.Components.Schemas[strings.Join(append(domain, a.Version, a.Kind), ".")], err
}
