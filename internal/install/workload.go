package install

import (
	"fmt"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"operon.dev/operon/internal/manifest"
)

// Workload returns what runs a CSV: its Deployments and, for those that serve, Services, certificates, admission
// webhooks and API services.
func Workload(csv *v1alpha1.ClusterServiceVersion, target Target) ([]manifest.Object, error) {
	if err := CheckStrategy(csv); err != nil {
		return nil, err
	}
	if err := CheckWebhooks(csv); err != nil {
		return nil, err
	}
	var objects []manifest.Object
	serving := ServingDeployments(csv)
	for _, spec := range csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs {
		deployment := newDeployment(csv, spec, target)
		if slices.Contains(serving, spec.Name) {
			certificate := target.Certificates[spec.Name]
			objects = append(objects, serverObjects(csv, spec, certificate)...)
			mountCertificate(deployment, certificate)
		}
		target.Config.apply(deployment)
		deployment.Labels = Merged(spec.Label, map[string]string{DeploymentHashLabel: Hash(deployment.Spec)})
		objects = append(objects, madeFor(csv, DeploymentKind, deployment))
	}
	return slices.Concat(objects, admissionWebhooks(csv, target), apiServices(csv, target)), nil
}

// CheckStrategy returns an error if a CSV's install strategy cannot be followed.
func CheckStrategy(csv *v1alpha1.ClusterServiceVersion) error {
	if name := csv.Spec.InstallStrategy.StrategyName; name != v1alpha1.InstallStrategyNameDeployment {
		return fmt.Errorf("unrecognized install strategy %q; set spec.install.strategy to %q", name, v1alpha1.InstallStrategyNameDeployment)
	}
	var names []string
	for _, deployment := range csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs {
		if deployment.Spec.Selector == nil {
			return fmt.Errorf("deployment %s has no selector; add one", deployment.Name)
		}
		if slices.Contains(names, deployment.Name) {
			return fmt.Errorf("the install strategy has two deployments named %s; rename one", deployment.Name)
		}
		names = append(names, deployment.Name)
	}
	if missing := without(ServingDeployments(csv), names); len(missing) > 0 {
		return fmt.Errorf("a webhook or API service names deployment %q, which the install strategy lacks; correct its deploymentName", missing[0])
	}
	return nil
}

func newDeployment(csv *v1alpha1.ClusterServiceVersion, spec v1alpha1.StrategyDeploymentSpec, target Target) *appsv1.Deployment {
	deployment := &appsv1.Deployment{Namespace: csv.Namespace, Name: spec.Name, Spec: *spec.Spec.DeepCopy()}
	deployment.Spec.RevisionHistoryLimit = new(int32(1))

	// Operon's own annotations stay off the pods, so that pausing an operator does not restart it.
	template := &deployment.Spec.Template
	template.Annotations = Merged(template.Annotations, withoutOwnKeys(csv.Annotations), target.Annotations())
	delete(template.Annotations, corev1.LastAppliedConfigAnnotation)

	for i := range template.Spec.Containers {
		container := &template.Spec.Containers[i]
		container.Env = replaceByName(container.Env, []corev1.EnvVar{{Name: "OPERATOR_CONDITION_NAME", Value: csv.Name}}, envName)
	}
	return deployment
}
