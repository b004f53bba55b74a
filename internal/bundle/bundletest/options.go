package bundletest

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/manifest"
)

// CSV edits the ClusterServiceVersion.
func CSV(edit func(*v1alpha1.ClusterServiceVersion)) Option {
	return func(_ testing.TB, b *bundle.Bundle) { edit(b.CSV) }
}

// Deployment edits the operator's Deployment.
func Deployment(edit func(*appsv1.DeploymentSpec)) Option {
	return func(_ testing.TB, b *bundle.Bundle) { edit(&strategy(b).DeploymentSpecs[0].Spec) }
}

// Image sets the operator's image and, if given, its command.
func Image(image string, command ...string) Option {
	return Deployment(func(spec *appsv1.DeploymentSpec) {
		container := &spec.Template.Spec.Containers[0]
		container.Image, container.Command = image, command
	})
}

// Channels sets the channels; the first is the default.
func Channels(channels ...string) Option {
	return func(_ testing.TB, b *bundle.Bundle) { b.Channels, b.DefaultChannel = channels, channels[0] }
}

// Replaces names the version, such as "1.0.0", of the same package that this one replaces.
func Replaces(version string) Option {
	return func(_ testing.TB, b *bundle.Bundle) { b.CSV.Spec.Replaces = b.Package + ".v" + version }
}

// Skips names versions of the same package that this one skips.
func Skips(versions ...string) Option {
	return func(_ testing.TB, b *bundle.Bundle) {
		for _, version := range versions {
			b.CSV.Spec.Skips = append(b.CSV.Spec.Skips, b.Package+".v"+version)
		}
	}
}

// SkipRange sets the range of versions that may upgrade straight to this one.
func SkipRange(versions string) Option { return Annotation(v1alpha1.SkipRangeAnnotationKey, versions) }

// Annotation sets an annotation of the CSV.
func Annotation(key, value string) Option {
	return func(_ testing.TB, b *bundle.Bundle) { b.CSV.Annotations[key] = value }
}

// RelatedImage lists an image that the operator uses.
func RelatedImage(name, image string) Option {
	return func(_ testing.TB, b *bundle.Bundle) {
		b.CSV.Spec.RelatedImages = append(b.CSV.Spec.RelatedImages, v1alpha1.RelatedImage{Name: name, Image: image})
	}
}

var allModes = []v1alpha1.InstallModeType{
	v1alpha1.InstallModeTypeOwnNamespace, v1alpha1.InstallModeTypeSingleNamespace,
	v1alpha1.InstallModeTypeMultiNamespace, v1alpha1.InstallModeTypeAllNamespaces,
}

// InstallModes supports only these modes.
func InstallModes(supported ...v1alpha1.InstallModeType) Option {
	return func(_ testing.TB, b *bundle.Bundle) { b.CSV.Spec.InstallModes = installModes(supported) }
}

func installModes(supported []v1alpha1.InstallModeType) []v1alpha1.InstallMode {
	var modes []v1alpha1.InstallMode
	for _, mode := range allModes {
		modes = append(modes, v1alpha1.InstallMode{Type: mode, Supported: slices.Contains(supported, mode)})
	}
	return modes
}

// CRDName returns the name that CRD gives to a kind: its lower case with an "s", then the group.
func CRDName(group, kind string) string { return plural(kind) + "." + group }

func plural(kind string) string { return strings.ToLower(kind) + "s" }

// NewCRD returns a namespaced CRD that takes any fields. It serves all the versions and stores the first.
func NewCRD(group, kind string, versions ...string) *apiextensionsv1.CustomResourceDefinition {
	crd := &apiextensionsv1.CustomResourceDefinition{
		APIVersion: apiextensionsv1.SchemeGroupVersion.String(), Kind: bundle.CRDKind,
		Name: CRDName(group, kind),
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: group,
			Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{
				Kind: kind, ListKind: kind + "List", Plural: plural(kind), Singular: strings.ToLower(kind),
			},
		},
	}
	for i, version := range versions {
		crd.Spec.Versions = append(crd.Spec.Versions, apiextensionsv1.CustomResourceDefinitionVersion{
			Name: version, Served: true, Storage: i == 0,
			Schema: &apiextensionsv1.CustomResourceValidation{
				OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
			},
		})
	}
	return crd
}

// CRD adds and owns the CRD that NewCRD returns.
func CRD(group, kind string, versions ...string) Option {
	return Owns(NewCRD(group, kind, versions...))
}

