package helm

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"operon.dev/operon/internal/image"
)

func TestChartsComeFromEverySource(t *testing.T) {
	dir, f := t.TempDir(), fetcher{image.NewClient(image.Options{})}
	registries := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer registries.Close()
	host := strings.TrimPrefix(registries.URL, "http://")
	index := "entries:\n  forged: [{version: 1.0.0, digest: '00', urls: [app-1.0.0.tgz]}]\n  app:\n"
	for _, version := range []string{"1.0.0", "1.2.0+b", "2.0.0-rc.1"} {
		data := must(os.ReadFile(must(chartutil.Save(chartOf(map[string]string{"Chart.yaml": "{apiVersion: v2, name: app, version: " + version + "}"}), dir))))
		index += fmt.Sprintf("  - {version: %s, digest: '%x', urls: [app-%[1]s.tgz]}\n", version, sha256.Sum256(data))
		must(f.registries.Push(t.Context(), host+"/app:"+strings.ReplaceAll(version, "+", "_"), must(mutate.AppendLayers(empty.Image, static.NewLayer(bytes.Clone(data), chartLayer)))))
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, private := strings.CutPrefix(r.URL.Path, "/private")
		if _, password, _ := r.BasicAuth(); private && password != "pw" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		http.ServeFile(w, r, filepath.Join(dir, name))
	}))
	defer server.Close()
	for name, text := range map[string]string{
		"index.yaml": index, "repositories.yaml": "repositories: [{name: team, url: '" + server.URL + "/private', username: me, password: pw}]",
		"local/Chart.yaml":  "{apiVersion: v2, name: local, version: 3.0.0, dependencies: [{name: app, version: ~1.0, repository: 'oci://" + host + "'}]}",
		"parent/Chart.yaml": "{apiVersion: v2, name: parent, version: 4.0.0, dependencies: [{name: local, repository: 'file://../local'}, {name: app, repository: '@team'}]}",
	} {
		must(0, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must(0, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	t.Setenv("HELM_REPOSITORY_CONFIG", filepath.Join(dir, "repositories.yaml"))
	login := func(user string) string { return strings.Replace(server.URL, "://", "://"+user+"@", 1) }

	for ref, want := range map[reference]string{
		{name: filepath.Join(dir, "app-1.0.0.tgz")}:                 "1.0.0 with 0",
		{name: server.URL + "/app-1.0.0.tgz"}:                       "1.0.0 with 0",
		{name: "app", repository: server.URL}:                       "1.2.0+b with 0",
		{name: "team/app", version: "2.0.0-rc.1"}:                   "2.0.0-rc.1 with 0",
		{name: "oci://" + host + "/app"}:                            "1.2.0+b with 0",
		{name: "oci://" + host + "/app:1.0.0"}:                      "1.0.0 with 0",
		{name: filepath.Join(dir, "parent")}:                        "4.0.0 with 2",
		{name: "team/forged"}:                                       "does not have the digest",
		{name: "team/app", version: "3"}:                            "no version matches 3",
		{name: "other/app"}:                                         "helm repo add",
		{name: login("me:sesame") + "/absent.tgz?signature=sesame"}: server.URL + "/absent.tgz: 404",
		{name: login("me:open/sesame") + "/app-1.0.0.tgz"}:          "not a URL",
		{name: "absent", repository: login("sesame")}:               "does not list it",
		{name: "oci://me:sesame@" + host + "/app"}:                  "operon login",
		{name: "./absent"}:                                          "no such file",
		{name: filepath.Join(dir, "app-1.0.0.tgz"), version: "^2"}:  "no version matches",
	} {
		c, err := f.chart(t.Context(), ref, 0)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(c.Metadata.Version, " with ", len(c.Dependencies()))
			must(inspect(c))
		}
		if !strings.Contains(got, want) || strings.Contains(got, "sesame") {
			t.Errorf("%+v: got %s, want %s", ref, got, want)
		}
	}
}
