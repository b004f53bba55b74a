package bundle

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"operon.dev/operon/internal/image"
)

// Load reads a bundle from a directory if there is one of that name, and otherwise from an image.
func Load(ctx context.Context, client *image.Client, dirOrRef string) (*Bundle, error) {
	if local, err := IsDir(dirOrRef); err != nil {
		return nil, err
	} else if local {
		return ReadDir(dirOrRef)
	}
	img, err := client.Pull(ctx, dirOrRef)
	if err != nil {
		return nil, err
	}
	return fromImage(img, dirOrRef)
}

// IsDir tells a directory from an image reference. What can be neither is an error, so that a mistyped
// directory is not asked of a public registry.
func IsDir(dirOrRef string) (bool, error) {
	info, err := os.Stat(dirOrRef)
	if err == nil {
		if !info.IsDir() {
			return false, fmt.Errorf("%s is a file; name a bundle's directory or image", dirOrRef)
		}
		return true, nil
	}
	if errors.Is(err, fs.ErrPermission) {
		return false, err
	}
	host, _, hasPath := strings.Cut(dirOrRef, "/")
	namesImage := strings.ContainsAny(dirOrRef, ":@") || hasPath && (strings.Contains(host, ".") || host == "localhost")
	if !namesImage || filepath.IsAbs(dirOrRef) || strings.HasPrefix(dirOrRef, ".") {
		return false, fmt.Errorf("there is no directory %s; for an image, give its registry or tag too", dirOrRef)
	}
	return false, nil
}

// FromImage reads the bundle in an image.
func FromImage(img v1.Image) (*Bundle, error) { return fromImage(img, "") }

func fromImage(img v1.Image, ref string) (*Bundle, error) {
	fsys, err := ImageFiles(img)
	if err != nil {
		return nil, fmt.Errorf("unpack the bundle image %s: %w", ref, err)
	}
	b, err := ReadAt(fsys, ref)
	if err != nil {
		return nil, err
	}
	config, err := img.ConfigFile()
	if err != nil {
		return nil, err
	}
	b.Origin.ImageLabels = map[string]string{}
	maps.Copy(b.Origin.ImageLabels, config.Config.Labels)
	return b, nil
}

// ImageFiles returns the files of an image that belong to its bundle.
func ImageFiles(img v1.Image) (fs.FS, error) {
	config, err := img.ConfigFile()
	if err != nil {
		return nil, err
	}
	return image.Files(img, ManifestsDir, MetadataDir, TestsDir, testsDir(config.Config.Labels))
}

// Image returns the bundle as an image. Equal content gives an equal digest.
func (b *Bundle) Image() (v1.Image, error) {
	files, err := b.Files()
	if err != nil {
		return nil, err
	}
	return image.FromFiles(files, b.Labels())
}

// ImageIn is Image with the media types of a format.
func (b *Bundle) ImageIn(format image.Format) (v1.Image, error) {
	img, err := b.Image()
	if err != nil {
		return nil, err
	}
	return format.Convert(img)
}

// Publish builds the bundle's image and pushes it to ref or, without push, keeps it in the local store.
// It returns the reference by digest.
func (b *Bundle) Publish(ctx context.Context, client *image.Client, ref string, format image.Format, push bool) (string, error) {
	img, err := b.ImageIn(format)
	if err != nil {
		return "", err
	}
	if push {
		return client.Push(ctx, ref, img)
	}
	if err := client.Save(ref, img); err != nil {
		return "", err
	}
	return image.Pinned(ref, img)
}
