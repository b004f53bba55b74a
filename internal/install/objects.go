// Package install turns a bundle into the objects that run it, named and labelled as OLM does, and judges whether
// one bundle can safely replace another. It talks to no cluster.
package install

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/manifest"
)

// Target says where and how an operator is to run.
type Target struct {
	Namespace string
	// TargetNamespaces are those that the operator watches. None means all.
	TargetNamespaces []string
	// Group is the name of the namespace's OperatorGroup.
	Group string
	// NamespaceSelector limits admission webhooks.
	NamespaceSelector *metav1.LabelSelector
	Config            Config
	// Certificates holds one for each name in ServingDeployments. Previews leave it empty.
	Certificates map[string]Certificate
}

// Annotations returns those that tell a CSV, and through it the operator's pods, about the target.
func (t Target) Annotations() map[string]string {
	return map[string]string{
		GroupAnnotation:            t.Group,
		GroupNamespaceAnnotation:   t.Namespace,
		TargetNamespacesAnnotation: strings.Join(slices.Sorted(slices.Values(t.TargetNamespaces)), ","),
	}
}

// CheckInstallModes returns an error unless a CSV can watch the target's namespaces.
func (t Target) CheckInstallModes(csv *v1alpha1.ClusterServiceVersion) error {
	modes, err := v1alpha1.NewInstallModeSet(csv.Spec.InstallModes)
	if err != nil {
		return err
	}
	if len(t.TargetNamespaces) == 0 {
		return modes.Supports(t.Namespace, []string{metav1.NamespaceAll})
	}
	return modes.Supports(t.Namespace, t.TargetNamespaces)
}

// Objects returns what installing a bundle creates: CRDs, the CSV, the bundle's other objects, RBAC and the workload.
// Owner references are left to whoever applies them.
func Objects(b *bundle.Bundle, target Target) ([]manifest.Object, error) {
	csv := CSV(b, target)
	crds, err := CRDs(b, csv)
	if err != nil {
		return nil, err
	}
	shipped, err := Shipped(b, csv)
	if err != nil {
		return nil, err
	}
	workload, err := Workload(csv, target)
	if err != nil {
		return nil, err
	}
	var objects []manifest.Object
	for _, crd := range crds {
		objects = append(objects, Built(CRDKind, crd))
	}
	grant := GrantOf(b)
	return slices.Concat(objects, []manifest.Object{Built(CSVKind, csv)}, shipped,
		grant.Objects(csv), grant.Reach(csv, target.TargetNamespaces), workload), nil
}

// CSV returns the bundle's ClusterServiceVersion as it stands in the target.
func CSV(b *bundle.Bundle, target Target) *v1alpha1.ClusterServiceVersion {
	csv := &v1alpha1.ClusterServiceVersion{Spec: *b.CSV.Spec.DeepCopy()}
	csv.SetGroupVersionKind(CSVKind)
	for _, deployment := range csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs {
		dropRepeatedVariables(deployment.Spec.Template.Spec.InitContainers)
		dropRepeatedVariables(deployment.Spec.Template.Spec.Containers)
	}
	csv.Name, csv.Namespace = b.Name(), target.Namespace
	csv.Annotations = Merged(withoutOwnKeys(b.CSV.Annotations), target.Annotations())
	csv.Labels = Merged(withoutOwnKeys(b.CSV.Labels), CSVLabels(csv))
	if b.Package != "" {
		csv.Labels[ComponentLabel(OperatorName(b.Package, target.Namespace))] = ""
	}
	return csv
}

// dropRepeatedVariables removes those that only say again what is set. A pod may have them, but the CSV's schema has
// come to refuse them.
func dropRepeatedVariables(containers []corev1.Container) {
	for i := range containers {
		set := map[string]corev1.EnvVar{}
		containers[i].Env = slices.DeleteFunc(containers[i].Env, func(variable corev1.EnvVar) bool {
			was := set[variable.Name]
			set[variable.Name] = variable
			return reflect.DeepEqual(was, variable)
		})
	}
}

