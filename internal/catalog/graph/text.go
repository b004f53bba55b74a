package graph

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"operon.dev/operon/internal/catalog"
)

// Text draws each channel from its newest version down. A line joins the
// versions along replaces, and skipped ones stand beside it.
func Text(channels []Channel) string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for i, g := range channels {
		if i > 0 {
			fmt.Fprintln(table)
		}
		fmt.Fprintln(table, printable(g.title()))
		rows := g.rows()
		lineEnds := -1
		for row, n := range g.Nodes {
			mark := "●"
			switch {
			case n.Skipped && row < lineEnds:
				mark = "│ ○"
			case n.Skipped:
				mark = "  ○"
			case row < lineEnds:
				mark = "│ ●"
			default:
				lineEnds = rows[n.Replaces]
			}
			fmt.Fprintf(table, "  %s %s\t%s\n", mark, printable(n.label()), printable(g.edgesOf(n, rows)))
			if row+1 == lineEnds {
				fmt.Fprintln(table, "  │\t")
			}
		}
	}
	_ = table.Flush() // A strings.Builder does not fail.
	var trimmed strings.Builder
	for line := range strings.Lines(out.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return trimmed.String()
}

func (g Channel) edgesOf(n Node, rows map[string]int) string {
	short := func(name string) string {
		if row, ok := rows[name]; ok {
			return g.Nodes[row].Version
		}
		return name + " (absent)"
	}
	var edges []string
	if n.Replaces != "" {
		edges = append(edges, string(catalog.Replaces)+" "+short(n.Replaces))
	}
	if skips := slices.Clone(n.Skips); len(skips) > 0 {
		for i := range skips {
			skips[i] = short(skips[i])
		}
		edges = append(edges, string(catalog.Skips)+" "+strings.Join(skips, ", "))
	}
	if n.SkipRange != "" {
		edges = append(edges, string(catalog.SkipRange)+" "+n.SkipRange)
	}
	return strings.Join(edges, "; ")
}

// printable keeps a name from steering the terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}
