package resolve

import (
	"cmp"
	"fmt"
	"slices"

	"operon.dev/operon/internal/catalog"
)

// candidates returns what a request may install next, best first. It leaves out the installed operator.
func (r *Request) candidates() ([]Offer, error) {
	if r.Exactly != nil {
		return []Offer{*r.Exactly}, nil
	}
	p := r.Source.Catalog.Package(r.Package)
	if len(r.Source.Catalog.Packages) == 0 {
		return nil, unsatisfiable("no operators found from catalog %s referenced by %s. The catalog is empty.", r.Source, r.Name)
	} else if p == nil {
		return nil, unsatisfiable("no operators found in package %s in catalog %s, referenced by %s. Check the names of the package and the catalog.", r.Package, r.Source, r.Name)
	}
	channels := r.channels(p)
	if len(channels) == 0 {
		return nil, unsatisfiable("no operators found in channel %s of package %s in catalog %s, referenced by %s. Choose one of its channels: %s.",
			r.Channel, r.Package, r.Source, r.Name, list(p.Channels, func(ch *catalog.Channel) string { return ch.Name }))
	}
	var offers []Offer
	var broken, flaw error
	for _, ch := range channels {
		steps, err := r.stepsIn(ch)
		if err != nil {
			broken = cmp.Or(broken, fmt.Errorf("channel %s of package %s in catalog %s is broken: %w; the catalog's author must mend it", ch.Name, r.Package, r.Source, err))
			// Another channel in place of the default one would be a surprise.
			if ch == channels[0] {
				return nil, broken
			}
		}
		for _, o := range steps {
			if o.flaw != nil {
				flaw = cmp.Or(flaw, o.flaw)
			} else if !slices.ContainsFunc(offers, func(known Offer) bool { return known.Operator == o }) {
				offers = append(offers, Offer{o, r.Source, ch.Name})
			}
		}
	}
	switch {
	case len(offers) > 0 || r.mayStay():
		return offers, nil
	case flaw != nil:
		return nil, unsatisfiable("%v, and %s allows no other. Choose another version or channel.", flaw, r.Name)
	case broken != nil:
		return nil, broken
	}
	return nil, r.nothingFits(channels)
}

// mayStay reports whether what is installed meets the request.
func (r *Request) mayStay() bool {
	return r.Installed != nil && r.Exactly == nil && r.Versions.Contains(r.Installed.Version)
}

func (r *Request) channels(p *catalog.Package) []*catalog.Channel {
	var channels []*catalog.Channel
	for _, ch := range p.Channels {
		switch {
		case r.Channel != "" && ch.Name != r.Channel:
		case ch.Name == p.DefaultChannel:
			channels = slices.Insert(channels, 0, ch)
		default:
			channels = append(channels, ch)
		}
	}
	return channels
}

// node is a channel's entry with its operator.
type node struct {
	*Operator
	entry catalog.Entry
}

// follows reports whether n may take the place of o. A skipRange alone never leads to a lower version.
func (n node) follows(o *Operator) bool {
	return n.entry.Upgrades(o.Name, o.Version) && (n.entry.Names(o.Name) || n.Compare(o.Facts) >= 0)
}

func (r *Request) nodes(entries []catalog.Entry) []node {
	var nodes []node
	for _, e := range entries {
		if o := r.Source.Operator(r.Package, e.Name); o != nil {
			nodes = append(nodes, node{o, e})
		}
	}
	return nodes
}

