// Package graph draws upgrade graphs: for a terminal, as Mermaid and as SVG.
package graph

import (
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"

	"operon.dev/operon/internal/catalog"
)

// Channel is the graph of one channel.
type Channel struct {
	Package    string `json:"package"`
	Name       string `json:"name"`
	Default    bool   `json:"default,omitempty"`
	Deprecated bool   `json:"deprecated,omitempty"`
	// Nodes go from the highest version to the lowest.
	Nodes []Node `json:"nodes"`
	// Edges have one for each skipRange, from the lowest version in it, unless Options ask for more.
	Edges []catalog.Edge `json:"edges"`
}

// Node is an entry of a channel.
type Node struct {
	catalog.Entry
	Version string `json:"version"`
	Head    bool   `json:"head,omitempty"`
	// Skipped means that OLM never chooses it.
	Skipped    bool `json:"skipped,omitempty"`
	DeadEnd    bool `json:"deadEnd,omitempty"`
	Deprecated bool `json:"deprecated,omitempty"`

	version semver.Version
}

// Options say what is drawn. Empty fields narrow nothing.
type Options struct {
	Package  string
	Channels []string
	// Minimum is a bundle's name. Only its package is drawn, from its version up.
	Minimum string
	// WholeRanges draws an edge from every version in a skipRange, as opm does. Their number can be the square of the versions'.
	WholeRanges bool
}

// Of returns the graphs of a catalog's channels. They need not be valid.
func Of(c *catalog.Catalog, o Options) ([]Channel, error) {
	channels := []Channel{}
	for _, p := range c.Packages {
		floor := p.Bundle(o.Minimum)
		if o.Package != "" && p.Name != o.Package || o.Minimum != "" && floor == nil {
			continue
		}
		deprecated := p.Deprecated()
		for _, ch := range p.Channels {
			if len(o.Channels) == 0 || slices.Contains(o.Channels, ch.Name) {
				g := ofChannel(p, ch, floor, deprecated)
				g.Edges = g.edges(ch, o.WholeRanges)
				channels = append(channels, g)
			}
		}
	}
	if wanted := strings.Fields(strings.Join(append([]string{o.Package, o.Minimum}, o.Channels...), " ")); len(wanted) > 0 && len(channels) < max(len(o.Channels), 1) {
		return nil, fmt.Errorf("the catalog has nothing that matches %s; 'operon catalog list' shows what it has", strings.Join(wanted, " and "))
	}
	return channels, nil
}

func ofChannel(p *catalog.Package, ch *catalog.Channel, floor *catalog.Bundle, deprecated map[catalog.Reference]string) Channel {
	isDeprecated := func(schema, name string) bool { return deprecated[catalog.Reference{Schema: schema, Name: name}] != "" }
	g := Channel{
		Package: p.Name, Name: ch.Name, Default: ch.Name == p.DefaultChannel, Nodes: []Node{},
		Deprecated: isDeprecated(catalog.SchemaChannel, ch.Name) || isDeprecated(catalog.SchemaPackage, ""),
	}
	deadEnds, _ := p.DeadEnds(ch) // A channel without one head shows several.
	heads, dead, skipped := nameSet(ch.Heads()), nameSet(deadEnds), ch.Skipped()
	entries := slices.Clone(ch.Entries)
	slices.SortStableFunc(entries, func(a, b catalog.Entry) int { return p.CompareEntries(b, a) })
	for _, e := range entries {
		if floor != nil && p.CompareEntries(e, catalog.Entry{Name: floor.Name}) < 0 {
			break
		}
		version := p.Bundle(e.Name).Version()
		g.Nodes = append(g.Nodes, Node{
			Entry: e, Version: version.String(), version: version,
			Head: heads[e.Name], Skipped: skipped[e.Name], DeadEnd: dead[e.Name], Deprecated: isDeprecated(catalog.SchemaBundle, e.Name),
		})
	}
	return g
}

func nameSet(entries []catalog.Entry) map[string]bool {
	names := map[string]bool{}
	for _, e := range entries {
		names[e.Name] = true
	}
	return names
}

// rows gives each node's place in Nodes.
func (g Channel) rows() map[string]int {
	rows := make(map[string]int, len(g.Nodes))
	for i, n := range g.Nodes {
		rows[n.Name] = i
	}
	return rows
}

func (g Channel) title() string {
	return g.Package + " / " + g.Name + remarks(map[string]bool{"default": g.Default, "deprecated": g.Deprecated})
}

func (n Node) label() string {
	return n.Name + remarks(map[string]bool{"head": n.Head, "skipped": n.Skipped, "no way to the head": n.DeadEnd, "deprecated": n.Deprecated})
}

func remarks(holds map[string]bool) string {
	var words []string
	for word, ok := range holds {
		if ok {
			words = append(words, word)
		}
	}
	if slices.Sort(words); len(words) == 0 {
		return ""
	}
	return " (" + strings.Join(words, ", ") + ")"
}
