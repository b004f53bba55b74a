package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"syscall"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/progress"
	"operon.dev/operon/internal/version"
)

// Options configure a [Client]. The zero value reaches registries over HTTPS with Docker's and Podman's credentials.
type Options struct {
	// Home holds the local store and Operon's own credentials. If it is zero there are neither.
	Home home.Home
	// UseHTTP allows plain HTTP to any registry. Loopback addresses never need it.
	UseHTTP bool
	// SkipTLSVerify accepts any certificate.
	SkipTLSVerify bool
	// InsecureRegistries are the HOST[:PORT]s for which both of the above hold.
	InsecureRegistries []string
	// CAs are PEM certificates to trust beside the system's.
	CAs []byte
	// Keychain, if set, is the only source of credentials.
	Keychain authn.Keychain
	// Mirrors are tried, in order, before the registry that a reference names.
	Mirrors []Mirror
	// CheckDial may refuse an address, after its name is resolved and before it is connected to.
	CheckDial func(netip.AddrPort) error
	// Proxy, if set, chooses proxies in place of HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
	Proxy func(*http.Request) (*url.URL, error)
	// Transport, if set, makes the connections in place of the TLS settings, CheckDial and Proxy.
	// Retries and the rule on plain HTTP still apply.
	Transport http.RoundTripper
	// Progress is told when the local store answers in place of a registry.
	Progress *progress.Reporter
}

// Client reaches registries and the local store. It is safe for concurrent use. It keeps connections
// between calls but no credentials or tokens, so it may live as long as the process.
type Client struct {
	options   Options
	transport http.RoundTripper
	store     store
}

// NewClient returns a client. It touches neither disk nor network.
func NewClient(options Options) *Client {
	if options.Keychain == nil {
		options.Keychain = fileKeychain{options.Home}
	}
	if options.Proxy == nil {
		options.Proxy = http.ProxyFromEnvironment
	}
	c := &Client{options: options, store: newStore(options.Home)}
	c.transport = newTransport(&c.options)
	return c
}

// Home returns the home that the client was made with.
func (c *Client) Home() home.Home { return c.options.Home }

// Pull returns the image that ref names, as [Client.Get] finds it. Of an index it takes the image for
// [DefaultPlatform], or else the first.
func (c *Client) Pull(ctx context.Context, ref string) (v1.Image, error) {
	artifact, err := c.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	img, single := artifact.(v1.Image)
	if single {
		return img, nil
	}
	if img, err = ForPlatform(artifact, DefaultPlatform()); errors.Is(err, ErrPlatform) {
		img, err = ForPlatform(artifact, v1.Platform{})
	}
	if err != nil {
		return nil, fmt.Errorf("pull %s: %w", ref, err)
	}
	return img, nil
}

// Get returns the image or index that ref names. Layers are fetched when they are read, under ctx.
//
// An image that waits in the local store comes first, unless the registry has another under the same tag
// that may be newer: that is an error. So a tag is always looked up in its registry, too.
func (c *Client) Get(ctx context.Context, ref string) (Artifact, error) {
	if artifact, err := c.waiting(ctx, ref); artifact != nil || err != nil {
		return artifact, err
	}
	return c.Fetch(ctx, ref)
}

// Fetch is [Client.Get] without the local store.
func (c *Client) Fetch(ctx context.Context, ref string) (Artifact, error) {
	return firstLocation(c, ref, func(location name.Reference) (Artifact, error) {
		descriptor, err := remote.Get(location, c.remoteOptions(ctx)...)
		if err != nil {
			return nil, err
		}
		if descriptor.MediaType.IsIndex() {
			return descriptor.ImageIndex()
		}
		return bounded(descriptor.Image())
	})
}

