package resolve

import (
	"fmt"
	"slices"
	"sync"

	"operon.dev/operon/internal/catalog"
)

// Operator is one version of a package, installed or on offer.
type Operator struct {
	Name string
	catalog.Facts
	// Properties leave out manifests and descriptions.
	Properties []catalog.Property
	// Record is the catalog's entry, if the operator comes from one.
	Record *catalog.Bundle

	requirements func() []*requirement
	// flaw is why the operator cannot be installed whatever else is.
	flaw error
}

// NewOperator describes an operator by its properties.
func NewOperator(name string, properties []catalog.Property) (*Operator, error) {
	o := newOperator(name, properties)
	if o.Deprecated {
		return o, nil
	}
	return o, o.flaw
}

func newOperator(name string, properties []catalog.Property) *Operator {
	o := &Operator{Name: name}
	for _, p := range properties {
		if !p.IsContent() {
			o.Properties = append(o.Properties, p)
		}
	}
	var err error
	if o.Facts, err = catalog.ParseFacts(o.Properties); err != nil {
		o.flaw = fmt.Errorf("bundle %s is malformed: %w", name, err)
	} else if o.Deprecated {
		o.flaw = fmt.Errorf("bundle %s is deprecated", name)
	}
	o.requirements = sync.OnceValue(func() []*requirement { return requirementsOf(o.Facts) })
	return o
}

// Index is a catalog prepared for resolution. It is safe for concurrent use.
type Index struct {
	Catalog   *catalog.Catalog
	operators map[*catalog.Bundle]*Operator
	// ranked holds each installable bundle once, in the order in which dependencies are chosen.
	ranked []Offer
}

// NewIndex prepares a catalog, which need not be valid: a broken channel or bundle fails only those who ask for it.
func NewIndex(c *catalog.Catalog) *Index {
	x := &Index{Catalog: c, operators: map[*catalog.Bundle]*Operator{}}
	for _, p := range c.Packages {
		for _, b := range p.Bundles {
			o := newOperator(b.Name, b.Properties)
			o.Package, o.Record = p.Name, b
			x.operators[b] = o
		}
	}
	seen := map[*Operator]bool{}
	for _, isDefault := range []bool{true, false} {
		for _, p := range c.Packages {
			for _, ch := range p.Channels {
				if (ch.Name == p.DefaultChannel) != isDefault {
					continue
				}
				order, _ := ch.Order()
				for _, e := range order {
					if o := x.Operator(p.Name, e.Name); o != nil && o.flaw == nil && !seen[o] {
						seen[o] = true
						x.ranked = append(x.ranked, Offer{Operator: o, Channel: ch.Name})
					}
				}
			}
		}
	}
	return x
}

// Operator returns a package's bundle of that name, or nil.
func (x *Index) Operator(pkg, name string) *Operator {
	return x.operators[x.Catalog.Package(pkg).Bundle(name)]
}

// Operators returns every bundle of a package, in any channel, highest version first.
func (x *Index) Operators(pkg string) []*Operator {
	var all []*Operator
	if p := x.Catalog.Package(pkg); p != nil {
		for _, b := range p.Bundles {
			all = append(all, x.operators[b])
		}
	}
	slices.SortStableFunc(all, func(a, b *Operator) int { return b.Compare(a.Facts) })
	return all
}
