package registry

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/registry/api"
)

// summary is the part of an api.Bundle that comes from small properties.
// Answers share it, and nothing changes it.
type summary struct {
	version            string
	provided, required []*api.GroupVersionKind
	dependencies       []*api.Dependency
	properties         []*api.Property
}

func summarize(b *catalog.Bundle) (*summary, error) {
	facts, err := b.Facts()
	if err != nil {
		return nil, fmt.Errorf("bundle %s: %w", b.Name, err)
	}
	s := &summary{version: facts.Version.String(), provided: toAPI(facts.Provides), required: toAPI(facts.RequiredAPIs)}
	packages := facts.RequiredPackages
	for _, p := range b.Properties {
		if p.IsContent() {
			continue
		}
		text, err := p.Value.JSON()
		if err != nil {
			return nil, err
		}
		s.properties = append(s.properties, &api.Property{Type: p.Type, Value: string(text)})
		switch p.Type {
		case catalog.TypeGVKRequired:
			s.dependencies = append(s.dependencies, &api.Dependency{Type: catalog.TypeGVK, Value: string(text)})
		case catalog.TypePackageRequired:
			text, _ := catalog.ValueOf(catalog.PackageVersion{PackageName: packages[0].PackageName, Version: packages[0].VersionRange}).JSON()
			s.dependencies, packages = append(s.dependencies, &api.Dependency{Type: catalog.TypePackage, Value: string(text)}), packages[1:]
		}
	}
	return s, nil
}

func (s *service) summary(at place) (*catalog.Bundle, *summary, error) {
	b := at.pkg.Bundle(at.Name)
	if b == nil {
		return nil, nil, fmt.Errorf("package %q, channel %q, bundle %q not found", at.pkg.Name, at.channel.Name, at.Name)
	}
	summary, err := s.summaries[b]()
	return b, summary, err
}

// bundle always gives the manifests of a bundle that has no image.
func (s *service) bundle(at place, withManifests bool) (*api.Bundle, error) {
	b, summary, err := s.summary(at)
	if err != nil {
		return nil, err
	}
	answer := &api.Bundle{
		CsvName: b.Name, PackageName: at.pkg.Name, ChannelName: at.channel.Name, BundlePath: b.Image,
		Version: summary.version, SkipRange: at.SkipRange,
		ProvidedApis: summary.provided, RequiredApis: summary.required,
		Dependencies: summary.dependencies, Properties: summary.properties,
		Deprecation: s.deprecation(at.pkg, catalog.SchemaBundle, b.Name),
	}
	if withManifests || b.Image == "" {
		err = addManifests(answer, at.pkg, b)
	}
	return answer, err
}

func addManifests(answer *api.Bundle, p *catalog.Package, b *catalog.Bundle) error {
	objects, err := b.Objects()
	if err != nil {
		return err
	}
	for _, object := range objects {
		answer.Object = append(answer.Object, string(object))
	}
	if i := slices.IndexFunc(objects, catalog.IsCSV); i >= 0 {
		answer.CsvJson = answer.Object[i]
		return nil
	}
	csv, err := p.CSV(b)
	if errors.Is(err, catalog.ErrNoCSV) {
		return nil
	} else if err != nil {
		return err
	}
	text, err := json.Marshal(csv)
	if answer.CsvJson = string(text); len(objects) == 0 {
		answer.Object = []string{answer.CsvJson}
	}
	return err
}

func (s *service) deprecation(p *catalog.Package, schema, name string) *api.Deprecation {
	if message := s.deprecated[p][catalog.Reference{Schema: schema, Name: name}]; message != "" {
		return &api.Deprecation{Message: message}
	}
	return nil
}

func toAPI(list []catalog.GVK) (converted []*api.GroupVersionKind) {
	for _, g := range list {
		converted = append(converted, &api.GroupVersionKind{Group: g.Group, Version: g.Version, Kind: g.Kind})
	}
	return converted
}

func gvkOf(g apiRequest) catalog.GVK {
	return catalog.GVK{Group: g.GetGroup(), Version: g.GetVersion(), Kind: g.GetKind()}
}
