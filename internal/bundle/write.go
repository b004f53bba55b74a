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
func (b *Bundle) Files() (map[string][]byte, error) {
	files := map[string][]byte{}
	maps.Copy(files, b.Extras)
	taken := map[string]bool{}
	for _, object := range b.Manifests() {
		data, err := manifest.Marshal(object)
		if err != nil {
			return nil, err
		}
		base := b.FileName(object)
		name := base
		for i := 0; taken[strings.ToLower(name)]; i++ {
			name = fmt.Sprintf("dup%d_%s", i, base)
		}
		taken[strings.ToLower(name)] = true
		files[path.Join(ManifestsDir, name)] = data
	}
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
