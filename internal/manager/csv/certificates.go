package csv

import (
	"context"
	"encoding/pem"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/certs"
	"operon.dev/operon/internal/install"
)

const (
	certificateLife = 730 * 24 * time.Hour
	// renewalLead leaves time to notice a manager that is down or an operator that is paused.
	renewalLead = 30 * 24 * time.Hour
)

// observeCertificates puts a good certificate for each serving Deployment into the target, and their dates into the
// status. It reports whether it replaced one.
func (p *pass) observeCertificates(ctx context.Context) (rotated bool, err error) {
	p.target.Certificates = map[string]install.Certificate{}
	var renewal time.Time
	for _, deployment := range install.ServingDeployments(p.csv) {
		secret := &corev1.Secret{}
		key := types.NamespacedName{Namespace: p.csv.Namespace, Name: install.CertificateSecret(deployment)}
		if err := p.Direct.Get(ctx, key, secret); client.IgnoreNotFound(err) != nil {
			return false, err
		}
		stored := install.Certificate{
			Cert: secret.Data[corev1.TLSCertKey], Key: secret.Data[corev1.TLSPrivateKeyKey],
			Authority: secret.Data[install.AuthorityKey],
		}
		certificate, due, err := renew(stored, install.CertificateHosts(deployment, p.csv.Namespace), time.Now())
		if err != nil {
			return false, err
		}
		rotated = rotated || len(stored.Cert) > 0 && string(stored.Cert) != string(certificate.Cert)
		p.target.Certificates[deployment] = certificate
		if renewal.IsZero() || due.Before(renewal) {
			renewal = due
		}
	}
	status := &p.csv.Status
	if renewal.IsZero() {
		status.CertsLastUpdated, status.CertsRotateAt = nil, nil
		return false, nil
	}
	if status.CertsRotateAt == nil || !status.CertsRotateAt.Time.Equal(renewal) {
		status.CertsLastUpdated, status.CertsRotateAt = new(metav1.Now()), new(metav1.NewTime(renewal))
	}
	p.comeBackIn(time.Until(renewal) + time.Second)
	return rotated, nil
}

// renew returns the stored certificate while it is good, or else a new one, and when that is due for renewal.
// The last authority stays trusted, since pods serve with the old certificate until they are replaced.
func renew(stored install.Certificate, hosts []string, now time.Time) (install.Certificate, time.Time, error) {
	var formerAuthority []byte
	if leaf, err := stored.Verify(stored.Authority, hosts); err == nil {
		if due := leaf.NotAfter.Add(-renewalLead); now.Before(due) {
			return stored, due, nil
		}
		latest, _ := pem.Decode(stored.Authority)
		formerAuthority = pem.EncodeToMemory(latest)
	}
	expiry := now.Add(certificateLife).Truncate(time.Second)
	authority, err := certs.NewAuthority(hosts[0]+" authority "+now.UTC().Format(time.RFC3339), expiry)
	if err != nil {
		return stored, now, err
	}
	pair, err := authority.IssueServer(hosts, expiry)
	return install.Certificate{Pair: pair, Authority: append(authority.Cert, formerAuthority...)}, expiry.Add(-renewalLead), err
}
