package gobuild_test

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/image/gobuild"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// writeProgram makes dir a module that prints text. It imports nothing, so other platforms compile quickly.
func writeProgram(dir, text string) {
	must(atomicfs.WriteFiles(dir, map[string][]byte{
		"go.mod":  []byte("module example.com/hello\n\ngo 1.22\n"),
		"main.go": fmt.Appendf(nil, "package main\n\nvar suffix string\n\nfunc main() { print(%s + suffix) }\n", text),
	}))
}

func newOptions(t *testing.T) gobuild.Options {
	o := gobuild.Options{Home: home.At(t.TempDir()), Dir: t.TempDir(), Runnable: true}
	writeProgram(o.Dir, `"one"`)
	return o
}

func build(t *testing.T, o gobuild.Options) (image.Artifact, image.Program) {
	t.Helper()
	artifact := must(gobuild.Build(t.Context(), o))
	program, ok := image.Built(o.Home, must(artifact.Digest()).String())
	if !ok {
		t.Fatal("the image is not on record")
	}
	return artifact, program
}

func output(program image.Program) string {
	return string(must(exec.Command(program.Path).CombinedOutput()))
}

func TestImageHoldsWhatAPodNeeds(t *testing.T) {
	t.Parallel()
	o := newOptions(t)
	o.Path, o.LDFlags = "/usr/bin/hello", "-X main.suffix=!"
	o.Files = []image.File{{Path: "/templates/a.txt", Data: []byte("a")}}
	artifact, program := build(t, o)

	img := artifact.(v1.Image)
	if err := validate.Image(img); err != nil {
		t.Fatal(err)
	}
	config := must(img.ConfigFile())
	if config.OS != "linux" || config.Config.User != "65532:65532" || !slices.Equal(config.Config.Entrypoint, []string{o.Path}) {
		t.Errorf("configuration: %+v", config)
	}
	files := must(image.Files(img))
	for _, name := range []string{"manager", "tmp", "usr/share/zoneinfo/Europe/Oslo", "templates/a.txt"} {
		if _, err := fs.Stat(files, name); err != nil {
			t.Error(err)
		}
	}
	if !x509.NewCertPool().AppendCertsFromPEM(must(fs.ReadFile(files, "etc/ssl/certs/ca-certificates.crt"))) {
		t.Error("no CA roots")
	}
	if got := output(program); got != "one!" {
		t.Errorf("the program printed %q", got)
	}
	if got := must(fs.Glob(must(program.Files()), "*/*")); !slices.Equal(got, []string{"templates/a.txt"}) {
		t.Errorf("files on record: %v", got)
	}
}

func TestSameSourceGivesSameDigestInAnyDirectory(t *testing.T) {
	t.Parallel()
	first, _ := build(t, newOptions(t))
	second, _ := build(t, newOptions(t))
	if a, b := must(first.Digest()), must(second.Digest()); a != b {
		t.Errorf("%s and %s", a, b)
	}
}

func TestOnlyAnEditMakesANewProgram(t *testing.T) {
	t.Parallel()
	o := newOptions(t)
	first, one := build(t, o)
	if _, again := build(t, o); again.Path != one.Path {
		t.Errorf("an unchanged build made %s beside %s", again.Path, one.Path)
	}
	writeProgram(o.Dir, `"two"`)
	second, two := build(t, o)
	if must(first.Digest()) == must(second.Digest()) || output(one) != "one" || output(two) != "two" {
		t.Errorf("after an edit the old program prints %q and the new %q", output(one), output(two))
	}
	for i := range 5 {
		writeProgram(o.Dir, fmt.Sprintf(`"%d"`, i))
		build(t, o)
	}
	if _, kept := image.Built(o.Home, must(first.Digest()).String()); kept {
		t.Error("the cache keeps every build")
	}
}

func TestAFailedBuildSaysWhyAndTheNextWorks(t *testing.T) {
	t.Parallel()
	o := newOptions(t)
	writeProgram(o.Dir, "missing")
	_, err := gobuild.Build(t.Context(), o)
	if compile := (*gobuild.CompileError)(nil); !errors.As(err, &compile) || !strings.Contains(err.Error(), "./main.go:5:21: undefined: missing") {
		t.Errorf("got %v", err)
	}
	writeProgram(o.Dir, `"fixed"`)
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := gobuild.Build(interrupted, o); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if _, program := build(t, o); output(program) != "fixed" {
		t.Errorf("the program printed %q", output(program))
	}
}

func TestIndexOnABaseInAnotherFormat(t *testing.T) {
	t.Parallel()
	o := newOptions(t)
	o.Platforms = []v1.Platform{{OS: "linux", Architecture: "amd64"}, {OS: "linux", Architecture: "arm64"}}
	var bases []v1.Image
	for _, platform := range o.Platforms {
		bases = append(bases, must(image.WithFiles(must(image.OCI.Scratch(platform)), map[string][]byte{"arch": []byte(platform.Architecture)},
			func(config *v1.Config) { config.User, config.Cmd = "root", []string{"sh"} })))
	}
	o.Base, o.Format = must(image.Index(bases...)), image.Docker
	artifact, _ := build(t, o)

	if err := validate.Index(artifact.(v1.ImageIndex)); err != nil || must(artifact.MediaType()) != types.DockerManifestList {
		t.Fatal(must(artifact.MediaType()), err)
	}
	for _, platform := range o.Platforms {
		img := must(image.ForPlatform(artifact, platform))
		if got := string(must(fs.ReadFile(must(image.Files(img)), "arch"))); got != platform.Architecture {
			t.Errorf("%s is on the base for %s", platform, got)
		}
		if config := must(img.ConfigFile()).Config; config.User != gobuild.User || config.Cmd != nil {
			t.Errorf("configuration: %+v", config)
		}
		if _, ok := image.Built(o.Home, must(img.Digest()).String()); !ok {
			t.Errorf("%s is not on record", platform)
		}
	}
	o.Base = bases[0]
	if _, err := gobuild.Build(t.Context(), o); !errors.Is(err, image.ErrPlatform) {
		t.Errorf("with a base for one platform: %v", err)
	}
}

func TestRuntimeTakesTheInstalledProgramAndImagesMadeFromItRun(t *testing.T) {
	o := newOptions(t)
	o.Platforms = []v1.Platform{gobuild.HostPlatform()}
	_, hello := build(t, o)
	bin := t.TempDir()
	if err := os.Link(hello.Path, filepath.Join(bin, "operon-runtime")); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", bin)

	base := must(gobuild.Runtime(t.Context(), o.Home, gobuild.HostPlatform()))
	extended := must(image.Extend(o.Home, base, []image.File{{Path: "watches.yaml", Data: []byte("[]")}},
		func(config *v1.Config) { config.Cmd = []string{"helm-operator", "run"} }))
	program, ok := image.Built(o.Home, must(extended.Digest()).String())
	if !ok || output(program) != "one" || !slices.Equal(program.Names, []string{gobuild.RuntimePath, gobuild.OpmPath}) || len(program.Cmd) != 2 {
		t.Fatalf("on record: %+v", program)
	}
	if _, err := fs.Stat(must(program.Files()), "watches.yaml"); err != nil {
		t.Error(err)
	}
}
