package deploy

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"operon.dev/operon/internal/certs"
	"operon.dev/operon/internal/manifest"
)

const (
	certManagerGroup = "cert-manager.io"
	injectAnnotation = certManagerGroup + "/inject-ca-from"
)

// Caller is a place where the API server is told to call a Service of the manifests.
type Caller struct {
	// Object is a webhook configuration, a CRD or an APIService.
	Object manifest.Object
	// Config holds the keys "service" and "caBundle". Changing it changes Object.
	Config map[string]any
	// Service is the one that is called.
	Service manifest.Object
}

// Callers returns the manifests' admission webhooks, conversion webhooks and API services.
func (m *Manifests) Callers() (callers []Caller) {
	for _, object := range m.Objects {
		var configs []map[string]any
		switch {
		case isWebhookConfiguration(object):
			for _, webhook := range children(object.Object, "webhooks") {
				configs = append(configs, child(webhook, "clientConfig"))
			}
		case object.GetKind() == crdKind:
			configs = append(configs, conversionConfig(object.Object))
		case object.GetKind() == "APIService":
			configs = append(configs, child(object.Object, "spec"))
		}
		for _, config := range configs {
			if service, ok := m.find("Service", text(config, "service", "namespace"), text(config, "service", "name")); ok {
				callers = append(callers, Caller{Object: object, Config: config, Service: service})
			}
		}
	}
	return callers
}

// isWebhookConfiguration tells whether an object registers admission webhooks.
func isWebhookConfiguration(object manifest.Object) bool {
	return object.GetKind() == "MutatingWebhookConfiguration" || object.GetKind() == "ValidatingWebhookConfiguration"
}

func conversionConfig(crd map[string]any) map[string]any {
	return child(crd, "spec", "conversion", "webhook", "clientConfig")
}

// Certificate is a serving certificate that the manifests need and do not hold.
type Certificate struct {
	// Namespace and Secret say where pods expect it.
	Namespace, Secret string
	Hosts             []string
	// Callers have to trust it.
	Callers []Caller
}

// TakeCertificates returns the certificates that something has to make, and takes that job from cert-manager.
// An operator that makes its own, or gets them from OpenShift, needs none.
func (m *Manifests) TakeCertificates() (certificates []*Certificate) {
	need := func(namespace, secret string, hosts []string) *Certificate {
		i := slices.IndexFunc(certificates, func(c *Certificate) bool { return c.Namespace == namespace && c.Secret == secret })
		if i < 0 {
			i, certificates = len(certificates), append(certificates, &Certificate{Namespace: namespace, Secret: secret})
		}
		certificate := certificates[i]
		certificate.Hosts = slices.Compact(slices.Sorted(slices.Values(append(certificate.Hosts, hosts...))))
		return certificate
	}
	secretOf := map[string]string{}
	for _, object := range m.Objects {
		if isCertManagers(object) && object.GetKind() == "Certificate" {
			secret := text(object.Object, "spec", "secretName")
			hosts, _, _ := unstructured.NestedStringSlice(object.Object, "spec", "dnsNames")
			secretOf[object.GetNamespace()+"/"+object.GetName()] = secret
			// Scaffolds leave placeholders in certificates that they have not wired up.
			need(object.GetNamespace(), secret, slices.DeleteFunc(hosts, func(host string) bool { return strings.ContainsAny(host, "_$") }))
		}
	}
	for _, caller := range m.Callers() {
		secret := secretOf[caller.Object.GetAnnotations()[injectAnnotation]]
		if secret == "" && needsAuthority(caller) {
			secret = m.mountedSecret(caller.Service)
		}
		if secret != "" {
			namespace := caller.Service.GetNamespace()
			certificate := need(namespace, secret, certs.ServiceHosts(caller.Service.GetName(), namespace))
			certificate.Callers = append(certificate.Callers, caller)
		}
	}
	m.Keep(func(object manifest.Object) bool { return !isCertManagers(object) })
	for _, certificate := range certificates {
		for _, caller := range certificate.Callers {
			unstructured.RemoveNestedField(caller.Object.Object, "metadata", "annotations", injectAnnotation)
		}
	}
	return certificates
}

func needsAuthority(caller Caller) bool {
	// Old scaffolds hold a lone newline as a placeholder.
	bundle := text(caller.Config, "caBundle")
	return (bundle == "" || bundle == "Cg==") && caller.Config["insecureSkipTLSVerify"] != true &&
		caller.Object.GetAnnotations()["service.beta.openshift.io/inject-cabundle"] != "true"
}

// Selects tells whether a Service leads to a Deployment's pods.
func Selects(service, deployment manifest.Object) bool {
	selector, _, _ := unstructured.NestedStringMap(service.Object, "spec", "selector")
	podLabels, _, _ := unstructured.NestedStringMap(deployment.Object, "spec", "template", "metadata", "labels")
	return len(selector) > 0 && service.GetNamespace() == deployment.GetNamespace() && labels.SelectorFromSet(selector).Matches(labels.Set(podLabels))
}

// mountedSecret returns the Secret from which the pods behind a Service read their certificate, unless the manifests hold it.
// It is known by where it is mounted, so that a Secret with the user's credentials is never taken for it.
func (m *Manifests) mountedSecret(service manifest.Object) string {
	for _, workload := range m.Objects {
		if !Selects(service, workload) {
			continue
		}
		pod := child(workload.Object, "spec", "template", "spec")
		for _, volume := range children(pod, "volumes") {
			secret := text(volume, "secret", "secretName")
			if _, held := m.find("Secret", service.GetNamespace(), secret); secret != "" && !held && mountsCertificate(pod, text(volume, "name")) {
				return secret
			}
		}
	}
	return ""
}

func mountsCertificate(pod map[string]any, volume string) bool {
	for _, container := range children(pod, "containers") {
		for _, mount := range children(container, "volumeMounts") {
			at := text(mount, "mountPath")
			if mount["name"] == volume && (strings.Contains(at, "webhook") || strings.Contains(at, "apiserver.local.config")) && strings.Contains(at, "cert") {
				return true
			}
		}
	}
	return false
}

func isCertManagers(object manifest.Object) bool {
	return object.GroupVersionKind().Group == certManagerGroup
}

func (m *Manifests) usesCertManager() bool { return slices.ContainsFunc(m.Objects, isCertManagers) }