// stepsIn returns the operators of one channel that are in range, or on the way to one that is.
func (r *Request) stepsIn(ch *catalog.Channel) ([]*Operator, error) {
	if r.Installed == nil && r.Start != "" {
		if o := r.Source.Operator(r.Package, r.Start); o != nil && ch.Entry(r.Start) != nil {
			nodes, _ := r.ordered(ch)
			if r.Versions.Contains(o.Version) || slices.ContainsFunc(r.towardRange(nodes), func(n node) bool { return n.follows(o) }) {
				return []*Operator{o}, nil
			}
		}
		return nil, nil
	}
	nodes, err := r.ordered(ch)
	if err != nil {
		return nil, err
	}
	if r.Installed != nil {
		nodes = r.towardRange(nodes)
	}
	var steps []*Operator
	for _, n := range nodes {
		switch {
		case r.Installed == nil:
			if r.Versions.Contains(n.Version) {
				steps = append(steps, n.Operator)
			}
		case n.Name == r.Installed.Name:
			// What lies further from the head is no upgrade.
			return steps, nil
		case n.follows(r.Installed) && (r.Versions.Contains(n.Version) || !r.mayStay()):
			steps = append(steps, n.Operator)
		}
	}
	return steps, nil
}

// ordered returns a channel from its head down. A skipped entry is there only for a range that nothing on the chain
// is in, and then stands before the lower versions.
func (r *Request) ordered(ch *catalog.Channel) ([]node, error) {
	order, err := ch.Order()
	if err != nil {
		return nil, err
	}
	nodes := r.nodes(order)
	inRange := func(n node) bool { return r.Versions.Contains(n.Version) }
	if slices.ContainsFunc(nodes, inRange) {
		return nodes, nil
	}
	for _, skipped := range r.nodes(ch.Entries) {
		if inRange(skipped) {
			at := slices.IndexFunc(nodes, func(n node) bool { return n.Compare(skipped.Facts) < 0 })
			if at < 0 {
				at = len(nodes)
			}
			nodes = slices.Insert(nodes, at, skipped)
		}
	}
	return nodes, nil
}

// towardRange keeps the nodes that are in range, and those from which upgrades lead into it.
func (r *Request) towardRange(nodes []node) []node {
	var kept []node
	for _, n := range nodes {
		if r.Versions.Contains(n.Version) || slices.ContainsFunc(kept, func(next node) bool { return next.follows(n.Operator) }) {
			kept = append(kept, n)
		}
	}
	return kept
}

func (r *Request) nothingFits(channels []*catalog.Channel) error {
	where := fmt.Sprintf("package %s in catalog %s", r.Package, r.Source)
	if r.Channel != "" {
		where = fmt.Sprintf("channel %s of %s", r.Channel, where)
	}
	offered := slices.DeleteFunc(r.Source.Operators(r.Package), func(o *Operator) bool {
		return !slices.ContainsFunc(channels, func(ch *catalog.Channel) bool { return ch.Entry(o.Name) != nil })
	})
	wanted := slices.IndexFunc(offered, func(o *Operator) bool { return r.Versions.Contains(o.Version) })
	starts := r.Installed == nil && r.Start != ""
	switch {
	case len(offered) == 0:
		return unsatisfiable("no operators found in %s, referenced by %s. It lists no bundle that the catalog holds.", where, r.Name)
	case starts && !slices.ContainsFunc(offered, func(o *Operator) bool { return o.Name == r.Start }):
		return unsatisfiable("no operators found with name %s in %s, referenced by %s. It has %s.", r.Start, where, r.Name, list(offered, nameOf))
	case wanted < 0:
		return unsatisfiable("no operators found with version %s in %s, referenced by %s. It has %s.", r.Versions, where, r.Name, list(offered, versionOf))
	case r.Installed == nil:
		return unsatisfiable("%s starts at %s, from which no upgrade leads to version %s. Change one of the two.", r.Name, r.Start, r.Versions)
	case offered[wanted].Compare(r.Installed.Facts) < 0:
		return unsatisfiable("%s asks for version %s, but %s is installed, and an operator never goes back by itself. Run `operon rollback`, or allow the installed version.",
			r.Name, r.Versions, r.Installed.Name)
	}
	return unsatisfiable("%s asks for version %s, but no upgrade leads there from %s in %s. Choose another version or channel.", r.Name, r.Versions, r.Installed.Name, where)
}
