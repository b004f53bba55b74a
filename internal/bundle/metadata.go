package bundle

import (
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"operon.dev/operon/internal/manifest"
)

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
	b.Package = b.Annotations[PackageKey]
	b.Channels = SplitChannels(b.Annotations[ChannelsKey])
	b.DefaultChannel = strings.TrimSpace(b.Annotations[DefaultChannelKey])
	return r.readTests(b)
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
func (b *Bundle) TestsDir() string { return testsDir(b.Annotations) }

func testsDir(annotations map[string]string) string {
	dir := strings.Trim(path.Clean("/"+annotations[TestConfigKey]), "/")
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
