package legacy

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/manifest"
)

// The keys of a catalog's ConfigMap. Each holds a YAML list.
const (
	PackagesKey = "packages"
	CSVsKey     = "clusterServiceVersions"
	CRDsKey     = "customResourceDefinitions"
)

// FromConfigMap reads the data of the ConfigMap that a CatalogSource of type
// configmap names. Each CSV is embedded together with the CRDs that it owns.
// It does not validate.
func FromConfigMap(data map[string]string) (*catalog.Catalog, error) {
	for _, key := range []string{PackagesKey, CSVsKey} {
		if _, ok := data[key]; !ok {
			return nil, fmt.Errorf("the ConfigMap has no key %q; a catalog has %s, %s and %s", key, PackagesKey, CSVsKey, CRDsKey)
		}
	}
	var packages []*bundle.PackageManifests
	packagesErr := manifest.Unmarshal(PackagesKey, []byte(data[PackagesKey]), &packages)
	csvs, csvsErr := objectList(data, CSVsKey, "operators.coreos.com/v1alpha1", bundle.CSVKind)
	crds, crdsErr := objectList(data, CRDsKey, "apiextensions.k8s.io/v1beta1", bundle.CRDKind)
	if err := errors.Join(packagesErr, csvsErr, crdsErr); err != nil {
		return nil, err
	}
	var bundles []*bundle.Bundle
	for _, csv := range csvs {
		b, err := withOwnedCRDs(csv, crds)
		if err != nil {
			return nil, err
		}
		bundles = append(bundles, b)
	}
	all := catalog.New()
	for _, m := range slices.DeleteFunc(packages, func(m *bundle.PackageManifests) bool { return m == nil }) {
		m.Source = manifest.Source{File: PackagesKey}
		if m.DefaultChannel == "" && len(m.Channels) == 1 {
			m.DefaultChannel = m.Channels[0].Name
		}
		for _, b := range bundles {
			b := *b
			b.Package = m.Name
			m.Bundles = append(m.Bundles, &b)
		}
		// The CSVs that this package does not reach belong to another.
		if m.WalkChannels(); len(m.Faults) > 0 {
			return nil, errors.Join(m.Faults...)
		}
		c, _, err := FromPackage(m)
		if err != nil {
			return nil, err
		}
		all.Merge(c)
	}
	return all, nil
}

func objectList(data map[string]string, key, apiVersion, kind string) (objects []manifest.Object, _ error) {
	documents, err := manifest.Documents(key, []byte(data[key]))
	if err != nil {
		return nil, err
	}
	for _, document := range documents {
		var list []any
		if err := json.Unmarshal(document.JSON, &list); err != nil {
			return nil, document.Source.Errorf("this must be a list of %ss", kind)
		}
		for _, item := range list {
			fields, ok := item.(map[string]any)
			if !ok {
				return nil, document.Source.Errorf("this must be a list of %ss", kind)
			}
			// The key says what the objects are, so OLM lets them leave it out.
			object := manifest.Object{Unstructured: &unstructured.Unstructured{Object: fields}, Source: manifest.Source{File: key}}
			if object.SetKind(kind); object.GetAPIVersion() == "" {
				object.SetAPIVersion(apiVersion)
			}
			objects = append(objects, object)
		}
	}
	return objects, nil
}

func withOwnedCRDs(csv manifest.Object, crds []manifest.Object) (*bundle.Bundle, error) {
	b, err := bundle.FromObjects("", []manifest.Object{csv})
	if err != nil {
		return nil, err
	}
	for _, owned := range b.CSV.Spec.CustomResourceDefinitions.Owned {
		defines := func(crd manifest.Object) bool {
			return slices.Contains(bundle.DefinedAPIs(crd), bundle.DescribedAPI(owned))
		}
		i := slices.IndexFunc(crds, defines)
		if i < 0 {
			return nil, csv.Errorf("it owns %s %s, which is not under %s; add that CRD", owned.Name, owned.Version, CRDsKey)
		}
		if !slices.Contains(b.Objects, crds[i]) {
			b.Objects = append(b.Objects, crds[i])
		}
	}
	return b, nil
}
