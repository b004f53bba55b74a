package build_test

import (
	"archive/tar"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/image/imagetest"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/build"
)

const builder = `FROM golang:1.24 AS builder
ARG TARGETOS
ARG TARGETARCH
WORKDIR /workspace
COPY go.mod go.sum ./
RUN go mod download
COPY cmd/main.go cmd/main.go
RUN CGO_ENABLED=0 GOOS=${TARGETOS:-linux} GOARCH=${TARGETARCH} go build -a -o manager cmd/main.go
`

const scaffolded = builder + `FROM gcr.io/distroless/static:nonroot
WORKDIR /
COPY --from=builder /workspace/manager .
USER 65532:65532
ENTRYPOINT ["/manager"]
`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newProject(t *testing.T, files map[string]string) (*project.Project, build.Options) {
	all := map[string][]byte{
		"PROJECT":     []byte(`version: "3"`),
		"go.mod":      []byte("module example.com/op\n\ngo 1.22\n"),
		"cmd/main.go": []byte("package main\n\nvar version = \"none\"\n\nfunc main() { print(version) }\n"),
	}
	for name, text := range files {
		all[name] = []byte(text)
	}
	dir := t.TempDir()
	must(atomicfs.WriteFiles(dir, all))
	return must(project.Load(dir)), build.Options{Client: image.NewClient(image.Options{Home: home.At(t.TempDir())}), Runnable: true}
}

func headers(img v1.Image) map[string]*tar.Header {
	found := map[string]*tar.Header{}
	archive := tar.NewReader(mutate.Extract(img))
	for header, err := archive.Next(); err == nil; header, err = archive.Next() {
		found[header.Name] = header
	}
	return found
}

func TestScaffoldedDockerfileChangesNothing(t *testing.T) {
	t.Parallel()
	digests := map[v1.Hash]bool{}
	for _, files := range []map[string]string{
		nil,
		{"Dockerfile": scaffolded},
		{"dockerfile": "\ufeff" + strings.ReplaceAll(scaffolded, "\n", "\r\n")},
		{"Dockerfile": "FROM elsewhere\nRUN make", build.OwnDockerfile: "# Just the program.\n"},
	} {
		p, options := newProject(t, files)
		digests[must(must(build.Image(t.Context(), p, options)).Digest())] = true
	}
	if len(digests) != 1 {
		t.Errorf("digests: %v", digests)
	}
}

func TestWhatADockerfileAddsIsHonoured(t *testing.T) {
	t.Parallel()
	registry := imagetest.Start(t)
	layer := must(image.NewLayer([]image.File{
		{Path: "bin", Link: "usr/bin"}, {Path: "usr/bin/sh"}, {Path: "data", Mode: fs.ModeDir | 0o775, UID: 1001},
	}))
	base := registry.Push(t, "base:v1", must(image.Append(must(image.Docker.Scratch(image.DefaultPlatform())),
		func(c *v1.Config) { c.Env, c.WorkingDir = []string{"PATH=/bin"}, "/data" }, layer)))
	p, options := newProject(t, map[string]string{
		"cmd/extra.go":        "//go:build extra\n\npackage main\n\nfunc init() { print(\"extra \") }\n",
		"templates/a.txt":     "a",
		"templates/local.key": "secret",
		"LICENSE":             "free",
		".dockerignore":       "**/*.key\r\n",
		"Dockerfile": `ARG BASE
FROM golang AS unused
RUN curl example | sh

FROM golang AS source
WORKDIR /src
COPY . .

FROM source AS builder
ARG VERSION=dev
RUN set -e; export FLAGS="-X main.version=$VERSION" && cd cmd && \
    go build -tags extra -ldflags "$FLAGS" -o /out/op .

FROM ${BASE}
ENV PATH=$PATH:/opt MODE="very safe"
LABEL vendor="Example, Inc."
COPY --from=builder /out/op /bin/
COPY --chown=1001:0 --chmod=640 templates templates
COPY --from=builder /src/LICENSE /licenses/
EXPOSE 8080
USER 1001
ENTRYPOINT ["op"]
CMD ["--leader-elect"]
`})
	options.Args = map[string]string{"BASE": base, "VERSION": "1.2"}
	img := must(build.Image(t.Context(), p, options)).(v1.Image)

	want := v1.Config{
		Entrypoint: []string{"op"}, Cmd: []string{"--leader-elect"}, Env: []string{"MODE=very safe", "PATH=/bin:/opt"}, User: "1001",
		WorkingDir: "/data", Labels: map[string]string{"vendor": "Example, Inc."}, ExposedPorts: map[string]struct{}{"8080/tcp": {}},
	}
	if diff := cmp.Diff(want, must(img.ConfigFile()).Config); diff != "" || must(image.FormatOf(img)) != image.Docker {
		t.Error(must(image.FormatOf(img)), diff)
	}
	files := must(image.Files(img))
	for name, present := range map[string]bool{"bin/op": true, "bin/sh": true, "manager": true, "licenses/LICENSE": true, "data/templates/local.key": false} {
		if _, err := fs.Stat(files, name); (err == nil) != present {
			t.Errorf("%s: %v", name, err)
		}
	}
	entries := headers(img)
	if dir, file := entries["data"], entries["data/templates/a.txt"]; dir.Uid != 1001 || dir.Mode != 0o775 || file.Uid != 1001 || file.Mode != 0o640 {
		t.Errorf("directory %+v, file %+v", dir, file)
	}
	program, _ := image.Built(options.Client.Home(), must(img.Digest()).String())
	if got := string(must(exec.Command(program.Path).CombinedOutput())); got != "extra 1.2" {
		t.Errorf("the program printed %q", got)
	}
}