// Owns adds a CRD and owns its served versions.
func Owns(crd *apiextensionsv1.CustomResourceDefinition) Option {
	return func(t testing.TB, b *bundle.Bundle) {
		Object(crd)(t, b)
		definitions := &b.CSV.Spec.CustomResourceDefinitions
		for _, version := range crd.Spec.Versions {
			if version.Served {
				definitions.Owned = append(definitions.Owned, v1alpha1.CRDDescription{Name: crd.Name, Version: version.Name, Kind: crd.Spec.Names.Kind})
			}
		}
	}
}

// RequiresCRD lists a CRD as required in the CSV.
func RequiresCRD(group, kind, version string) Option {
	return func(_ testing.TB, b *bundle.Bundle) {
		definitions := &b.CSV.Spec.CustomResourceDefinitions
		definitions.Required = append(definitions.Required, v1alpha1.CRDDescription{Name: CRDName(group, kind), Version: version, Kind: kind})
	}
}

// RequiresPackage adds a dependency on a range of another package's versions.
func RequiresPackage(pkg, versions string) Option {
	return Dependency("olm.package", map[string]string{"packageName": pkg, "version": versions})
}

// Dependency adds an entry to dependencies.yaml.
func Dependency(kind string, value any) Option {
	return func(t testing.TB, b *bundle.Bundle) {
		b.Dependencies = append(b.Dependencies, property(t, kind, value))
	}
}

// Property adds an entry to properties.yaml.
func Property(kind string, value any) Option {
	return func(t testing.TB, b *bundle.Bundle) { b.Properties = append(b.Properties, property(t, kind, value)) }
}

func property(t testing.TB, kind string, value any) bundle.Property {
	data, err := json.Marshal(value)
	check(t, err)
	return bundle.Property{Type: kind, Value: data}
}

// Rule returns a rule for one resource.
func Rule(group, resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}

// Permissions grants the operator rules in the namespaces that it watches.
func Permissions(rules ...rbacv1.PolicyRule) Option {
	return func(_ testing.TB, b *bundle.Bundle) { grant(&strategy(b).Permissions, b, rules) }
}

// ClusterPermissions grants the operator rules in the whole cluster.
func ClusterPermissions(rules ...rbacv1.PolicyRule) Option {
	return func(_ testing.TB, b *bundle.Bundle) { grant(&strategy(b).ClusterPermissions, b, rules) }
}

func grant(permissions *[]v1alpha1.StrategyDeploymentPermissions, b *bundle.Bundle, rules []rbacv1.PolicyRule) {
	if len(*permissions) == 0 {
		*permissions = []v1alpha1.StrategyDeploymentPermissions{{ServiceAccountName: operatorName(b.Package)}}
	}
	(*permissions)[0].Rules = append((*permissions)[0].Rules, rules...)
}

// Webhook adds a webhook for a kind, served by the operator on port 9443. A conversion webhook also leaves
// AllNamespaces as the only install mode, as OLM demands.
func Webhook(webhookType v1alpha1.WebhookAdmissionType, group, kind string) Option {
	return func(t testing.TB, b *bundle.Bundle) {
		name := strings.ToLower(string(webhookType[:1]) + kind)
		webhook := v1alpha1.WebhookDescription{
			Type:                    webhookType,
			GenerateName:            name + "." + group,
			DeploymentName:          operatorName(b.Package),
			ContainerPort:           443,
			TargetPort:              new(intstr.FromInt32(9443)),
			WebhookPath:             new("/" + name),
			SideEffects:             new(admissionv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
		}
		if webhookType == v1alpha1.ConversionWebhook {
			webhook.ConversionCRDs = []string{CRDName(group, kind)}
			InstallModes(v1alpha1.InstallModeTypeAllNamespaces)(t, b)
		} else {
			webhook.FailurePolicy = new(admissionv1.Fail)
			webhook.Rules = []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
				APIGroups:  []string{group}, APIVersions: []string{"*"}, Resources: []string{plural(kind)},
			}}
		}
		b.CSV.Spec.WebhookDefinitions = append(b.CSV.Spec.WebhookDefinitions, webhook)
	}
}

// Object adds a typed object whose apiVersion and kind are set.
func Object(typed any) Option {
	return func(t testing.TB, b *bundle.Bundle) {
		object, err := manifest.From(typed)
		check(t, err)
		b.Objects = append(b.Objects, object)
	}
}

// YAML adds the objects in a YAML stream.
func YAML(text string) Option {
	return func(t testing.TB, b *bundle.Bundle) {
		objects, err := manifest.Parse("", []byte(text))
		check(t, err)
		b.Objects = append(b.Objects, objects...)
	}
}

func strategy(b *bundle.Bundle) *v1alpha1.StrategyDetailsDeployment {
	return &b.CSV.Spec.InstallStrategy.StrategySpec
}
