package catalog

import (
	"fmt"
	"io/fs"
	"path"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"operon.dev/operon/internal/image"
)

const (
	// ConfigsLabel gives the directory in an image that holds its file-based catalog.
	ConfigsLabel = "operators.operatorframework.io.index.configs.v1"
	// DatabaseLabel gives the file in an image that is its sqlite index.
	DatabaseLabel = "operators.operatorframework.io.index.database.v1"
	// ConfigsDir is where the images made here hold the catalog.
	ConfigsDir = "/configs"
)

// FromImage reads the file-based catalog in an image. The result does not
// depend on the image, and keeps its large values in a Spool.
func FromImage(img v1.Image) (*Catalog, error) {
	config, err := img.ConfigFile()
	if err != nil {
		return nil, err
	}
	dir, ok := config.Config.Labels[ConfigsLabel]
	if !ok {
		return nil, fmt.Errorf("not a file-based catalog: the image has no label %s; build it with 'operon catalog build'", ConfigsLabel)
	}
	return FromImageDir(img, dir)
}

// FromImageDir is FromImage for a given directory, whatever the labels say.
func FromImageDir(img v1.Image, dir string) (*Catalog, error) {
	fsys, err := UnpackImage(img, dir)
	if err != nil {
		return nil, err
	}
	return FromUnpacked(fsys, dir)
}

// FromUnpacked is FromImageDir for an image that the caller has unpacked.
func FromUnpacked(fsys fs.FS, dir string) (_ *Catalog, err error) {
	dir = path.Clean("/" + dir)
	inside := path.Clean("." + dir)
	if _, err := fs.Stat(fsys, inside); err != nil {
		return nil, fmt.Errorf("the image has no directory %s, where its catalog should be", dir)
	}
	if fsys, err = fs.Sub(fsys, inside); err != nil {
		return nil, err
	}
	return tree{fsys: fsys, prefix: dir}.read()
}

// UnpackImage returns what lies at or under a path in an image, from a Spool.
func UnpackImage(img v1.Image, path string) (fs.FS, error) {
	return image.DefaultLimits.FilesIn(img, new(Spool).Copy, path)
}

// Image returns an image that holds only the catalog. Operon's manager and
// OLM v1 read it as it is; OLM v0 needs a CatalogSource with extractContent.
func (c *Catalog) Image() (v1.Image, error) {
	files, err := c.ImageFiles()
	if err != nil {
		return nil, err
	}
	return image.FromFiles(files, map[string]string{ConfigsLabel: ConfigsDir})
}

// ImageFiles returns the catalog's files by their paths in an image.
func (c *Catalog) ImageFiles() (map[string][]byte, error) {
	files, err := c.Files(JSON)
	placed := map[string][]byte{}
	for name, data := range files {
		placed[path.Join(ConfigsDir[1:], name)] = data
	}
	if len(files) == 0 {
		// The directory must exist, even with nothing to serve.
		placed[path.Join(ConfigsDir[1:], IgnoreFile)] = nil
	}
	return placed, err
}
