// Package descriptors describes a project's kinds for its ClusterServiceVersion, from doc comments and
// +operator-sdk:csv markers.
package descriptors

import (
	"cmp"
	"fmt"
	"go/token"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/version"
	crdmarkers "sigs.k8s.io/controller-tools/pkg/crd/markers"
	"sigs.k8s.io/controller-tools/pkg/markers"

	"operon.dev/operon/internal/project"
)

const markerName = "operator-sdk:csv:customresourcedefinitions"

type kindMarker struct {
	DisplayName string     `marker:",optional"`
	Resources   [][]string `marker:",optional"`
	Order       *int       `marker:",optional"`
}

type fieldMarker struct {
	Type         string   `marker:",optional"`
	DisplayName  string   `marker:",optional"`
	XDescriptors []string `marker:",optional"`
	Order        *int     `marker:",optional"`
}

// ordered is a value with the place that its marker asks for.
type ordered[T any] struct {
	value T
	order *int
}

// sorted puts values without an order last.
func sorted[T any](items []ordered[T], tie func(a, b T) int) (values []T) {
	last := math.MaxInt
	slices.SortStableFunc(items, func(a, b ordered[T]) int {
		return cmp.Or(cmp.Compare(*cmp.Or(a.order, &last), *cmp.Or(b.order, &last)), tie(a.value, b.value))
	})
	for _, item := range items {
		values = append(values, item.value)
	}
	return values
}

// Owned describes each kind that the project defines. It reads the Go types below dir, which is relative to the project.
func Owned(p *project.Project, dir string) ([]v1alpha1.CRDDescription, error) {
	own := slices.DeleteFunc(slices.Clone(p.Resources), func(r project.Resource) bool { return r.API == nil })
	if p.Language() != "go" || len(own) == 0 {
		return nil, nil
	}
	types, err := newTypeIndex(p, dir)
	if err != nil {
		return nil, err
	}
	var owned []ordered[v1alpha1.CRDDescription]
	for _, resource := range own {
		if kind := types.kind(resource); kind != nil {
			description, err := types.describe(resource, kind)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", types.fset.Position(kind.RawSpec.Pos()), err)
			}
			owned = append(owned, description)
		}
	}
	return sorted(owned, func(a, b v1alpha1.CRDDescription) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind), version.CompareKubeAwareVersionStrings(b.Version, a.Version))
	}), types.err
}

func (x *typeIndex) describe(resource project.Resource, kind *goType) (ordered[v1alpha1.CRDDescription], error) {
	if marker, ok := kind.Markers.Get("kubebuilder:resource").(crdmarkers.Resource); ok && marker.Path != "" {
		resource.Plural = marker.Path
	}
	entry := ordered[v1alpha1.CRDDescription]{value: v1alpha1.CRDDescription{
		Name: resource.ResourceName() + "." + resource.APIGroup(), Version: resource.Version, Kind: resource.Kind, Description: kind.Doc,
	}}
	d := &entry.value
	for _, value := range kind.Markers[markerName] {
		marker := value.(kindMarker)
		d.DisplayName, entry.order = cmp.Or(d.DisplayName, marker.DisplayName), cmp.Or(entry.order, marker.Order)
		for _, words := range marker.Resources {
			if len(words) < 2 || len(words) > 3 {
				return entry, fmt.Errorf("%s has the resource {%s}; write {Kind,version} or {Kind,version,name}", resource.Kind, strings.Join(words, ","))
			}
			d.Resources = append(d.Resources, v1alpha1.APIResourceReference{Kind: words[0], Version: words[1], Name: strings.Join(words[2:], "")})
		}
	}
	d.DisplayName = cmp.Or(d.DisplayName, displayName(resource.Kind))
	slices.SortFunc(d.Resources, func(a, b v1alpha1.APIResourceReference) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind), version.CompareKubeAwareVersionStrings(b.Version, a.Version))
	})
	d.SpecDescriptors = x.descriptors(kind, "spec")
	for _, descriptor := range x.descriptors(kind, "status") {
		d.StatusDescriptors = append(d.StatusDescriptors, v1alpha1.StatusDescriptor(descriptor))
	}
	return entry, nil
}

// descriptors returns those of the marked fields below a kind's "spec" or "status".
func (x *typeIndex) descriptors(kind *goType, section string) []v1alpha1.SpecDescriptor {
	var found []ordered[v1alpha1.SpecDescriptor]
	var walk func(t *goType, prefix string, enclosing []*goType)
	walk = func(t *goType, prefix string, enclosing []*goType) {
		if t == nil || slices.Contains(enclosing, t) {
			return
		}
		for _, field := range t.Fields {
			name, ok := jsonName(field)
			if !ok {
				continue
			}
			if descriptor, marked := describeField(field, section, prefix+name); marked && name != "" {
				found = append(found, descriptor)
			}
			inner, indexes := x.resolve(t, field.RawField.Type)
			if name != "" {
				name += indexes + "."
			}
			walk(inner, prefix+name, append(slices.Clip(enclosing), t))
		}
	}
	for _, field := range kind.Fields {
		if name, _ := jsonName(field); name == section {
			top, _ := x.resolve(kind, field.RawField.Type)
			walk(top, "", nil)
		}
	}
	return sorted(found, func(a, b v1alpha1.SpecDescriptor) int { return cmp.Compare(a.Path, b.Path) })
}

func describeField(field markers.FieldInfo, section, path string) (descriptor ordered[v1alpha1.SpecDescriptor], marked bool) {
	d := &descriptor.value
	for _, value := range field.Markers[markerName] {
		if marker := value.(fieldMarker); marker.Type == section {
			marked, descriptor.order = true, cmp.Or(descriptor.order, marker.Order)
			d.DisplayName, d.XDescriptors = cmp.Or(d.DisplayName, marker.DisplayName), append(d.XDescriptors, marker.XDescriptors...)
		}
	}
	d.Path, d.Description, d.DisplayName = path, field.Doc, cmp.Or(d.DisplayName, displayName(field.Name))
	return descriptor, marked
}

// jsonName is empty for a field whose own fields are inlined.
func jsonName(field markers.FieldInfo) (name string, serialized bool) {
	name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
	if name == "" && !strings.Contains(options, "inline") {
		name = field.Name
	}
	return name, name != "-" && (field.Name == "" || token.IsExported(field.Name))
}

var wordStart = regexp.MustCompile(`([^A-Z])([A-Z])`)

// displayName splits a Go name into words. A run of capitals stays whole, as in "Base URLs" and "OAuth2 Proxy".
func displayName(name string) string { return wordStart.ReplaceAllString(name, "$1 $2") }
