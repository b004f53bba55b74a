package generate

import (
	"errors"
	"io/fs"
	"os"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project/config"
)

// ReadBase returns a package's base CSV from bases/ in a directory such as config/manifests, or nil if it has none.
func ReadBase(dir, pkg string) (*manifest.Object, error) {
	file := config.BaseFile(dir, pkg)
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	objects, err := manifest.Parse(file, data)
	if err != nil {
		return nil, err
	}
	if len(objects) != 1 || objects[0].GetKind() != bundle.CSVKind {
		return nil, manifest.Source{File: file}.Errorf("a base is one ClusterServiceVersion; move anything else out of this file")
	}
	return &objects[0], nil
}
