package packageserver

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/manager/packageapi"
)

const manifestKind = "PackageManifest"

// listing is a package of a catalog.
type listing struct {
	source *content.Source
	pkg    *catalog.Package
}

// head returns the CSV at the head of a channel. One that the catalog does not describe has a name and a version.
func (l listing) head(ch *catalog.Channel) (*v1alpha1.ClusterServiceVersion, *catalog.Bundle, error) {
	entry, err := ch.Head()
	if err != nil {
		return nil, nil, err
	}
	record := l.pkg.Bundle(entry.Name)
	if record == nil {
		return nil, nil, errors.New("the channel's head has no bundle")
	}
	csv, err := l.pkg.CSV(record)
	if errors.Is(err, catalog.ErrNoCSV) {
		csv, err = &v1alpha1.ClusterServiceVersion{Spec: v1alpha1.ClusterServiceVersionSpec{Description: l.pkg.Description}}, nil
	}
	return csv, record, err
}

// manifest describes the package as seen from a namespace. It leaves out broken channels, and is nil if all are.
func (l listing) manifest(namespace string) *packageapi.PackageManifest {
	object, pkg := l.source.Object, l.pkg
	m := &packageapi.PackageManifest{
		TypeMeta: metav1.TypeMeta{APIVersion: packageapi.GroupVersion.String(), Kind: manifestKind},
		ObjectMeta: metav1.ObjectMeta{
			Name: pkg.Name, Namespace: cmp.Or(namespace, object.Namespace), CreationTimestamp: object.CreationTimestamp,
		},
		Status: packageapi.PackageStatus{
			CatalogSource: object.Name, CatalogSourceNamespace: object.Namespace,
			CatalogSourceDisplayName: object.Spec.DisplayName, CatalogSourcePublisher: object.Spec.Publisher,
			PackageName: pkg.Name, Deprecation: l.deprecation(catalog.SchemaPackage, ""),
		},
	}
	var face *v1alpha1.ClusterServiceVersion
	for _, ch := range pkg.Channels {
		csv, record, err := l.head(ch)
		if err != nil {
			continue
		}
		if face == nil || ch.Name == pkg.DefaultChannel {
			face, m.Status.DefaultChannel = csv, ch.Name
		}
		channel := packageapi.Channel{
			Name: ch.Name, CurrentCSV: record.Name, CurrentCSVDesc: describe(csv, record), Deprecation: l.deprecation(catalog.SchemaChannel, ch.Name),
		}
		for _, o := range l.source.Content.Operators(pkg.Name) {
			if ch.Entry(o.Name) != nil {
				channel.Entries = append(channel.Entries, packageapi.Entry{Name: o.Name, Version: o.Version.String(), Deprecation: l.deprecation(catalog.SchemaBundle, o.Name)})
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

func (l listing) deprecation(schema, name string) *packageapi.Deprecation {
	if message := l.pkg.Deprecation(schema, name); message != "" {
		return &packageapi.Deprecation{Message: message}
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

func describe(csv *v1alpha1.ClusterServiceVersion, record *catalog.Bundle) packageapi.Description {
	s := csv.Spec
	return packageapi.Description{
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

func (l listing) icon() catalog.Icon {
	candidates := []catalog.Value{l.pkg.Icon}
	if ch := l.pkg.Channel(l.pkg.DefaultChannel); ch != nil {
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
