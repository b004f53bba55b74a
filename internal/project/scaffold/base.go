package scaffold

import (
	"bytes"
	"cmp"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/config"
	"operon.dev/operon/internal/project/descriptors"
	"operon.dev/operon/internal/project/kustomization"
)

// BaseOptions configures UpdateBase. Directories are relative to the project.
type BaseOptions struct {
	// Package defaults to the project's name.
	Package             string
	InputDir, OutputDir string
	// APIsDir holds the Go types.
	APIsDir string
	// Spec has fields to set in the ClusterServiceVersion's spec, as JSON values.
	Spec map[string]any
}

// UpdateBase writes the descriptions of the project's kinds into its base ClusterServiceVersion, and starts one if
// there is none. It also adds the kustomization that `kustomize build` needs to find it.
func UpdateBase(p *project.Project, o BaseOptions) (Result, error) {
	d, pkg := newDraft(p), cmp.Or(o.Package, p.Name)
	for _, dir := range []*string{&o.InputDir, &o.OutputDir} {
		if rel, err := filepath.Rel(p.Dir, *dir); err == nil {
			*dir = rel
		}
		*dir = filepath.ToSlash(filepath.Clean(*dir))
	}
	input := config.BaseFile(o.InputDir, pkg)
	text := d.read(input)
	if text == nil {
		var err error
		text, err = render("init/config/manifests/bases/NAME.clusterserviceversion.yaml", initData{Name: pkg, Domain: p.Domain, Scoped: p.Native()})
		d.fail(err)
	}
	text, err := describe(p, input, text, o)
	if d.fail(err); d.err != nil {
		return Result{}, d.err
	}
	d.files[config.BaseFile(o.OutputDir, pkg)] = text
	if !d.Has(path.Join(o.OutputDir, kustomization.FileName)) {
		d.listBundleInputs(o.OutputDir, pkg)
	}
	if d.err != nil {
		return Result{}, d.err
	}
	written, err := atomicfs.WriteFiles(p.Dir, d.files)
	return Result{Written: written, Notices: d.notices}, err
}

// describe sets the fields that change in the text of a base, which keeps its comments and its order.
func describe(p *project.Project, file string, text []byte, o BaseOptions) ([]byte, error) {
	before, err := config.ParseBase(file, text)
	if err != nil {
		return nil, err
	}
	owned, err := descriptors.Owned(p, o.APIsDir)
	if err != nil {
		return nil, err
	}
	after := before.Clone()
	if err := descriptors.Merge(after, owned, true); err != nil {
		return nil, err
	}
	spec, _, _ := unstructured.NestedMap(after.Object, "spec")
	if spec == nil {
		return nil, before.Errorf("it has no spec; delete the file to start a new one")
	}
	maps.Copy(spec, o.Spec)
	changed := maps.Clone(spec)
	maps.DeleteFunc(changed, func(field string, value any) bool {
		previous, _, _ := unstructured.NestedFieldNoCopy(before.Object, "spec", field)
		return reflect.DeepEqual(previous, value)
	})
	if len(changed) == 0 {
		return text, nil
	}
	return setInSpec(text, changed)
}

func setInSpec(text []byte, fields map[string]any) ([]byte, error) {
	document, err := kyaml.Parse(string(text))
	if err != nil {
		return nil, err
	}
	values, err := kyaml.FromMap(fields)
	if err != nil {
		return nil, err
	}
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		if err := document.SetMapField(values.Field(field).Value, "spec", field); err != nil {
			return nil, err
		}
	}
	var out bytes.Buffer
	err = kyaml.NewEncoder(&out).Encode(document.Document())
	return out.Bytes(), err
}

func (d *draft) listBundleInputs(dir, pkg string) {
	d.list(dir, "resources", config.BaseFile("", pkg))
	if !d.Has(path.Join(config.SamplesDir, kustomization.FileName)) {
		samples, _ := fs.ReadDir(os.DirFS(d.Dir), config.SamplesDir)
		for _, sample := range samples {
			if manifest.HasExtension(sample.Name()) {
				d.list(config.SamplesDir, "resources", sample.Name())
			}
		}
	}
	for _, input := range []string{config.DefaultDir, config.SamplesDir, "config/scorecard"} {
		if rel, err := filepath.Rel(dir, input); err == nil && d.exists(path.Join(input, kustomization.FileName)) {
			d.list(dir, "resources", filepath.ToSlash(rel))
		}
	}
}
