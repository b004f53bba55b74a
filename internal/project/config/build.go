package config

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project"
)

// kustomizing serialises builds, as kustomize keeps its schema in globals.
var kustomizing sync.Mutex

// build runs kustomize on a directory of the project.
func build(p *project.Project, dir, image string) ([]manifest.Object, error) {
	root, err := filepath.EvalSymlinks(p.Dir)
	if err != nil {
		return nil, err
	}
	files := &editedFS{FileSystem: filesys.MakeFsOnDisk(), root: root, edit: func(file string, k *types.Kustomization) {
		if path.Dir(file) == path.Clean(dir) && !slices.Contains(k.BuildMetadata, types.OriginAnnotations) {
			k.BuildMetadata = append(k.BuildMetadata, types.OriginAnnotations)
		}
		if path.Dir(file) == managerDir && image != "" {
			k.Images = slices.DeleteFunc(k.Images, func(i types.Image) bool { return i.Name == placeholderImage })
			k.Images = append(k.Images, imageOverride(image))
		}
		// operator-sdk lists the base from the start, but writes it only with the first bundle.
		if path.Dir(file) == ManifestsDir && !p.Has(BaseFile(ManifestsDir, p.Name)) {
			k.Resources = slices.DeleteFunc(k.Resources, func(r string) bool { return r == BaseFile("", p.Name) })
		}
	}}
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionUnspecified

	kustomizing.Lock()
	defer kustomizing.Unlock()
	built, err := krusty.MakeKustomizer(options).Run(files, filepath.Join(root, dir))
	if err != nil {
		if cause := files.cause(); cause != nil {
			return nil, cause
		}
		return nil, fmt.Errorf("build %s: %w", dir, err)
	}
	var objects []manifest.Object
	for _, item := range built.Resources() {
		parsed, err := toObjects(item, dir)
		if err != nil {
			return nil, fmt.Errorf("build %s: %s: %w", dir, item.CurId(), err)
		}
		objects = append(objects, parsed...)
	}
	return objects, nil
}

func toObjects(item *resource.Resource, dir string) ([]manifest.Object, error) {
	origin, err := item.GetOrigin()
	if err != nil {
		return nil, err
	}
	if err := item.SetOrigin(nil); err != nil {
		return nil, err
	}
	data, err := item.MarshalJSON()
	if err != nil {
		return nil, err
	}
	source := manifest.Source{File: dir}
	if origin != nil && origin.Repo == "" {
		source.File = path.Join(dir, origin.Path, origin.ConfiguredIn)
	}
	objects, err := manifest.Parse(source.File, data)
	for i := range objects {
		objects[i].Source = source
	}
	return objects, err
}

func imageOverride(image string) types.Image {
	override := types.Image{Name: placeholderImage}
	override.NewName, override.Digest, _ = strings.Cut(image, "@")
	if colon := strings.LastIndex(override.NewName, ":"); colon > strings.LastIndex(override.NewName, "/") {
		override.NewName, override.NewTag = override.NewName[:colon], override.NewName[colon+1:]
	}
	return override
}

// kustomizationIn returns the path of a directory's kustomization, or "".
func kustomizationIn(p *project.Project, dir string) string {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if file := path.Join(dir, name); p.Has(file) {
			return file
		}
	}
	return ""
}

// editedFS is the disk, with kustomizations changed as they are read.
type editedFS struct {
	filesys.FileSystem
	root string
	edit func(file string, k *types.Kustomization)

	read []string
	// broken is kept because kustomize reports an unreadable kustomization as a missing one.
	broken error
}

func (f *editedFS) ReadFile(file string) ([]byte, error) {
	data, err := f.FileSystem.ReadFile(file)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(file)) {
		if !manifest.HasExtension(file) {
			return data, nil
		}
		f.read = append(f.read, file)
		return manifest.Text(data)
	}
	if data, err = f.edited(f.relative(file), data); err != nil {
		f.broken = err
	}
	return data, err
}

func (f *editedFS) edited(file string, data []byte) ([]byte, error) {
	var content json.RawMessage
	if err := manifest.Unmarshal(file, data, &content); err != nil {
		return nil, err
	}
	var k types.Kustomization
	if err := k.Unmarshal(content); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	// This rewrites the deprecated fields that have an exact successor. Of the others, kustomize warns on os.Stderr.
	k.FixKustomization()
	f.edit(file, &k)
	// A list that is empty for now is no mistake, but kustomize refuses a kustomization with no field.
	if k.MetaData == nil {
		k.MetaData = &types.ObjectMeta{}
	}
	return json.Marshal(k)
}

// cause looks for the file and line behind a failed build, which kustomize buries or leaves out.
func (f *editedFS) cause() error {
	if f.broken != nil {
		return f.broken
	}
	for _, file := range slices.Backward(f.read) {
		if data, err := os.ReadFile(file); err == nil {
			if _, err := manifest.Documents(f.relative(file), data); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *editedFS) relative(file string) string {
	if rel, err := filepath.Rel(f.root, file); err == nil {
		return filepath.ToSlash(rel)
	}
	return file
}
