// Report writes the tables of docs/performance.md from the output of benchmarks. bench/run calls it.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"strconv"
	"strings"

	"operon.dev/operon/internal/atomicfs"
)

func main() {
	keep := flag.Bool("keep", false, "keep the page's rows for which the results have no figure")
	if flag.Parse(); flag.NArg() != 2 {
		log.Fatal("usage: report [-keep] RESULTS PAGE")
	}
	if err := rewrite(flag.Arg(0), flag.Arg(1), *keep); err != nil {
		log.Fatal(err)
	}
}

var generatedPart = regexp.MustCompile(`(?s)(<!-- Written by bench/run\. -->\n).*(<!-- End\. -->)`)

func rewrite(resultsFile, pageFile string, keep bool) error {
	output, err := os.ReadFile(resultsFile)
	if err != nil {
		return err
	}
	page, err := os.ReadFile(pageFile)
	if err != nil {
		return err
	}
	var kept map[string][]string
	if keep {
		kept = rowsOf(string(page))
	}
	tables := strings.ReplaceAll(render(parse(string(output)), kept), "$", "$$")
	return atomicfs.WriteFile(pageFile, generatedPart.ReplaceAll(page, []byte("${1}"+tables+"${2}")), 0o644)
}

// results holds the last figure for each "NAME UNIT", where the name lacks "Benchmark" and, for a figure from a real
// cluster, starts with "real:".
type results struct {
	figures map[string]float64
	machine string
}

var resultLine = regexp.MustCompile(`^Benchmark(\S+?)(?:-\d+)?\s+\d+\s+(.*)`)

func parse(output string) results {
	r, prefix := results{figures: map[string]float64{}}, ""
	for line := range strings.Lines(output) {
		if cluster, ok := strings.CutPrefix(line, "cluster: "); ok {
			prefix = map[string]string{"real": "real:"}[strings.TrimSpace(cluster)]
		} else if machine, ok := strings.CutPrefix(line, "machine: "); ok {
			r.machine = strings.TrimSpace(machine)
		} else if match := resultLine.FindStringSubmatch(line); match != nil {
			for fields := strings.Fields(match[2]); len(fields) >= 2; fields = fields[2:] {
				value, _ := strconv.ParseFloat(fields[0], 64)
				if fields[1] == "ns/op" {
					value, fields[1] = value/1e9, "s"
				}
				r.figures[prefix+match[1]+" "+fields[1]] = value
			}
		}
	}
	return r
}

// rowsOf returns the rows of a page's tables by heading.
func rowsOf(page string) map[string][]string {
	rows := map[string][]string{}
	for section := range strings.SplitSeq(page, "\n## ") {
		title, _, _ := strings.Cut(section, "\n")
		_, body, _ := strings.Cut(section, "---|\n")
		for line := range strings.Lines(body) {
			if strings.HasPrefix(line, "| ") {
				rows[title] = append(rows[title], line)
			}
		}
	}
	return rows
}

func render(r results, kept map[string][]string) string {
	var page strings.Builder
	fmt.Fprintf(&page, "Measured on %s.\n", r.machine)
	for _, section := range sections {
		fmt.Fprintf(&page, "\n## %s\n\n| Work | Operon | %s | Ratio | Target |\n|---|---|---|---|---|\n", section.title, section.peer)
		for i, row := range section.rows {
			_, measured := r.figures[row.ours]
			if before := kept[section.title]; !measured && i < len(before) && strings.HasPrefix(before[i], "| "+row.work+" |") {
				page.WriteString(before[i])
			} else {
				page.WriteString(row.render(r))
			}
		}
	}
	page.WriteString(renderGrowth(r, kept[growthTitle]))
	return page.String()
}
