package graph

import (
	"fmt"
	"strings"
	"unicode"

	"operon.dev/operon/internal/catalog"
)

// Mermaid draws a flowchart with a subgraph for each package and channel, and
// edges from old to new. With markUnused, those that OLM v0 never takes,
// because they lead to a skipped entry, are dotted.
func Mermaid(channels []Channel, markUnused bool) string {
	var out strings.Builder
	out.WriteString("graph LR\n  classDef head stroke-width:3px\n  classDef skipped stroke-dasharray:4\n  classDef deprecated fill:#f2c572,color:#000\n")
	for i, g := range channels {
		if i == 0 || channels[i-1].Package != g.Package {
			fmt.Fprintf(&out, "  subgraph p%d[%s]\n", i, quoted(g.Package))
		}
		fmt.Fprintf(&out, "    subgraph c%d[%s]\n", i, quoted(g.Name))
		for row, n := range g.Nodes {
			fmt.Fprintf(&out, "      c%dn%d[%s]%s\n", i, row, quoted(n.Name), n.mermaidClass())
		}
		rows := g.rows()
		for _, edge := range g.Edges {
			to, arrow := g.Nodes[rows[edge.To]], "-->"
			if markUnused && to.Skipped {
				arrow = "-.->"
			}
			label := map[catalog.EdgeKind]string{catalog.Replaces: "replace", catalog.Skips: "skip", catalog.SkipRange: "skipRange(" + to.SkipRange + ")"}
			fmt.Fprintf(&out, "      c%dn%d %s|%s| c%[1]dn%[5]d\n", i, rows[edge.From], arrow, quoted(label[edge.Kind]), rows[edge.To])
		}
		out.WriteString("    end\n")
		if g.Deprecated {
			fmt.Fprintf(&out, "    class c%d deprecated\n", i)
		}
		if i+1 == len(channels) || channels[i+1].Package != g.Package {
			out.WriteString("  end\n")
		}
	}
	return out.String()
}

func (n Node) mermaidClass() string {
	switch {
	case n.Deprecated:
		return ":::deprecated"
	case n.Skipped:
		return ":::skipped"
	case n.Head:
		return ":::head"
	}
	return ""
}

// quoted makes a label of any text, by Mermaid's entity codes.
func quoted(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" .,-_+=()", r) {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, "#%d;", r)
		}
	}
	return `"` + out.String() + `"`
}
