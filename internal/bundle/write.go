package bundle

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"operon.dev/operon/internal/manifest"
)

// Files returns the bundle's files by path, one object to a file and named as operator-sdk names them.
// Equal content gives equal bytes.
func (b *Bundle) Files() (map[string][]byte, error) { return b.files(nil) }

// FilesAsRead is Files for a bundle that has not been changed since it was read.
// A manifest that had a file to itself keeps that file's name, comments and layout.
func (b *Bundle) FilesAsRead() (map[string][]byte, error) {
	asRead, seen := maps.Clone(b.Origin.Files), map[string]bool{}
	for _, object := range b.Manifests() {
		if seen[object.Source.File] {
			delete(asRead, object.Source.File)
		}
		seen[object.Source.File] = true
	}
	return b.files(asRead)
}

func (b *Bundle) files(asRead map[string][]byte) (map[string][]byte, error) {
	files, err := b.MetadataFiles()
	if err != nil {
		return nil, err
	}
	taken := map[string]bool{}
	for _, object := range b.Manifests() {
		var base string
		data, kept := asRead[object.Source.File]
		if kept {
			base = path.Base(object.Source.File)
			data, err = manifest.Text(data)
		} else {
			base = b.FileName(object)
			data, err = manifest.Marshal(object)
		}
		if err != nil {
			return nil, err
		}
		name := base
		for i := 0; taken[strings.ToLower(name)]; i++ {
			name = fmt.Sprintf("dup%d_%s", i, base)
		}
		taken[strings.ToLower(name)] = true
		files[path.Join(ManifestsDir, name)] = data
	}
	return files, nil
}

// MetadataFiles returns those of Files that lie outside manifests/.
func (b *Bundle) MetadataFiles() (map[string][]byte, error) {
	files := map[string][]byte{}
	maps.Copy(files, b.Extras)
	metadata := map[string]any{AnnotationsFile: map[string]any{"annotations": b.Labels()}}
	if len(b.Dependencies) > 0 {
		metadata[DependenciesFile] = map[string]any{"dependencies": b.Dependencies}
	}
	if len(b.Properties) > 0 {
		metadata[PropertiesFile] = map[string]any{"properties": b.Properties}
	}
	for _, name := range slices.Sorted(maps.Keys(metadata)) {
		data, err := yaml.Marshal(metadata[name])
		if err != nil {
			return nil, fmt.Errorf("write %s: %w", name, err)
		}
		files[name] = data
	}
	return files, nil
}

var pathSeparators = strings.NewReplacer("/", "-", `\`, "-")

// FileName returns the name of an object's file in manifests/, barring a clash with another.
func (b *Bundle) FileName(object manifest.Object) string {
	gvk := object.GroupVersionKind()
	parts := []string{object.GetName(), gvk.Group, gvk.Version, strings.ToLower(gvk.Kind)}
	switch gvk.Kind {
	case CSVKind:
		parts = []string{b.Package + ".clusterserviceversion"}
	case CRDKind:
		group, _, _ := unstructured.NestedString(object.Object, "spec", "group")
		plural, _, _ := unstructured.NestedString(object.Object, "spec", "names", "plural")
		if plural != "" {
			parts = []string{group, plural}
		}
	}
	name := strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "_")
	return strings.TrimLeft(pathSeparators.Replace(name), ".") + ".yaml"
}
