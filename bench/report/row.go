package main

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const notMeasured = "not measured"

type section struct {
	title, peer string
	rows        []row
}

// row sets one of Operon's figures beside a peer's. Less is better.
type row struct {
	work         string
	ours, theirs string
	target       target
}

// target words a goal, and tells whether two figures meet it.
type target struct {
	words func(unit string) string
	met   func(ours, theirs float64) bool
}

func times(ratio float64) target {
	return target{func(string) string { return number(ratio) + "×" }, func(ours, theirs float64) bool { return theirs >= ours*ratio }}
}

func atMost(limit float64) target {
	return target{func(unit string) string { return "at most " + number(limit) + unit }, func(ours, _ float64) bool { return ours <= limit }}
}

// peerPlus allows a share of the peer's figure and a constant on top of it.
func peerPlus(words string, share, constant float64) target {
	return target{func(string) string { return words }, func(ours, theirs float64) bool { return ours <= theirs*(1+share)+constant }}
}

var unitWord = regexp.MustCompile(`\b(MB|ms|s)\b`)

func unitOf(key string) string {
	_, unit, _ := strings.Cut(key, " ")
	if word := unitWord.FindString(unit); word != "" {
		return " " + word
	}
	return ""
}

// number keeps two or three digits, and uses no exponent.
func number(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func (r results) show(key string) string {
	value, ok := r.figures[key]
	switch {
	case key == "":
		return ""
	case !ok:
		return notMeasured
	}
	return number(value) + unitOf(key)
}

func (w row) render(r results) string {
	ours, theirs := r.figures[w.ours], r.figures[w.theirs]
	measured := r.show(w.ours) != notMeasured && r.show(w.theirs) != notMeasured
	var ratio, verdict string
	if measured && w.theirs != "" && ours > 0 {
		ratio = number(theirs/ours) + "×"
	}
	if w.target.met != nil {
		if verdict = w.target.words(unitOf(w.ours)); measured && !w.target.met(ours, theirs) {
			verdict += ", **missed**"
		}
	}
	return fmt.Sprintf("| %s | %s | %s | %s | %s |\n", w.work, r.show(w.ours), r.show(w.theirs), ratio, verdict)
}

var growthKey = regexp.MustCompile(`^Growth(\w+)/large s:(\S+)$`)

const growthTitle = "Large inputs"

func renderGrowth(r results, rows []string) string {
	for _, large := range slices.Sorted(maps.Keys(r.figures)) {
		if match := growthKey.FindStringSubmatch(large); match != nil {
			small := strings.Replace(large, "/large", "/small", 1)
			work := fmt.Sprintf("| %s | %s |", largeInputs[match[1]], strings.ReplaceAll(match[2], "_", " "))
			rows = slices.DeleteFunc(rows, func(row string) bool { return strings.HasPrefix(row, work) })
			rows = append(rows, fmt.Sprintf("%s %s | %s | %.1f× |\n", work, r.show(small), r.show(large), r.figures[large]/r.figures[small]))
		}
	}
	const heading = "\n## " + growthTitle + "\n\n"
	if len(rows) == 0 {
		return heading + "Not measured.\n"
	}
	slices.Sort(rows)
	return heading + "| Input | Work | A tenth of it | Whole | Growth |\n|---|---|---|---|---|\n" + strings.Join(rows, "")
}
