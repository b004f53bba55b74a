package e2e_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/catalogtest"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/image/imagetest"
	"operon.dev/operon/internal/testenv"
)

// pushTestBundle returns the tag under which it pushed a small bundle.
func pushTestBundle(u *harness.User, host, pkg, version string, options ...bundletest.Option) string {
	img, err := bundletest.New(u.T, pkg, version, options...).Image()
	u.Must(err)
	ref := host + "/" + pkg + "-bundle:v" + version
	_, err = image.NewClient(image.Options{UseHTTP: true}).Push(u.T.Context(), ref, img)
	u.Must(err)
	return ref
}

// linkProgram makes a link to one of Operon's programs under another name.
func linkProgram(u *harness.User, program, name string) string {
	link := filepath.Join(u.T.TempDir(), name)
	u.Must(os.Symlink(testenv.Program(u.T, program), link))
	return link
}

// startServing returns the address of a catalog server.
func startServing(u *harness.User, program string, args ...string) (*harness.Process, string) {
	server := u.Start(program, append(args, "--host", "127.0.0.1", "--port", "0")...).Prints("Serving", "\n")
	return server, regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(server.Output())
}

func TestCatalogImageHoldsAServerThatAnswers(t *testing.T) {
	t.Parallel()
	u := harness.NewUser(t)
	host := imagetest.Start(t).Host
	u.Operon("catalog", "add", "catalog", "--pin", pushTestBundle(u, host, "red", "1.0.0"), pushTestBundle(u, host, "red", "1.1.0"))
	if text := u.Read("catalog/red/catalog.json"); !strings.Contains(text, "red-bundle@sha256:") {
		t.Errorf("the bundles are not pinned:\n%s", text)
	}
	pinned := strings.TrimSpace(u.Operon("catalog", "build", "catalog", "--tag", host+"/catalog:v1", "--push"))
	if again := u.Operon("catalog", "build", "catalog", "--tag", host+"/catalog:v1"); strings.TrimSpace(again) != pinned {
		t.Errorf("a second build gave %s, the first %s", again, pinned)
	}

	// Run what a pod would: the image's own programs, by their names in it.
	img, err := image.NewClient(image.Options{}).Pull(t.Context(), pinned)
	u.Must(err)
	config, err := img.ConfigFile()
	u.Must(err)
	if command := slices.Concat(config.Config.Entrypoint, config.Config.Cmd); !slices.Equal(command, []string{"/bin/opm", "serve", "/configs"}) {
		t.Fatalf("the image runs %q", command)
	}
	files, err := image.Files(img, "configs", "bin")
	u.Must(err)
	for _, name := range []string{"bin/opm", "bin/grpc_health_probe"} {
		if info, err := fs.Stat(files, name); err != nil || info.Mode()&0o001 == 0 {
			t.Fatalf("%s cannot be run: %v", name, err)
		}
	}
	configs, err := fs.Sub(files, "configs")
	u.Must(err)
	u.Must(os.CopyFS(u.Path("configs"), configs))
	server, address := startServing(u, linkProgram(u, "operon-runtime", "opm"), "serve", "configs", "--cache-dir=/tmp/cache")
	probe := linkProgram(u, "operon-runtime", "grpc_health_probe")
	u.Run(probe, "-addr="+address)
	u.Must(os.RemoveAll(u.Path("configs")))
	u.Start("operon", "catalog", "graph", "grpc://"+address).Succeeds("red.v1.1.0 (head)", "replaces 1.0.0")
	server.Interrupt().Succeeds("--cache-dir has no effect")
	u.Start(probe, "-addr="+address).Fails("Unavailable")
}

