package content

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	secretauth "github.com/google/go-containerregistry/pkg/authn/kubernetes"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"golang.org/x/net/http/httpproxy"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/manager/config"
)

// advice turns the image package's remedies, which name flags, into the manager's.
var advice = strings.NewReplacer(
	"pass --use-http to allow that", "list it under insecureRegistries in the manager's configuration, as --use-http does",
	"or pass --skip-tls-verify", "or add the CA to the manager's configuration",
)

// pull returns an image, with the credentials of a catalog that may be nil, and its reference by digest.
// Layers are fetched when they are read.
func (s *Store) pull(ctx context.Context, owner *v1alpha1.CatalogSource, ref string) (v1.Image, string, error) {
	settings, err := config.Load(ctx, s.options.Live, s.options.Namespace)
	if err != nil {
		return nil, "", err
	}
	keychain, unusable, err := s.keychain(ctx, settings, owner)
	if err != nil {
		return nil, "", err
	}
	img, err := image.NewClient(image.Options{
		InsecureRegistries: settings.InsecureRegistries,
		Mirrors:            settings.Mirrors,
		CAs:                []byte(settings.CertificateAuthorities),
		Keychain:           keychain,
		Proxy:              proxyFor(settings),
		CheckDial:          func(target netip.AddrPort) error { return CheckAddress(target.Addr()) },
	}).Pull(ctx, ref)
	if err != nil {
		return nil, "", errors.New(strings.Join(append([]string{advice.Replace(err.Error())}, unusable...), "; "))
	}
	if _, digest, pinned := strings.Cut(ref, "@"); pinned {
		return img, image.Repository(ref) + "@" + digest, nil
	}
	pinned, err := image.Pinned(ref, img)
	return img, pinned, err
}

// keychain tries the catalog's secrets, the global ones, the clouds and last the Docker configuration that the pod may
// mount. Like the kubelet it goes on without a secret that it cannot use; unusable says which.
func (s *Store) keychain(ctx context.Context, settings config.Config, owner *v1alpha1.CatalogSource) (_ authn.Keychain, unusable []string, _ error) {
	var keys []client.ObjectKey
	if owner != nil {
		for _, name := range owner.Spec.Secrets {
			keys = append(keys, client.ObjectKey{Namespace: owner.Namespace, Name: name})
		}
	}
	for _, name := range settings.PullSecrets {
		keys = append(keys, client.ObjectKey{Namespace: s.options.Namespace, Name: name})
	}
	var keychains []authn.Keychain
	for _, key := range slices.DeleteFunc(keys, func(key client.ObjectKey) bool { return key.Name == "" }) {
		var secret corev1.Secret
		if err := s.options.Live.Get(ctx, key, &secret); apierrors.IsNotFound(err) {
			unusable = append(unusable, fmt.Sprintf("Secret %s does not exist", key))
			continue
		} else if err != nil {
			return nil, nil, fmt.Errorf("read pull secret %s: %w", key, err)
		}
		// The parser's error could quote the secret.
		keychain, err := secretauth.NewFromPullSecrets(ctx, []corev1.Secret{secret})
		if err != nil || secret.Type != corev1.SecretTypeDockerConfigJson && secret.Type != corev1.SecretTypeDockercfg {
			unusable = append(unusable, fmt.Sprintf("Secret %s is not a valid %s", key, corev1.SecretTypeDockerConfigJson))
			continue
		}
		keychains = append(keychains, keychain)
	}
	for _, name := range settings.CloudCredentials {
		cloud, ok := s.options.Clouds[name]
		if !ok {
			return nil, nil, fmt.Errorf("cloudCredentials in the manager's configuration names %q; choose from %v", name, slices.Sorted(maps.Keys(s.options.Clouds)))
		}
		keychains = append(keychains, cloud)
	}
	return authn.NewMultiKeychain(append(keychains, authn.DefaultKeychain)...), unusable, nil
}

// proxyFor also checks addresses, since what is dialled through a proxy is only the proxy.
func proxyFor(settings config.Config) func(*http.Request) (*url.URL, error) {
	proxies := httpproxy.FromEnvironment()
	if settings.Proxy != "" {
		proxies.HTTPProxy, proxies.HTTPSProxy = settings.Proxy, settings.Proxy
	}
	proxies.NoProxy += "," + settings.NoProxy
	choose := proxies.ProxyFunc()
	return func(request *http.Request) (*url.URL, error) {
		if address, err := netip.ParseAddr(request.URL.Hostname()); err == nil {
			if err := CheckAddress(address); err != nil {
				return nil, err
			}
		}
		return choose(request.URL)
	}
}

// metadataServices are the clouds' own that are not link-local.
var metadataServices = []netip.Addr{
	netip.MustParseAddr("fd00:ec2::254"), netip.MustParseAddr("fd00:ec2::23"),
	netip.MustParseAddr("fd20:ce::254"), netip.MustParseAddr("100.100.100.200"),
}

// CheckAddress refuses the addresses at which clouds hand out credentials: whoever may write a CatalogSource must not
// reach them through the manager.
func CheckAddress(address netip.Addr) error {
	address = address.Unmap().WithZone("")
	if address.IsLinkLocalUnicast() || address.IsLinkLocalMulticast() || slices.Contains(metadataServices, address) {
		return fmt.Errorf("%s is a link-local or metadata address, which the manager never connects to", address)
	}
	return nil
}
