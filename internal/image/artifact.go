// Package image makes, reads, stores and moves container images, with no daemon.
//
// A [Client] talks to registries and keeps images that were built but not yet pushed in a local store.
// [FromFiles] and [Append] make reproducible images, and [Files] reads one back as a file system.
package image

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Artifact is what a reference names: a [v1.Image], or a [v1.ImageIndex] with an image for each platform.
type Artifact interface {
	MediaType() (types.MediaType, error)
	Digest() (v1.Hash, error)
	Size() (int64, error)
	RawManifest() ([]byte, error)
}

// DefaultPlatform is Linux on this machine's architecture.
func DefaultPlatform() v1.Platform {
	return v1.Platform{OS: "linux", Architecture: runtime.GOARCH}
}

// PublishingPlatforms are the default for what other people's clusters will run: Linux on amd64, and on this
// machine's architecture if that is another.
func PublishingPlatforms() []v1.Platform {
	return slices.CompactFunc([]v1.Platform{{OS: "linux", Architecture: "amd64"}, DefaultPlatform()}, v1.Platform.Equals)
}

// ParsePlatforms reads names such as linux/arm64 and linux/arm/v7, and drops repeats.
func ParsePlatforms(names []string) ([]v1.Platform, error) {
	var platforms []v1.Platform
	for _, name := range names {
		platform, err := v1.ParsePlatform(strings.TrimSpace(name))
		if err != nil || platform.OS != "linux" || platform.Architecture == "" {
			return nil, fmt.Errorf("%q is not a platform of the form linux/ARCH[/VARIANT]", name)
		}
		if !slices.ContainsFunc(platforms, platform.Equals) {
			platforms = append(platforms, *platform)
		}
	}
	return platforms, nil
}

// Index joins images of different platforms. A single image stays as it is.
func Index(images ...v1.Image) (Artifact, error) {
	if len(images) == 1 {
		return images[0], nil
	}
	var index v1.ImageIndex = empty.Index
	for _, img := range images {
		config, err := img.ConfigFile()
		if err != nil {
			return nil, err
		}
		format, err := FormatOf(img)
		if err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(mutate.IndexMediaType(index, format.mediaTypes().index),
			mutate.IndexAddendum{Add: img, Platform: config.Platform()})
	}
	return index, nil
}

// Images returns the image itself, or the images of an index without its attestations.
func Images(a Artifact) ([]v1.Image, error) {
	index, ok := a.(v1.ImageIndex)
	if !ok {
		img, err := ForPlatform(a, v1.Platform{})
		return []v1.Image{img}, err
	}
	entries, err := platformEntries(index)
	if err != nil {
		return nil, err
	}
	images := make([]v1.Image, len(entries))
	for i, entry := range entries {
		if images[i], err = bounded(index.Image(entry.Digest)); err != nil {
			return nil, err
		}
	}
	return images, nil
}

// ErrPlatform means that an image does not exist for the platform asked for.
var ErrPlatform = errors.New("no image for the platform")

// ForPlatform returns the first image of a that runs on want. The zero platform matches any.
func ForPlatform(a Artifact, want v1.Platform) (v1.Image, error) {
	var offered []string
	switch a := a.(type) {
	case v1.Image:
		if want.OS == "" {
			return a, nil
		}
		config, err := a.ConfigFile()
		if err != nil {
			return nil, err
		}
		platform := config.Platform()
		if platform == nil || platform.Satisfies(want) {
			return a, nil
		}
		offered = append(offered, platform.String())
	case v1.ImageIndex:
		entries, err := platformEntries(a)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if entry.Platform == nil || entry.Platform.Satisfies(want) {
				return bounded(a.Image(entry.Digest))
			}
			offered = append(offered, entry.Platform.String())
		}
	}
	return nil, fmt.Errorf("%w %s: it has [%s]", ErrPlatform, want, strings.Join(offered, ", "))
}

func platformEntries(index v1.ImageIndex) ([]v1.Descriptor, error) {
	manifest, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	var entries []v1.Descriptor
	for _, entry := range manifest.Manifests {
		attestation := entry.Platform != nil && entry.Platform.OS == "unknown"
		if entry.MediaType.IsImage() && !attestation {
			entries = append(entries, entry)
		}
	}
	return entries, nil
}

// bounded refuses an image whose configuration, which is read whole, is too large for that.
func bounded(img v1.Image, err error) (v1.Image, error) {
	if err != nil {
		return nil, err
	}
	manifest, err := img.Manifest()
	if err != nil {
		return nil, err
	}
	if size := manifest.Config.Size; size < 0 || size > maxDocumentSize {
		return nil, fmt.Errorf("%w: its configuration is past %d MiB", ErrTooLarge, maxDocumentSize>>20)
	}
	return img, nil
}
