package image

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// maxDocumentSize bounds a manifest or an image configuration.
const maxDocumentSize = 16 << 20

// Blob is one piece of an artifact: a layer, a configuration or a manifest.
type Blob struct {
	Digest v1.Hash
	Size   int64
	Open   func() (io.ReadCloser, error)
}

// CopyTo writes the blob's content to w.
func (b Blob) CopyTo(w io.Writer) error {
	content, err := b.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(w, content)
	return err
}

// WalkBlobs visits every piece of a, each before the manifest that names it.
func WalkBlobs(a Artifact, visit func(Blob) error) error {
	var parts []partial.Describable
	var err error
	switch a := a.(type) {
	case v1.ImageIndex:
		parts, err = partial.Manifests(a)
	case v1.Image:
		if err = visitConfig(a, visit); err == nil {
			parts, err = layersOf(a)
		}
	}
	if err != nil {
		return err
	}
	for _, part := range parts {
		switch part := part.(type) {
		case Artifact:
			err = WalkBlobs(part, visit)
		case v1.Layer:
			err = visitLayer(part, visit)
		}
		if err != nil {
			return err
		}
	}
	manifest, err := a.RawManifest()
	if err != nil {
		return err
	}
	digest, err := a.Digest()
	if err != nil {
		return err
	}
	return visit(Blob{digest, int64(len(manifest)), openBytes(manifest)})
}

func visitConfig(img v1.Image, visit func(Blob) error) error {
	manifest, err := img.Manifest()
	if err != nil {
		return err
	}
	return visit(Blob{manifest.Config.Digest, manifest.Config.Size, func() (io.ReadCloser, error) {
		config, err := img.RawConfigFile()
		return io.NopCloser(bytes.NewReader(config)), err
	}})
}

func layersOf(img v1.Image) (parts []partial.Describable, _ error) {
	layers, err := img.Layers()
	for _, layer := range layers {
		parts = append(parts, layer)
	}
	return parts, err
}

func visitLayer(layer v1.Layer, visit func(Blob) error) error {
	descriptor, err := partial.Descriptor(layer)
	if err != nil || !descriptor.MediaType.IsDistributable() {
		return err
	}
	return visit(Blob{descriptor.Digest, descriptor.Size, layer.Compressed})
}

// Blobs opens content by digest: a directory, or an archive.
type Blobs func(v1.Hash) (io.ReadCloser, error)

// Artifact returns the image or index whose manifest has this digest.
func (b Blobs) Artifact(digest v1.Hash) (Artifact, error) {
	raw, err := b.document(digest)
	if err != nil {
		return nil, err
	}
	var header struct {
		MediaType types.MediaType `json:"mediaType"`
		Config    *struct{}       `json:"config"`
	}
	if err := json.Unmarshal(raw, &header); err != nil {
		return nil, fmt.Errorf("manifest %s: %w", digest, err)
	}
	if header.Config == nil {
		return storedIndex{storedManifest{b, raw, digest, cmp.Or(header.MediaType, types.OCIImageIndex)}}, nil
	}
	return partial.CompressedToImage(storedImage{storedManifest{b, raw, digest, cmp.Or(header.MediaType, types.OCIManifestSchema1)}})
}

func (b Blobs) document(digest v1.Hash) ([]byte, error) {
	blob, err := b(digest)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	data, err := io.ReadAll(io.LimitReader(blob, maxDocumentSize))
	if err != nil {
		return nil, err
	}
	if actual, _, err := v1.SHA256(bytes.NewReader(data)); err != nil || actual != digest {
		return nil, fmt.Errorf("%s is damaged, or larger than %d MiB", digest, maxDocumentSize>>20)
	}
	return data, nil
}

type storedManifest struct {
	blobs     Blobs
	raw       []byte
	digest    v1.Hash
	mediaType types.MediaType
}

func (m storedManifest) MediaType() (types.MediaType, error) { return m.mediaType, nil }
func (m storedManifest) RawManifest() ([]byte, error)        { return m.raw, nil }
func (m storedManifest) Digest() (v1.Hash, error)            { return m.digest, nil }
func (m storedManifest) Size() (int64, error)                { return int64(len(m.raw)), nil }

type storedImage struct{ storedManifest }

func (i storedImage) RawConfigFile() ([]byte, error) {
	manifest, err := partial.Manifest(i)
	if err != nil {
		return nil, err
	}
	return i.blobs.document(manifest.Config.Digest)
}

func (i storedImage) LayerByDigest(digest v1.Hash) (partial.CompressedLayer, error) {
	manifest, err := partial.Manifest(i)
	if err != nil {
		return nil, err
	}
	for _, descriptor := range append(manifest.Layers, manifest.Config) {
		if descriptor.Digest == digest {
			return storedLayer{i.blobs, descriptor}, nil
		}
	}
	return nil, fmt.Errorf("image %s has no layer %s", i.digest, digest)
}

type storedLayer struct {
	blobs      Blobs
	descriptor v1.Descriptor
}

func (l storedLayer) Digest() (v1.Hash, error)            { return l.descriptor.Digest, nil }
func (l storedLayer) Size() (int64, error)                { return l.descriptor.Size, nil }
func (l storedLayer) MediaType() (types.MediaType, error) { return l.descriptor.MediaType, nil }
func (l storedLayer) Compressed() (io.ReadCloser, error)  { return l.blobs(l.descriptor.Digest) }

type storedIndex struct{ storedManifest }

func (i storedIndex) IndexManifest() (*v1.IndexManifest, error) {
	return v1.ParseIndexManifest(bytes.NewReader(i.raw))
}

func (i storedIndex) Image(digest v1.Hash) (v1.Image, error) {
	return storedAs[v1.Image](i.blobs, digest)
}

func (i storedIndex) ImageIndex(digest v1.Hash) (v1.ImageIndex, error) {
	return storedAs[v1.ImageIndex](i.blobs, digest)
}

func storedAs[T Artifact](blobs Blobs, digest v1.Hash) (T, error) {
	artifact, err := blobs.Artifact(digest)
	typed, ok := artifact.(T)
	if err == nil && !ok {
		err = fmt.Errorf("manifest %s is not of the type that its index states", digest)
	}
	return typed, err
}
