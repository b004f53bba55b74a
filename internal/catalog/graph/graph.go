// Package graph draws upgrade graphs: for a terminal, as Mermaid and as SVG.
package graph

import (
	"fmt"
	"slices"
	"strings"

	"operon.dev/operon/internal/catalog"
)

// Channel is the graph of one channel.
type Channel struct {
	Package    string `json:"package"`
	Name       string `json:"name"`
	Default    bool   `json:"default,omitempty"`
	Deprecated bool   `json:"deprecated,omitempty"`
	// Nodes go from the highest version to the lowest.
	Nodes []Node         `json:"nodes"`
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
}

// Options narrow what is drawn. Empty fields narrow nothing.
type Options struct {
	Package  string
	Channels []string
	// Minimum is a bundle's name. Only its package is drawn, from its version up.
	Minimum string
}

// Of returns the graphs of a catalog's channels. They need not be valid.
func Of(c *catalog.Catalog, o Options) ([]Channel, error) {
	channels := []Channel{}
	for _, p := range c.Packages {
		floor := p.Bundle(o.Minimum)
		if o.Package != "" && p.Name != o.Package || o.Minimum != "" && floor == nil {
			continue
		}
		for _, ch := range p.Channels {
			if len(o.Channels) == 0 || slices.Contains(o.Channels, ch.Name) {
				channels = append(channels, ofChannel(p, ch, floor))
			}
		}
	}
	if wanted := strings.Fields(strings.Join(append([]string{o.Package, o.Minimum}, o.Channels...), " ")); len(wanted) > 0 && len(channels) < max(len(o.Channels), 1) {
		return nil, fmt.Errorf("the catalog has nothing that matches %s; 'operon catalog list' shows what it has", strings.Join(wanted, " and "))
	}
	return channels, nil
}

func ofChannel(p *catalog.Package, ch *catalog.Channel, floor *catalog.Bundle) Channel {
	g := Channel{
		Package: p.Name, Name: ch.Name, Default: ch.Name == p.DefaultChannel, Nodes: []Node{}, Edges: []catalog.Edge{},
		Deprecated: p.Deprecation(catalog.SchemaChannel, ch.Name)+p.Deprecation(catalog.SchemaPackage, "") != "",
	}
	heads, skipped := ch.Heads(), ch.Skipped()
	dead, _ := p.DeadEnds(ch) // A channel without one head shows several.
	entries := slices.Clone(ch.Entries)
	slices.SortStableFunc(entries, func(a, b catalog.Entry) int { return p.CompareEntries(b, a) })
	for _, e := range entries {
		if floor != nil && p.CompareEntries(e, catalog.Entry{Name: floor.Name}) < 0 {
			break
		}
		is := func(other catalog.Entry) bool { return other.Name == e.Name }
		g.Nodes = append(g.Nodes, Node{
			Entry: e, Version: p.Bundle(e.Name).Version().String(),
			Head: slices.ContainsFunc(heads, is), Skipped: skipped[e.Name], DeadEnd: slices.ContainsFunc(dead, is),
			Deprecated: p.Deprecation(catalog.SchemaBundle, e.Name) != "",
		})
	}
	rows := g.rows()
	for _, edge := range p.Edges(ch) {
		_, from := rows[edge.From]
		if _, to := rows[edge.To]; from && to {
			g.Edges = append(g.Edges, edge)
		}
	}
	return g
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
