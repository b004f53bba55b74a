package generate

import (
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"operon.dev/operon/internal/manifest"
)

// ReadInput reads the manifests in directories and below them. Notices name the files that hold none.
func ReadInput(dirs ...string) (objects []manifest.Object, notices []Notice, err error) {
	for _, dir := range dirs {
		// The trailing separator has a symbolic link followed.
		root := filepath.Clean(dir) + string(filepath.Separator)
		err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			hidden := err == nil && path != root && strings.HasPrefix(entry.Name(), ".")
			if hidden && entry.IsDir() {
				return filepath.SkipDir
			}
			if err != nil || hidden || entry.IsDir() {
				return err
			}
			if !manifest.HasExtension(path) || strings.HasPrefix(strings.ToLower(entry.Name()), "kustomization.") {
				notices = append(notices, Notice{Source: manifest.Source{File: path}, Message: "not read, as it is no manifest", Routine: true})
				return nil
			}
			data, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			parsed, err := manifest.Parse(path, data)
			objects = append(objects, parsed...)
			return err
		})
		if err != nil {
			return nil, nil, err
		}
	}
	return objects, notices, nil
}

type identity struct {
	kind            schema.GroupVersionKind
	namespace, name string
}

func identify(object manifest.Object) identity {
	return identity{object.GroupVersionKind(), object.GetNamespace(), object.GetName()}
}

// collect copies the input, taking identical objects once.
func (g *generator) collect(objects []manifest.Object) error {
	seen := map[identity][]manifest.Object{}
	for _, object := range objects {
		id := identify(object)
		if slices.ContainsFunc(seen[id], func(o manifest.Object) bool { return reflect.DeepEqual(o.Object, object.Object) }) {
			continue
		}
		if len(seen[id]) > 0 && isBuiltIn(id.kind.Group) {
			return object.Errorf("it is defined twice, with different content (also at %s); remove one", seen[id][0].Source)
		}
		seen[id] = append(seen[id], object)
		g.rest = append(g.rest, object.Clone())
	}
	return nil
}

// isBuiltIn tells Kubernetes' own groups from those of samples, which often share a name.
func isBuiltIn(group string) bool {
	return !strings.Contains(group, ".") || strings.HasSuffix(group, ".k8s.io") && !strings.HasSuffix(group, ".x-k8s.io")
}

// find returns the objects of a kind that have not been taken.
func (g *generator) find(group, kind string) []manifest.Object {
	return slices.DeleteFunc(slices.Clone(g.rest), not(isKind(group, kind)))
}

// take removes matching objects from those to be shipped as files, and returns them.
func (g *generator) take(match func(manifest.Object) bool) []manifest.Object {
	taken := slices.DeleteFunc(slices.Clone(g.rest), not(match))
	g.rest = slices.DeleteFunc(g.rest, match)
	return taken
}

func (g *generator) drop(object manifest.Object) {
	g.take(func(o manifest.Object) bool { return o.Unstructured == object.Unstructured })
}

func isKind(group, kind string) func(manifest.Object) bool {
	return func(o manifest.Object) bool {
		return o.GetKind() == kind && o.GroupVersionKind().Group == group
	}
}

func not(match func(manifest.Object) bool) func(manifest.Object) bool {
	return func(o manifest.Object) bool { return !match(o) }
}

// decode converts an object that goes into the CSV by way of its type, and names the fields lost by that.
func (g *generator) decode(object manifest.Object, typed any) error {
	if err := object.Decode(typed); err != nil {
		return err
	}
	if unknown := object.UnknownFields(typed); len(unknown) > 0 {
		g.warn(object, "left out %s, which this kind does not have; check the spelling and indentation", strings.Join(unknown, ", "))
	}
	return nil
}
