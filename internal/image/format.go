package image

import (
	"fmt"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Format is a family of media types. The zero value means OCI. It is a command-line flag value.
type Format string

// The formats that Operon writes.
const (
	OCI    Format = "oci"
	Docker Format = "docker"
)

func (f *Format) String() string { return string(*f) }

// Type names the flag's values in help text.
func (*Format) Type() string { return "oci|docker" }

// Set parses a flag value.
func (f *Format) Set(value string) error {
	if Format(value) != OCI && Format(value) != Docker {
		return fmt.Errorf("the format is %s or %s", OCI, Docker)
	}
	*f = Format(value)
	return nil
}

type mediaTypes struct{ index, manifest, config, layer types.MediaType }

func (f Format) mediaTypes() mediaTypes {
	if f == Docker {
		return mediaTypes{types.DockerManifestList, types.DockerManifestSchema2, types.DockerConfigJSON, types.DockerLayer}
	}
	return mediaTypes{types.OCIImageIndex, types.OCIManifestSchema1, types.OCIConfigJSON, types.OCILayer}
}

// FormatOf tells which format a is in.
func FormatOf(a Artifact) (Format, error) {
	mediaType, err := a.MediaType()
	if mediaType == types.DockerManifestSchema2 || mediaType == types.DockerManifestList {
		return Docker, err
	}
	return OCI, err
}

func (f Format) empty() v1.Image {
	return mutate.ConfigMediaType(mutate.MediaType(empty.Image, f.mediaTypes().manifest), f.mediaTypes().config)
}

// Scratch returns an image with no files.
func (f Format) Scratch(platform v1.Platform) (v1.Image, error) {
	return mutate.ConfigFile(f.empty(), &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, Variant: platform.Variant,
		RootFS: v1.RootFS{Type: "layers"},
	})
}

// Convert returns img in this format. The layers' bytes stay as they are.
func (f Format) Convert(img v1.Image) (v1.Image, error) {
	if current, err := FormatOf(img); err != nil || current.mediaTypes() == f.mediaTypes() {
		return img, err
	}
	layers, err := img.Layers()
	if err != nil {
		return nil, err
	}
	additions := make([]mutate.Addendum, len(layers))
	for i, layer := range layers {
		mediaType, err := layer.MediaType()
		if err != nil {
			return nil, err
		}
		if mediaType != types.DockerLayer && mediaType != types.OCILayer {
			return nil, fmt.Errorf("a layer of type %s exists only in the image's own format", mediaType)
		}
		additions[i] = mutate.Addendum{Layer: retypedLayer{layer, f.mediaTypes().layer}}
	}
	converted, err := mutate.Append(f.empty(), additions...)
	if err != nil {
		return nil, err
	}
	config, err := img.ConfigFile()
	if err != nil {
		return nil, err
	}
	return mutate.ConfigFile(converted, config)
}

// Apply is Convert for an image or an index. The zero Format leaves it as it is.
func (f Format) Apply(a Artifact) (Artifact, error) {
	if current, err := FormatOf(a); err != nil || f == "" || f == current {
		return a, err
	}
	images, err := Images(a)
	if err != nil {
		return nil, err
	}
	for i := range images {
		if images[i], err = f.Convert(images[i]); err != nil {
			return nil, err
		}
	}
	return Index(images...)
}

type retypedLayer struct {
	v1.Layer
	mediaType types.MediaType
}

func (l retypedLayer) MediaType() (types.MediaType, error) { return l.mediaType, nil }
