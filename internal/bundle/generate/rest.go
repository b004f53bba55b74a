package generate

import (
	"encoding/json"
	"path"
	"regexp"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/manifest"
)

func (g *generator) takeScorecard(b *bundle.Bundle) error {
	configs := g.take(bundle.IsScorecardConfig)
	if len(configs) == 0 {
		return nil
	}
	if len(configs) > 1 {
		return configs[1].Errorf("a bundle has one scorecard configuration, and %s is one too; merge them", configs[0].Source)
	}
	data, err := manifest.Marshal(configs[0])
	b.SetExtra(path.Join(b.TestsDir(), "config.yaml"), data)
	return err
}

// leaveOutOtherKinds names each object that a bundle cannot carry, with what becomes of its job.
func (g *generator) leaveOutOtherKinds() error {
	for _, object := range g.take(func(o manifest.Object) bool { return !bundle.Allowed(o.GetKind()) }) {
		api := object.GroupVersionKind()
		switch {
		case api.Kind == "Namespace" && (g.namespace == "" || g.namespace == object.GetName()):
			g.mention(object, "left out, as whoever installs the operator chooses its namespace")
		case api.Group == "cert-manager.io" && api.Kind == "Certificate":
			g.leaveOutCertificate(object)
		case api.Group == "cert-manager.io" && len(g.csv.Spec.WebhookDefinitions) > 0:
			g.mention(object, "left out, as a bundle cannot carry this kind; OLM issues the webhooks' certificates itself")
		case api.Kind == "APIService":
			g.warn(object, "left out, as a bundle cannot carry this kind; describe it under spec.apiservicedefinitions.owned in the base CSV")
		case g.ownsGroup(api.Group):
			g.warn(object, "left out, as no CRD in the manifests serves %s %s; correct the sample's apiVersion and kind", object.GetAPIVersion(), api.Kind)
		default:
			g.warn(object, "left out, as a bundle cannot carry this kind; have the operator create it")
		}
	}
	return nil
}

func (g *generator) ownsGroup(group string) bool {
	return slices.ContainsFunc(g.csv.Spec.CustomResourceDefinitions.Owned, func(crd v1alpha1.CRDDescription) bool {
		return bundle.DescribedAPI(crd).Group == group
	})
}

// webhookCertDir is where OLM mounts the certificate that it issues, in place of any other mount.
const webhookCertDir = "/tmp/k8s-webhook-server/serving-certs"

func (g *generator) leaveOutCertificate(certificate manifest.Object) {
	secret, _, _ := unstructured.NestedString(certificate.Object, "spec", "secretName")
	replaced := false
	for _, d := range g.deployments {
		servesWebhooks := slices.ContainsFunc(g.csv.Spec.WebhookDefinitions, func(w v1alpha1.WebhookDescription) bool {
			return w.DeploymentName == d.GetName()
		})
		replaced = replaced || servesWebhooks
		for _, dir := range secretMounts(d, secret) {
			if !servesWebhooks || path.Clean(dir) != webhookCertDir {
				g.warn(certificate, "left out, as a bundle cannot carry this kind, but %s cannot start without its Secret %s at %s; "+
					"make that volume optional, or use the webhook certificate that OLM mounts at %s", d.Object, secret, dir, webhookCertDir)
				return
			}
		}
	}
	if replaced {
		g.mention(certificate, "left out, as a bundle cannot carry this kind; OLM issues the webhooks' certificates itself")
	} else {
		g.warn(certificate, "left out, as a bundle cannot carry this kind; have the operator create it")
	}
}

// secretMounts returns the directories at which a Deployment needs a Secret.
func secretMounts(d *deployment, secret string) (dirs []string) {
	for _, container := range d.containers() {
		for _, mount := range container.VolumeMounts {
			if slices.ContainsFunc(d.pod.Spec.Volumes, func(v corev1.Volume) bool {
				return v.Name == mount.Name && v.Secret != nil && v.Secret.SecretName == secret && (v.Secret.Optional == nil || !*v.Secret.Optional)
			}) {
				dirs = append(dirs, mount.MountPath)
			}
		}
	}
	return dirs
}

// detachFromNamespace frees the objects that are shipped as files of the namespace that they were built for.
func (g *generator) detachFromNamespace() error {
	seen := map[identity]manifest.Object{}
	for _, object := range g.rest {
		g.warnOfOtherNamespace(object)
		if object.GetKind() != bundle.CRDKind {
			g.warnOfServiceNames(object)
		}
		object.SetNamespace("")
		if first, twice := seen[identify(object)]; twice {
			return object.Errorf("a bundle installs into one namespace, where this would overwrite the one at %s; rename either", first.Source)
		}
		seen[identify(object)] = object
	}
	return nil
}

// scaffoldNamespace is what kubebuilder's scaffold writes for "the operator's".
const scaffoldNamespace = "system"

func (g *generator) warnOfOtherNamespace(object manifest.Object) {
	namespaced := bundle.Namespaced(object.GetKind()) || object.GetKind() == "Deployment"
	if namespace := object.GetNamespace(); namespaced && namespace != "" && namespace != scaffoldNamespace && g.namespace != "" && namespace != g.namespace {
		g.warn(object, "it will apply in the operator's namespace and not in %s, as a bundle installs into one; if it must be there, have the operator create it", namespace)
	}
}

// warnOfServiceNames finds host names that hold only in the namespace that the manifests were built for.
func (g *generator) warnOfServiceNames(object manifest.Object) {
	if g.namespace == "" {
		return
	}
	text, _ := json.Marshal(object.Object)
	if host := regexp.MustCompile(`[a-z0-9-]+\.` + regexp.QuoteMeta(g.namespace) + `\.svc\b`).Find(text); host != nil {
		g.warn(object, "it names %s, which exists only if the operator is installed in namespace %s; use the Service's short name", host, g.namespace)
	}
}
