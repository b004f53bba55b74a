package generate

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/manifest"
)

func (g *generator) foldWebhooks() error {
	validating, err := g.admissionWebhooks("ValidatingWebhookConfiguration", v1alpha1.ValidatingAdmissionWebhook)
	if err != nil {
		return err
	}
	mutating, err := g.admissionWebhooks("MutatingWebhookConfiguration", v1alpha1.MutatingAdmissionWebhook)
	if err != nil {
		return err
	}
	conversion, err := g.conversionWebhooks()
	if err != nil {
		return err
	}
	webhooks := slices.Concat(validating, mutating, conversion)
	slices.SortStableFunc(webhooks, func(a, b v1alpha1.WebhookDescription) int { return cmp.Compare(a.GenerateName, b.GenerateName) })
	for _, stale := range g.csv.Spec.WebhookDefinitions {
		if !slices.ContainsFunc(webhooks, func(w v1alpha1.WebhookDescription) bool { return w.GenerateName == stale.GenerateName }) {
			g.warn(g.base, "left out its webhook %s, as webhooks come from the manifests; add it to those", stale.GenerateName)
		}
	}
	g.csv.Spec.WebhookDefinitions = webhooks
	return nil
}

func (g *generator) admissionWebhooks(kind string, webhookType v1alpha1.WebhookAdmissionType) ([]v1alpha1.WebhookDescription, error) {
	var descriptions []v1alpha1.WebhookDescription
	for _, object := range g.take(isKind(admissionv1.GroupName, kind)) {
		var configuration admissionv1.MutatingWebhookConfiguration // it has every field of the validating kind
		if err := g.decode(object, &configuration); err != nil {
			return nil, err
		}
		for _, webhook := range configuration.Webhooks {
			description := describe(webhook, webhookType)
			served, err := g.route(object, &description, webhook.ClientConfig.Service)
			if err != nil {
				return nil, err
			}
			if !served || slices.ContainsFunc(descriptions, func(d v1alpha1.WebhookDescription) bool { return reflect.DeepEqual(d, description) }) {
				continue
			}
			descriptions = append(descriptions, description)
			if selector := webhook.NamespaceSelector; selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) > 0 {
				g.warn(object, "left out the namespaceSelector of %s: it will be called for all the OperatorGroup's namespaces; use an objectSelector, or filter in the webhook", webhook.Name)
			}
			if len(webhook.MatchConditions) > 0 {
				g.warn(object, "left out the matchConditions of %s, as a CSV has no place for them; check them in the webhook", webhook.Name)
			}
		}
	}
	return descriptions, nil
}

func describe(webhook admissionv1.MutatingWebhook, webhookType v1alpha1.WebhookAdmissionType) v1alpha1.WebhookDescription {
	if len(webhook.AdmissionReviewVersions) == 0 {
		webhook.AdmissionReviewVersions = []string{"v1beta1"}
	}
	return v1alpha1.WebhookDescription{
		Type:                    webhookType,
		GenerateName:            webhook.Name,
		Rules:                   webhook.Rules,
		FailurePolicy:           webhook.FailurePolicy,
		MatchPolicy:             webhook.MatchPolicy,
		ObjectSelector:          webhook.ObjectSelector,
		SideEffects:             cmp.Or(webhook.SideEffects, new(admissionv1.SideEffectClassNone)),
		TimeoutSeconds:          webhook.TimeoutSeconds,
		AdmissionReviewVersions: webhook.AdmissionReviewVersions,
		ReinvocationPolicy:      webhook.ReinvocationPolicy,
	}
}

