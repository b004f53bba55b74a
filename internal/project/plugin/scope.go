package plugin

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/rbac/infer"
)

// clusterKinds are the cluster-scoped kinds of Kubernetes, and of popular additions, that no pattern gives away.
var clusterKinds = strings.Fields(`Namespace Node PersistentVolume ComponentStatus CustomResourceDefinition APIService
	MutatingWebhookConfiguration ValidatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding
	MutatingAdmissionPolicy MutatingAdmissionPolicyBinding CertificateSigningRequest FlowSchema PriorityLevelConfiguration
	CSIDriver CSINode VolumeAttachment IPAddress ServiceCIDR PodSecurityPolicy ResourceSlice
	StorageClass IngressClass PriorityClass RuntimeClass DeviceClass VolumeAttributesClass VolumeSnapshotClass GatewayClass
	SecurityContextConstraints ConsoleLink ConsolePlugin OAuthClient CiliumClusterwideNetworkPolicy`)

// ClusterScoped tells, with no cluster to ask, whether a kind's objects have no namespace.
func ClusterScoped(kind string) bool {
	return slices.Contains(clusterKinds, kind) || strings.HasPrefix(kind, "Cluster") && kind != "Cluster"
}

// watchesOwnNamespace reports whether WATCH_NAMESPACE holds an operator to the namespace that it runs in.
func watchesOwnNamespace(object manifest.Object) bool {
	var deployment appsv1.Deployment
	return object.As(&deployment) == nil && slices.ContainsFunc(deployment.Spec.Template.Spec.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool {
			if v.ValueFrom != nil && v.ValueFrom.FieldRef != nil && v.ValueFrom.FieldRef.FieldPath == "metadata.namespace" {
				return v.Name == "WATCH_NAMESPACE"
			}
			return v.Name == "WATCH_NAMESPACE" && v.Value != "" && v.Value == deployment.Namespace
		})
	})
}

// confine narrows to the operator's namespace the needs that are not for a cluster-scoped kind.
func confine(needs []infer.Need, p *project.Project, plurals Plurals) {
	var wide []string
	for _, kind := range clusterKinds {
		wide = append(wide, plurals.Of(schema.GroupKind{Kind: kind}))
	}
	for _, r := range p.Resources {
		if r.API != nil && !r.API.Namespaced {
			wide = append(wide, r.ResourceName())
		}
	}
	for i, need := range needs {
		if need.Rule.NonResourceURLs == nil && !slices.ContainsFunc(need.Rule.Resources, func(resource string) bool {
			resource, _, _ = strings.Cut(resource, "/")
			return slices.Contains(wide, resource) || strings.HasPrefix(resource, "cluster") && resource != "clusters"
		}) {
			needs[i].Scope = infer.OwnNamespace
		}
	}
}
