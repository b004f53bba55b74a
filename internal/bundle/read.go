package bundle

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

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
	if err := errors.Join(manifestsErr, r.readMetadata(b)); err != nil {
		return nil, err
	}
	if err := r.readTests(b); err != nil {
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
			return nil, fmt.Errorf("%s holds package manifests of several versions; name one version's directory", dir)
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
	entries, err := fs.ReadDir(r.fsys, dir)
	if err != nil {
		return nil, r.source(dir).Errorf("%w", err)
	}
	var objects []manifest.Object
	var errs []error
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		file := r.source(name).File
		if entry.IsDir() || isHidden(name) {
			r.origin.Ignored = append(r.origin.Ignored, file)
			continue
		}
		data, err := r.readFile(name)
		if err != nil {
			return nil, err
		}
		parsed, err := manifest.Parse(file, data)
		switch {
		case err == nil:
			objects, r.origin.Files[file] = append(objects, parsed...), data
		case manifest.HasExtension(name):
			errs = append(errs, err)
		default:
			r.origin.Ignored = append(r.origin.Ignored, file)
		}
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	b, err := FromObjects("", objects)
	if errors.Is(err, errNoCSV) {
		return nil, r.source(dir).Errorf("%w", err)
	}
	return b, err
}

// metadataFile is any file of metadata/: they are told apart by content, not by name.
type metadataFile struct {
	Annotations  map[string]json.RawMessage `json:"annotations"`
	Dependencies []Property                 `json:"dependencies"`
	Properties   []Property                 `json:"properties"`
}

func (r *reader) readMetadata(b *Bundle) error {
	entries, err := fs.ReadDir(r.fsys, MetadataDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return r.source(MetadataDir).Errorf("%w", err)
	}
	var names []string
	for _, entry := range entries {
		name := path.Join(MetadataDir, entry.Name())
		switch {
		case entry.IsDir() || isHidden(name):
		case name == AnnotationsFile: // it wins over any other file with annotations
			names = slices.Insert(names, 0, name)
		default:
			names = append(names, name)
		}
	}
	for _, name := range names {
		if err := r.readMetadataFile(b, name); err != nil {
			return err
		}
	}
	if b.Annotations == nil {
		return r.source(AnnotationsFile).Errorf("this file is missing or has no annotations; write it with `operon generate bundle`")
	}
	b.Package = b.Annotations[PackageKey]
	b.Channels = SplitChannels(b.Annotations[ChannelsKey])
	b.DefaultChannel = strings.TrimSpace(b.Annotations[DefaultChannelKey])
	if b.Package == "" {
		return manifest.Source{File: r.origin.AnnotationsFile}.Errorf("the package is not named; set the annotation %s", PackageKey)
	}
	return nil
}

func (r *reader) readMetadataFile(b *Bundle, name string) error {
	data, err := r.readFile(name)
	if err != nil {
		return err
	}
	source := r.source(name)
	var file metadataFile
	err = manifest.Unmarshal(source.File, data, &file)
	if err != nil && isStandardMetadata(name) {
		return err
	}
	takesAnnotations := file.Annotations != nil && b.Annotations == nil
	if err != nil || !takesAnnotations && file.Dependencies == nil && file.Properties == nil {
		b.SetExtra(name, data)
		return nil
	}
	r.origin.Files[source.File] = data
	if takesAnnotations {
		b.Annotations, r.origin.AnnotationsFile = annotationStrings(file.Annotations), source.File
	}
	b.Dependencies = append(b.Dependencies, withSource(file.Dependencies, source)...)
	b.Properties = append(b.Properties, withSource(file.Properties, source)...)
	return nil
}

func isStandardMetadata(name string) bool {
	stem := strings.ToLower(strings.TrimSuffix(path.Base(name), path.Ext(name)))
	return manifest.HasExtension(name) && (stem == "annotations" || stem == "dependencies" || stem == "properties")
}

// annotationStrings takes unquoted numbers and booleans for their text, and null for "".
func annotationStrings(values map[string]json.RawMessage) map[string]string {
	annotations := make(map[string]string, len(values))
	for key, value := range values {
		var text string
		if json.Unmarshal(value, &text) != nil {
			text = string(value)
		}
		annotations[key] = text
	}
	return annotations
}

func withSource(properties []Property, source manifest.Source) []Property {
	for i := range properties {
		properties[i].Source = source
	}
	return properties
}

func (r *reader) readTests(b *Bundle) error {
	dir := b.TestsDir()
	if !isDir(r.fsys, dir) {
		return nil
	}
	return fs.WalkDir(r.fsys, dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || isHidden(name) {
			return err
		}
		data, err := r.readFile(name)
		b.SetExtra(name, data)
		return err
	})
}

// TestsDir returns the path in the bundle of the directory that holds the scorecard's config.yaml.
func (b *Bundle) TestsDir() string {
	dir := strings.Trim(path.Clean("/"+b.Annotations[TestConfigKey]), "/")
	if dir == "" || dir == ManifestsDir || dir == MetadataDir {
		return TestsDir
	}
	return dir
}

// SetExtra adds a file that is neither a manifest nor known metadata.
func (b *Bundle) SetExtra(name string, data []byte) {
	if b.Extras == nil {
		b.Extras = map[string][]byte{}
	}
	b.Extras[name] = data
}

func isDir(fsys fs.FS, name string) bool {
	info, err := fs.Stat(fsys, name)
	return err == nil && info.IsDir()
}

func isHidden(name string) bool { return strings.HasPrefix(path.Base(name), ".") }
