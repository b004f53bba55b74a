package plugin

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/config"
)

// Plurals has the resource names of the kinds that a project knows, by kinds in lower case, as Ansible takes those too.
type Plurals map[schema.GroupKind]string

// PluralsOf reads PROJECT and the project's CRDs, its own and external ones. Where they differ, a CRD is right.
func PluralsOf(p *project.Project) Plurals {
	plurals := Plurals{}
	for _, r := range p.Resources {
		plurals[schema.GroupKind{Group: r.APIGroup(), Kind: strings.ToLower(r.Kind)}] = r.ResourceName()
	}
	for _, dir := range []string{config.ExternalCRDDir, project.CRDDir} {
		// Whatever loads the manifests reports a file that is broken.
		files, _ := fs.Glob(os.DirFS(p.Dir), path.Join(dir, "*"))
		for _, file := range files {
			data, _ := os.ReadFile(p.Path(file))
			objects, _ := manifest.Parse(file, data)
			for _, object := range objects {
				group, _, _ := unstructured.NestedString(object.Object, "spec", "group")
				kind, _, _ := unstructured.NestedString(object.Object, "spec", "names", "kind")
				if plural, _, _ := unstructured.NestedString(object.Object, "spec", "names", "plural"); plural != "" {
					plurals[schema.GroupKind{Group: group, Kind: strings.ToLower(kind)}] = plural
				}
			}
		}
	}
	return plurals
}

// Of returns a kind's plural, or else the one that is usually formed.
func (p Plurals) Of(kind schema.GroupKind) string {
	kind.Kind = strings.ToLower(kind.Kind)
	return cmp.Or(p[kind], project.Resource{Kind: kind.Kind}.ResourceName())
}
