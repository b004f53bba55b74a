package graph

import (
	"fmt"
	"html"
	"math"
	"strings"

	"operon.dev/operon/internal/catalog"
)

// Sizes in pixels. Versions stand in a column, and edges arc to its left.
const (
	margin    = 16
	rowHeight = 28
	charWidth = 8
	radius    = 5
	maxBulge  = 160
)

var edgeStyles = []struct {
	kind  catalog.EdgeKind
	style string
}{
	{catalog.Replaces, `stroke="#1f2937" stroke-width="2"`},
	{catalog.Skips, `stroke="#b45309" stroke-dasharray="6 3"`},
	{catalog.SkipRange, `stroke="#2563eb" stroke-dasharray="2 3"`},
}

// SVG draws a picture that stands alone: it has no script, and loads nothing.
func SVG(channels []Channel) string {
	d := drawing{y: margin}
	for i, e := range edgeStyles {
		x := margin + i*130
		d.printf(`<path d="M%d %dh28" %s/>`, x, d.y, e.style)
		d.text(x+34, string(e.kind), "")
	}
	for _, g := range channels {
		d.channel(g)
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="monospace" font-size="13">
<title>Upgrade graph</title>
<marker id="arrow" viewBox="0 0 8 8" refX="14" refY="4" markerWidth="8" markerHeight="8" markerUnits="userSpaceOnUse" orient="auto"><path d="M0 0L8 4L0 8z" fill="#1f2937"/></marker>
<rect width="100%%" height="100%%" fill="#fff"/>
%[3]s</svg>
`, d.width+margin, d.y+margin, d.body.String())
}

type drawing struct {
	body     strings.Builder
	y, width int
}

func (d *drawing) printf(format string, args ...any) { fmt.Fprintf(&d.body, format+"\n", args...) }

func (d *drawing) text(x int, text, attributes string) {
	text = printable(text)
	d.printf(`<text x="%d" y="%d" dy="4"%s>%s</text>`, x, d.y, attributes, html.EscapeString(text))
	d.width = max(d.width, x+charWidth*len(text))
}

func (d *drawing) channel(g Channel) {
	d.y += rowHeight * 3 / 2
	d.text(margin, g.title(), ` font-weight="bold"`)
	rows, top := g.rows(), d.y+rowHeight
	bulge := func(e catalog.Edge) int {
		span := math.Abs(float64(rows[e.From] - rows[e.To]))
		if span == 1 && e.Kind == catalog.Replaces {
			return 0
		}
		return min(int(24*math.Sqrt(span)), maxBulge)
	}
	x := margin + radius
	for _, e := range g.Edges {
		x = max(x, margin+bulge(e))
	}
	for _, kind := range edgeStyles {
		d.printf(`<g fill="none" marker-end="url(#arrow)" %s>`, kind.style)
		for _, e := range g.Edges {
			if from, to := top+rows[e.From]*rowHeight, top+rows[e.To]*rowHeight; e.Kind == kind.kind {
				d.printf(`<path d="M%d %dQ%d %d %[1]d %[5]d"/>`, x, from, x-2*bulge(e), (from+to)/2, to)
			}
		}
		d.printf(`</g>`)
	}
	for _, n := range g.Nodes {
		d.y += rowHeight
		fill := "#1f2937"
		switch {
		case n.DeadEnd:
			fill = "#dc2626"
		case n.Skipped:
			fill = "#fff"
		case n.Head:
			fill = "#16a34a"
		}
		d.printf(`<circle cx="%d" cy="%d" r="%d" fill="%s" stroke="#1f2937"/>`, x, d.y, radius, fill)
		d.text(x+3*radius, n.label(), "")
	}
}
