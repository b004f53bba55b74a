package deploy

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/certs"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/progress"
)

const (
	// Nothing renews a certificate between deployments, so it lasts long.
	certificateDays = 3650
	renewBefore     = 365 * 24 * time.Hour
	authorityKey    = "ca.crt"
)

// Keys is the content of a certificate's Secret.
type Keys map[string][]byte

// Issue makes keys for hosts under a new authority, whose own key is thrown away.
func Issue(hosts []string) (Keys, error) {
	expiry := time.Now().AddDate(0, 0, certificateDays)
	authority, err := certs.NewAuthority("operon-webhooks", expiry)
	if err != nil {
		return nil, err
	}
	pair, err := authority.IssueServer(hosts, expiry)
	return Keys{authorityKey: authority.Cert, corev1.TLSCertKey: pair.Cert, corev1.TLSPrivateKeyKey: pair.Key}, err
}

// Authority returns the certificate by which callers trust the keys.
func (k Keys) Authority() []byte { return k[authorityKey] }

// serve tells whether the keys are good for hosts, and will be for margin.
func (k Keys) serve(hosts []string, margin time.Duration) bool {
	leaf, err := certs.Pair{Cert: k[corev1.TLSCertKey], Key: k[corev1.TLSPrivateKeyKey]}.Verify(k.Authority(), hosts)
	return err == nil && time.Until(leaf.NotAfter) > margin
}

// Trust has the API server trust an authority when it makes the call.
func (c Caller) Trust(authority []byte) {
	c.Config["caBundle"] = base64.StdEncoding.EncodeToString(authority)
}

func (c *Certificate) trust(keys Keys) {
	for _, caller := range c.Callers {
		caller.Trust(keys.Authority())
	}
}

func (c *Certificate) secret(keys Keys) manifest.Object {
	data := map[string]any{}
	for key, value := range keys {
		data[key] = base64.StdEncoding.EncodeToString(value)
	}
	secret := newObject("v1", "Secret", c.Namespace, c.Secret)
	secret.Object["type"], secret.Object["data"] = string(corev1.SecretTypeTLS), data
	return secret
}

// provideCertificates adds the Secrets that the manifests need, unless they ask cert-manager and the cluster has it.
func (m *Manifests) provideCertificates(ctx context.Context, c *kube.Cluster, report *progress.Reporter) error {
	if m.usesCertManager() {
		// A cluster that fails to answer may well have it, and its Certificates would be pruned.
		if _, err := c.RESTMapper().RESTMapping(schema.GroupKind{Group: certManagerGroup, Kind: "Certificate"}); !meta.IsNoMatchError(err) {
			return err
		}
		report.Infof("The cluster has no cert-manager, so Operon makes the certificates that the manifests ask it for.")
	}
	for _, certificate := range m.TakeCertificates() {
		var existing corev1.Secret
		key := client.ObjectKey{Namespace: certificate.Namespace, Name: certificate.Secret}
		found, err := c.Find(ctx, key, &existing)
		if err != nil {
			return err
		}
		keys := Keys(existing.Data)
		if found && existing.Annotations[projectKey] == "" {
			if !keys.serve(certificate.Hosts, 0) {
				return fmt.Errorf("the Secret %s was not made by Operon, and has no %s and certificate for %v; mend it, or delete it to have one made", key, authorityKey, certificate.Hosts)
			}
			certificate.trust(keys)
			continue
		}
		if !keys.serve(certificate.Hosts, renewBefore) {
			if keys, err = Issue(certificate.Hosts); err != nil {
				return err
			}
			// Running pods go on serving the old certificate until they see the new one.
			keys[authorityKey] = slices.Concat(keys.Authority(), existing.Data[authorityKey])
		}
		certificate.trust(keys)
		secret := certificate.secret(keys)
		secret.SetAnnotations(map[string]string{projectKey: m.Name})
		m.Objects = append(m.Objects, secret)
	}
	return nil
}
