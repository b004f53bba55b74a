// Package certs makes the certificate authorities and certificates of webhooks and of the embedded cluster.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"time"
)

// clockSkew backdates certificates so that a peer whose clock lags accepts them at once.
const clockSkew = time.Hour

// Pair is a certificate and its ECDSA P-256 key, both in PEM.
type Pair struct {
	Cert, Key []byte
}

// NewAuthority returns a self-signed certificate authority.
func NewAuthority(name string, notAfter time.Time) (Pair, error) {
	return issue(nil, &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotAfter:              notAfter,
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	})
}

// IssueServer signs a serving certificate for DNS names and IP addresses.
func (authority Pair) IssueServer(hosts []string, notAfter time.Time) (Pair, error) {
	template := &x509.Certificate{NotAfter: notAfter, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return issue(&authority, template)
}

// IssueClient signs a certificate that Kubernetes reads as a user in groups.
func (authority Pair) IssueClient(user string, groups []string, notAfter time.Time) (Pair, error) {
	return issue(&authority, &x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		NotAfter:    notAfter,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

// Verify checks that the pair can serve hosts, now, to clients that trust authorityCert. It returns the certificate.
func (p Pair) Verify(authorityCert []byte, hosts []string) (*x509.Certificate, error) {
	parsed, err := tls.X509KeyPair(p.Cert, p.Key)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authorityCert)
	if _, err := parsed.Leaf.Verify(x509.VerifyOptions{Roots: roots}); err != nil {
		return nil, err
	}
	for _, host := range hosts {
		if err := parsed.Leaf.VerifyHostname(host); err != nil {
			return nil, err
		}
	}
	return parsed.Leaf, nil
}

// ServiceHosts returns the names under which a cluster reaches a Service.
func ServiceHosts(name, namespace string) []string {
	short := name + "." + namespace
	return []string{short, short + ".svc", short + ".svc.cluster.local"}
}

func issue(authority *Pair, template *x509.Certificate) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	template.NotBefore = time.Now().Add(-clockSkew)
	template.KeyUsage |= x509.KeyUsageDigitalSignature
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if authority != nil {
		if signer, err = tls.X509KeyPair(authority.Cert, authority.Key); err != nil {
			return Pair{}, fmt.Errorf("read certificate authority: %w", err)
		}
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, &key.PublicKey, signer.PrivateKey)
	if err != nil {
		return Pair{}, err
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return Pair{}, err
	}
	return Pair{
		Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}),
	}, nil
}
