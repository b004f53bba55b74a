package console

import (
	"fmt"
	"html/template"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/console/form"
	"operon.dev/operon/internal/console/instance"
	"operon.dev/operon/internal/install"
)

var templateFunctions = template.FuncMap{
	"markdown": markdown, "webLink": webLink, "label": form.Label, "join": strings.Join, "lines": strings.Lines,
	"age": age, "count": count, "sentence": sentence, "tone": tone, "conditionTone": conditionTone, "diffTone": diffTone,
	"byScope": byScope, "mayLoseFields": mayLoseFields,
	"icon": func(name string) template.HTML {
		return template.HTML(`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d="` + icons[name] + `"/></svg>`)
	},
}

var icons = map[string]string{
	"alert":    "M12 4 2.5 20h19zM12 10v4.5M12 17.4v.1",
	"arrow":    "M5 12h14M13 6l6 6-6 6",
	"box":      "M12 3 4 7.5v9l8 4.5 8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
	"check":    "m5 12.5 4.5 4.5L19 7.5",
	"chevron":  "m9 6 6 6-6 6",
	"close":    "M6 6l12 12M18 6 6 18",
	"info":     "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18M12 11v5.5M12 7.6v.1",
	"lock":     "M5 11h14v10H5zM8 11V7.5a4 4 0 0 1 8 0V11",
	"offline":  "M3 3l18 18M8.5 8.6A5 5 0 0 0 7 18.5h11M11 6.1a6.5 6.5 0 0 1 7.4 5A3.8 3.8 0 0 1 21.5 16",
	"plus":     "M12 5v14M5 12h14",
	"search":   "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13M15.5 15.5 20.5 20.5",
	"terminal": "m5 7 5 5-5 5M12.5 17.5H19",
	"theme":    "M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5",
}

// age is coarse, so that a page is not sent again for every second that passes.
func age(t time.Time) string {
	switch since := time.Since(t); {
	case t.IsZero():
		return ""
	case since < time.Minute:
		return "just now"
	default:
		return duration.ShortHumanDuration(since) + " ago"
	}
}

func count(n any, noun string) string {
	if fmt.Sprint(n) != "1" {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

var (
	quotedCommand = regexp.MustCompile(`&#39;((?:operon|kubectl) .*?)&#39;`)
	plainOpening  = regexp.MustCompile(`^[a-z]+[ ,]`)
)

// sentence sets a message that was worded for a terminal, with the commands that it quotes as code.
func sentence(text string) template.HTML {
	// A message may open with a package's name, which must keep its case.
	if word := strings.TrimRight(plainOpening.FindString(text), " ,"); slices.Contains(openers, word) {
		text = strings.ToUpper(text[:1]) + text[1:]
	}
	return template.HTML(quotedCommand.ReplaceAllString(template.HTMLEscapeString(text), "<code>$1</code>"))
}

var openers = strings.Fields("a an it its no the you catalog container namespace package review remove run use waiting")

var tones = map[string][]string{
	"good": {string(admin.Running), "Ready", "Succeeded", "Available", "Healthy", "Complete", "Completed", "created"},
	"busy": {string(admin.Installing), "InProgress", "Pending", "Progressing", "configured", string(install.Deferred)},
	"warn": {string(admin.NeedsApproval), string(install.Warning), string(install.Breaking), "Terminating"},
	"bad":  {string(admin.Stuck), string(install.Blocker), "Failed", "Error", "deleted"},
}

// tone returns the class that colours a state.
func tone(state any) string {
	for name, states := range tones {
		if slices.Contains(states, fmt.Sprint(state)) {
			return name
		}
	}
	return ""
}

var (
	badCondition  = regexp.MustCompile(`(?i)fail|error|degraded|stalled|irreconcilable|unavailable|unhealthy|not`)
	goodCondition = regexp.MustCompile(`(?i)ready|available|deployed|succe|healthy|reconciled|running`)
)

// conditionTone guesses from the type's name, and leaves a condition grey rather than guess wrong.
func conditionTone(c instance.Condition) string {
	switch holds, bad := strings.EqualFold(c.Status, "true"), badCondition.MatchString(c.Type); {
	case bad && holds:
		return "bad"
	case bad || !goodCondition.MatchString(c.Type):
		return ""
	case holds:
		return "good"
	default:
		return "warn"
	}
}

func diffTone(line string) string {
	return map[byte]string{'+': "added", '-': "removed", '@': "hunk"}[line[0]]
}

// byScope splits permissions, which come sorted, where their scope changes.
func byScope(permissions []admin.Permission) (groups [][]admin.Permission) {
	for i, p := range permissions {
		if i == 0 || p.Scope != permissions[i-1].Scope {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], p)
	}
	return groups
}

// mayLoseFields tells whether to offer the choice of losing fields.
func mayLoseFields(plan *admin.Plan) bool {
	return plan != nil && slices.ContainsFunc(plan.Steps, func(step admin.Step) bool {
		return slices.ContainsFunc(step.Findings, func(f install.Finding) bool { return f.Check == install.CheckFieldLoss })
	})
}
