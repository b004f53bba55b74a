package main

import (
	"strings"
	"testing"
)

func TestTablesShowRatiosMissesAndAbsentPeers(t *testing.T) {
	page := render(parse(`cluster: embedded
BenchmarkCatalogValidate/catalog/operon-2   5  9000000000 ns/op
BenchmarkCatalogValidate/catalog/operon-2   5  250000000 ns/op  200 peak-MB
BenchmarkCatalogValidate/catalog/opm-2      5  5000000000 ns/op  600 peak-MB
BenchmarkCatalogRender/catalog/operon-2     5  100000000 ns/op
BenchmarkGrowthChart/small-2  1  0.5 s:generate_chart
BenchmarkGrowthChart/large-2  1  2 s:generate_chart
cluster: real
BenchmarkUp/edit-2  5  7000000000 ns/op
`), nil)
	// A later run of one benchmark leaves the other rows as they are.
	page = render(parse("BenchmarkCatalogRender/catalog/operon-2 5 200000000 ns/op\n"), rowsOf(page))
	for _, line := range []string{
		"| `catalog`: validate | 0.25 s | 5 s | 20× | 10× |",
		"| – peak memory | 200 MB | 600 MB | 3× | 5×, **missed** |",
		"| – render | 0.2 s | not measured |  | 10× |",
		"| `up` after an edit | not measured |",
		"| The same on a real cluster | 7 s |  |  | at most 9 s |",
		"| 200 templates | generate chart | 0.5 s | 2 s | 4.0× |",
	} {
		if !strings.Contains(page, line) {
			t.Errorf("the page lacks %q", line)
		}
	}
}
