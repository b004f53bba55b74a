package generate

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"operon.dev/operon/internal/manifest"
)

// deployment is an input Deployment and its place in the CSV.
type deployment struct {
	manifest.Object
	pod *corev1.PodTemplateSpec
}

func (d *deployment) account() string {
	return cmp.Or(d.pod.Spec.ServiceAccountName, d.pod.Spec.DeprecatedServiceAccount, "default")
}

// containers returns the init containers and containers, for editing.
func (d *deployment) containers() []*corev1.Container {
	var all []*corev1.Container
	for _, list := range [][]corev1.Container{d.pod.Spec.Containers, d.pod.Spec.InitContainers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

func (g *generator) foldDeployments() error {
	objects := g.take(isKind(appsv1.GroupName, "Deployment"))
	specs := make([]v1alpha1.StrategyDeploymentSpec, len(objects))
	for i, object := range objects {
		var typed appsv1.Deployment
		if err := g.decode(object, &typed); err != nil {
			return err
		}
		if g.deployment(typed.Name) != nil {
			return object.Errorf("a Deployment of this name is in another namespace too, but a bundle installs into one; rename either")
		}
		specs[i] = v1alpha1.StrategyDeploymentSpec{Name: typed.Name, Label: typed.Labels, Spec: typed.Spec}
		d := &deployment{object, &specs[i].Spec.Template}
		g.deployments, g.namespace = append(g.deployments, d), cmp.Or(g.namespace, typed.Namespace)
		g.watchTargetNamespaces(d)
		g.warnOfOtherNamespace(object)
		g.warnOfServiceNames(object)
		if keys := annotationKeys(object); keys != "" {
			g.warn(object, "left out its annotations (%s), as a CSV has no place for them; move those that matter to the pod template", keys)
		}
	}
	strategy := &g.csv.Spec.InstallStrategy.StrategySpec
	for _, stale := range strategy.DeploymentSpecs {
		if g.deployment(stale.Name) == nil {
			g.warn(g.base, "left out its deployment %s, as Deployments come from the manifests; add it to those", stale.Name)
		}
	}
	if len(specs) == 0 {
		g.warn(g.base, "the manifests hold no Deployment, so this bundle runs nothing; add the operator's Deployment to the input")
	}
	strategy.DeploymentSpecs = specs
	return nil
}

func (g *generator) deployment(name string) *deployment {
	for _, d := range g.deployments {
		if d.GetName() == name {
			return d
		}
	}
	return nil
}

// watchTargetNamespaces has WATCH_NAMESPACE, where it exists, follow the OperatorGroup.
func (g *generator) watchTargetNamespaces(d *deployment) {
	for _, container := range d.pod.Spec.Containers {
		for i, variable := range container.Env {
			if variable.Name != "WATCH_NAMESPACE" {
				continue
			}
			if variable.Value != "" {
				g.mention(d.Object, "WATCH_NAMESPACE is no longer %q: it follows the OperatorGroup's target namespaces", variable.Value)
			}
			container.Env[i] = corev1.EnvVar{Name: variable.Name, ValueFrom: &corev1.EnvVarSource{
				FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['olm.targetNamespaces']"},
			}}
		}
	}
}

// annotationKeys lists an object's annotations, but for those that only served the tools that built it.
func annotationKeys(object manifest.Object) string {
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(object.GetAnnotations())), func(key string) bool {
		return key == corev1.LastAppliedConfigAnnotation || strings.Contains(key, "config.kubernetes.io/")
	})
	return strings.Join(keys, ", ")
}