// CSVLabels returns the labels that follow from a CSV's spec.
func CSVLabels(csv *v1alpha1.ClusterServiceVersion) map[string]string {
	labels := map[string]string{ManagedLabel: "true"}
	for _, api := range describedAPIs(csv.Spec.CustomResourceDefinitions.Required, csv.Spec.APIServiceDefinitions.Required) {
		labels[APILabelPrefix+ShortHash(APIName(api))] = "required"
	}
	for _, api := range ProvidedAPIs(csv) {
		labels[APILabelPrefix+ShortHash(APIName(api))] = "provided"
	}
	return labels
}

// ProvidedAPIs returns the APIs of a CSV's own CRDs and API services.
func ProvidedAPIs(csv *v1alpha1.ClusterServiceVersion) []schema.GroupVersionKind {
	return describedAPIs(csv.Spec.CustomResourceDefinitions.Owned, csv.Spec.APIServiceDefinitions.Owned)
}

func describedAPIs(crds []v1alpha1.CRDDescription, services []v1alpha1.APIServiceDescription) []schema.GroupVersionKind {
	var apis []schema.GroupVersionKind
	for _, crd := range crds {
		apis = append(apis, bundle.DescribedAPI(crd))
	}
	for _, service := range services {
		apis = append(apis, schema.GroupVersionKind{Group: service.Group, Version: service.Version, Kind: service.Kind})
	}
	return apis
}

// Shipped returns the bundle's objects other than CRDs and the CSV, placed in the CSV's namespace and marked as its.
// Of two with the same kind and name the later one counts.
func Shipped(b *bundle.Bundle, csv *v1alpha1.ClusterServiceVersion) ([]manifest.Object, error) {
	var shipped []manifest.Object
	for _, original := range b.Objects {
		kind := original.GetKind()
		if kind == bundle.CRDKind {
			continue
		}
		if !bundle.Allowed(kind) {
			return nil, &UnsupportedError{original}
		}
		var meta struct{ Metadata metav1.ObjectMeta }
		if err := original.Decode(&meta); err != nil {
			return nil, err
		}
		object := original.Clone()
		delete(object.Object, "status")
		delete(object.Object, "metadata")
		object.SetName(meta.Metadata.Name)
		object.SetLabels(withoutOwnKeys(meta.Metadata.Labels))
		object.SetAnnotations(withoutOwnKeys(meta.Metadata.Annotations))
		if bundle.Namespaced(kind) {
			object.SetNamespace(csv.Namespace)
		}
		// OLM goes by the kind alone for those that it has types for, so bundles with no apiVersion exist.
		if object.GetAPIVersion() == "" {
			switch kind {
			case "ConfigMap", "Secret", "Service", "ServiceAccount":
				object.SetAPIVersion(corev1.SchemeGroupVersion.String())
			case "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding":
				object.SetAPIVersion(rbacv1.SchemeGroupVersion.String())
			default:
				return nil, original.Errorf("it has no apiVersion; add one")
			}
		}
		if object.GroupVersionKind().Group == rbacv1.GroupName {
			// Its earlier versions have the same fields, and OLM reads them as v1 too.
			object.SetAPIVersion(rbacv1.SchemeGroupVersion.String())
			if object.Object["aggregationRule"] != nil {
				delete(object.Object, "rules") // The cluster fills them in.
			}
		}
		Mark(object, bundle.CSVKind, csv)
		shipped = append(slices.DeleteFunc(shipped, func(o manifest.Object) bool { return o.String() == object.String() }), object)
	}
	return shipped, nil
}

// UnsupportedError is about an object of a kind that bundles may not carry.
type UnsupportedError struct{ Object manifest.Object }

func (e *UnsupportedError) Error() string {
	return e.Object.Errorf("a bundle cannot install this kind; have the operator create it, or apply it yourself").Error()
}

// withoutOwnKeys drops the labels and annotations by which the manager keeps its books, so that no bundle sets them.
func withoutOwnKeys(entries map[string]string) map[string]string {
	kept := maps.Clone(entries)
	maps.DeleteFunc(kept, func(key, _ string) bool {
		return key == CopiedFromLabel || slices.ContainsFunc(
			[]string{annotationPrefix, OwnerLabel, ComponentLabelPrefix, AlongsideAnnotationPrefix},
			func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
	return kept
}
