package bundle

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"operon.dev/operon/internal/manifest"
)

// MaxSize limits the bytes of one bundle's files. The largest public bundles are under a tenth of it.
const MaxSize = 256 << 20

// Read reads the bundle at the root of fsys. It accepts whatever can be understood, valid or not.
// Its error joins one *manifest.Error for each file that cannot.
func Read(fsys fs.FS) (*Bundle, error) { return ReadAt(fsys, "") }

// ReadAt is Read for a bundle whose files are to be named, in messages, as lying below location.
func ReadAt(fsys fs.FS, location string) (*Bundle, error) {
	r := newReader(fsys, location)
	if !isDir(fsys, ManifestsDir) {
		return nil, r.source(ManifestsDir).Errorf("no such directory; a bundle holds manifests/ and metadata/ side by side")
	}
	b, manifestsErr := r.readManifests(ManifestsDir)
	if b == nil {
		b = &Bundle{}
	}
	metadataErr := r.readMetadata(b)
	switch {
	case metadataErr != nil:
	case b.Annotations == nil:
		metadataErr = r.source(AnnotationsFile).Errorf("this file is missing or has no annotations; write it with `operon generate bundle`")
	case b.Package == "":
		metadataErr = manifest.Source{File: r.origin.AnnotationsFile}.Errorf("the package is not named; set the annotation %s", PackageKey)
	}
	if err := errors.Join(manifestsErr, metadataErr); err != nil {
		return nil, err
	}
	b.Origin = r.origin
	return b, nil
}

// ReadManifests reads a flat directory that holds a CSV and its objects. The result is in no package.
func ReadManifests(dir string) (*Bundle, error) {
	r := newReader(os.DirFS(dir), dir)
	b, err := r.readManifests(".")
	if err != nil {
		return nil, err
	}
	b.Origin = r.origin
	return b, nil
}

// ReadMetadata reads all of a bundle but its manifests, so the result has no CSV. Any of the files may be missing.
func ReadMetadata(fsys fs.FS, location string) (*Bundle, error) {
	r, b := newReader(fsys, location), &Bundle{}
	if err := r.readMetadata(b); err != nil {
		return nil, err
	}
	b.Origin = r.origin
	return b, nil
}

// ReadDir reads a bundle directory, or one version's directory of package manifests.
func ReadDir(dir string) (*Bundle, error) {
	fsys := os.DirFS(dir)
	if !isDir(fsys, ManifestsDir) {
		if IsPackage(fsys) {
			return readOnlyVersion(dir)
		}
		if parent := filepath.Join(dir, ".."); IsPackage(os.DirFS(parent)) {
			return readVersionDir(parent, dir)
		}
	}
	return ReadAt(fsys, dir)
}

// reader reads one bundle's files, and remembers them.
type reader struct {
	fsys   fs.FS
	origin Origin
	size   int64
}

func newReader(fsys fs.FS, location string) *reader {
	return &reader{fsys: fsys, origin: Origin{Location: location, Files: map[string][]byte{}}}
}

func (r *reader) source(name string) manifest.Source {
	return manifest.Source{File: path.Join(filepath.ToSlash(r.origin.Location), name)}
}

func (r *reader) readFile(name string) ([]byte, error) {
	info, err := fs.Stat(r.fsys, name)
	if err != nil {
		return nil, r.source(name).Errorf("%w", err)
	}
	if !info.Mode().IsRegular() {
		return nil, r.source(name).Errorf("this is not a regular file; move it out of the bundle")
	}
	if r.size += info.Size(); r.size > MaxSize {
		return nil, r.source(name).Errorf("with this file the bundle exceeds %d MiB; remove what is not a manifest", MaxSize>>20)
	}
	data, err := fs.ReadFile(r.fsys, name)
	if err != nil {
		return nil, r.source(name).Errorf("%w", err)
	}
	return data, nil
}

// readManifests reads a flat directory of objects.
func (r *reader) readManifests(dir string) (*Bundle, error) {
	objects, err := r.readObjects(dir)
	if err != nil {
		return nil, err
	}
	b, err := FromObjects("", objects)
	if errors.Is(err, errNoCSV) {
		return nil, r.source(dir).Errorf("%w", err)
	}
	return b, err
}

func (r *reader) readObjects(dir string, except ...string) ([]manifest.Object, error) {
	entries, err := fs.ReadDir(r.fsys, dir)
	if err != nil {
		return nil, r.source(dir).Errorf("%w", err)
	}
	var files []*manifestFile
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		file := &manifestFile{name: r.source(name).File}
		if entry.IsDir() || isHidden(name) || slices.Contains(except, name) {
			r.origin.Ignored = append(r.origin.Ignored, file.name)
			continue
		}
		if file.data, err = r.readFile(name); err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	parseAll(files)
	var objects []manifest.Object
	var errs []error
	for _, file := range files {
		switch {
		case file.err == nil:
			objects, r.origin.Files[file.name] = append(objects, file.objects...), file.data
		case manifest.HasExtension(file.name):
			errs = append(errs, file.err)
		default:
			r.origin.Ignored = append(r.origin.Ignored, file.name)
		}
	}
	return objects, errors.Join(errs...)
}

type manifestFile struct {
	name    string
	data    []byte
	objects []manifest.Object
	err     error
}

func parseAll(files []*manifestFile) {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, file := range files {
		group.Go(func() error {
			file.objects, file.err = manifest.Parse(file.name, file.data)
			return nil
		})
	}
	_ = group.Wait()
}

func isDir(fsys fs.FS, name string) bool {
	info, err := fs.Stat(fsys, name)
	return err == nil && info.IsDir()
}

func isHidden(name string) bool { return strings.HasPrefix(path.Base(name), ".") }
