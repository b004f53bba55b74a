package convert

import (
	"context"
	"io/fs"
	"maps"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/image"
)

// Scratch is the base that stands for none.
const Scratch = "scratch"

// Image returns a bundle's image on top of a base image.
func Image(ctx context.Context, client *image.Client, b *bundle.Bundle, base string) (v1.Image, error) {
	if base == Scratch {
		return b.Image()
	}
	below, err := client.Pull(ctx, base)
	if err != nil {
		return nil, err
	}
	files, err := b.Files()
	if err != nil {
		return nil, err
	}
	return image.WithFiles(below, files, func(config *v1.Config) {
		labels := map[string]string{}
		maps.Copy(labels, config.Labels)
		maps.Copy(labels, b.Labels())
		config.Labels = labels
	})
}

// Unpack writes a bundle image's files below dir, whether or not they make a bundle.
func Unpack(img v1.Image, dir string) error {
	fsys, err := bundle.ImageFiles(img)
	if err != nil {
		return err
	}
	files := map[string][]byte{}
	err = fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name], err = fs.ReadFile(fsys, name)
		}
		return err
	})
	if err == nil {
		_, err = atomicfs.WriteFiles(dir, files)
	}
	return err
}
