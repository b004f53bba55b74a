package image_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"operon.dev/operon/internal/image"
)

// layered makes an image as another tool might. An entry is "file=text", "symlink>target" or "hardlink#target".
func layered(layers ...string) v1.Image {
	img := empty.Image
	for _, entries := range layers {
		var archive bytes.Buffer
		writer := tar.NewWriter(&archive)
		for entry := range strings.FieldsSeq(entries) {
			at := strings.IndexAny(entry, "=>#")
			header, text := &tar.Header{Name: entry[:at], Mode: 0o644}, entry[at+1:]
			if entry[at] != '=' {
				header.Typeflag, header.Linkname, text = map[byte]byte{'>': tar.TypeSymlink, '#': tar.TypeLink}[entry[at]], text, ""
			}
			header.Size = int64(len(text))
			must(0, writer.WriteHeader(header))
			must(io.WriteString(writer, text))
		}
		must(0, writer.Close())
		layer := must(tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }))
		img = must(mutate.AppendLayers(img, layer))
	}
	return img
}

func listing(files fs.FS) string {
	var entries []string
	must(0, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if entry.Type().IsRegular() {
			entries = append(entries, name+"="+string(must(fs.ReadFile(files, name))))
		} else if !entry.IsDir() {
			entries = append(entries, name+">")
		}
		return err
	}))
	return strings.Join(entries, " ")
}

func TestFiles(t *testing.T) {
	for name, test := range map[string]struct {
		layers, dirs []string
		want         string
	}{
		"the upper layer wins":       {[]string{"a=1 b=1", "./a=2"}, nil, "a=2 b=1"},
		"only what was asked for":    {[]string{"configs/a=1 configs2/b=1 bin/opm=1"}, []string{"/configs/"}, "configs/a=1"},
		"a whiteout hides":           {[]string{"d/a=1 d/b=1 e/c=1", "d/.wh.a= .wh.e="}, []string{"d", "e/c"}, "d/b=1"},
		"an opaque directory hides":  {[]string{"d/a=1 d/s/b=1 e=1", "d/s/c=2 d/.wh..wh..opq="}, nil, "d/s/c=2 e=1"},
		"links to files are files":   {[]string{"d/a=1 d/b>a d/c>/d/a d/e#d/a"}, nil, "d/a=1 d/b=1 d/c=1 d/e=1"},
		"paths stay inside":          {[]string{"../../a=1 /b=2 c>../../b d>/etc/passwd"}, nil, "a=1 b=2 c=2 d>"},
		"loops end":                  {[]string{"a>b b>a d/up>.."}, nil, "a> b> d/up>"},
		"a file becomes a directory": {[]string{"a=1", "a/b=2"}, nil, "a/b=2"},
	} {
		if diff := cmp.Diff(test.want, listing(must(image.Files(layered(test.layers...), test.dirs...)))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
	check(t, fstest.TestFS(must(image.Files(layered("a=1 d/b=22 d/e/f=333 d/link>b"))), "a", "d/b", "d/e/f", "d/link"))
}

func TestFilesRefusesWhatIsPastALimit(t *testing.T) {
	img := layered("a=12345 b#a c/d/e=1")
	enough := image.Limits{Bytes: 11, Scanned: 1 << 20, Entries: 5}
	must(enough.Files(img))
	for _, limits := range []image.Limits{{Bytes: 10, Scanned: 1 << 20, Entries: 5}, {Bytes: 11, Scanned: 1000, Entries: 5}, {Bytes: 11, Scanned: 1 << 20, Entries: 4}} {
		if _, err := limits.Files(img); !errors.Is(err, image.ErrTooLarge) {
			t.Errorf("%+v: got %v", limits, err)
		}
	}
}

func TestFilesLeavesUnrelatedLayersUnread(t *testing.T) {
	server := must(image.NewLayer([]image.File{{Path: "/bin/opm"}}))
	server.Open = func() (io.ReadCloser, error) { return nil, errors.New("the server was fetched") }
	base := must(image.Append(must(image.OCI.Scratch(image.DefaultPlatform())), nil, server))
	img := must(image.WithFiles(base, map[string][]byte{"configs/a": []byte("1")}, nil))
	if got := listing(must(image.Files(img, "configs"))); got != "configs/a=1" {
		t.Errorf("got %s", got)
	}
	_, err := image.Files(img, "bin/opm")
	wantError(t, err, "the server was fetched")
}

func TestFromFilesIsReproducible(t *testing.T) {
	files := map[string][]byte{"manifests/b.yaml": bytes.Repeat([]byte("b: 1\n"), 1<<20), "manifests/a.yaml": nil, "metadata/c": []byte("c")}
	labels := map[string]string{"x": "1", "y": "2"}
	first := must(image.FromFiles(files, labels))
	if a, b := must(first.Digest()), must(must(image.FromFiles(files, labels)).Digest()); a != b {
		t.Errorf("%s and %s", a, b)
	}
	if diff := cmp.Diff(labels, must(first.ConfigFile()).Config.Labels); diff != "" {
		t.Error(diff)
	}
	_, err := image.FromFiles(map[string][]byte{"../outside": nil}, nil)
	wantError(t, err, "not a path inside")
}
