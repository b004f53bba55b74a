package graph

import (
	"regexp"
	"slices"
	"sort"
	"strings"

	"github.com/blang/semver/v4"

	"operon.dev/operon/internal/catalog"
)

// edges returns the edges between the nodes, in the order of the channel's entries.
func (g Channel) edges(ch *catalog.Channel, wholeRanges bool) []catalog.Edge {
	edges, rows := []catalog.Edge{}, g.rows()
	for _, to := range ch.Entries {
		if _, drawn := rows[to.Name]; !drawn {
			continue
		}
		add := func(from string, kind catalog.EdgeKind) {
			if _, drawn := rows[from]; drawn {
				edges = append(edges, catalog.Edge{From: from, To: to.Name, Kind: kind})
			}
		}
		add(to.Replaces, catalog.Replaces)
		for _, skip := range to.Skips {
			add(skip, catalog.Skips)
		}
		inRange, err := catalog.ParseRange(to.SkipRange)
		if err != nil {
			continue
		}
		candidates := g.Nodes
		if !wholeRanges {
			candidates = g.starts(to.SkipRange)
		}
		for _, from := range slices.Backward(candidates) {
			if !inRange(from.version) {
				continue
			}
			if from.Name != to.Name {
				add(from.Name, catalog.SkipRange)
			}
			if !wholeRanges {
				break
			}
		}
	}
	return edges
}

var versionWord = regexp.MustCompile(`\d\S*`)

// starts returns, in the order of Nodes, the few at which a range can start: the lowest of all, and those
// at and just above each of its bounds. A wildcard's upper bound is the next minor or major version.
func (g Channel) starts(versions string) (nodes []Node) {
	rows := []int{len(g.Nodes) - 1}
	for _, word := range versionWord.FindAllString(versions, -1) {
		v, _ := semver.ParseTolerant(strings.ReplaceAll(word, ".x", ".0"))
		for _, bound := range []semver.Version{v, {Major: v.Major, Minor: v.Minor + 1}, {Major: v.Major + 1}} {
			rows = append(rows,
				sort.Search(len(g.Nodes), func(i int) bool { return g.Nodes[i].version.LT(bound) })-1,
				sort.Search(len(g.Nodes), func(i int) bool { return g.Nodes[i].version.LTE(bound) })-1)
		}
	}
	slices.Sort(rows)
	for _, row := range slices.Compact(rows) {
		if row >= 0 {
			nodes = append(nodes, g.Nodes[row])
		}
	}
	return nodes
}