func TestServeTellsThePodWhyItFailed(t *testing.T) {
	t.Parallel()
	u := harness.NewUser(t)
	u.Write("catalog/red.json", catalogtest.Text(t, catalogtest.Package("red", "stable: 1.0.0; 1.1.0"), catalog.JSON))
	u.Start("operon", "catalog", "serve", "catalog", "--termination-log", "log").Fails("multiple channel heads")
	if log := u.Read("log"); !strings.Contains(log, "make red.v1.1.0 replace red.v1.0.0") {
		t.Errorf("the termination log is %q", log)
	}
}

func TestGrpcurlListsPackages(t *testing.T) {
	t.Parallel()
	grpcurl := testenv.Tool(t, "grpcurl")
	u := harness.NewUser(t)
	u.Write("catalog/red.json", catalogtest.Text(t, catalogtest.Package("red", "stable: 1.0.0"), catalog.JSON))
	_, address := startServing(u, "operon", "catalog", "serve", "catalog")
	u.Start(grpcurl, "-plaintext", address, "list").Succeeds("api.Registry", "grpc.health.v1.Health")
	u.Start(grpcurl, "-plaintext", address, "api.Registry/ListPackages").Succeeds(`"name": "red"`)
	u.Start(grpcurl, "-plaintext", "-d", `{"pkgName": "red", "channelName": "stable"}`, address, "api.Registry/GetBundleForChannel").Succeeds(`"csvName": "red.v1.0.0"`)
}

func TestOpmIndexCommands(t *testing.T) {
	t.Parallel()
	u := harness.NewUser(t)
	host, opm := imagetest.Start(t).Host, linkProgram(u, "operon", "opm")
	// This podman only keeps what it is given.
	u.Write("tools/podman", "#!/bin/sh\n[ \"$1\" = load ] && /bin/cat > loaded.tar\n")
	u.Must(os.Chmod(u.Path("tools/podman"), 0o755))
	u.Env = append(u.Env, "PATH="+u.Path("tools"))
	first, index := pushTestBundle(u, host, "red", "1.0.0"), host+"/index:"
	wantChannels := func(tag string, want ...string) {
		t.Helper()
		if diff := cmp.Diff(want, strings.Fields(u.Run(opm, "alpha", "list", "channels", tag))[3:]); diff != "" {
			t.Errorf("%s: %s", tag, diff)
		}
	}

	u.Start(opm, "index", "add", "--bundles", first+","+pushTestBundle(u, host, "blue", "1.0.0"), "--tag", index+"1").Succeeds("podman push " + index + "1")
	loaded, err := tarball.ImageFromPath(u.Path("loaded.tar"), nil)
	u.Must(err)
	if c, err := catalog.FromImage(loaded); err != nil || len(c.Packages) != 2 {
		t.Fatalf("podman was not given the catalog: %v", err)
	}

	second := pushTestBundle(u, host, "red", "1.1.0")
	add := []string{"index", "add", "--from-index", index + "1", "--tag", index + "2", "--container-tool", "none", "--bundles"}
	u.Start(opm, append(add, second)...).Fails("make red.v1.1.0 replace red.v1.0.0")
	u.Start(opm, append(add, second, "--mode", "semver")...).Succeeds("operon push")
	wantChannels(index+"2", "blue", "stable", "blue.v1.0.0", "red", "stable", "red.v1.1.0")
	u.Start("/bin/sh", append([]string{"-c", `"$@"; echo "status $?"`, "sh", opm}, append(add, first)...)...).Succeeds("already in the index", "status 2")
	u.Start(opm, append(add, first, "--permissive")...).Succeeds("passed over")

	u.Run(opm, "index", "rm", "--from-index", index+"1", "--operators", "red", "--tag", index+"3")
	wantChannels(index+"3", "blue", "stable", "blue.v1.0.0")
	u.Run(opm, "index", "prune", "--from-index", index+"1", "--packages", "red", "--generate")
	wantChannels("index", "red", "stable", "red.v1.0.0")
	if text := u.Read("index.Dockerfile"); !strings.Contains(text, `COPY ["index", "/configs"]`) {
		t.Errorf("the Dockerfile is:\n%s", text)
	}
}
