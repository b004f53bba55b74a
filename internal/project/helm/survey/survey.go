// Package survey finds what a Helm chart can make and read, whatever its values are. It follows every branch of every
// template, renders nothing, and reports what it cannot know.
package survey

import (
	"bytes"
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"text/template/parse"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"operon.dev/operon/internal/manifest"
)

// AllNamespaces is the namespace of a lookup that names none.
const AllNamespaces = "*"

// Use is a kind that a template makes or looks up.
type Use struct {
	schema.GroupKind
	// Namespace is set if the template or the default values spell one out.
	Namespace string
	// Source is relative to the chart, here and in all that follows.
	Source manifest.Source
}

// Grant is a rule of one of the chart's roles.
type Grant struct {
	Rule   rbacv1.PolicyRule
	Source manifest.Source
}

// Binding is a role that the chart binds by a fixed name.
type Binding struct {
	Kind, Name string
	Source     manifest.Source
}

// Unknown is a place where values decide what only the chart's user knows.
type Unknown struct {
	Why    string
	Source manifest.Source
}

// Survey is what a chart and all its subcharts can do.
type Survey struct {
	Objects, Lookups []Use
	Grants           []Grant
	Bindings         []Binding
	Unknown          []Unknown
	// Aggregates says that one of the roles takes its rules from others.
	Aggregates bool
	// Loose has the paths of the values, such as "image.tag", that templates take in more than one type.
	Loose map[string]bool
}

// file is a template's text.
type file struct {
	name string
	data []byte
	top  *parse.Tree
	// root is what it is rendered with.
	root value
	// from is the call of tpl that gave the text, if one did.
	from *place
}

// place is a position whose line is worked out only when it is needed.
type place struct {
	file   *file
	offset int
}

func (p place) source() manifest.Source {
	if p.file == nil {
		return manifest.Source{}
	}
	if p.file.from != nil {
		return p.file.from.source()
	}
	return manifest.Source{File: p.file.name, Line: 1 + bytes.Count(p.file.data[:min(p.offset, len(p.file.data))], []byte("\n"))}
}

// definition is a named template.
type definition struct {
	*parse.Tree
	file *file
}

// Chart surveys a chart. It fails only if a template does not parse.
func Chart(c *chart.Chart) (*Survey, error) {
	e := &evaluator{definitions: map[string]definition{}, compared: map[string][]string{}, converted: map[string][]byte{}, active: map[string]bool{}}
	if err := e.load(c, c.Name(), "", "", Defaults(c)); err != nil {
		return nil, err
	}
	// The first round learns which texts the templates compare each value with, as the second takes it to be those too.
	for round := range 2 {
		e.survey = &Survey{Loose: map[string]bool{}}
		for _, f := range e.files {
			e.steps = 0
			output := e.run(definition{f.top, f}, f.root)
			if e.steps > maxSteps {
				e.survey.unknown(place{file: f}, "this template has too many branches to follow")
			}
			if round == 1 && path.Base(f.name) != "NOTES.txt" {
				scan(e.survey, output)
			}
		}
	}
	e.survey.tidy()
	return e.survey, nil
}

// Subcharts returns a chart's subcharts by the keys of their values, which are their aliases if they have any.
func Subcharts(c *chart.Chart) map[string]*chart.Chart {
	found := map[string]*chart.Chart{}
	for _, sub := range c.Dependencies() {
		listed := false
		for _, wanted := range c.Metadata.Dependencies {
			if wanted.Name == sub.Name() {
				found[cmp.Or(wanted.Alias, wanted.Name)], listed = sub, true
			}
		}
		if !listed {
			found[sub.Name()] = sub
		}
	}
	return found
}

// Defaults returns a chart's default values, with those of all its subcharts.
func Defaults(c *chart.Chart) map[string]any {
	inherited := map[string]any{}
	for key, sub := range Subcharts(c) {
		inherited[key] = Defaults(sub)
	}
	return loader.MergeMaps(inherited, c.Values)
}

func (e *evaluator) load(c *chart.Chart, name, dir, valuesPath string, values map[string]any) error {
	subcharts := Subcharts(c)
	for _, key := range slices.Sorted(maps.Keys(subcharts)) {
		own, _ := values[key].(map[string]any)
		if global, ok := values["global"]; ok {
			own = loader.MergeMaps(own, map[string]any{"global": global})
		}
		if err := e.load(subcharts[key], key, path.Join(dir, "charts", subcharts[key].Name()), join(valuesPath, key), own); err != nil {
			return err
		}
	}
	files := dict{}
	for _, f := range c.Files {
		files[f.Name] = value{string(f.Data)}
	}
	root := value{dict{
		"Values": {setting{values, valuesPath}}, "Files": {chartFiles(files)}, "Chart": {dict{"Name": {name}}},
		"Release": {dict{"Namespace": {releaseNamespace}}}, "Template": {dict{"BasePath": {path.Join("/", dir, "templates")}}},
	}}
	for _, template := range c.Templates {
		f := &file{name: path.Join(dir, template.Name), data: template.Data, root: root}
		top, err := e.parse(f)
		if err != nil {
			return err
		}
		if f.top = top; !strings.HasPrefix(path.Base(f.name), "_") && c.Metadata.Type != "library" {
			e.files = append(e.files, f)
		}
		e.definitions["/"+f.name] = definition{top, f}
	}
	return nil
}

func (e *evaluator) parse(f *file) (*parse.Tree, error) {
	tree, defined := parse.New(f.name), map[string]*parse.Tree{}
	tree.Mode = parse.SkipFuncCheck
	if _, err := tree.Parse(string(f.data), "", "", defined); err != nil {
		return nil, err
	}
	for name, t := range defined {
		if _, known := e.definitions[name]; !known || !parse.IsEmptyTree(t.Root) {
			e.definitions[name] = definition{t, f}
		}
	}
	return tree, nil
}

func join(path, key string) string { return strings.TrimPrefix(path+"."+key, ".") }

func (s *Survey) unknown(at place, why string) { add(&s.Unknown, Unknown{why, at.source()}) }

func add[T comparable](list *[]T, item T) {
	if !slices.Contains(*list, item) {
		*list = append(*list, item)
	}
}

func (s *Survey) tidy() {
	order := func(a, b manifest.Source) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	}
	// A value for apiVersion is there to choose another version of a group that the chart names.
	s.Unknown = slices.DeleteFunc(s.Unknown, func(u Unknown) bool {
		return u.Why == unknownGroup && slices.ContainsFunc(s.Objects, func(use Use) bool { return use.Source == u.Source })
	})
	slices.SortStableFunc(s.Unknown, func(a, b Unknown) int { return order(a.Source, b.Source) })
	s.Unknown = slices.CompactFunc(s.Unknown, func(a, b Unknown) bool { return a.Source == b.Source })
}