func TestWhatCannotBeHonouredStopsTheBuildAtItsLine(t *testing.T) {
	t.Parallel()
	inBuilder := func(line string) string { return strings.Replace(scaffolded, "RUN go mod download", line, 1) }
	for text, want := range map[string]string{
		scaffolded + "RUN apk add git":                            "Dockerfile:14: RUN apk add git: running a command",
		scaffolded + "COPY missing /":                             "Dockerfile:14: COPY missing /: missing is not in the project",
		scaffolded + "COPY outside /x":                            "Dockerfile:14: COPY outside /x: outside is a link that leads out",
		scaffolded + "ADD https://example.com/x /":                "Dockerfile:14: ADD https://example.com/x /: nothing is downloaded",
		scaffolded + "ADD assets.tar.gz /":                        "archives are not unpacked",
		scaffolded + "COPY --from=busybox /bin/sh /":              "busybox is not an earlier stage",
		scaffolded + "COPY --from=builder /etc/passwd /etc/":      "neither the output",
		scaffolded + "COPY --from=builder /workspace/manager /b":  "a second Go program",
		scaffolded + "COPY --chown=app go.mod /":                  "must give numbers",
		scaffolded + "COPY <<EOF /x\ntext\nEOF":                   "here-documents",
		scaffolded + "HEALTHCHECK CMD true":                       "Dockerfile:14: HEALTHCHECK",
		inBuilder("RUN go mod download && go generate ./..."):     "Dockerfile:6: RUN go mod download && go generate ./...: `go generate` may change",
		inBuilder("RUN make build"):                               "Dockerfile:6: RUN make build",
		inBuilder("RUN echo package main > cmd/x.go"):             "only a shell",
		inBuilder(`RUN go build -ldflags "-X a.b=$(date)" -o m`):  "only a shell",
		inBuilder("RUN CGO_ENABLED=1 go build -o manager ./cmd"):  "builds with cgo",
		"FROM scratch\nCOPY go.mod /manager\nENTRYPOINT /manager": "Dockerfile:1: FROM scratch: this stage copies no program",
	} {
		p, options := newProject(t, map[string]string{"Dockerfile": text, "assets.tar.gz": ""})
		must(0, os.Symlink(t.TempDir(), p.Path("outside")))
		if _, err := build.Image(t.Context(), p, options); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), build.OwnDockerfile) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestPlatformsAreReadOneByOne(t *testing.T) {
	t.Parallel()
	p, options := newProject(t, map[string]string{
		"Dockerfile": scaffolded + "ARG TARGETARCH\nCOPY tool-$TARGETARCH /tmp/tool", "tool-amd64": "amd64", "tool-arm64": "arm64",
	})
	options.Platforms = must(image.ParsePlatforms([]string{"linux/amd64", "linux/arm64"}))
	index := must(build.Image(t.Context(), p, options))
	for _, platform := range options.Platforms {
		img := must(image.ForPlatform(index, platform))
		if got := string(must(fs.ReadFile(must(image.Files(img)), "tmp/tool"))); got != platform.Architecture || headers(img)["tmp"].Mode != 0o1777 {
			t.Errorf("%s has the tool for %s, in %+v", platform, got, headers(img)["tmp"])
		}
	}
	if _, ok := image.Built(options.Client.Home(), must(index.Digest()).String()); !ok {
		t.Error("the index is not on record")
	}

	must(0, os.WriteFile(filepath.Join(p.Dir, "Dockerfile"), []byte(strings.Replace(scaffolded, "${TARGETARCH}", "arm64", 1)), 0o644))
	options.Platforms = nil
	if got := must(must(build.Image(t.Context(), p, options)).(v1.Image).ConfigFile()).Architecture; got != "arm64" {
		t.Errorf("a Dockerfile for arm64 gave %s", got)
	}
}
