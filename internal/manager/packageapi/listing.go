package packageapi

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"operon.dev/operon/internal/catalog"
)

// ManifestKind is the kind of a PackageManifest.
const ManifestKind = "PackageManifest"

// Listing is a package of a catalog.
type Listing struct {
	Source  *v1alpha1.CatalogSource
	Package *catalog.Package
}

// head returns the CSV at the head of a channel. One that the catalog does not describe has a name and a version.
func (l Listing) head(ch *catalog.Channel) (*v1alpha1.ClusterServiceVersion, *catalog.Bundle, error) {
	entry, err := ch.Head()
	if err != nil {
		return nil, nil, err
	}
	record := l.Package.Bundle(entry.Name)
	if record == nil {
		return nil, nil, errors.New("the channel's head has no bundle")
	}
	csv, err := l.Package.CSV(record)
	if errors.Is(err, catalog.ErrNoCSV) {
		csv, err = &v1alpha1.ClusterServiceVersion{Spec: v1alpha1.ClusterServiceVersionSpec{Description: l.Package.Description}}, nil
	}
	return csv, record, err
}

// Manifest describes the package as seen from a namespace. It leaves out broken channels, and is nil if all are.
func (l Listing) Manifest(namespace string) *PackageManifest {
	object, pkg := l.Source, l.Package
	m := &PackageManifest{
		APIVersion: GroupVersion.String(), Kind: ManifestKind,
		Name: pkg.Name, Namespace: cmp.Or(namespace, object.Namespace), CreationTimestamp: object.CreationTimestamp,
		Status: PackageStatus{
			CatalogSource: object.Name, CatalogSourceNamespace: object.Namespace,
			CatalogSourceDisplayName: object.Spec.DisplayName, CatalogSourcePublisher: object.Spec.Publisher,
			PackageName: pkg.Name, Deprecation: l.deprecation(catalog.SchemaPackage, ""),
		},
	}
	bundles := l.highestFirst()
	var face *v1alpha1.ClusterServiceVersion
	for _, ch := range pkg.Channels {
		csv, record, err := l.head(ch)
		if err != nil {
			continue
		}
		if face == nil || ch.Name == pkg.DefaultChannel {
			face, m.Status.DefaultChannel = csv, ch.Name
		}
		channel := Channel{
			Name: ch.Name, CurrentCSV: record.Name, CurrentCSVDesc: describe(csv, record), Deprecation: l.deprecation(catalog.SchemaChannel, ch.Name),
		}
		for _, b := range bundles {
			if ch.Entry(b.name) != nil {
				channel.Entries = append(channel.Entries, Entry{Name: b.name, Version: b.Version.String(), Deprecation: l.deprecation(catalog.SchemaBundle, b.name)})
			}
		}
		m.Status.Channels = append(m.Status.Channels, channel)
	}
	if face == nil {
		return nil
	}
	m.Status.Provider, m.Labels = face.Spec.Provider, labelsOf(object, face)
	return m
}

type namedFacts struct {
	name string
	catalog.Facts
}

func (l Listing) highestFirst() (bundles []namedFacts) {
	for _, b := range l.Package.Bundles {
		if facts, err := b.Facts(); err == nil {
			bundles = append(bundles, namedFacts{b.Name, facts})
		}
	}
	slices.SortStableFunc(bundles, func(a, b namedFacts) int { return b.Compare(a.Facts) })
	return bundles
}

func (l Listing) deprecation(schema, name string) *Deprecation {
	if message := l.Package.Deprecation(schema, name); message != "" {
		return &Deprecation{Message: message}
	}
	return nil
}

// labelsOf lets no CSV claim to come from another catalog.
func labelsOf(object *v1alpha1.CatalogSource, csv *v1alpha1.ClusterServiceVersion) map[string]string {
	labels := map[string]string{"provider": csv.Spec.Provider.Name, "provider-url": csv.Spec.Provider.URL}
	maps.Copy(labels, object.Labels)
	maps.Copy(labels, csv.Labels)
	labels["catalog"], labels["catalog-namespace"] = object.Name, object.Namespace
	for prefix, usual := range map[string]string{"operatorframework.io/os.": "linux", "operatorframework.io/arch.": "amd64"} {
		if !slices.ContainsFunc(slices.Collect(maps.Keys(labels)), func(key string) bool { return strings.HasPrefix(key, prefix) }) {
			labels[prefix+usual] = "supported"
		}
	}
	return labels
}

func describe(csv *v1alpha1.ClusterServiceVersion, record *catalog.Bundle) Description {
	s := csv.Spec
	return Description{
		DisplayName: s.DisplayName, Version: record.Version().String(), Provider: s.Provider, Annotations: csv.Annotations,
		Keywords: s.Keywords, Links: s.Links, Maintainers: s.Maintainers, Maturity: s.Maturity, Description: s.Description,
		InstallModes: s.InstallModes, CustomResourceDefinitions: s.CustomResourceDefinitions, APIServiceDefinitions: s.APIServiceDefinitions,
		NativeAPIs: s.NativeAPIs, MinKubeVersion: s.MinKubeVersion, RelatedImages: record.Images(),
	}
}

var placeholder = catalog.Icon{
	MediaType: "image/svg+xml",
	Data:      []byte(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 64 64"><path fill="none" stroke="#8a8d90" stroke-width="3" d="M32 6 9 19v26l23 13 23-13V19zM9 19l23 13 23-13M32 32v26"/></svg>`),
}

// Icon returns the package's picture, or a placeholder.
func (l Listing) Icon() catalog.Icon {
	candidates := []catalog.Value{l.Package.Icon}
	if ch := l.Package.Channel(l.Package.DefaultChannel); ch != nil {
		if csv, _, err := l.head(ch); err == nil {
			candidates = slices.Insert(candidates, 0, catalog.IconOf(csv))
		}
	}
	for _, value := range candidates {
		var icon catalog.Icon
		if value.Decode(&icon) == nil && len(icon.Data) > 0 && strings.HasPrefix(icon.MediaType, "image/") {
			return icon
		}
	}
	return placeholder
}
