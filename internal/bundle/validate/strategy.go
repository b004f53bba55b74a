package validate

import (
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"operon.dev/operon/internal/image"
)

func (c *checker) deployments() {
	strategy := c.CSV.Spec.InstallStrategy.StrategySpec
	if len(strategy.DeploymentSpecs) == 0 {
		c.warn("deployment", c.inCSV("spec.install"), "the CSV has no deployment, so it runs nothing; add the operator's")
	}
	for i, deployment := range strategy.DeploymentSpecs {
		at := func(path string, args ...any) place {
			return c.inCSV("spec.install.spec.deployments[%d]."+path, append([]any{i}, args...)...)
		}
		pod := deployment.Spec.Template
		selector, err := metav1.LabelSelectorAsSelector(deployment.Spec.Selector)
		if err != nil || selector.Empty() || !selector.Matches(labels.Set(pod.Labels)) {
			c.fail("deployment", at("spec.selector"), "the selector of deployment %s does not match its pods, so the API server would refuse it; give both the same labels", deployment.Name)
		}
		for j, container := range pod.Spec.Containers {
			if _, err := image.ParseReference(container.Image); err != nil {
				c.warn("container-image", at("spec.template.spec.containers[%d].image", j), "%q cannot be pulled as written; write it like registry.example/name:tag", container.Image)
			}
		}
		account := pod.Spec.ServiceAccountName
		if account != "" && account != "default" && !slices.ContainsFunc(slices.Concat(strategy.Permissions, strategy.ClusterPermissions),
			func(p v1alpha1.StrategyDeploymentPermissions) bool { return p.ServiceAccountName == account }) {
			c.warn("service-account-missing", at("spec.template.spec.serviceAccountName"),
				"OLM will not create service account %s, as the CSV lists no permissions for it; add an entry for it, if need be with no rules", account)
		}
	}
}

func (c *checker) webhooks() {
	spec := c.CSV.Spec
	for i, webhook := range spec.WebhookDefinitions {
		if !slices.ContainsFunc(spec.InstallStrategy.StrategySpec.DeploymentSpecs, func(d v1alpha1.StrategyDeploymentSpec) bool {
			return d.Name == webhook.DeploymentName
		}) {
			c.warn("webhook", c.inCSV("spec.webhookdefinitions[%d].deploymentName", i),
				"webhook %s is served by %q, which is no deployment of the CSV; name the one that serves it", webhook.GenerateName, webhook.DeploymentName)
		}
		for _, name := range webhook.ConversionCRDs {
			if !slices.ContainsFunc(spec.CustomResourceDefinitions.Owned, func(crd v1alpha1.CRDDescription) bool { return crd.Name == name }) {
				c.warn("webhook", c.inCSV("spec.webhookdefinitions[%d].conversionCRDs", i), "OLM lets a webhook convert only CRDs that the CSV owns, and %s is none; own it or remove it here", name)
			}
		}
	}
}