// Digest returns "repository@sha256:..." for what [Client.Get] would return. A ref that has a digest is not looked up.
func (c *Client) Digest(ctx context.Context, ref string) (string, error) {
	parsed, err := c.parse(ref)
	if err != nil {
		return "", err
	}
	if _, pinned := parsed.(name.Digest); pinned {
		return Repository(ref) + Suffix(parsed), nil
	}
	artifact, err := c.waiting(ctx, ref)
	if err != nil {
		return "", err
	}
	if artifact != nil {
		return Pinned(ref, artifact)
	}
	digest, err := c.Published(ctx, ref)
	if err != nil {
		return "", err
	}
	return Pin(ref, digest), nil
}

// Published asks the registry, and never the local store, for ref's digest. If it has none the error is [ErrNotFound].
func (c *Client) Published(ctx context.Context, ref string) (v1.Hash, error) {
	return firstLocation(c, ref, func(location name.Reference) (v1.Hash, error) {
		descriptor, err := remote.Head(location, c.remoteOptions(ctx)...)
		if err == nil {
			return descriptor.Digest, nil
		}
		if unreachable(err) || isBusy(statusOf(err)) {
			return v1.Hash{}, err
		}
		// The answer to HEAD has no body to give a reason in, and some registries leave the digest out of it.
		whole, err := remote.Get(location, c.remoteOptions(ctx)...)
		if err != nil {
			return v1.Hash{}, err
		}
		return whole.Digest, nil
	})
}

// Tags lists a repository's tags. One that does not exist has none.
func (c *Client) Tags(ctx context.Context, repository string) ([]string, error) {
	parsed, err := c.parse(repository)
	if err != nil {
		return nil, err
	}
	tags, err := remote.List(parsed.Context(), c.remoteOptions(ctx)...)
	if err = c.explain("list the tags of", parsed, err); errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	return tags, err
}

// Push sends a to ref, which has a tag or a's digest, and returns "repository@sha256:...".
// What the registry has already is not sent again.
func (c *Client) Push(ctx context.Context, ref string, a Artifact) (pinned string, err error) {
	parsed, err := c.parse(ref)
	if err != nil {
		return "", err
	}
	digest, err := a.Digest()
	if err != nil {
		return "", err
	}
	if err := remote.Push(parsed, a, c.remoteOptions(ctx)...); err != nil {
		return "", c.explain("push", parsed, err)
	}
	return Pin(ref, digest), c.store.notePush(parsed, digest)
}

func firstLocation[T any](c *Client, ref string, read func(name.Reference) (T, error)) (result T, err error) {
	parsed, err := c.parse(ref)
	if err != nil {
		return result, err
	}
	var failures []error
	for _, location := range locations(parsed, c.options.Mirrors) {
		if parsed, err = c.parse(location); err != nil {
			return result, err
		}
		if result, err = read(parsed); err == nil {
			return result, nil
		}
		failures = append(failures, c.explain("pull", parsed, err))
	}
	return result, errors.Join(failures...)
}

func (c *Client) parse(ref string) (name.Reference, error) {
	parsed, err := ParseReference(ref)
	if err != nil || !c.options.allowsHTTP(parsed.Context().RegistryStr()) {
		return parsed, err
	}
	return ParseReference(ref, name.Insecure)
}

func (c *Client) remoteOptions(ctx context.Context) []remote.Option {
	return []remote.Option{
		remote.WithContext(ctx),
		remote.WithTransport(c.transport),
		remote.WithAuthFromKeychain(c.options.Keychain),
		remote.WithUserAgent("operon/" + version.Operon()),
		// Our transport retries busy answers, because it heeds Retry-After. The library keeps broken
		// connections and failed uploads, but not timeouts: an unreachable registry should fail at once.
		remote.WithRetryStatusCodes([]int{}...),
		remote.WithRetryBackoff(remote.Backoff{Duration: 200 * time.Millisecond, Factor: 3, Jitter: 0.1, Steps: 3}),
		remote.WithRetryPredicate(func(err error) bool {
			if answer := (*transport.Error)(nil); errors.As(err, &answer) {
				return isBusy(answer.StatusCode) && answer.Request != nil && answer.Request.Method == http.MethodPatch
			}
			return errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) || errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET)
		}),
	}
}
