// Package cloud logs in to the registries of Amazon, Google and Azure with the identity of the manager's pod.
// A cloud is asked only for a registry that is its own.
package cloud

import (
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"k8s.io/apimachinery/pkg/util/cache"
)

const (
	// loginLifetime is well below that of any cloud's tokens.
	loginLifetime = 2 * time.Minute
	loginTimeout  = 30 * time.Second
)

// Keychains returns each cloud's credentials under the name by which the configuration turns them on.
func Keychains() map[string]authn.Keychain {
	return map[string]authn.Keychain{
		"aws":   newKeychain("Amazon ECR", amazonHosts, amazonLogin),
		"gcp":   newKeychain("Google Artifact Registry", googleHosts, googleLogin),
		"azure": newKeychain("Azure Container Registry", azureHosts, azureLogin),
	}
}

type keychain struct {
	name   string
	hosts  *regexp.Regexp
	login  func(ctx context.Context, host string) (authn.AuthConfig, error)
	logins *cache.Expiring
}

func newKeychain(name string, hosts *regexp.Regexp, login func(context.Context, string) (authn.AuthConfig, error)) keychain {
	return keychain{name, hosts, login, cache.NewExpiring()}
}

func (k keychain) Resolve(target authn.Resource) (authn.Authenticator, error) {
	return k.ResolveContext(context.Background(), target)
}

func (k keychain) ResolveContext(ctx context.Context, target authn.Resource) (authn.Authenticator, error) {
	host := target.RegistryStr()
	if !k.hosts.MatchString(host) {
		return authn.Anonymous, nil
	}
	if known, ok := k.logins.Get(host); ok {
		return known.(authn.Authenticator), nil
	}
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	config, err := k.login(ctx, host)
	if err != nil {
		// Not wrapped, or it would pass for a fault of the registry.
		return nil, fmt.Errorf("log in to %s with the manager's identity: %s", k.name, err.Error())
	}
	login := authn.FromConfig(config)
	k.logins.Set(host, login, loginLifetime)
	return login, nil
}
