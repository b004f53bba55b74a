package helm

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/helmpath"
	"k8s.io/client-go/transport"

	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/manifest"
)

const (
	chartLayer = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	// maxDownload bounds an index or an archive, and maxNesting the dependencies of dependencies.
	maxDownload = 128 << 20
	maxNesting  = 16
)

// reference names a chart as Helm's commands do.
type reference struct{ name, repository, version string }

// private matches where a URL may carry a credential: before its host, and in its query.
var private = regexp.MustCompile(`(://).*@([^@/]*/)|\?.*`)

// shown returns an address as messages may have it.
func shown(location string) string { return private.ReplaceAllString(location, "$1$2") }

type fetcher struct{ registries *image.Client }

// chart returns a chart with all its dependencies.
func (f fetcher) chart(ctx context.Context, ref reference, depth int) (*chart.Chart, error) {
	c, local, err := f.fetch(ctx, ref)
	if err != nil {
		return nil, fmt.Errorf("chart %s: %w", shown(ref.name), err)
	}
	var added []*archive.BufferedFile
	var done []string
	for _, wanted := range missingDependencies(c) {
		if slices.Contains(done, wanted.Name) {
			continue
		}
		from := reference{wanted.Name, wanted.Repository, wanted.Version}
		if c.Lock != nil {
			if i := slices.IndexFunc(c.Lock.Dependencies, func(d *chart.Dependency) bool { return d.Name == wanted.Name }); i >= 0 {
				from.version = c.Lock.Dependencies[i].Version
			}
		}
		// Only a chart on this machine may name files on it.
		if dir, isFile := strings.CutPrefix(from.repository, "file://"); from.repository == "" || isFile && !local || depth == maxNesting {
			return nil, fmt.Errorf("chart %s: its dependency %s is not in charts/, and cannot be fetched", shown(ref.name), wanted.Name)
		} else if isFile {
			if from = (reference{name: dir}); !filepath.IsAbs(dir) {
				from.name = filepath.Join(ref.name, dir)
			}
		}
		sub, err := f.chart(ctx, from, depth+1)
		if err != nil {
			return nil, fmt.Errorf("a dependency of %s: %w", c.Name(), err)
		}
		for _, file := range sub.Raw {
			added = append(added, &archive.BufferedFile{Name: path.Join("charts", wanted.Name, file.Name), Data: file.Data})
		}
		done = append(done, wanted.Name)
	}
	if added == nil {
		return c, nil
	}
	return withFiles(c, added)
}

func (f fetcher) fetch(ctx context.Context, ref reference) (_ *chart.Chart, local bool, err error) {
	var data []byte
	_, notLocal := os.Stat(ref.name)
	switch address := cmp.Or(ref.repository, ref.name) + "/"; {
	case strings.HasPrefix(address, "oci://") && strings.Contains(strings.Split(address, "/")[2], "@"):
		err = errors.New("a registry's address cannot hold a password; use `operon login`")
	case strings.HasPrefix(ref.repository, "oci://"):
		data, err = f.fromRegistry(ctx, strings.TrimSuffix(ref.repository, "/")+"/"+ref.name, ref.version)
	case ref.repository != "":
		data, err = fromRepository(ctx, ref)
	case strings.HasPrefix(ref.name, "oci://"):
		data, err = f.fromRegistry(ctx, ref.name, ref.version)
	case strings.HasPrefix(ref.name, "http://") || strings.HasPrefix(ref.name, "https://"):
		data, err = repository{}.get(ctx, ref.name)
	case notLocal == nil:
		local = true
	case filepath.IsAbs(ref.name) || strings.HasPrefix(ref.name, ".") || strings.Count(ref.name, "/") != 1:
		err = errors.New("there is no such file or directory; for a chart of a repository add --helm-chart-repo URL")
	default:
		alias, name, _ := strings.Cut(ref.name, "/")
		data, err = fromRepository(ctx, reference{name, "@" + alias, ref.version})
	}
	if err != nil {
		return nil, false, err
	}
	var c *chart.Chart
	if local {
		c, err = loader.Load(ref.name)
	} else {
		c, err = loader.LoadArchive(bytes.NewReader(data))
	}
	if err == nil && ref.version != "" {
		_, err = newest([]string{c.Metadata.Version}, ref.version)
	}
	return c, local, err
}

// newest returns the index of the highest version that is in a range. With no range that is no pre-release.
func newest(versions []string, wanted string) (int, error) {
	if i := slices.Index(versions, wanted); i >= 0 {
		return i, nil
	}
	constraint, err := semver.NewConstraint(cmp.Or(wanted, "*"))
	if err != nil {
		return 0, fmt.Errorf("%q is not a version or a range of them", wanted)
	}
	var best *semver.Version
	for _, text := range versions {
		if v, err := semver.NewVersion(text); err == nil && constraint.Check(v) && (best == nil || v.GreaterThan(best)) {
			best = v
		}
	}
	if best == nil {
		return 0, fmt.Errorf("no version matches %s; there is %.200s", constraint, strings.Join(versions, ", "))
	}
	return slices.Index(versions, best.Original()), nil
}

