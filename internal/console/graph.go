package console

import (
	"fmt"
	"math"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/graph"
)

// In pixels. The style sheet gives the list beside the picture the same row height.
const (
	graphRow   = 44
	graphLanes = 72
)

// drawing is a channel's upgrade graph, laid out to stand beside a list of its versions.
type drawing struct {
	Width, Height, X int
	Nodes            []drawnNode
	Edges            []drawnEdge
}

type drawnNode struct {
	graph.Node
	Y           int
	Deprecation string
}

type drawnEdge struct {
	Kind catalog.EdgeKind
	Path string
}

func drawChannel(c *catalog.Catalog, pkg, channel string) (*drawing, error) {
	channels, err := graph.Of(c, graph.Options{Package: pkg, Channels: []string{channel}})
	if err != nil {
		return nil, err
	}
	g := channels[0]
	d := &drawing{X: 10, Height: len(g.Nodes) * graphRow}
	y, deprecated := map[string]int{}, c.Package(pkg).Deprecated()
	for i, node := range g.Nodes {
		y[node.Name] = i*graphRow + graphRow/2
		d.Nodes = append(d.Nodes, drawnNode{node, y[node.Name], deprecated[catalog.Reference{Schema: catalog.SchemaBundle, Name: node.Name}]})
	}
	bulge := func(e catalog.Edge) int {
		rows := math.Abs(float64(y[e.From]-y[e.To])) / graphRow
		if rows == 1 && e.Kind == catalog.Replaces {
			return 0
		}
		return min(int(18*math.Sqrt(rows)), graphLanes)
	}
	for _, e := range g.Edges {
		d.X = max(d.X, 10+bulge(e))
	}
	for _, e := range g.Edges {
		from, to := y[e.From], y[e.To]
		d.Edges = append(d.Edges, drawnEdge{e.Kind, fmt.Sprintf("M%d %dQ%d %d %[1]d %[5]d", d.X, from, d.X-2*bulge(e), (from+to)/2, to)})
	}
	d.Width = d.X + 10
	return d, nil
}
