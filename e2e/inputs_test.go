package e2e_test

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/text/encoding/unicode"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/image/imagetest"
	"operon.dev/operon/internal/manifest"
)

// savedForms are ways in which editors save a YAML file without changing what it says.
var savedForms = map[string]func(string) string{
	"CRLF":         func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
	"BOM":          func(text string) string { return "\ufeff" + text },
	"no last line": func(text string) string { return strings.TrimSuffix(text, "\n") },
	"markers":      func(text string) string { return "# Mine\n---\n" + strings.TrimPrefix(text, "---\n") + "---\n" },
	"UTF-16": func(text string) string {
		encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		return encoded
	},
	"JSON": func(text string) string {
		documents, _ := manifest.Documents("", []byte(text))
		if len(documents) != 1 {
			return text
		}
		indented, _ := json.MarshalIndent(json.RawMessage(documents[0].JSON), "", "\t")
		return string(indented)
	},
}

// Every YAML file of a project is saved in each form, in a directory with spaces in its path.
func TestProjectsReadTheSameHoweverSaved(t *testing.T) {
	t.Parallel()
	for _, example := range []string{"memcached", "site", "bulletin"} {
		t.Run(example, func(t *testing.T) {
			t.Parallel()
			clean := harness.NewUser(t)
			clean.CopyExample(example)
			sources := filesOf(clean)
			build := func(u *harness.User) map[string]string {
				u.Operon("check", "--strict")
				u.Operon("generate", "bundle", "--version", "1.0.0", "--image", "example.com/operator:v1")
				u.Operon("bundle", "validate", "./bundle")
				u.Operon("catalog", "add", "./catalog", "./bundle")
				built := filesOf(u)
				maps.DeleteFunc(built, func(name, _ string) bool { return sources[name] != "" })
				return built
			}
			want := build(copyOf(clean))
			for form, save := range savedForms {
				t.Run(form, func(t *testing.T) {
					u := clean.For(t)
					u.Dir = filepath.Join(t.TempDir(), "My Projects", "the "+example)
					for name, text := range sources {
						// Charts and roles are read by Helm and Ansible, which take only some of the forms.
						foreign := strings.HasPrefix(name, "helm-charts/") || strings.HasPrefix(name, "roles/")
						isYAML := name == "PROJECT" || path.Ext(name) == ".yaml" || path.Ext(name) == ".yml"
						if form == "CRLF" || isYAML && (!foreign || form == "BOM") {
							text = save(text)
						}
						u.Write(name, text)
					}
					if diff := cmp.Diff(want, build(u)); diff != "" {
						t.Errorf("%.3000s", diff)
					}
				})
			}
		})
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { clear(p); return len(p), nil }

// writeBomb saves a small archive whose one file claims a size, and holds only the start of that.
func writeBomb(u *harness.User, file, name string, size int64) {
	out, err := os.Create(u.Path(file))
	u.Must(err)
	zipper, _ := gzip.NewWriterLevel(out, gzip.BestSpeed)
	archive := tar.NewWriter(zipper)
	u.Must(archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: size}))
	_, err = io.CopyN(archive, zeros{}, 1<<20)
	u.Must(errors.Join(err, zipper.Close(), out.Close()))
}

func TestRunawayInputIsRefusedWithLittleMemory(t *testing.T) {
	t.Parallel()
	u := harness.NewUser(t)
	aliases := "a: &a [x, x, x, x, x, x, x, x, x]\n"
	for name := 'b'; name <= 'k'; name++ {
		aliases += fmt.Sprintf("%c: &%[1]c [%s]\n", name, strings.Repeat(fmt.Sprintf("*%c,", name-1), 9))
	}
	u.Write("aliases/catalog.yaml", "schema: olm.package\nname: red\n"+aliases)
	u.Write("nested/catalog.json", `{"schema": "other", "a": `+strings.Repeat("[", 1<<20))
	u.Write("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}")
	u.Write("chart/values.yaml", aliases)
	u.Write("bundle/metadata/annotations.yaml", "annotations: {operators.operatorframework.io.bundle.package.v1: red}")
	for _, sparse := range []string{"bundle/manifests/csv.yaml", "long/catalog.yaml"} {
		u.Write(sparse, "schema: olm.package\n")
		u.Must(os.Truncate(u.Path(sparse), 4<<30))
	}
	writeBomb(u, "chart.tgz", "chart/values.yaml", 4<<30)
	writeBomb(u, "layer.tgz", "manifests/csv.yaml", 4<<30)
	layer, err := tarball.LayerFromFile(u.Path("layer.tgz"))
	u.Must(err)
	img, err := mutate.AppendLayers(empty.Image, layer)
	u.Must(err)
	bomb := imagetest.Start(t).Push(t, "bomb:v1", img)

	const helm = "init --plugins helm --project-name p --group g --version v1 --kind K --helm-chart "
	for command, cause := range map[string]string{
		"catalog validate ./aliases": "excessive aliasing",
		"catalog validate ./nested":  "depth",
		"catalog validate ./long":    "512 MiB",
		"bundle validate ./bundle":   "256 MiB",
		"bundle validate " + bomb:    "too large",
		helm + "./chart":             "excessive aliasing",
		helm + "./chart.tgz":         "maximum decompressed size",
	} {
		t.Run(command, func(t *testing.T) {
			u.For(t).Start("sh", "-c", "ulimit -d 500000 && ulimit -t 20 && exec operon "+command).Fails(cause)
		})
	}
}
