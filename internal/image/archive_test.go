package image_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/image/imagetest"
	"operon.dev/operon/internal/testenv"
)

func TestSkopeoReadsEveryFormat(t *testing.T) {
	t.Parallel()
	skopeo, registry := testenv.Tool(t, "skopeo"), imagetest.Start(t)
	for _, format := range []image.Format{image.OCI, image.Docker} {
		var images []v1.Image
		for _, architecture := range []string{"amd64", "arm64"} {
			scratch := must(format.Scratch(v1.Platform{OS: "linux", Architecture: architecture}))
			images = append(images, must(image.WithFiles(scratch, map[string][]byte{"text": []byte(architecture)}, nil)))
			artifact, archive := must(image.Index(images...)), filepath.Join(t.TempDir(), "image.tar")
			check(t, atomicfs.Write(archive, 0o644, func(w io.Writer) error { return image.WriteArchive(w, registry.Host+"/app:v1", artifact) }))
			sources := []string{"docker://" + registry.Push(t, "app:v1", artifact), "oci-archive:" + archive}
			if len(images) == 1 {
				sources = append(sources, "docker-archive:"+archive)
			}
			for i, source := range sources {
				t.Run(fmt.Sprint(format, "/", len(images), " images/", []string{"registry", "OCI archive", "Docker archive"}[i]), func(t *testing.T) {
					copied := t.TempDir()
					if out, err := exec.Command(skopeo, "--insecure-policy", "copy", "--all", "--src-tls-verify=false", source, "dir:"+copied).CombinedOutput(); err != nil {
						t.Fatalf("%v\n%s", err, out)
					}
					// From a Docker archive skopeo makes a manifest of its own.
					if got := must(os.ReadFile(filepath.Join(copied, "manifest.json"))); i < 2 && !bytes.Equal(got, must(artifact.RawManifest())) {
						t.Errorf("skopeo read another manifest:\n%s", got)
					}
				})
			}
		}
	}
}

func TestArchiveResumesFromAnyCut(t *testing.T) {
	t.Parallel()
	write := func(w *image.ArchiveWriter) {
		check(t, w.Add("registry.example/a:v1", saying("a")))
		check(t, w.Add("registry.example/b:v1", saying("b")))
		check(t, w.Close())
	}
	var whole bytes.Buffer
	write(image.NewArchiveWriter(&whole))
	file := must(os.Create(filepath.Join(t.TempDir(), "archive.tar")))
	defer file.Close()
	for cut := 0; cut <= whole.Len(); cut += 197 {
		damaged := bytes.Clone(whole.Bytes()[:cut])
		if cut%2 == 1 {
			damaged[520%cut] ^= 1
		}
		check(t, os.WriteFile(file.Name(), damaged, 0o644))
		write(must(image.ResumeArchive(file)))
		if !bytes.Equal(must(os.ReadFile(file.Name())), whole.Bytes()) {
			t.Fatalf("resumed from %d bytes, the archive differs", cut)
		}
	}
	archive := must(image.OpenArchive(file, int64(whole.Len())))
	check(t, validate.Image(must(archive.Artifact("registry.example/b:v1")).(v1.Image)))
	_, err := image.OpenArchive(file, 1500)
	wantError(t, err, "archive")
}
