// Package helm is the kind of project whose logic is a Helm chart.
//
// Of Helm's SDK it uses the loader alone. Most of the rest does costly work when a program starts, and is linked
// only into operon-runtime.
package helm

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/helm/survey"
	"operon.dev/operon/internal/project/plugin"
	"operon.dev/operon/internal/project/watches"
)

// ChartsDir holds a project's charts.
const ChartsDir = "helm-charts"

// Plugin implements plugin.Plugin.
type Plugin struct{}

// Runtime implements plugin.Plugin.
func (Plugin) Runtime() plugin.Runtime {
	return plugin.Runtime{
		Name: "helm", Title: "Helm", HealthPort: 8081, MemoryRequest: "64Mi", MemoryLimit: "512Mi", Done: "Ready",
		Sources: "The charts are in `helm-charts/`, and `watches.yaml` gives each its kind.",
	}
}

// Image implements plugin.Plugin.
func (Plugin) Image(_ context.Context, p *project.Project, _ plugin.ImageOptions) (contents plugin.Contents, err error) {
	entries, err := ReadWatches(p.Path(watches.FileName), watches.FileName)
	for _, w := range entries {
		// An absolute path is one of the image, to which a Dockerfile copies the chart.
		if path.IsAbs(w.Chart) {
			continue
		}
		if !filepath.IsLocal(w.Chart) {
			return contents, w.Source.Errorf("the chart must be inside the project to go into its image: move it to %s/", ChartsDir)
		}
		if _, _, err := w.Load(p.Dir); err != nil {
			return contents, err
		}
		contents.Sources = append(contents.Sources, path.Clean(w.Chart))
	}
	return contents, err
}

// Generate implements plugin.Plugin. It replaces the schema of each kind's spec, and leaves the rest of the CRD alone.
func (Plugin) Generate(_ context.Context, p *project.Project) (files map[string][]byte, warnings []string, err error) {
	entries, err := ReadWatches(p.Path(watches.FileName), watches.FileName)
	if err != nil {
		return nil, nil, err
	}
	files, plurals := map[string][]byte{}, plugin.PluralsOf(p)
	for _, w := range entries {
		c, s, err := w.Load(p.Dir)
		if err != nil {
			return nil, nil, err
		}
		warnings = append(warnings, notAllowed(w, AllowedBy(s, kindsOf(c).clusterScoped))...)
		file := path.Join(project.CRDDir, fmt.Sprintf("%s_%s.yaml", w.Group, plurals.Of(w.GVK().GroupKind())))
		if !p.Has(file) {
			continue
		}
		schema, err := specSchema(c, s)
		if err != nil {
			return nil, nil, w.Source.Errorf("chart %s: %w", w.Chart, err)
		}
		spec, err := runtime.DefaultUnstructuredConverter.ToUnstructured(schema)
		if err != nil {
			return nil, nil, err
		}
		if files[file], err = withSpecSchema(p, file, w.Version, spec); err != nil {
			return nil, nil, err
		}
	}
	return files, warnings, nil
}

func withSpecSchema(p *project.Project, file, version string, spec map[string]any) ([]byte, error) {
	data, err := os.ReadFile(p.Path(file))
	if err != nil {
		return nil, err
	}
	objects, err := manifest.Parse(file, data)
	if err != nil {
		return nil, err
	}
	changed, at := false, []string{"schema", "openAPIV3Schema", "properties", "spec"}
	for _, object := range objects {
		versions, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "versions")
		list, _ := versions.([]any)
		for _, entry := range list {
			fields, _ := entry.(map[string]any)
			if before, _, _ := unstructured.NestedFieldNoCopy(fields, at...); fields["name"] == version && !reflect.DeepEqual(before, spec) {
				if err := unstructured.SetNestedMap(fields, spec, at...); err != nil {
					return nil, object.Errorf("%w", err)
				}
				changed = true
			}
		}
	}
	if !changed {
		return data, nil
	}
	return manifest.Marshal(objects...)
}

// notAllowed names what the templates have come to do outside their namespace since the entry's list was written.
func notAllowed(w Watch, wanted *Allow) (warnings []string) {
	if w.Allow == nil {
		return nil
	}
	compare := func(key string, have, want []Reach) {
		for _, r := range want {
			if !Reaches(have, r.GroupKind(), "") || slices.ContainsFunc(r.Namespaces, func(n string) bool { return !Reaches(have, r.GroupKind(), n) }) {
				warnings = append(warnings, fmt.Sprintf("%s: allow.%s lacks %s, so values that make the chart use it are refused", w.Source, key, r))
			}
		}
	}
	compare("objects", w.Allow.Objects, wanted.Objects)
	compare("lookups", w.Allow.Lookups, wanted.Lookups)
	return warnings
}

// readsAllSecrets reports whether whoever can have the chart render their text could read any Secret.
func readsAllSecrets(allow *Allow) bool {
	return slices.ContainsFunc(allow.Lookups, func(r Reach) bool {
		return r.Group == "" && r.Kind == "Secret" && slices.Contains(r.Namespaces, survey.AllNamespaces)
	})
}
