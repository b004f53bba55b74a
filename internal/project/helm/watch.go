package helm

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"operon.dev/operon/internal/project/helm/survey"
	"operon.dev/operon/internal/project/watches"
)

// Watch is an entry of a Helm operator's watches.yaml.
type Watch struct {
	watches.Watch
	// Chart is a directory or an archive.
	Chart string `json:"chart"`
	// OverrideValues beat a resource's spec. Their keys are paths, as for --set-string.
	OverrideValues map[string]string `json:"overrideValues,omitempty"`
	// ReleaseNamespace is where the releases of a cluster-scoped kind are.
	ReleaseNamespace string `json:"releaseNamespace,omitempty"`
	// Allow is nil if the chart's templates are to say what is allowed.
	Allow *Allow `json:"allow,omitempty"`
}

// Allow is what a namespaced resource may have the operator do outside its namespace.
type Allow struct {
	Objects []Reach `json:"objects,omitempty"`
	Lookups []Reach `json:"lookups,omitempty"`
	// Roles may be bound there, and Rules granted, beyond those that the chart's templates spell out.
	Roles []string            `json:"roles,omitempty"`
	Rules []rbacv1.PolicyRule `json:"rules,omitempty"`
}

// Reach is a cluster-scoped kind, or a namespaced one in some namespaces. "*" is all.
type Reach struct {
	Group      string   `json:"group,omitempty"`
	Kind       string   `json:"kind"`
	Namespaces []string `json:"namespaces,omitempty"`
}

// GroupKind is the kind that is reached.
func (r Reach) GroupKind() schema.GroupKind { return schema.GroupKind{Group: r.Group, Kind: r.Kind} }

// Reaches reports whether a list has a kind in a namespace, which is empty for a cluster-scoped kind.
func Reaches(list []Reach, kind schema.GroupKind, namespace string) bool {
	return slices.ContainsFunc(list, func(r Reach) bool {
		return r.GroupKind() == kind && (namespace == "" || slices.Contains(r.Namespaces, namespace) || slices.Contains(r.Namespaces, survey.AllNamespaces))
	})
}

// AllowedBy returns what a chart's templates do outside a release's namespace.
func AllowedBy(s *survey.Survey, clusterScoped func(schema.GroupKind) bool) *Allow {
	reaches := func(uses []survey.Use) (list []Reach) {
		for _, use := range uses {
			if clusterScoped(use.GroupKind) {
				use.Namespace = ""
			} else if use.Namespace == "" {
				continue
			}
			i := slices.IndexFunc(list, func(r Reach) bool { return r.GroupKind() == use.GroupKind })
			if i < 0 {
				i, list = len(list), append(list, Reach{Group: use.Group, Kind: use.Kind})
			}
			if use.Namespace != "" {
				list[i].Namespaces = slices.Compact(slices.Sorted(slices.Values(append(list[i].Namespaces, use.Namespace))))
			}
		}
		slices.SortFunc(list, func(a, b Reach) int { return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Kind, b.Kind)) })
		return list
	}
	return &Allow{Objects: reaches(s.Objects), Lookups: reaches(s.Lookups)}
}

// String is the entry as it is written in watches.yaml.
func (r Reach) String() string {
	text := "{kind: " + r.Kind
	if r.Group != "" {
		text += ", group: " + r.Group
	}
	if r.Namespaces != nil {
		text += `, namespaces: ["` + strings.Join(r.Namespaces, `", "`) + `"]`
	}
	return text + "}"
}

// ReadWatches reads a watches.yaml. Messages call it name.
func ReadWatches(file, name string) ([]Watch, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	return watches.Parse[Watch](name, data)
}

// Load reads and surveys the entry's chart, whose path starts at dir.
func (w *Watch) Load(dir string) (*chart.Chart, *survey.Survey, error) {
	if w.Chart == "" {
		return nil, nil, w.Source.Errorf("this entry needs a chart, such as helm-charts/%s", strings.ToLower(w.Kind))
	}
	location := w.Chart
	if !filepath.IsAbs(location) {
		location = filepath.Join(dir, location)
	}
	c, err := loader.Load(location)
	if err != nil {
		return nil, nil, w.Source.Errorf("chart %s: %w", w.Chart, err)
	}
	s, err := inspect(c)
	if err != nil {
		return nil, nil, w.Source.Errorf("chart %s: %w", w.Chart, err)
	}
	return c, s, nil
}

func inspect(c *chart.Chart) (*survey.Survey, error) {
	if c.Metadata.Type == "library" {
		return nil, fmt.Errorf("%s is a library chart, which cannot be installed", c.Name())
	}
	if missing := missingDependencies(c); missing != nil {
		return nil, fmt.Errorf("its dependency %s is not in charts/; `helm dependency build` fetches it", missing[0].Name)
	}
	return survey.Chart(c)
}

func missingDependencies(c *chart.Chart) (missing []*chart.Dependency) {
	for _, wanted := range c.Metadata.Dependencies {
		if !slices.ContainsFunc(c.Dependencies(), func(sub *chart.Chart) bool { return sub.Name() == wanted.Name }) {
			missing = append(missing, wanted)
		}
	}
	return missing
}