func (f fetcher) fromRegistry(ctx context.Context, ref, version string) ([]byte, error) {
	// A tag cannot hold the plus of a version, so Helm writes an underscore.
	if ref = strings.TrimPrefix(ref, "oci://"); !strings.ContainsAny(path.Base(ref), ":@") {
		if _, err := semver.StrictNewVersion(version); err != nil {
			tags, err := f.registries.Tags(ctx, ref)
			if err != nil {
				return nil, err
			}
			for i := range tags {
				tags[i] = strings.ReplaceAll(tags[i], "_", "+")
			}
			i, err := newest(tags, version)
			if err != nil {
				return nil, err
			}
			version = tags[i]
		}
		ref += ":" + strings.ReplaceAll(version, "+", "_")
	}
	artifact, err := f.registries.Fetch(ctx, ref)
	if err != nil {
		return nil, err
	}
	images, err := image.Images(artifact)
	if err != nil {
		return nil, err
	}
	for _, img := range images {
		listed, err := img.Manifest()
		if err != nil {
			return nil, err
		}
		for _, described := range listed.Layers {
			if described.MediaType != chartLayer {
				continue
			}
			layer, err := img.LayerByDigest(described.Digest)
			if err != nil {
				return nil, err
			}
			content, err := layer.Compressed()
			if err != nil {
				return nil, err
			}
			return readAll(content)
		}
	}
	return nil, fmt.Errorf("%s is not a Helm chart", ref)
}

func readAll(body io.ReadCloser) ([]byte, error) {
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, maxDownload+1))
	if len(data) > maxDownload {
		return nil, fmt.Errorf("it is larger than %d MiB", maxDownload>>20)
	}
	return data, err
}

// repository is an entry of the file that `helm repo add` keeps.
type repository struct {
	Name, URL, Username, Password string
	CAFile, CertFile, KeyFile     string
}

func findRepository(location string) (repository, error) {
	var known struct{ Repositories []repository }
	file := cmp.Or(os.Getenv("HELM_REPOSITORY_CONFIG"), helmpath.ConfigPath("repositories.yaml"))
	data, err := os.ReadFile(file)
	if err == nil {
		err = manifest.Unmarshal(file, data, &known)
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return repository{}, err
	}
	alias := strings.TrimPrefix(strings.TrimPrefix(location, "@"), "alias:")
	for _, r := range known.Repositories {
		if r.Name == alias || strings.TrimSuffix(r.URL, "/") == strings.TrimSuffix(location, "/") {
			return r, nil
		}
	}
	if alias != location {
		return repository{}, fmt.Errorf("there is no such file, and Helm knows no repository %q; add it with `helm repo add`, or give --helm-chart-repo URL", alias)
	}
	return repository{URL: location}, nil
}

func fromRepository(ctx context.Context, ref reference) ([]byte, error) {
	r, err := findRepository(ref.repository)
	if err != nil {
		return nil, err
	}
	base, err := url.Parse(r.URL)
	if err != nil {
		return nil, errors.New("the repository's address is not a URL")
	}
	base = base.JoinPath("index.yaml")
	data, err := r.get(ctx, base.String())
	if err != nil {
		return nil, err
	}
	var index struct {
		Entries map[string][]struct {
			Version, Digest string
			URLs            []string
		}
	}
	if err := manifest.Unmarshal(shown(base.String()), data, &index); err != nil {
		return nil, err
	}
	entries := index.Entries[ref.name]
	if len(entries) == 0 {
		return nil, fmt.Errorf("%s does not list it", shown(base.String()))
	}
	var versions []string
	for _, entry := range entries {
		versions = append(versions, entry.Version)
	}
	i, err := newest(versions, ref.version)
	if err != nil {
		return nil, err
	}
	location, err := base.Parse(cmp.Or(entries[i].URLs...))
	if err != nil {
		return nil, fmt.Errorf("%s lists it at an address that is not a URL", shown(base.String()))
	}
	data, err = r.get(ctx, location.String())
	if digest := strings.TrimPrefix(entries[i].Digest, "sha256:"); err == nil && digest != "" && digest != fmt.Sprintf("%x", sha256.Sum256(data)) {
		return nil, fmt.Errorf("%s does not have the digest that the repository's index gives", shown(location.String()))
	}
	return data, err
}

func (r repository) get(ctx context.Context, location string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil {
		return nil, errors.New("its address is not a URL; escape what is special in a password, as in %2F")
	}
	// An index may point anywhere, but the password is for the repository alone.
	if own, err := url.Parse(r.URL); err == nil && r.Username != "" && own.Scheme == request.URL.Scheme && own.Host == request.URL.Host {
		request.SetBasicAuth(r.Username, r.Password)
	}
	config, err := transport.TLSConfigFor(&transport.Config{TLS: transport.TLSConfig{CAFile: r.CAFile, CertFile: r.CertFile, KeyFile: r.KeyFile}})
	if err != nil {
		return nil, fmt.Errorf("repository %s: %w", r.Name, err)
	}
	own := http.DefaultTransport.(*http.Transport).Clone()
	own.TLSClientConfig, own.DisableCompression, own.ResponseHeaderTimeout = config, true, time.Minute
	defer own.CloseIdleConnections()
	response, err := (&http.Client{Transport: own}).Do(request)
	if err != nil {
		return nil, fmt.Errorf("get %s: %w", shown(location), errors.Unwrap(err))
	}
	data, err := readAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("get %s: %s", shown(location), response.Status)
	}
	return data, err
}
