package console_test

import (
	"fmt"
	"testing"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/bundle/bundletest"
)

const cacheSchema = `
type: object
properties:
  spec:
    type: object
    required: [size]
    properties:
      size: {type: integer, maximum: 5, description: How many servers to run.}
      tier: {type: string, enum: [memory, disk], description: Where entries are kept.}
      persistent: {type: boolean, default: false}
      password: {type: string}
      motd: {type: string}
      settings: {type: object, additionalProperties: {type: string}}
      ports:
        type: array
        items:
          type: object
          required: [port]
          properties: {name: {type: string}, port: {type: integer}}
  status: {type: object, x-kubernetes-preserve-unknown-fields: true}
`

// cacheBundle returns an operator whose API Cache, in the given group, has a schema, descriptors and a sample.
func cacheBundle(t testing.TB, pkg, group, version string, options ...bundletest.Option) *bundle.Bundle {
	crd := bundletest.NewCRD(group, "Cache", "v1")
	crd.Spec.Versions[0].Schema.OpenAPIV3Schema = &apiextensionsv1.JSONSchemaProps{}
	crd.Spec.Versions[0].Subresources = nil
	must(t, yaml.Unmarshal([]byte(cacheSchema), crd.Spec.Versions[0].Schema.OpenAPIV3Schema))
	return bundletest.New(t, pkg, version, append([]bundletest.Option{
		bundletest.Owns(crd),
		bundletest.Permissions(bundletest.Rule("apps", "deployments", "get", "list", "watch", "create"), bundletest.Rule("", "configmaps", "get")),
		bundletest.Annotation("categories", "Database"), bundletest.Annotation("capabilities", "Seamless Upgrades"),
		bundletest.Annotation(bundle.ExamplesKey, fmt.Sprintf(`[{"apiVersion":"%s/v1","kind":"Cache","metadata":{"name":"sessions"},"spec":{"size":1,"tier":"memory"}}]`, group)),
		bundletest.CSV(func(csv *v1alpha1.ClusterServiceVersion) {
			csv.Spec.DisplayName, csv.Spec.Provider.Name = "Cache Operator", "Example Inc."
			csv.Spec.Description = "Runs in-memory caches.\n\n## Features\n\n- Scales with `size`\n- Upgrades with no downtime"
			owned := &csv.Spec.CustomResourceDefinitions.Owned[0]
			owned.DisplayName, owned.Description = "Cache", "A pool of cache servers."
			owned.SpecDescriptors = []v1alpha1.SpecDescriptor{{Path: "size", DisplayName: "Servers"}}
			owned.StatusDescriptors = []v1alpha1.StatusDescriptor{{Path: "endpoint", DisplayName: "Endpoint"}}
		}),
	}, options...)...)
}
