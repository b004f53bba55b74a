package server

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/util/keyutil"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/certs"
)

const certificateLife = 20 * 365 * 24 * time.Hour

// pki is the directory of the cluster's keys. They are made once and kept, so that copies of a kubeconfig stay good.
type pki string

// The names of the key pairs.
const (
	authorityPair      = "ca"
	servingPair        = "apiserver"
	adminPair          = "admin"
	proxyAuthorityPair = "front-proxy-ca"
	proxyClientPair    = "front-proxy-client"
)

func (p pki) cert(name string) string { return filepath.Join(string(p), name+".crt") }

func (p pki) key(name string) string { return filepath.Join(string(p), name+".key") }

func (p pki) tokenKey() string { return p.key("service-accounts") }

func (p pki) read(name string) (certs.Pair, error) {
	cert, certErr := os.ReadFile(p.cert(name))
	key, keyErr := os.ReadFile(p.key(name))
	return certs.Pair{Cert: cert, Key: key}, errors.Join(certErr, keyErr)
}

// ensure makes all the keys unless they exist.
func (p pki) ensure() error {
	if _, err := os.Stat(string(p)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return atomicfs.CreateDir(string(p), func(staging string) error { return pki(staging).generate() })
}

func (p pki) generate() error {
	var failed error
	keep := func(name string) func(certs.Pair, error) certs.Pair {
		return func(pair certs.Pair, err error) certs.Pair {
			failed = errors.Join(failed, err, os.WriteFile(p.cert(name), pair.Cert, 0o600), os.WriteFile(p.key(name), pair.Key, 0o600))
			return pair
		}
	}
	expiry := time.Now().Add(certificateLife)
	hosts := append(certs.ServiceHosts("kubernetes", "default"), "localhost", loopback)
	authority := keep(authorityPair)(certs.NewAuthority("operon", expiry))
	keep(servingPair)(authority.IssueServer(hosts, expiry))
	keep(adminPair)(authority.IssueClient("operon-admin", []string{"system:masters"}, expiry))
	proxyAuthority := keep(proxyAuthorityPair)(certs.NewAuthority("operon-front-proxy", expiry))
	keep(proxyClientPair)(proxyAuthority.IssueClient(proxyClientPair, nil, expiry))
	tokenKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	return errors.Join(failed, err, os.WriteFile(p.tokenKey(), tokenKey, 0o600))
}
