package catalog

import (
	"bytes"
	"encoding/base64"
	stdjson "encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/lib/version"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// ErrNoCSV is the error for a bundle that has neither an embedded CSV nor an
// olm.csv.metadata property.
var ErrNoCSV = errors.New("the catalog holds no description of the bundle")

// CSVMetadata is the value of an olm.csv.metadata property: what listings show.
type CSVMetadata struct {
	Annotations           map[string]string                  `json:"annotations,omitempty"`
	APIServiceDefinitions v1alpha1.APIServiceDefinitions     `json:"apiServiceDefinitions"`
	CRDDescriptions       v1alpha1.CustomResourceDefinitions `json:"crdDescriptions"`
	Description           string                             `json:"description,omitempty"`
	DisplayName           string                             `json:"displayName,omitempty"`
	InstallModes          []v1alpha1.InstallMode             `json:"installModes,omitempty"`
	Keywords              []string                           `json:"keywords,omitempty"`
	Labels                map[string]string                  `json:"labels,omitempty"`
	Links                 []v1alpha1.AppLink                 `json:"links,omitempty"`
	Maintainers           []v1alpha1.Maintainer              `json:"maintainers,omitempty"`
	Maturity              string                             `json:"maturity,omitempty"`
	MinKubeVersion        string                             `json:"minKubeVersion,omitempty"`
	NativeAPIs            []metav1.GroupVersionKind          `json:"nativeAPIs,omitempty"`
	Provider              v1alpha1.AppLink                   `json:"provider"`
}

// MetadataOf returns what a catalog keeps of a CSV.
func MetadataOf(csv *v1alpha1.ClusterServiceVersion) CSVMetadata {
	s := csv.Spec
	return CSVMetadata{
		Annotations: csv.Annotations, Labels: csv.Labels,
		APIServiceDefinitions: s.APIServiceDefinitions, CRDDescriptions: s.CustomResourceDefinitions,
		Description: s.Description, DisplayName: s.DisplayName, InstallModes: s.InstallModes,
		Keywords: s.Keywords, Links: s.Links, Maintainers: s.Maintainers, Maturity: s.Maturity,
		MinKubeVersion: s.MinKubeVersion, NativeAPIs: s.NativeAPIs, Provider: s.Provider,
	}
}

// ObjectProperty returns the olm.bundle.object property for a manifest.
func ObjectProperty(manifest []byte) Property {
	text := base64.StdEncoding.AppendEncode([]byte(`{"data":"`), manifest)
	return Property{Type: TypeObject, Value: Value{text: string(append(text, `"}`...))}}
}

// HasObjects reports whether the bundle's manifests are embedded in it.
func (b *Bundle) HasObjects() bool { return b.has(TypeObject) }

func (b *Bundle) has(typ string) bool {
	return slices.ContainsFunc(b.Properties, func(p Property) bool { return p.Type == typ })
}

// Objects returns the embedded manifests, the CSV among them, each as JSON.
func (b *Bundle) Objects() ([][]byte, error) {
	var objects [][]byte
	var r objectReader
	for i, p := range b.Properties {
		if p.Type != TypeObject {
			continue
		}
		object, err := r.read(p.Value)
		if err != nil {
			return nil, fmt.Errorf("bundle %s: properties[%d] (%s): %w", b.Name, i, p.Type, err)
		}
		objects = append(objects, bytes.Clone(object))
	}
	return objects, nil
}

// CSV returns the embedded CSV of one of p's bundles. For a bundle that has
// only olm.csv.metadata it returns a stand-in, with the package's icon, that
// is good for listings but installs nothing.
func (p *Package) CSV(b *Bundle) (*v1alpha1.ClusterServiceVersion, error) {
	csv, err := b.embeddedCSV()
	if !errors.Is(err, ErrNoCSV) {
		return csv, err
	}
	i := slices.IndexFunc(b.Properties, func(p Property) bool { return p.Type == TypeCSVMetadata })
	if i < 0 {
		return nil, err
	}
	var m CSVMetadata
	if err := b.Properties[i].Value.Decode(&m); err != nil {
		return nil, fmt.Errorf("bundle %s: %s: %w", b.Name, TypeCSVMetadata, err)
	}
	csv = &v1alpha1.ClusterServiceVersion{
		APIVersion: v1alpha1.ClusterServiceVersionAPIVersion, Kind: v1alpha1.ClusterServiceVersionKind,
		Name: b.Name, Annotations: m.Annotations, Labels: m.Labels,
		Spec: v1alpha1.ClusterServiceVersionSpec{
			InstallStrategy:       v1alpha1.NamedInstallStrategy{StrategyName: v1alpha1.InstallStrategyNameDeployment},
			Version:               version.OperatorVersion{Version: b.Version()},
			APIServiceDefinitions: m.APIServiceDefinitions, CustomResourceDefinitions: m.CRDDescriptions,
			Description: m.Description, DisplayName: m.DisplayName, InstallModes: m.InstallModes,
			Keywords: m.Keywords, Links: m.Links, Maintainers: m.Maintainers, Maturity: m.Maturity,
			MinKubeVersion: m.MinKubeVersion, NativeAPIs: m.NativeAPIs, Provider: m.Provider,
		},
	}
	if m.Description == "" {
		csv.Spec.Description = p.Description
	}
	for _, r := range b.RelatedImages {
		csv.Spec.RelatedImages = append(csv.Spec.RelatedImages, v1alpha1.RelatedImage{Name: r.Name, Image: r.Image})
	}
	if !p.Icon.IsZero() {
		var icon v1alpha1.Icon
		if err := p.Icon.Decode(&icon); err != nil {
			return nil, fmt.Errorf("package %s: icon: %w", p.Name, err)
		}
		csv.Spec.Icon = []v1alpha1.Icon{icon}
	}
	return csv, nil
}

// DefaultCSV is CSV for the head of the default channel, which stands for the package.
func (p *Package) DefaultCSV() (*v1alpha1.ClusterServiceVersion, error) {
	if head := p.DefaultHead(); head != nil {
		return p.CSV(head)
	}
	return nil, fmt.Errorf("package %s: %w", p.Name, ErrNoCSV)
}

func (b *Bundle) embeddedCSV() (*v1alpha1.ClusterServiceVersion, error) {
	objects, err := b.Objects()
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(objects, IsCSV)
	if i < 0 {
		return nil, fmt.Errorf("bundle %s: %w", b.Name, ErrNoCSV)
	}
	csv, err := ParseCSV(objects[i])
	if err != nil {
		return nil, fmt.Errorf("bundle %s: embedded CSV: %w", b.Name, err)
	}
	return csv, nil
}

// ParseCSV decodes a ClusterServiceVersion from JSON.
func ParseCSV(text []byte) (*v1alpha1.ClusterServiceVersion, error) {
	csv := &v1alpha1.ClusterServiceVersion{}
	return csv, stdjson.Unmarshal(text, csv)
}

// IsCSV reports whether a manifest in JSON is a ClusterServiceVersion. It
// reads no further than the kind.
func IsCSV(object []byte) bool {
	dec := jsontext.NewDecoder(bytes.NewBuffer(object), lenient)
	if start, err := dec.ReadToken(); err != nil || start.Kind() != '{' {
		return false
	}
	for dec.PeekKind() == '"' {
		key, err := dec.ReadToken()
		if err != nil {
			return false
		}
		if strings.EqualFold(key.String(), "kind") {
			kind, err := dec.ReadToken()
			return err == nil && kind.String() == v1alpha1.ClusterServiceVersionKind
		}
		if dec.SkipValue() != nil {
			return false
		}
	}
	return false
}

// objectReader decodes olm.bundle.object values. What it returns is valid
// until the next call.
type objectReader struct{ text, data []byte }

func (r *objectReader) read(v Value) (_ []byte, err error) {
	if r.text, err = v.appendTo(r.text[:0]); err != nil {
		return nil, err
	}
	if encoded, ok := plainData(r.text); ok {
		if r.data, err = base64.StdEncoding.AppendDecode(r.data[:0], encoded); err == nil {
			return yaml.ToJSON(r.data)
		}
	}
	var object struct {
		Data []byte `json:"data"`
	}
	if err := v.Decode(&object); err != nil {
		return nil, err
	}
	return yaml.ToJSON(object.Data)
}

// plainData returns the text between the quotes of a valid JSON value that is
// {"data": "..."} and no more. Nearly all of a big catalog has this form, and
// was checked on reading, so parsing it again would double the work.
func plainData(text []byte) ([]byte, bool) {
	for _, token := range []string{`{`, `"data"`, `:`, `"`} {
		var ok bool
		if text, ok = bytes.CutPrefix(bytes.TrimSpace(text), []byte(token)); !ok {
			return nil, false
		}
	}
	data, rest, _ := bytes.Cut(text, []byte(`"`))
	return data, string(bytes.TrimSpace(rest)) == "}"
}
