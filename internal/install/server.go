package install

import (
	"cmp"
	"encoding/base64"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	"operon.dev/operon/internal/certs"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/rbac"
)

// AuthorityKey is the entry of a certificate's Secret that holds the CA bundle.
const AuthorityKey = "olmCAKey"

// Certificate is what a Deployment serves with.
type Certificate struct {
	certs.Pair
	// Authority is the CA bundle, in PEM, that its callers trust.
	Authority []byte
}

// ServingDeployments returns the names of the Deployments that serve a CSV's webhooks and APIs, sorted.
func ServingDeployments(csv *v1alpha1.ClusterServiceVersion) []string {
	var names []string
	for _, webhook := range csv.Spec.WebhookDefinitions {
		names = append(names, webhook.DeploymentName)
	}
	for _, service := range csv.Spec.APIServiceDefinitions.Owned {
		names = append(names, service.DeploymentName)
	}
	return sortedSet(names)
}

// CertificateSecret returns the name of the Secret that holds a Deployment's certificate.
func CertificateSecret(deployment string) string { return serviceName(deployment) + "-cert" }

// CertificateHosts returns the names for which a Deployment's certificate must be valid.
func CertificateHosts(deployment, namespace string) []string {
	return certs.ServiceHosts(serviceName(deployment), namespace)
}

func serviceName(deployment string) string {
	return strings.ReplaceAll(deployment, ".", "-") + "-service"
}

func servicePort(containerPort int32) int32 { return cmp.Or(containerPort, 443) }

func serverObjects(csv *v1alpha1.ClusterServiceVersion, deployment v1alpha1.StrategyDeploymentSpec, certificate Certificate) []manifest.Object {
	service := &corev1.Service{Namespace: csv.Namespace, Name: serviceName(deployment.Name)}
	service.Spec.Selector = deployment.Spec.Selector.MatchLabels
	if len(service.Spec.Selector) == 0 {
		service.Spec.Selector = deployment.Spec.Template.Labels
	}
	addPort := func(containerPort int32, target *intstr.IntOrString) {
		port := servicePort(containerPort)
		if !slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == port }) {
			service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{
				Name: strconv.Itoa(int(port)), Protocol: corev1.ProtocolTCP, Port: port, TargetPort: *cmp.Or(target, new(intstr.FromInt32(port))),
			})
		}
	}
	for _, webhook := range csv.Spec.WebhookDefinitions {
		if webhook.DeploymentName == deployment.Name {
			addPort(webhook.ContainerPort, webhook.TargetPort)
		}
	}
	for _, api := range csv.Spec.APIServiceDefinitions.Owned {
		if api.DeploymentName == deployment.Name {
			addPort(api.ContainerPort, nil)
		}
	}

	secret := &corev1.Secret{
		Namespace: csv.Namespace, Name: CertificateSecret(deployment.Name),
		Annotations: map[string]string{CAHashAnnotation: Hash(certificate.Authority)},
		Type:        corev1.SecretTypeTLS,
		Data:        map[string][]byte{corev1.TLSCertKey: certificate.Cert, corev1.TLSPrivateKeyKey: certificate.Key, AuthorityKey: certificate.Authority},
	}
	read := rbac.Rule("", "secrets", "get")
	read.ResourceNames = []string{secret.Name}
	return append(BoundRole(csv, csv.Namespace, secret.Name, []rbacv1.PolicyRule{read}, accountOf(deployment)),
		madeFor(csv, ServiceKind, service), madeFor(csv, SecretKind, secret))
}

// mountCertificate puts the certificate where controller-runtime and k8s.io/apiserver look for it.
func mountCertificate(deployment *appsv1.Deployment, certificate Certificate) {
	template := &deployment.Spec.Template
	template.Annotations[CAHashAnnotation] = Hash(certificate.Authority)
	for _, place := range []struct{ volume, dir, file string }{
		{"apiservice-cert", "/apiserver.local.config/certificates", "apiserver"},
		{"webhook-cert", "/tmp/k8s-webhook-server/serving-certs", "tls"},
	} {
		volume := corev1.Volume{Name: place.volume, Secret: &corev1.SecretVolumeSource{
			SecretName: CertificateSecret(deployment.Name),
			Items:      []corev1.KeyToPath{{Key: corev1.TLSCertKey, Path: place.file + ".crt"}, {Key: corev1.TLSPrivateKeyKey, Path: place.file + ".key"}},
		}}
		template.Spec.Volumes = replaceByName(template.Spec.Volumes, []corev1.Volume{volume}, volumeName)
		for i := range template.Spec.Containers {
			mounts := &template.Spec.Containers[i].VolumeMounts
			*mounts = slices.DeleteFunc(*mounts, func(mount corev1.VolumeMount) bool { return path.Clean(mount.MountPath) == place.dir })
			*mounts = append(*mounts, corev1.VolumeMount{Name: place.volume, MountPath: place.dir})
		}
	}
}

func apiServices(csv *v1alpha1.ClusterServiceVersion, target Target) []manifest.Object {
	var objects []manifest.Object
	for _, api := range csv.GetOwnedAPIServiceDescriptions() {
		object := manifest.Object{Unstructured: &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{
			"group":                api.Group,
			"version":              api.Version,
			"groupPriorityMinimum": int64(2000),
			"versionPriority":      int64(15),
			"caBundle":             base64.StdEncoding.EncodeToString(target.Certificates[api.DeploymentName].Authority),
			"service":              map[string]any{"namespace": csv.Namespace, "name": serviceName(api.DeploymentName), "port": int64(servicePort(api.ContainerPort))},
		}}}}
		object.SetGroupVersionKind(APIServiceKind)
		object.SetName(api.GetName())
		object.SetAnnotations(withoutOwnKeys(target.Config.Annotations))
		Mark(object, CSVKind.Kind, csv)
		objects = append(objects, object)
	}
	return objects
}
