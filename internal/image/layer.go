package image

import (
	"archive/tar"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/pgzip"
)

// File is an entry of a layer. Its content is Data, the file Source on disk, or a symbolic Link;
// with [fs.ModeDir] in Mode it is a directory.
type File struct {
	Path     string
	Mode     fs.FileMode // 0644 for a file and 0755 for a directory, unless set
	UID, GID int
	Data     []byte
	Source   string
	Link     string
}

// Layer is a compressed layer whose digests are known, so that using it again costs no hashing.
type Layer struct {
	Digest v1.Hash  `json:"digest"`
	DiffID v1.Hash  `json:"diffID"`
	Size   int64    `json:"size"`
	Roots  []string `json:"roots"` // the top-level names that it writes under

	Open func() (io.ReadCloser, error) `json:"-"`
}

// historyPrefix starts the history entry of a layer made here. The layer's roots follow, which lets
// [Files] leave a catalog's server in the registry when it wants only the catalog.
const historyPrefix = "operon add "

// compressionLevel trades a few percent of size for compressing a program in a fraction of a second.
const compressionLevel = 2

// FromFiles makes an image that holds only files, keyed by slash-separated path. The same input gives the same digest.
func FromFiles(files map[string][]byte, labels map[string]string) (v1.Image, error) {
	scratch, err := OCI.Scratch(v1.Platform{OS: "linux", Architecture: "amd64"})
	if err != nil {
		return nil, err
	}
	return WithFiles(scratch, files, func(config *v1.Config) { maps.Copy(config.Labels, labels) })
}

// WithFiles returns base with one more layer that holds files, and with its configuration edited as for [Append].
func WithFiles(base v1.Image, files map[string][]byte, edit func(*v1.Config)) (v1.Image, error) {
	entries := make([]File, 0, len(files))
	for name, data := range files {
		entries = append(entries, File{Path: name, Data: data})
	}
	layer, err := NewLayer(entries)
	if err != nil {
		return nil, err
	}
	return Append(base, edit, layer)
}

// Append returns base with more layers, in base's format. edit, which may be nil, changes a copy of
// the configuration; its Labels are never nil.
func Append(base v1.Image, edit func(*v1.Config), layers ...Layer) (v1.Image, error) {
	format, err := FormatOf(base)
	if err != nil {
		return nil, err
	}
	additions := make([]mutate.Addendum, len(layers))
	for i, layer := range layers {
		if additions[i].Layer, err = partial.CompressedToLayer(compressedLayer{layer, format.mediaTypes().layer}); err != nil {
			return nil, err
		}
		additions[i].History.CreatedBy = historyPrefix + "/" + strings.Join(layer.Roots, " /")
	}
	img, err := mutate.Append(base, additions...)
	if err != nil || edit == nil {
		return img, err
	}
	file, err := img.ConfigFile()
	if err != nil {
		return nil, err
	}
	config := file.Config.DeepCopy()
	if config.Labels == nil {
		config.Labels = map[string]string{}
	}
	if edit(config); len(config.Labels) == 0 {
		config.Labels = nil
	}
	return mutate.Config(img, *config)
}

// NewLayer makes a layer in memory.
func NewLayer(files []File) (Layer, error) {
	var compressed bytes.Buffer
	layer, err := WriteLayer(&compressed, files)
	layer.Open = openBytes(compressed.Bytes())
	return layer, err
}

// WriteLayer compresses files to w, on all cores. Order, times and the machine leave no trace in the result.
// Of two files with one path the later wins. The caller sets Open.
func WriteLayer(w io.Writer, files []File) (Layer, error) {
	entries, err := withParents(files)
	if err != nil {
		return Layer{}, err
	}
	digest, diffID := &countingHash{Hash: sha256.New()}, &countingHash{Hash: sha256.New()}
	compressor, err := pgzip.NewWriterLevel(io.MultiWriter(w, digest), compressionLevel)
	if err != nil {
		return Layer{}, err
	}
	archive := tar.NewWriter(io.MultiWriter(compressor, diffID))
	var roots []string
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if !strings.Contains(name, "/") {
			roots = append(roots, name)
		}
		if err := writeEntry(archive, name, entries[name]); err != nil {
			_ = compressor.Close()
			return Layer{}, fmt.Errorf("add /%s to the image: %w", name, err)
		}
	}
	if err := cmp.Or(archive.Close(), compressor.Close()); err != nil {
		return Layer{}, err
	}
	return Layer{Digest: digest.sum(), DiffID: diffID.sum(), Size: digest.size, Roots: roots}, nil
}

func withParents(files []File) (map[string]File, error) {
	entries := make(map[string]File, len(files))
	for _, file := range files {
		name := path.Clean(strings.TrimLeft(file.Path, "/"))
		if !fs.ValidPath(name) || name == "." {
			return nil, fmt.Errorf("%q is not a path inside an image", file.Path)
		}
		entries[name] = file
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if _, ok := entries[dir]; !ok {
				entries[dir] = File{Mode: fs.ModeDir}
			}
		}
	}
	return entries, nil
}

func writeEntry(archive *tar.Writer, name string, file File) error {
	header := &tar.Header{Name: name, Uid: file.UID, Gid: file.GID, ModTime: time.Unix(0, 0)}
	var content io.Reader = bytes.NewReader(file.Data)
	permissions := fs.FileMode(0o644)
	switch {
	case file.Mode.IsDir():
		header.Typeflag, header.Name, permissions = tar.TypeDir, name+"/", 0o755
	case file.Link != "":
		header.Typeflag, header.Linkname, permissions = tar.TypeSymlink, file.Link, 0o777
	case file.Source != "":
		source, err := os.Open(file.Source)
		if err != nil {
			return err
		}
		defer source.Close()
		info, err := source.Stat()
		if err != nil {
			return err
		}
		header.Size, content = info.Size(), source
	default:
		header.Size = int64(len(file.Data))
	}
	header.Mode = int64(cmp.Or(file.Mode.Perm(), permissions))
	if file.Mode&fs.ModeSticky != 0 {
		header.Mode |= 0o1000
	}
	if file.Mode&fs.ModeSetgid != 0 {
		header.Mode |= 0o2000
	}
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err := io.Copy(archive, content)
	return err
}

type countingHash struct {
	hash.Hash
	size int64
}

func (h *countingHash) Write(p []byte) (int, error) {
	h.size += int64(len(p))
	return h.Hash.Write(p)
}

func (h *countingHash) sum() v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(h.Sum(nil))}
}

func openBytes(data []byte) func() (io.ReadCloser, error) {
	return func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
}

// compressedLayer presents a [Layer] to go-containerregistry.
type compressedLayer struct {
	layer     Layer
	mediaType types.MediaType
}

func (l compressedLayer) Digest() (v1.Hash, error)            { return l.layer.Digest, nil }
func (l compressedLayer) DiffID() (v1.Hash, error)            { return l.layer.DiffID, nil }
func (l compressedLayer) Size() (int64, error)                { return l.layer.Size, nil }
func (l compressedLayer) MediaType() (types.MediaType, error) { return l.mediaType, nil }
func (l compressedLayer) Compressed() (io.ReadCloser, error)  { return l.layer.Open() }
