package convert

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/bundle"
)

// Options says how a flat directory of manifests becomes a bundle.
type Options struct {
	// Package, Channels and DefaultChannel default to what a package file beside the directory says.
	Package        string
	Channels       []string
	DefaultChannel string
	// Out gets a copy of the manifests. If it is empty they stay, and metadata/ is written beside their directory.
	Out string
	// Base is the Dockerfile's base image.
	Base string
	// Overwrite replaces a Dockerfile that exists, and annotations that disagree.
	Overwrite bool
}

// Directory writes the metadata and Dockerfile that make a flat directory of manifests a bundle.
func Directory(dir string, options Options) (b *bundle.Bundle, warnings []string, err error) {
	if b, err = readDirectory(dir, options); err != nil {
		return nil, nil, err
	}
	root := cmp.Or(options.Out, filepath.Join(dir, ".."))
	existing, err := bundle.ReadMetadata(os.DirFS(root), root)
	if err != nil {
		return nil, nil, err
	}
	b.Annotations = existing.Annotations
	agrees := maps.Equal(b.Labels(), existing.Annotations)
	if existing.Annotations != nil && !agrees && !options.Overwrite {
		return nil, nil, fmt.Errorf("%s says otherwise about the package or its channels; give --overwrite to replace it", existing.Origin.AnnotationsFile)
	}
	render := b.MetadataFiles
	if options.Out != "" {
		render = b.FilesAsRead
	}
	files, err := render()
	if err != nil {
		return nil, nil, err
	}
	if agrees {
		delete(files, bundle.AnnotationsFile)
	}
	if _, err := atomicfs.WriteFiles(root, files); err != nil {
		return nil, nil, err
	}
	b.Dependencies, b.Properties = existing.Dependencies, existing.Properties
	for name, data := range existing.Extras {
		b.SetExtra(name, data)
	}
	return b, leftOut(b), writeDockerfile(b, dir, root, options)
}

func readDirectory(dir string, options Options) (*bundle.Bundle, error) {
	read := bundle.ReadManifests
	if bundle.IsPackage(os.DirFS(filepath.Join(dir, ".."))) {
		read = bundle.ReadDir
	}
	b, err := read(dir)
	if err != nil {
		return nil, err
	}
	if len(options.Channels) > 0 {
		b.Channels = options.Channels
	}
	b.Package, b.DefaultChannel = cmp.Or(options.Package, b.Package), cmp.Or(options.DefaultChannel, b.DefaultChannel)
	if b.Package == "" || len(b.Channels) == 0 {
		return nil, fmt.Errorf("no package file beside %s puts it in a channel; give --package and --channels", dir)
	}
	return b, nil
}

func writeDockerfile(b *bundle.Bundle, dir, root string, options Options) error {
	context, relative, err := bundle.BuildContext(root)
	if err != nil {
		return err
	}
	file := filepath.Join(context, bundle.DockerfileName)
	if _, err := os.Stat(file); !errors.Is(err, fs.ErrNotExist) && !options.Overwrite {
		return err
	}
	layout := bundle.Dockerfile{Dir: relative, Base: options.Base}
	if options.Out == "" {
		if dir, err = filepath.Abs(dir); err != nil {
			return err
		}
		layout.Manifests = filepath.Join(relative, filepath.Base(dir))
	}
	data, err := b.Dockerfile(layout)
	if err != nil {
		return err
	}
	return atomicfs.WriteFile(file, data, 0o644)
}
