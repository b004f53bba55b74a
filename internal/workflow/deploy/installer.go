package deploy

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/progress"
	"operon.dev/operon/internal/project"
)

// InstallerFile is where a project keeps its install.yaml.
const InstallerFile = "dist/install.yaml"

// InstallerOptions say what goes into an install.yaml.
type InstallerOptions struct {
	// Image and Namespace replace those in the manifests.
	Image, Namespace string
	// EmbedCertificates puts webhook certificates and their keys in the file, which then needs no cert-manager and must stay private.
	EmbedCertificates bool
	Progress          *progress.Reporter
}

// Installer returns all that the operator needs as one YAML stream, for kubectl apply.
func Installer(p *project.Project, o InstallerOptions) ([]byte, error) {
	m, err := loadToShip(p, o.Image)
	if err != nil {
		return nil, err
	}
	if o.Namespace != "" {
		m.MoveTo(o.Namespace)
	}
	if o.EmbedCertificates {
		for _, certificate := range m.TakeCertificates() {
			keys, err := Issue(certificate.Hosts)
			if err != nil {
				return nil, err
			}
			certificate.trust(keys)
			m.Objects = append(m.Objects, certificate.secret(keys))
			o.Progress.Warnf("the file holds the private key of Secret %s; do not publish or commit it", certificate.Secret)
		}
	} else if !m.usesCertManager() {
		m.askCertManager()
	}
	if m.usesCertManager() {
		o.Progress.Infof("The file needs cert-manager on the cluster. --embed-certificates, 'operon deploy' and 'operon generate chart' do without.")
	}
	return manifest.Marshal(m.Objects...)
}

// askCertManager is how a file that anyone may read gets certificates: a key in it would be everybody's.
func (m *Manifests) askCertManager() {
	for _, certificate := range m.TakeCertificates() {
		name := m.Name + "-" + certificate.Secret
		issuer := newObject(certManagerGroup+"/v1", "Issuer", certificate.Namespace, name)
		issuer.Object["spec"] = map[string]any{"selfSigned": map[string]any{}}
		request := newObject(certManagerGroup+"/v1", "Certificate", certificate.Namespace, name)
		request.Object["spec"] = map[string]any{"secretName": certificate.Secret, "issuerRef": map[string]any{"name": name}}
		_ = unstructured.SetNestedStringSlice(request.Object, certificate.Hosts, "spec", "dnsNames")
		m.Objects = append(m.Objects, issuer, request)
		for _, caller := range certificate.Callers {
			annotate(caller.Object, injectAnnotation, certificate.Namespace+"/"+name)
		}
	}
}

func annotate(object manifest.Object, key, value string) {
	annotations := object.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[key] = value
	object.SetAnnotations(annotations)
}
