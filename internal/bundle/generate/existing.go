package generate

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/manifest"
)

// Existing is a bundle directory as it stands before it is generated again. It need not exist.
type Existing struct {
	dir      string
	metadata *bundle.Bundle
	// manifests holds the content of each file in manifests/, by name.
	manifests map[string][]byte
	names     []string
}

// ReadExisting reads a bundle directory, which may be missing or incomplete.
func ReadExisting(dir string) (*Existing, error) {
	metadata, err := bundle.ReadMetadata(os.DirFS(dir), dir)
	if err != nil {
		return nil, err
	}
	e := &Existing{dir: dir, metadata: metadata, manifests: map[string][]byte{}}
	entries, err := os.ReadDir(filepath.Join(dir, bundle.ManifestsDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		name := entry.Name()
		if entry.IsDir() || strings.HasPrefix(name, ".") || !manifest.HasExtension(name) {
			continue
		}
		if e.manifests[name], err = os.ReadFile(e.path(name)); err != nil {
			return nil, err
		}
		e.names = append(e.names, name)
	}
	return e, nil
}

func (e *Existing) path(name string) string { return filepath.Join(e.dir, bundle.ManifestsDir, name) }

func (e *Existing) holds(object manifest.Object) bool {
	return object.Source.File == e.path(filepath.Base(object.Source.File))
}

// addHandWritten adds the manifests that someone put in the directory, as opposed to those of an earlier run.
func (e *Existing) addHandWritten(b *bundle.Bundle, g *generator) error {
	generated := b.Manifests()
	for _, name := range e.names {
		if slices.ContainsFunc(generated, func(o manifest.Object) bool { return b.FileName(o) == name }) {
			continue
		}
		objects, err := manifest.Parse(e.path(name), e.manifests[name])
		if err != nil {
			return err
		}
		if e.wasGenerated(name, objects) {
			continue
		}
		for _, object := range objects {
			if slices.ContainsFunc(generated, func(o manifest.Object) bool {
				return o.GetKind() == object.GetKind() && (o.GetName() == object.GetName() || o.GetKind() == bundle.CSVKind)
			}) {
				return object.Errorf("it is generated too, so the bundle would hold it twice; remove this file")
			}
			b.Objects = append(b.Objects, object)
			g.mention(object, "kept, as it was put here by hand")
		}
	}
	return nil
}

// wasGenerated reports whether a file has the very name and layout that this or operator-sdk would give it.
func (e *Existing) wasGenerated(name string, objects []manifest.Object) bool {
	if len(objects) != 1 {
		return false
	}
	named := e.metadata.FileName(objects[0]) == name
	written, err := manifest.Marshal(objects[0])
	// Git may have checked the file out with CRLF.
	return named && err == nil && bytes.Equal(written, bytes.ReplaceAll(e.manifests[name], []byte("\r\n"), []byte("\n")))
}

// stale returns the manifests of earlier runs that files no longer holds, by their path in the bundle.
func (e *Existing) stale(files map[string][]byte) (names []string) {
	for _, name := range e.names {
		inBundle := path.Join(bundle.ManifestsDir, name)
		if _, current := files[inBundle]; current {
			continue
		}
		if objects, err := manifest.Parse(name, e.manifests[name]); err == nil && e.wasGenerated(name, objects) {
			names = append(names, inBundle)
		}
	}
	return names
}
