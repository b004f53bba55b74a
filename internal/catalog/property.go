package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
)

// The property types that have a meaning. Others are passed through.
const (
	TypePackage         = "olm.package"
	TypePackageRequired = "olm.package.required"
	TypeGVK             = "olm.gvk"
	TypeGVKRequired     = "olm.gvk.required"
	TypeLabel           = "olm.label"
	TypeLabelRequired   = "olm.label.required"
	TypeConstraint      = "olm.constraint"
	TypeObject          = "olm.bundle.object"
	TypeCSVMetadata     = "olm.csv.metadata"
	TypeChannel         = "olm.channel"
	TypeDeprecated      = "olm.deprecated"
)

// Property is a typed statement about a package, channel or bundle.
type Property struct {
	Type  string `json:"type"`
	Value Value  `json:"value"`
}

// NewProperty returns a property whose value is ValueOf(value).
func NewProperty(typ string, value any) Property {
	return Property{Type: typ, Value: ValueOf(value)}
}

// IsContent reports whether the property holds a manifest or a CSV's
// description. These are the large ones, and play no part in resolution.
func (p Property) IsContent() bool { return p.Type == TypeObject || p.Type == TypeCSVMetadata }

// PackageVersion is the value of an olm.package property.
type PackageVersion struct {
	PackageName string `json:"packageName"`
	Version     string `json:"version"`
	Release     string `json:"release,omitempty"`
}

// PackageRange is the value of an olm.package.required property.
type PackageRange struct {
	PackageName  string `json:"packageName"`
	VersionRange string `json:"versionRange"`
}

// GVK is the value of an olm.gvk or olm.gvk.required property.
type GVK struct {
	Group   string `json:"group"`
	Kind    string `json:"kind"`
	Version string `json:"version"`
}

func (g GVK) String() string { return fmt.Sprintf("%s/%s %s", g.Group, g.Version, g.Kind) }

// Label is the value of an olm.label or olm.label.required property.
type Label struct {
	Label string `json:"label"`
}

// Facts are the properties that resolution works with, decoded.
type Facts struct {
	// Package is empty if there is no olm.package property.
	Package string
	Version semver.Version
	// Release orders rebuilds of one version; none is the lowest.
	Release []semver.PRVersion

	Provides         []GVK
	Labels           []Label
	RequiredAPIs     []GVK
	RequiredPackages []PackageRange
	RequiredLabels   []Label
	// Constraints are the values of the olm.constraint properties.
	Constraints []Value
	// Deprecated is the olm.deprecated property, which forbids installing.
	Deprecated bool
}

// ParseFacts decodes properties, such as a bundle's or an installed CSV's.
// It never reads from disk, unless a property is unusually large.
func ParseFacts(properties []Property) (Facts, error) {
	var f Facts
	for i, p := range properties {
		var err error
		switch p.Type {
		case TypePackage:
			err = f.setPackage(p.Value)
		case TypeGVK:
			err = appendDecoded(&f.Provides, p.Value)
		case TypeLabel:
			err = appendDecoded(&f.Labels, p.Value)
		case TypeGVKRequired:
			err = appendDecoded(&f.RequiredAPIs, p.Value)
		case TypePackageRequired:
			err = appendDecoded(&f.RequiredPackages, p.Value)
		case TypeLabelRequired:
			err = appendDecoded(&f.RequiredLabels, p.Value)
		case TypeConstraint:
			f.Constraints = append(f.Constraints, p.Value)
		case TypeDeprecated:
			f.Deprecated = true
		}
		if err != nil {
			return f, fmt.Errorf("properties[%d] (%s): %w", i, p.Type, inPlainWords("value", err))
		}
	}
	return f, nil
}

// Facts decodes the bundle's properties. It succeeds in a valid catalog.
func (b *Bundle) Facts() (Facts, error) { return ParseFacts(b.Properties) }

// Version returns the bundle's version. It is 0.0.0 for a nil bundle, and for
// one without a valid version, which Validate reports.
func (b *Bundle) Version() semver.Version { return b.identity().Version }

// CompareBundles orders bundles by version, then release, then name.
func CompareBundles(a, b *Bundle) int {
	return cmp.Or(a.identity().Compare(b.identity()), strings.Compare(a.Name, b.Name))
}

// Compare orders by version, then by release.
func (f Facts) Compare(other Facts) int {
	return cmp.Or(f.Version.Compare(other.Version), slices.CompareFunc(f.Release, other.Release, semver.PRVersion.Compare))
}

// String returns the version, followed by a dash and the release if there is one.
func (f Facts) String() string {
	text, separator := f.Version.String(), "-"
	for _, id := range f.Release {
		text, separator = text+separator+id.String(), "."
	}
	return text
}

// identity is the part of Facts that the olm.package property gives.
func (b *Bundle) identity() (f Facts) {
	if b != nil {
		for _, p := range b.Properties {
			if p.Type == TypePackage && f.setPackage(p.Value) == nil {
				break
			}
		}
	}
	return f
}

const maxReleaseLength = 20

func (f *Facts) setPackage(v Value) error {
	if f.Package != "" {
		return errors.New("a bundle has exactly one such property; remove the others")
	}
	var p PackageVersion
	if err := v.Decode(&p); err != nil {
		return err
	}
	version, err := semver.Parse(p.Version)
	if err != nil {
		return fmt.Errorf("version %q is not of the form 1.2.3: %w", p.Version, err)
	}
	f.Package, f.Version = p.PackageName, version
	if p.Release == "" {
		return nil
	}
	if len(p.Release) > maxReleaseLength {
		return fmt.Errorf("release %q is longer than %d characters", p.Release, maxReleaseLength)
	}
	for part := range strings.SplitSeq(p.Release, ".") {
		id, err := semver.NewPRVersion(part)
		if err != nil {
			return fmt.Errorf("release %q: %w", p.Release, err)
		}
		f.Release = append(f.Release, id)
	}
	return nil
}

func appendDecoded[T any](list *[]T, v Value) error {
	var t T
	if err := v.Decode(&t); err != nil {
		return err
	}
	*list = append(*list, t)
	return nil
}

// Requirement turns a dependency in the form of dependencies.yaml, sqlite and
// gRPC into the property that says the same.
func Requirement(typ string, value Value) (Property, error) {
	switch typ {
	case TypeGVK:
		var gvk GVK
		err := value.Decode(&gvk)
		return NewProperty(TypeGVKRequired, gvk), err
	case TypePackage:
		var p PackageVersion
		err := value.Decode(&p)
		return NewProperty(TypePackageRequired, PackageRange{PackageName: p.PackageName, VersionRange: p.Version}), err
	case TypeLabel:
		typ = TypeLabelRequired
	}
	return Property{Type: typ, Value: value}, nil
}
