package install

import (
	"fmt"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"operon.dev/operon/internal/manifest"
)

// CheckWebhooks returns an error if a CSV has a webhook that must not be installed.
func CheckWebhooks(csv *v1alpha1.ClusterServiceVersion) error {
	var names []string
	for _, webhook := range csv.Spec.WebhookDefinitions {
		if slices.Contains(names, webhook.GenerateName) {
			return fmt.Errorf("CSV contains repeated WebhookDescription name %s; give each webhook its own generateName", webhook.GenerateName)
		}
		names = append(names, webhook.GenerateName)
		if err := checkWebhook(csv, webhook); err != nil {
			return fmt.Errorf("webhook %s: %w", webhook.GenerateName, err)
		}
	}
	return nil
}

func checkWebhook(csv *v1alpha1.ClusterServiceVersion, webhook v1alpha1.WebhookDescription) error {
	// A broken webhook on these could keep anyone from removing it.
	for _, rule := range webhook.Rules {
		switch {
		case slices.Contains(rule.APIGroups, "*"):
			return fmt.Errorf("webhook rules cannot include all groups; name the groups that it needs")
		case slices.Contains(rule.APIGroups, v1alpha1.GroupName):
			return fmt.Errorf("webhook rules cannot include the OLM group %s; remove it", v1alpha1.GroupName)
		case slices.Contains(rule.APIGroups, admissionv1.GroupName) && slices.ContainsFunc(rule.Resources, coversWebhooks):
			return fmt.Errorf("webhook rules cannot include MutatingWebhookConfiguration or ValidatingWebhookConfiguration resources; remove them")
		}
	}
	if webhook.Type != v1alpha1.ConversionWebhook {
		return nil
	}
	for _, name := range webhook.ConversionCRDs {
		if !csv.OwnsCRD(name) {
			return fmt.Errorf("csv %s does not own CRD %s, so it cannot convert it; list the CRD as owned", csv.Name, name)
		}
		if !slices.Equal(supportedModes(csv), []string{string(v1alpha1.InstallModeTypeAllNamespaces)}) {
			return fmt.Errorf("a CSV with a conversion webhook must support only the install mode AllNamespaces, as a CRD is converted for the whole cluster")
		}
	}
	return nil
}

func coversWebhooks(resource string) bool {
	return strings.HasPrefix(resource, "*") || strings.Contains(strings.ToLower(resource), "webhookconfiguration")
}

func supportedModes(csv *v1alpha1.ClusterServiceVersion) []string {
	var modes []string
	for _, mode := range csv.Spec.InstallModes {
		if mode.Supported {
			modes = append(modes, string(mode.Type))
		}
	}
	return modes
}

func admissionWebhooks(csv *v1alpha1.ClusterServiceVersion, target Target) []manifest.Object {
	var objects []manifest.Object
	for _, webhook := range csv.Spec.WebhookDefinitions {
		// The name is the same in every version, so that an upgrade changes the webhook with no gap.
		meta := metav1.ObjectMeta{
			Name:   webhook.GenerateName + "-" + cut(ShortHash(csv.Namespace+"/"+webhook.GenerateName), 10),
			Labels: map[string]string{WebhookNameLabel: LabelValue(webhook.GenerateName), WebhookHashLabel: Hash(webhook)},
		}
		webhook.ContainerPort = servicePort(webhook.ContainerPort)
		authority := target.Certificates[webhook.DeploymentName].Authority
		switch webhook.Type {
		case v1alpha1.ValidatingAdmissionWebhook:
			objects = append(objects, madeFor(csv, ValidatingWebhookKind, &admissionv1.ValidatingWebhookConfiguration{
				ObjectMeta: meta,
				Webhooks:   []admissionv1.ValidatingWebhook{webhook.GetValidatingWebhook(csv.Namespace, target.NamespaceSelector, authority)},
			}))
		case v1alpha1.MutatingAdmissionWebhook:
			objects = append(objects, madeFor(csv, MutatingWebhookKind, &admissionv1.MutatingWebhookConfiguration{
				ObjectMeta: meta,
				Webhooks:   []admissionv1.MutatingWebhook{webhook.GetMutatingWebhook(csv.Namespace, target.NamespaceSelector, authority)},
			}))
		}
	}
	return objects
}