// conversionWebhooks returns one definition for the CRDs that share a Service, port and path.
func (g *generator) conversionWebhooks() ([]v1alpha1.WebhookDescription, error) {
	var descriptions []v1alpha1.WebhookDescription
	for _, crd := range g.find(apiextensionsv1.GroupName, bundle.CRDKind) {
		service, reviewVersions, err := conversionService(crd)
		if err != nil {
			return nil, err
		}
		if service == nil {
			continue
		}
		description := v1alpha1.WebhookDescription{
			Type: v1alpha1.ConversionWebhook, GenerateName: "conversion", AdmissionReviewVersions: reviewVersions,
			SideEffects: new(admissionv1.SideEffectClassNone),
		}
		served, err := g.route(crd, &description, service)
		if err != nil {
			return nil, err
		}
		if !served {
			continue
		}
		i := slices.IndexFunc(descriptions, func(d v1alpha1.WebhookDescription) bool {
			return d.DeploymentName == description.DeploymentName && d.ContainerPort == description.ContainerPort &&
				reflect.DeepEqual(d.WebhookPath, description.WebhookPath)
		})
		if i < 0 {
			i, descriptions = len(descriptions), append(descriptions, description)
		}
		descriptions[i].ConversionCRDs = append(descriptions[i].ConversionCRDs, crd.GetName())
	}
	for i := range descriptions {
		slices.Sort(descriptions[i].ConversionCRDs)
		descriptions[i].GenerateName = conversionName(descriptions[i].ConversionCRDs)
	}
	return descriptions, nil
}

func conversionName(crds []string) string {
	var name strings.Builder
	for _, crd := range crds {
		plural, _, _ := strings.Cut(crd, ".")
		name.WriteString(plural)
	}
	return "c" + name.String() + ".kb.io"
}

// conversionService returns the Service that converts a v1 or v1beta1 CRD's objects, if one does.
func conversionService(crd manifest.Object) (*admissionv1.ServiceReference, []string, error) {
	fields, _, _ := unstructured.NestedMap(crd.Object, "spec", "conversion")
	var conversion struct {
		Webhook struct {
			ClientConfig             admissionv1.WebhookClientConfig
			ConversionReviewVersions []string
		}
		WebhookClientConfig      admissionv1.WebhookClientConfig
		ConversionReviewVersions []string
	}
	if err := (manifest.Object{Unstructured: &unstructured.Unstructured{Object: fields}}).Decode(&conversion); err != nil {
		return nil, nil, crd.Errorf("spec.conversion: %w", err)
	}
	if service := conversion.WebhookClientConfig.Service; service != nil {
		return service, conversion.ConversionReviewVersions, nil
	}
	return conversion.Webhook.ClientConfig.Service, conversion.Webhook.ConversionReviewVersions, nil
}

// route points a definition at the Deployment and ports behind a Service, and reports whether the operator serves it.
func (g *generator) route(owner manifest.Object, description *v1alpha1.WebhookDescription, reference *admissionv1.ServiceReference) (bool, error) {
	if reference == nil {
		g.warn(owner, "left out webhook %s, which calls a URL; a CSV's webhooks are served by its own Deployments", description.GenerateName)
		return false, nil
	}
	var service corev1.Service
	for _, object := range g.find("", "Service") {
		if object.GetName() == reference.Name {
			if err := object.Decode(&service); err != nil {
				return false, err
			}
			break
		}
	}
	server := g.deployment(strings.TrimSuffix(reference.Name, "-service"))
	if i := slices.IndexFunc(g.deployments, func(d *deployment) bool {
		return len(service.Spec.Selector) > 0 && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(d.pod.Labels))
	}); i >= 0 {
		server = g.deployments[i]
	}
	if server == nil {
		g.warn(owner, "the CSV has no webhook %s, as no Deployment is behind Service %s; add that Service to the manifests, with a selector for the operator's pods",
			description.GenerateName, reference.Name)
		return false, nil
	}
	description.DeploymentName, description.WebhookPath = server.GetName(), reference.Path
	description.ContainerPort = *cmp.Or(reference.Port, new(int32(443)))
	for _, port := range service.Spec.Ports {
		if port.Port == description.ContainerPort && port.TargetPort != (intstr.IntOrString{}) {
			description.TargetPort = &port.TargetPort
		}
	}
	return true, nil
}
