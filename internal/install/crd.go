package install

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"operon.dev/operon/internal/bundle"
)

// Short names for the API types.
type (
	CRD     = apiextensionsv1.CustomResourceDefinition
	CRDList = apiextensionsv1.CustomResourceDefinitionList
)

// CRDs returns the bundle's CustomResourceDefinitions as they are installed with a CSV, with the server's defaults.
// Conversion webhooks point at the operator's Service, but lack the CA bundle.
func CRDs(b *bundle.Bundle, csv *v1alpha1.ClusterServiceVersion) ([]*CRD, error) {
	var crds []*CRD
	conversions := Conversions(csv, nil)
	for _, object := range b.OfKind(bundle.CRDKind) {
		if object.GroupVersionKind() != CRDKind {
			return nil, object.Errorf("its API %s was removed in Kubernetes 1.22; use a version of the operator whose CRDs are %s",
				object.GetAPIVersion(), CRDKind.GroupVersion())
		}
		crd := &CRD{}
		if err := object.Decode(crd); err != nil {
			return nil, err
		}
		if conversion := conversions[crd.Name]; conversion != nil {
			crd.Spec.Conversion = conversion
		}
		// kubebuilder used to scaffold a line end in the place of the CA, with which a CRD no longer gets established.
		if conversion := crd.Spec.Conversion; conversion != nil && conversion.Webhook != nil && conversion.Webhook.ClientConfig != nil {
			if config := conversion.Webhook.ClientConfig; len(bytes.TrimSpace(config.CABundle)) == 0 {
				config.CABundle = nil
			}
		}
		apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(crd)
		crd.Status = apiextensionsv1.CustomResourceDefinitionStatus{}
		crd.ObjectMeta = metav1.ObjectMeta{Name: crd.Name, Labels: withoutOwnKeys(crd.Labels), Annotations: withoutOwnKeys(crd.Annotations)}

		crd.Annotations = Merged(crd.Annotations, map[string]string{HashAnnotation: Hash(crd), AlongsideAnnotation(Key(csv)): Key(csv).String()})
		if ConvertsByWebhook(crd) {
			crd.Annotations[ConversionAnnotation] = Key(csv).String()
		}
		crd.Labels = Merged(crd.Labels, map[string]string{ManagedLabel: "true"})
		for _, component := range ComponentLabels(csv) {
			crd.Labels[component] = ""
		}
		crds = append(slices.DeleteFunc(crds, func(other *CRD) bool { return other.Name == crd.Name }), crd)
	}
	return crds, nil
}

// Conversions returns the conversion setting of each CRD, by name, that a CSV converts with a webhook.
func Conversions(csv *v1alpha1.ClusterServiceVersion, certificates map[string]Certificate) map[string]*apiextensionsv1.CustomResourceConversion {
	conversions := map[string]*apiextensionsv1.CustomResourceConversion{}
	for _, webhook := range csv.Spec.WebhookDefinitions {
		if webhook.Type != v1alpha1.ConversionWebhook {
			continue
		}
		for _, name := range webhook.ConversionCRDs {
			conversions[name] = &apiextensionsv1.CustomResourceConversion{
				Strategy: apiextensionsv1.WebhookConverter,
				Webhook: &apiextensionsv1.WebhookConversion{
					ConversionReviewVersions: webhook.AdmissionReviewVersions,
					ClientConfig: &apiextensionsv1.WebhookClientConfig{
						CABundle: certificates[webhook.DeploymentName].Authority,
						Service: &apiextensionsv1.ServiceReference{
							Namespace: csv.Namespace,
							Name:      serviceName(webhook.DeploymentName),
							Path:      cmp.Or(webhook.WebhookPath, new("/")),
							Port:      new(servicePort(webhook.ContainerPort)),
						},
					},
				},
			}
		}
	}
	return conversions
}

// ConvertsByWebhook reports whether a CRD's versions are converted by a webhook.
func ConvertsByWebhook(crd *CRD) bool {
	return crd.Spec.Conversion != nil && crd.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter
}

// ConvertedBy reports whether a CRD's conversion goes to the Service that is made for a Deployment.
func ConvertedBy(crd *CRD, deployment string) bool {
	return ConvertsByWebhook(crd) && strings.HasSuffix(conversionService(crd), "/"+serviceName(deployment))
}

// Version returns a CRD's version of that name, or nil.
func Version(crd *CRD, name string) *apiextensionsv1.CustomResourceDefinitionVersion {
	for i := range crd.Spec.Versions {
		if crd.Spec.Versions[i].Name == name {
			return &crd.Spec.Versions[i]
		}
	}
	return nil
}

// Serves reports whether a CRD serves a version.
func Serves(crd *CRD, version string) bool {
	found := Version(crd, version)
	return found != nil && found.Served
}

// StorageVersion returns the version in which a CRD's resources are written.
func StorageVersion(crd *CRD) string {
	for _, version := range crd.Spec.Versions {
		if version.Storage {
			return version.Name
		}
	}
	return ""
}

// schemaOf returns the schema of a version. Where there is none, anything goes.
func schemaOf(crd *CRD, version string) *apiextensionsv1.JSONSchemaProps {
	if found := Version(crd, version); found != nil && found.Schema != nil && found.Schema.OpenAPIV3Schema != nil {
		return found.Schema.OpenAPIV3Schema
	}
	return &apiextensionsv1.JSONSchemaProps{XPreserveUnknownFields: new(true)}
}
