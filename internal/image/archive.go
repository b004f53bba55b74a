package image

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const (
	archiveIndex = "index.json"
	// nameAnnotation is the OCI layout's own. fullNameAnnotation is the one that containerd and Docker read.
	nameAnnotation     = "org.opencontainers.image.ref.name"
	fullNameAnnotation = "io.containerd.image.name"
)

// WriteArchive writes a as a tar file that Docker, Podman, containerd and skopeo load under the name ref.
func WriteArchive(w io.Writer, ref string, a Artifact) error {
	archive := NewArchiveWriter(w)
	if err := archive.Add(ref, a); err != nil {
		return err
	}
	if img, single := a.(v1.Image); single {
		if err := archive.addDockerManifest(ref, img); err != nil {
			return err
		}
	}
	return archive.Close()
}

// ArchiveWriter writes an OCI layout as a tar file, each blob once.
type ArchiveWriter struct {
	tar     *tar.Writer
	written map[string]bool
	index   v1.IndexManifest
}

// NewArchiveWriter starts an archive.
func NewArchiveWriter(w io.Writer) *ArchiveWriter {
	return &ArchiveWriter{
		tar: tar.NewWriter(w), written: map[string]bool{},
		index: v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex},
	}
}

// ArchiveFile is an archive on disk.
type ArchiveFile interface {
	io.ReaderAt
	io.WriteSeeker
	Truncate(size int64) error
}

// ResumeArchive continues an archive that was cut short. It keeps the blobs at its start that are intact.
func ResumeArchive(file ArchiveFile) (*ArchiveWriter, error) {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	w := NewArchiveWriter(file)
	var end int64
	// The scan ends at the first damage, and all from there on is written again.
	_ = scanArchive(file, size, func(name string, content *io.SectionReader) error {
		digest, _, err := v1.SHA256(content)
		_, offset, length := content.Outer()
		padded := offset + (length+511)&^511
		if err != nil || name != blobName(digest) || padded > size {
			return io.ErrUnexpectedEOF
		}
		w.written[name], end = true, padded
		return nil
	})
	if err := file.Truncate(end); err != nil {
		return nil, err
	}
	_, err = file.Seek(end, io.SeekStart)
	return w, err
}

func blobName(digest v1.Hash) string { return path.Join("blobs", digest.Algorithm, digest.Hex) }

// Add writes a, and lists it under the name ref.
func (w *ArchiveWriter) Add(ref string, a Artifact) error {
	parsed, err := ParseReference(ref)
	if err != nil {
		return err
	}
	if err := WalkBlobs(a, func(blob Blob) error { return w.write(blobName(blob.Digest), blob) }); err != nil {
		return err
	}
	descriptor, err := partial.Descriptor(a)
	if err != nil {
		return err
	}
	w.index.Manifests = append(w.index.Manifests, v1.Descriptor{
		MediaType: descriptor.MediaType, Digest: descriptor.Digest, Size: descriptor.Size,
		Annotations: map[string]string{nameAnnotation: ref, fullNameAnnotation: FullName(parsed) + Suffix(parsed)},
	})
	return nil
}

// AddJSON writes a file of the caller's own.
func (w *ArchiveWriter) AddJSON(name string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return w.write(name, Blob{Size: int64(len(data)), Open: openBytes(data)})
}

// addDockerManifest serves the tools that read only what `docker save` used to write.
func (w *ArchiveWriter) addDockerManifest(ref string, img v1.Image) error {
	manifest, err := img.Manifest()
	if err != nil {
		return err
	}
	parsed, err := ParseReference(ref)
	if err != nil {
		return err
	}
	entry := tarball.Descriptor{Config: blobName(manifest.Config.Digest), RepoTags: []string{FullName(parsed) + Suffix(parsed)}}
	for _, layer := range manifest.Layers {
		entry.Layers = append(entry.Layers, blobName(layer.Digest))
	}
	return w.AddJSON("manifest.json", tarball.Manifest{entry})
}

func (w *ArchiveWriter) write(name string, blob Blob) error {
	if w.written[name] {
		return nil
	}
	w.written[name] = true
	if err := w.tar.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: blob.Size}); err != nil {
		return err
	}
	if err := blob.CopyTo(w.tar); err != nil {
		return err
	}
	return w.tar.Flush()
}

// Close writes the index, which makes the archive complete.
func (w *ArchiveWriter) Close() error {
	return errors.Join(w.AddJSON("oci-layout", map[string]string{"imageLayoutVersion": "1.0.0"}), w.AddJSON(archiveIndex, w.index), w.tar.Close())
}

// Archive is what an [ArchiveWriter] wrote, read in place.
type Archive struct {
	files  map[string]*io.SectionReader
	images map[string]v1.Hash
}

// OpenArchive reads an archive's table of contents.
func OpenArchive(r io.ReaderAt, size int64) (*Archive, error) {
	a := &Archive{files: map[string]*io.SectionReader{}, images: map[string]v1.Hash{}}
	err := scanArchive(r, size, func(name string, content *io.SectionReader) error {
		if a.files[name] = content; len(a.files) > DefaultLimits.Entries {
			return fmt.Errorf("it has more than %d files", DefaultLimits.Entries)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("not a whole tar archive: %w", err)
	}
	var index v1.IndexManifest
	if err := a.ReadJSON(archiveIndex, &index); err != nil {
		return nil, err
	}
	for _, entry := range index.Manifests {
		a.images[entry.Annotations[nameAnnotation]] = entry.Digest
	}
	return a, nil
}

// Artifact returns what was added under the name ref.
func (a *Archive) Artifact(ref string) (Artifact, error) {
	digest, ok := a.images[ref]
	if !ok {
		return nil, fmt.Errorf("the archive has no image %s", ref)
	}
	return Blobs(func(digest v1.Hash) (io.ReadCloser, error) { return a.open(blobName(digest)) }).Artifact(digest)
}

// ReadJSON reads what [ArchiveWriter.AddJSON] wrote.
func (a *Archive) ReadJSON(name string, value any) error {
	content, err := a.open(name)
	if err != nil {
		return err
	}
	if err := json.NewDecoder(io.LimitReader(content, 16*maxDocumentSize)).Decode(value); err != nil {
		return fmt.Errorf("%s in the archive: %w", name, err)
	}
	return nil
}

func (a *Archive) open(name string) (io.ReadCloser, error) {
	content, ok := a.files[name]
	if !ok {
		return nil, fmt.Errorf("the archive has no %s", name)
	}
	return io.NopCloser(io.NewSectionReader(content.Outer())), nil
}

func scanArchive(r io.ReaderAt, size int64, visit func(name string, content *io.SectionReader) error) error {
	whole := io.NewSectionReader(r, 0, size)
	for entries := tar.NewReader(whole); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		offset, _ := whole.Seek(0, io.SeekCurrent) // Asking for the position cannot fail.
		if err := visit(rooted(header.Name), io.NewSectionReader(r, offset, header.Size)); err != nil {
			return err
		}
	}
}
