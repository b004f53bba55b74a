package graph_test

import (
	"encoding/xml"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/catalogtest"
	"operon.dev/operon/internal/catalog/graph"
)

func sample(t *testing.T, channel string, options graph.Options) []graph.Channel {
	channels, err := graph.Of(catalogtest.Package("red", channel+": 1.0.0 replaces=0.9.0; 1.1.0 replaces=1.0.0; 1.1.1 replaces=1.0.0 skips=1.1.0; 2.0.0 replaces=1.1.1 range=>=1.1.0"), options)
	if err != nil {
		t.Fatal(err)
	}
	return channels
}

func TestText(t *testing.T) {
	want := `red / stable (default)
  ● red.v2.0.0 (head)       replaces 1.1.1; skipRange >=1.1.0
  │
  ● red.v1.1.1              replaces 1.0.0; skips 1.1.0
  │ ○ red.v1.1.0 (skipped)  replaces 1.0.0
  │
  ● red.v1.0.0              replaces red.v0.9.0 (absent)
`
	if diff := cmp.Diff(want, graph.Text(sample(t, "stable", graph.Options{}))); diff != "" {
		t.Error(diff)
	}
}

func TestMermaid(t *testing.T) {
	_, got, _ := strings.Cut(graph.Mermaid(sample(t, `a"b`, graph.Options{Minimum: "red.v1.1.1"}), true), "  subgraph")
	want := ` p0["red"]
    subgraph c0["a#34;b"]
      c0n0["red.v2.0.0"]:::head
      c0n1["red.v1.1.1"]
      c0n1 -->|"replace"| c0n0
      c0n1 -->|"skipRange(#62;=1.1.0)"| c0n0
    end
  end
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestSVGKeepsNamesAsText(t *testing.T) {
	var svg struct {
		Texts   []string   `xml:"text"`
		Circles []struct{} `xml:"circle"`
		Edges   []struct{} `xml:"g>path"`
	}
	if err := xml.Unmarshal([]byte(graph.SVG(sample(t, "<b>&", graph.Options{}))), &svg); err != nil {
		t.Fatal(err)
	}
	if svg.Texts[3] != "red / <b>& (default)" || len(svg.Circles) != 4 || len(svg.Edges) != 5 {
		t.Errorf("%+v", svg)
	}
}

func TestARangeIsOneEdgeFromItsLowestVersion(t *testing.T) {
	const channel = "stable: 0.9.0; 1.0.0-rc.1; 1.0.0; 1.0.5; 1.1.0; 1.2.0; 2.0.0; 3.0.0 range="
	for versions, want := range map[string][]string{
		"<1.0.0":                 {"0.9.0", "1.0.0-rc.1"},
		">=1.0.0-0_<=_1.0.0":     {"1.0.0-rc.1", "1.0.0"},
		">1.1.0":                 {"1.2.0", "2.0.0"},
		">=1.0.1_<1.2.0":         {"1.0.5", "1.1.0"},
		">1.0.x_<2.0.0":          {"1.1.0", "1.2.0"},
		">1.x":                   {"2.0.0"},
		"!=0.9.0_<1.0.0":         {"1.0.0-rc.1"},
		"2.x_||_0.1.0_||_=1.0.5": {"1.0.5", "2.0.0"},
		">=3.0.0":                nil,
		"1.0.0_||_1_||_2.0.0":    nil,
	} {
		for _, whole := range []bool{true, false} {
			channels, err := graph.Of(catalogtest.Package("red", channel+versions), graph.Options{WholeRanges: whole})
			if err != nil {
				t.Fatal(err)
			}
			if !whole {
				want = want[:min(len(want), 1)]
			}
			if !slices.EqualFunc(channels[0].Edges, want, func(e catalog.Edge, from string) bool { return e.From == "red.v"+from }) {
				t.Errorf("%s: edges are %v, want them from %v", versions, channels[0].Edges, want)
			}
		}
	}
}
