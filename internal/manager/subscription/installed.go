package subscription

import (
	"cmp"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/resolve"
)

// installed is a CSV as resolution sees it.
type installed struct {
	*resolve.Operator
	csv *v1alpha1.ClusterServiceVersion
}

// installed returns the CSVs that are not on their way out, whatever their phase. Each package has one at most.
func (s State) installed() []*installed {
	all := make([]*installed, len(s.CSVs))
	successors := map[string]*installed{}
	for i := range s.CSVs {
		csv := &s.CSVs[i]
		all[i] = &installed{s.operatorOf(csv), csv}
		if csv.Spec.Replaces != csv.Name {
			successors[csv.Spec.Replaces] = all[i]
		}
	}
	// While a rollback turns a chain round, a package has for a moment two ends or none. The latest plan decides.
	rank := func(o *installed) int {
		if successors[o.Name] != nil {
			return 0
		}
		return 1
	}
	var current []*installed
	positions := map[string]int{}
	for _, o := range all {
		if next := successors[o.Name]; next != nil && (o.Package == "" || next.Package != o.Package) {
			continue
		}
		if at, ok := positions[o.Package]; !ok || o.Package == "" {
			positions[o.Package], current = len(current), append(current, o)
		} else if other := current[at]; cmp.Or(cmp.Compare(rank(o), rank(other)), cmp.Compare(s.generationOf(o.Name), s.generationOf(other.Name)), o.Compare(other.Facts)) > 0 {
			current[at] = o
		}
	}
	return current
}

func (s State) generationOf(csv string) int {
	for _, plan := range s.Plans {
		if plan.Spec.Approved && slices.Contains(plan.Spec.ClusterServiceVersionNames, csv) {
			return plan.Spec.Generation
		}
	}
	return 0
}

// operatorOf takes a CSV's properties from its annotation or, for one that was applied by hand, from its spec.
func (s State) operatorOf(csv *v1alpha1.ClusterServiceVersion) *resolve.Operator {
	if properties, err := content.ParseProperties(csv.Annotations[install.PropertiesAnnotation]); err == nil {
		if o, err := resolve.NewOperator(csv.Name, properties); err == nil && o.Package != "" {
			return o
		}
	}
	var properties []catalog.Property
	add := func(kind string, crds []v1alpha1.CRDDescription, services []v1alpha1.APIServiceDescription) {
		for _, crd := range crds {
			_, group, _ := strings.Cut(crd.Name, ".")
			properties = append(properties, catalog.NewProperty(kind, catalog.GVK{Group: group, Version: crd.Version, Kind: crd.Kind}))
		}
		for _, service := range services {
			properties = append(properties, catalog.NewProperty(kind, catalog.GVK{Group: service.Group, Version: service.Version, Kind: service.Kind}))
		}
	}
	add(catalog.TypeGVK, csv.Spec.CustomResourceDefinitions.Owned, csv.Spec.APIServiceDefinitions.Owned)
	add(catalog.TypeGVKRequired, csv.Spec.CustomResourceDefinitions.Required, csv.Spec.APIServiceDefinitions.Required)
	properties = append(properties, catalog.NewProperty(catalog.TypePackage, catalog.PackageVersion{
		PackageName: s.packageOf(csv.Name), Version: csv.Spec.Version.String(),
	}))
	o, _ := resolve.NewOperator(csv.Name, properties) // These properties are well formed.
	return o
}

// packageOf returns the package of the Subscription that has, or whose catalog lists, a CSV of that name.
func (s State) packageOf(csv string) string {
	for i := range s.Subscriptions {
		sub := &s.Subscriptions[i]
		source := catalogOf(sub, s.Catalogs)
		if sub.Status.InstalledCSV == csv || source != nil && source.Content != nil && source.Content.Operator(sub.Spec.Package, csv) != nil {
			return sub.Spec.Package
		}
	}
	return ""
}

func catalogOf(sub *v1alpha1.Subscription, catalogs []*content.Source) *content.Source {
	for _, c := range catalogs {
		if c.Object.Name == sub.Spec.CatalogSource && c.Object.Namespace == cmp.Or(sub.Spec.CatalogSourceNamespace, sub.Namespace) {
			return c
		}
	}
	return nil
}
