package image

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/docker/cli/cli/config/configfile"
	"github.com/docker/cli/cli/config/types"
	"github.com/gofrs/flock"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/home"
)

// AuthFile returns the file in which Operon keeps its own logins. It has the format of Docker's config.json.
func AuthFile(h home.Home) string { return filepath.Join(h.Data, "auth.json") }

// SaveLogin stores credentials for a registry, HOST[:PORT], where only clients of this home find them.
func SaveLogin(h home.Home, registry, username, password string) error {
	return editLogins(h, registry, func(logins map[string]types.AuthConfig, key string) {
		logins[key] = types.AuthConfig{Username: username, Password: password}
	})
}

// RemoveLogin undoes [SaveLogin], and reports whether there was a login.
func RemoveLogin(h home.Home, registry string) (found bool, err error) {
	err = editLogins(h, registry, func(logins map[string]types.AuthConfig, key string) {
		_, found = logins[key]
		delete(logins, key)
	})
	return found, err
}

// Login saves credentials once the registry has accepted them.
func (c *Client) Login(ctx context.Context, host, username, password string) error {
	registry, err := parseRegistry(host)
	if err == nil && c.options.allowsHTTP(registry.RegistryStr()) {
		registry, err = parseRegistry(host, name.Insecure)
	}
	if err != nil {
		return err
	}
	err = c.authenticate(ctx, registry, &authn.Basic{Username: username, Password: password})
	if status := statusOf(err); status == http.StatusUnauthorized || status == http.StatusForbidden {
		return fmt.Errorf("log in to %s: %w%s; check the user name and the password", host, ErrDenied, reasonOf(err))
	}
	if err != nil {
		return c.explain("log in to", registry, err)
	}
	return SaveLogin(c.options.Home, host, username, password)
}

func (c *Client) authenticate(ctx context.Context, registry name.Registry, login authn.Authenticator) error {
	authenticated, err := transport.NewWithContext(ctx, registry, login, c.transport, nil)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+registry.RegistryStr()+"/v2/", nil)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Transport: authenticated}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return transport.CheckError(response, http.StatusOK)
}

func parseRegistry(host string, options ...name.Option) (name.Registry, error) {
	bare := strings.TrimSuffix(strings.TrimPrefix(host, "https://"), "/")
	registry, err := name.NewRegistry(bare, append(options, name.StrictValidation)...)
	if err != nil {
		return registry, fmt.Errorf("%q is not a registry: write HOST or HOST:PORT", withoutLogin(host))
	}
	return registry, nil
}

func editLogins(h home.Home, host string, edit func(logins map[string]types.AuthConfig, key string)) error {
	registry, err := parseRegistry(host)
	if err != nil {
		return err
	}
	if h.Data == "" {
		return errors.New("there is no home to keep the login in")
	}
	if err := os.MkdirAll(h.Data, 0o700); err != nil {
		return err
	}
	lock := flock.New(AuthFile(h) + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	file, err := readAuthFile(AuthFile(h))
	if err != nil {
		return err
	}
	edit(file.AuthConfigs, dockerKey(registry.RegistryStr()))
	return atomicfs.Write(AuthFile(h), 0o600, file.SaveToWriter)
}

// dockerKey is the name under which Docker keeps a registry's login.
func dockerKey(host string) string {
	if host == name.DefaultRegistry {
		return authn.DefaultAuthKey
	}
	return host
}

func dockerConfigDir() string {
	user, _ := os.UserHomeDir() // Without one the paths below do not exist.
	return cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join("/", user, ".docker"))
}

func podmanConfigDir() string {
	user, _ := os.UserHomeDir()
	return filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join("/", user, ".config")), "containers")
}

// fileKeychain looks through every file in turn. The library's own stops at the first that exists,
// which hides Podman's logins on a machine that has ever run Docker.
type fileKeychain struct{ home home.Home }

func (k fileKeychain) files() []string {
	var files []string
	if k.home.Data != "" {
		files = append(files, AuthFile(k.home))
	}
	if file := os.Getenv("REGISTRY_AUTH_FILE"); file != "" {
		files = append(files, file)
	}
	runtimeFile := fmt.Sprintf("/run/containers/%d/auth.json", os.Getuid())
	if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" {
		runtimeFile = filepath.Join(dir, "containers", "auth.json")
	}
	return append(files, filepath.Join(dockerConfigDir(), "config.json"), runtimeFile, filepath.Join(podmanConfigDir(), "auth.json"))
}

func (k fileKeychain) Resolve(target authn.Resource) (authn.Authenticator, error) {
	login, _, err := k.find(target)
	return login, err
}

func (k fileKeychain) find(target resource) (login authn.Authenticator, source string, err error) {
	for _, source := range k.files() {
		file, err := readAuthFile(source)
		if errors.Is(err, fs.ErrPermission) {
			continue // Another user's directory, as after su.
		}
		if err != nil {
			return nil, "", err
		}
		found, err := loginIn(file, target)
		if err != nil {
			return nil, "", fmt.Errorf("credential helper named in %s: %w", source, err)
		}
		config := authn.AuthConfig{Username: found.Username, Password: found.Password, IdentityToken: found.IdentityToken, RegistryToken: found.RegistryToken}
		if config != (authn.AuthConfig{}) {
			return authn.FromConfig(config), source, nil
		}
	}
	return authn.Anonymous, "", nil
}

// loginIn prefers the longest key, since Podman can keep a login for one namespace of a registry.
func loginIn(file *configfile.ConfigFile, target resource) (types.AuthConfig, error) {
	scope := target.String()
	if rest, hub := strings.CutPrefix(scope, name.DefaultRegistry); hub {
		scope = "docker.io" + rest
	}
	for ; scope != "."; scope = path.Dir(scope) {
		if login := file.AuthConfigs[scope]; login.Username != "" {
			return login, nil
		}
	}
	return file.GetAuthConfig(dockerKey(target.RegistryStr()))
}

func readAuthFile(name string) (*configfile.ConfigFile, error) {
	data, err := os.ReadFile(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	file := configfile.New(name)
	if err := file.LoadFromReader(bytes.NewReader(bytes.TrimPrefix(data, []byte("\ufeff")))); err != nil {
		return nil, fmt.Errorf("read the credentials in %s: %w", name, err)
	}
	return file, nil
}
