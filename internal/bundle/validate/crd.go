package validate

import (
	"context"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsv1beta1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1beta1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/manifest"
)

// crds puts each CRD through the API server's own validation.
func (c *checker) crds() {
	crds := c.OfKind(bundle.CRDKind)
	refusals, errs := make([]field.ErrorList, len(crds)), make([]error, len(crds))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, crd := range crds {
		group.Go(func() error {
			refusals[i], errs[i] = refusalsOf(crd)
			return nil
		})
	}
	_ = group.Wait()
	for i, crd := range crds {
		if isV1beta1(crd) {
			c.fail("crd-v1beta1", in(crd, ""), "%s is apiextensions.k8s.io/v1beta1, which Kubernetes has refused since 1.22; generate it as v1", crd)
		}
		if errs[i] != nil {
			c.findings = append(c.findings, Unreadable(crd.Source.File, errs[i])...)
		}
		for _, refusal := range refusals[i] {
			c.crdRefusal(crd, refusal)
		}
	}
}

func (c *checker) crdRefusal(crd manifest.Object, refusal *field.Error) {
	switch name := refusal.Field; {
	case name == "metadata.namespace", strings.HasPrefix(name, "status"):
	case strings.Contains(name, apiextensionsv1.KubeAPIApprovedAnnotation):
		c.fail("crd-protected-group", in(crd, ""), "%s is in a group that Kubernetes reserves; use a domain of your own, or link its approval in the annotation %s",
			crd, apiextensionsv1.KubeAPIApprovedAnnotation)
	case name == "spec.preserveUnknownFields":
		c.fail("crd-invalid", in(crd, "%s", name), "%s sets spec.preserveUnknownFields, which v1 forbids; set x-kubernetes-preserve-unknown-fields in its schema instead", crd)
	default:
		// Internally a schema that all versions share has one place.
		if rest, shared := strings.CutPrefix(name, "spec.validation."); shared {
			refusal.Field = "spec.versions[0].schema." + rest
		}
		if _, short := refusal.BadValue.(string); !short {
			refusal.BadValue = field.OmitValueType{}
		}
		c.fail("crd-invalid", in(crd, "%s", refusal.Field), "the API server would refuse %s: %v; correct that field, or the Go type that it comes from", crd, refusal)
	}
}

func isV1beta1(crd manifest.Object) bool {
	return crd.GetAPIVersion() == apiextensionsv1beta1.SchemeGroupVersion.String()
}

func refusalsOf(crd manifest.Object) (field.ErrorList, error) {
	if isV1beta1(crd) {
		crd = identityOf(crd)
	} else if crd.GetAPIVersion() != apiextensionsv1.SchemeGroupVersion.String() {
		return nil, crd.Errorf("there is no CRD of apiVersion %q; use %s", crd.GetAPIVersion(), apiextensionsv1.SchemeGroupVersion)
	}
	var typed apiextensionsv1.CustomResourceDefinition
	if err := crd.Decode(&typed); err != nil {
		return nil, err
	}
	typed.Status = apiextensionsv1.CustomResourceDefinitionStatus{}
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(&typed)
	var internal apiextensions.CustomResourceDefinition
	if err := apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(&typed, &internal, nil); err != nil {
		return nil, crd.Errorf("%w", err)
	}
	return validation.ValidateCustomResourceDefinition(context.Background(), &internal), nil
}

// identityOf returns a v1 CRD with the names of a v1beta1 one. The rest must be written anew, so is not worth checking.
func identityOf(crd manifest.Object) manifest.Object {
	spec, _ := crd.Object["spec"].(map[string]any)
	version := map[string]any{"name": "v1", "served": true, "storage": true, "schema": map[string]any{"openAPIV3Schema": map[string]any{"type": "object"}}}
	return manifest.Object{Source: crd.Source, Unstructured: &unstructured.Unstructured{Object: map[string]any{
		"kind":     bundle.CRDKind,
		"metadata": crd.Object["metadata"],
		"spec":     map[string]any{"group": spec["group"], "names": spec["names"], "scope": "Namespaced", "versions": []any{version}},
	}}}
}
