package generate

import (
	"cmp"
	"slices"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/config"
)

// DefaultDir is where a project keeps its bundle.
const DefaultDir = "bundle"

// FromProject makes a project's bundle for an operator image, or for the image in its config if that is "".
// It reads config/ as it is and writes nothing, so run the project's generators first.
// Package and Layout default to the project's, and Existing to its bundle directory, which supplies dependencies.yaml.
func FromProject(p *project.Project, image string, options Options) (*bundle.Bundle, []Notice, error) {
	loaded, err := config.Load(p, config.Options{Image: image, Bundle: true})
	if err != nil {
		return nil, nil, err
	}
	objects := slices.Concat(loaded.Objects, loaded.Samples)
	if loaded.Scorecard != nil {
		objects = append(objects, *loaded.Scorecard)
	}
	options.Package, options.Base = cmp.Or(options.Package, p.Name), cmp.Or(loaded.Base, options.Base)
	if options.Layout == nil {
		options.Layout = p.Layout
	}
	if options.Existing == nil {
		if options.Existing, err = ReadExisting(p.Path(DefaultDir)); err != nil {
			return nil, nil, err
		}
	}
	return Generate(objects, options)
}
