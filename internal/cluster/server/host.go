package server

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"os"

	"github.com/google/go-containerregistry/pkg/name"
	"golang.org/x/sys/unix"
	"k8s.io/client-go/rest"

	"operon.dev/operon/internal/cluster/server/node"
	"operon.dev/operon/internal/cluster/server/registry"
	"operon.dev/operon/internal/image"
)

// host gathers what the node needs to run processes.
func (s *server) host(api *rest.Config, images *registry.Registry) (*node.Host, error) {
	// The lock is free once the processes of a server that was killed have gone.
	hold, err := os.OpenFile(s.dir.PodsLock(), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(hold.Fd()), unix.LOCK_EX); err != nil {
		return nil, err
	}
	serving, err := tls.LoadX509KeyPair(s.pki.cert(servingPair), s.pki.key(servingPair))
	if err != nil {
		return nil, err
	}
	clients := x509.NewCertPool()
	clients.AppendCertsFromPEM(api.CAData)
	login := base64.StdEncoding.EncodeToString([]byte(registry.User + ":" + s.settings.PullPassword))
	dockerConfig, err := json.Marshal(map[string]any{"auths": map[string]any{s.info.Registry: map[string]string{"auth": login}}})
	return &node.Host{
		Dir:          s.dir.Path("pods"),
		Server:       api,
		DockerConfig: dockerConfig,
		Hold:         hold,
		TLS:          &tls.Config{Certificates: []tls.Certificate{serving}, ClientCAs: clients, ClientAuth: tls.RequireAndVerifyClientCert},
		Find: func(ref string) (string, image.Program, bool) {
			digest := s.digestOf(ref, images)
			program, ok := image.Built(s.Home, digest)
			return digest, program, ok
		},
	}, err
}

// digestOf resolves an image reference without the network, or returns "".
func (s *server) digestOf(ref string, images *registry.Registry) string {
	parsed, err := image.ParseReference(ref)
	if err != nil {
		return ""
	}
	if pinned, ok := parsed.(name.Digest); ok {
		return pinned.DigestStr()
	}
	if repository := parsed.Context(); repository.RegistryStr() == s.info.Registry {
		if digest := images.Digest(repository.RepositoryStr(), parsed.Identifier()); digest != "" {
			return digest
		}
	}
	digest, _ := image.Stored(s.Home, ref)
	return digest
}
