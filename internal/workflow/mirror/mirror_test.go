package mirror_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/image/imagetest"
	"operon.dev/operon/internal/manager/config"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/testenv"
	"operon.dev/operon/internal/workflow/mirror"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// blobTraffic counts the requests for blobs that use method, and refuses those past limit.
type blobTraffic struct {
	method       string
	count, limit atomic.Int32
}

func (b *blobTraffic) watch(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == b.method && strings.Contains(r.URL.Path, "/blobs/") {
			if limit := b.limit.Load(); b.count.Add(1) > limit && limit > 0 {
				w.WriteHeader(http.StatusBadRequest)
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}

// world is a public registry with a catalog, and an empty one inside. app needs db, which needs disk by its API.
type world struct {
	*testing.T
	public, inside     *imagetest.Registry
	downloads, uploads blobTraffic
	catalog            *catalog.Catalog
	source             string
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	w := &world{T: t, catalog: catalog.New()}
	w.downloads.method, w.uploads.method = http.MethodGet, http.MethodPatch
	w.public, w.inside = imagetest.Start(t, w.downloads.watch), imagetest.Start(t, w.uploads.watch)
	var platforms []v1.Image
	for _, architecture := range []string{"amd64", "arm64"} {
		platforms = append(platforms, must(image.WithFiles(must(image.Docker.Scratch(v1.Platform{OS: "linux", Architecture: architecture})), map[string][]byte{architecture: nil}, nil)))
	}
	w.public.Push(t, "library/operand:v1", must(image.Index(platforms...)))
	w.add("app", "1.0.0", bundletest.RequiresPackage("db", "<2.0.0"))
	w.add("app", "2.0.0", bundletest.RequiresPackage("db", ">=2.0.0"), bundletest.RelatedImage("operand", w.public.Host+"/library/operand:v1"))
	w.add("db", "1.0.0")
	w.add("db", "1.5.0")
	w.add("db", "2.0.0", bundletest.RequiresCRD("example.com", "Disk", "v1"))
	w.add("disk", "1.0.0", bundletest.CRD("example.com", "Disk", "v1"))
	w.add("other", "1.0.0")
	return w
}

func (w *world) add(pkg, version string, options ...bundletest.Option) {
	operator := w.public.Push(w, pkg+":v"+version, must(image.FromFiles(map[string][]byte{"manager": []byte(pkg + version)}, nil)))
	b := bundletest.New(w, pkg, version, append(options, bundletest.Image(operator))...)
	must(w.catalog.Add(must(catalog.Describe(b, w.public.Push(w, pkg+"-bundle:v"+version, must(b.Image()))))))
	w.source = w.public.Push(w, "hub/index:latest", must(w.catalog.Image()))
}

func (w *world) try(o mirror.Options, selectors ...string) (*mirror.Result, error) {
	o.Client = image.NewClient(image.Options{Home: home.At(w.TempDir())})
	for _, text := range selectors {
		o.Packages, o.CatalogBase = append(o.Packages, must(catalog.ParseSelector(text))), w.public.Host+"/library/operand:v1"
	}
	return mirror.Run(w.Context(), o)
}

// wantUsable cuts off the public registry, and pulls everything as a manager with the written rules would.
func (w *world) wantUsable(result *mirror.Result, bundles string) {
	w.Helper()
	w.public.Server.Close()
	files := must(result.Files(mirror.Cluster{Namespace: "olm"}))
	var source v1alpha1.CatalogSource
	var configMap struct{ Data map[string]string }
	var settings config.Config
	must(0, manifest.Unmarshal("source", files["catalogsource.yaml"], &source))
	must(0, manifest.Unmarshal("rules", files["operon-mirrors.yaml"], &configMap))
	must(0, manifest.Unmarshal("rules", []byte(configMap.Data[config.Key]), &settings))

	client := image.NewClient(image.Options{Mirrors: settings.Mirrors})
	c := must(catalog.FromImage(must(client.Pull(w.Context(), source.Spec.Image))))
	var names []string
	for record := range c.Bundles() {
		names = append(names, record.Name)
		for _, ref := range record.Images() {
			for _, img := range must(image.Images(must(client.Get(w.Context(), ref)))) {
				if err := validate.Image(img); err != nil {
					w.Errorf("%s: %v", ref, err)
				}
			}
		}
	}
	if got := strings.Join(names, " "); got != bundles || c.Validate() != nil {
		w.Errorf("the mirror has %s, want %s (%v)", got, bundles, c.Validate())
	}
}

const everything = "app.v1.0.0 app.v2.0.0 db.v1.0.0 db.v1.5.0 db.v2.0.0 disk.v1.0.0 other.v1.0.0"

func TestAWholeCatalogKeepsItsDigestAndResumes(t *testing.T) {
	w := newWorld(t)
	options := mirror.Options{Source: w.source, Destination: w.inside.Host + "/mirror/"}
	w.uploads.limit.Store(20)
	if _, err := w.try(options); err == nil || !strings.Contains(err.Error(), "again") {
		t.Fatalf("with uploads refused: %v", err)
	}
	w.uploads.limit.Store(0)
	result := must(w.try(options))
	if _, digest, _ := strings.Cut(w.source, "@"); result.Catalog != w.inside.Host+"/mirror/index@"+digest {
		t.Errorf("%s became %s", w.source, result.Catalog)
	}
	w.uploads.count.Store(0)
	if must(w.try(options)); w.uploads.count.Load() != 0 {
		t.Errorf("a repeat uploaded %d blobs", w.uploads.count.Load())
	}
	if text := string(must(result.Files(mirror.Cluster{}))["catalogsource.yaml"]); !strings.Contains(text, "catalogDir: /configs") {
		t.Errorf("OLM cannot serve an image without a server from:\n%s", text)
	}
	w.wantUsable(result, everything)
}

func TestChosenPackagesBringTheirDependencies(t *testing.T) {
	for name, test := range map[string]struct {
		selector  string
		headsOnly bool
		want      string
	}{
		"every version's": {"app", false, "app.v1.0.0 app.v2.0.0 db.v1.5.0 db.v2.0.0 disk.v1.0.0"},
		"the head's":      {"app", true, "app.v2.0.0 db.v2.0.0 disk.v1.0.0"},
		"one version's":   {"app@1.0.0", false, "app.v1.0.0 db.v1.5.0"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.wantUsable(must(w.try(mirror.Options{Source: w.source, Destination: w.inside.Host, HeadsOnly: test.headsOnly}, test.selector)), test.want)
		})
	}
}

func TestARebuiltCatalogKeepsDockersMediaTypes(t *testing.T) {
	w := newWorld(t)
	client := image.NewClient(image.Options{Home: home.At(t.TempDir())})
	result := must(mirror.Run(t.Context(), mirror.Options{
		Client: client, Source: w.public.Push(t, "hub/old:latest", must(image.Docker.Convert(must(w.catalog.Image())))), Destination: w.inside.Host,
		Packages: []catalog.Selector{{Package: "other"}}, CatalogBase: w.public.Push(t, "base:oci", must(image.FromFiles(map[string][]byte{"bin/opm": nil}, nil))),
	}))
	if format := must(image.FormatOf(must(client.Fetch(t.Context(), result.Catalog)))); format != image.Docker {
		t.Errorf("the catalog has format %s", format)
	}
	w.wantUsable(result, "other.v1.0.0")
}

func TestAnArchiveResumesAndCrossesTheGap(t *testing.T) {
	w := newWorld(t)
	archive := filepath.Join(t.TempDir(), "Operators.TAR")
	must(w.try(mirror.Options{Source: w.source, Destination: filepath.Join(t.TempDir(), "whole.tar")}))
	whole := w.downloads.count.Swap(0)

	w.downloads.limit.Store(whole - 4)
	if _, err := w.try(mirror.Options{Source: w.source, Destination: archive}); err == nil {
		t.Fatal("no error with downloads refused")
	}
	if _, err := os.Stat(archive); err == nil {
		t.Error("an incomplete archive has the final name")
	}
	w.downloads.limit.Store(0)
	w.downloads.count.Store(0)
	if must(w.try(mirror.Options{Source: w.source, Destination: archive})); w.downloads.count.Load() > whole/2 {
		t.Errorf("resuming took %d of %d downloads", w.downloads.count.Load(), whole)
	}

	w.public.Server.Close()
	w.wantUsable(must(w.try(mirror.Options{Source: archive, Destination: w.inside.Host})), everything)

	must(0, os.Truncate(archive, must(os.Stat(archive)).Size()/2))
	if _, err := w.try(mirror.Options{Source: archive, Destination: w.inside.Host}); err == nil || !strings.Contains(err.Error(), "not a complete archive") {
		t.Errorf("with half an archive: %v", err)
	}
}

func TestWhatIsMissingIsNamedBeforeAnythingIsCopied(t *testing.T) {
	w := newWorld(t)
	gone := w.public.Host + "/gone:v1"
	w.add("holed", "1.0.0", bundletest.RelatedImage("gone", gone), bundletest.RelatedImage("lost", w.public.Host+"/lost:v1"))
	w.add("needy", "1.0.0", bundletest.RequiresPackage("elsewhere", ">=1.0.0"))
	options := mirror.Options{Source: w.source, Destination: w.inside.Host}
	for selector, words := range map[string][]string{"holed": {gone, "/lost:v1", "--skip-missing"}, "needy": {"needy.v1.0.0", "elsewhere"}, "absent": {"no package"}} {
		_, err := w.try(options, selector)
		if slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(fmt.Sprint(err), word) }) {
			t.Errorf("got %v, want an error with %q", err, words)
		}
	}
	options.SkipMissing, options.DryRun = true, true
	if result := must(w.try(options, "holed", "needy")); len(result.Skipped) != 2 || len(result.Images) != 4 || w.uploads.count.Load() != 0 {
		t.Errorf("a dry run gave %+v, and uploaded %d blobs", result, w.uploads.count.Load())
	}
	if _, err := w.try(mirror.Options{Source: w.source, Destination: "operators"}); err == nil || !strings.Contains(err.Error(), "not a registry") {
		t.Errorf("with a bare word for a destination: %v", err)
	}
}

func TestSkopeoFollowsTheWrittenRules(t *testing.T) {
	w := newWorld(t)
	skopeo, dir := testenv.Tool(t, "skopeo"), t.TempDir()
	result := must(w.try(mirror.Options{Source: w.source, Destination: w.inside.Host + "/mirror"}))
	must(atomicfs.WriteFiles(dir, must(result.Files(mirror.Cluster{PlainHTTP: true}))))
	w.public.Server.Close()
	for _, ref := range []string{w.public.Host + "/library/operand:v1", w.catalog.Package("app").Bundle("app.v1.0.0").Image} {
		cmd := exec.Command(skopeo, "--registries-conf", filepath.Join(dir, "registries.conf"), "inspect", "--raw", "docker://"+ref)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", ref, err, out)
		}
	}
}
