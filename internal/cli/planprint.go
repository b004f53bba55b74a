package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/kube"
)

// shortDiff is the most lines of an object's differences that are shown unasked.
const shortDiff = 40

// planned words an action that is still to come.
var planned = map[kube.Action]string{kube.Created: "create", kube.Configured: "change", kube.Deleted: "delete", kube.Kept: "keep"}

func printPlan(w io.Writer, p *admin.Plan, fullDiff bool) {
	switch {
	case len(p.Steps) == 0:
		fmt.Fprintf(w, "%s stays in namespace %s; there is no version to move to.\n", p.To, p.Namespace)
	case p.From == "":
		fmt.Fprintf(w, "Install %s in namespace %s, watching %s\n", p.To, p.Namespace, cmp.Or(strings.Join(p.Watches, ", "), "all namespaces"))
	default:
		fmt.Fprintf(w, "Go from %s to %s in namespace %s\n", p.From, p.To, p.Namespace)
	}
	fmt.Fprintf(w, "  catalog %s, channel %s, %s approval%s\n", p.Catalog, cmp.Or(p.Channel, "any"), strings.ToLower(string(p.Approval)), prefixed(", held at ", p.Held))
	for _, step := range p.Steps {
		printStep(w, step, fullDiff)
	}
	if len(p.Changes) > 0 {
		fmt.Fprintln(w)
	}
	printPlanned(w, p.Changes)
	if len(p.Later) > 0 {
		fmt.Fprintln(w, "Note: these follow, each with an approval of its own:", strings.Join(p.Later, ", "))
	}
	for _, note := range p.Notes {
		fmt.Fprintln(w, "Note:", note)
	}
}

func printPlanned(w io.Writer, changes []kube.Change) {
	for _, change := range changes {
		fmt.Fprintf(w, "Will %s %s %s\n", planned[change.Action], change.Kind, strings.TrimPrefix(change.Namespace+"/"+change.Name, "/"))
	}
}

func printStep(w io.Writer, step admin.Step, fullDiff bool) {
	title := step.CSV + prefixed(", replacing ", step.Replaces)
	if step.Dependency {
		title += " (a dependency, from catalog " + step.Catalog + ")"
	}
	fmt.Fprintf(w, "\n%s\n", title)
	if step.Replaces == "" {
		printList(w, "APIs", step.APIs)
		printList(w, "Images", step.Images)
		scope := ""
		for _, permission := range step.Permissions {
			if permission.Scope != scope {
				scope = permission.Scope
				fmt.Fprintf(w, "  In %s it may:\n", scope)
			}
			fmt.Fprintln(w, "   ", permission.Words)
		}
		if step.Bundle != nil && len(step.Permissions) == 0 {
			fmt.Fprintln(w, "  It asks for no permissions.")
		}
	}
	for _, difference := range step.Diff {
		lines := strings.Count(difference.Text, "\n")
		if lines > shortDiff && !fullDiff {
			fmt.Fprintf(w, "  %s %s (%d lines; --diff shows them)\n", planned[difference.Action], difference.Object, lines)
			continue
		}
		fmt.Fprintf(w, "  %s %s\n", planned[difference.Action], difference.Object)
		for line := range strings.Lines(difference.Text) {
			fmt.Fprint(w, "    ", line)
		}
	}
	for _, finding := range step.Findings {
		if finding.Severity == install.Blocker {
			finding.Remedy = "" // The error that follows has it.
		}
		fmt.Fprintf(w, "  %s: %s\n", finding.Severity, finding)
	}
}

func printList(w io.Writer, title string, items []string) {
	if len(items) > 0 {
		fmt.Fprintf(w, "  %s:\n    %s\n", title, strings.Join(items, "\n    "))
	}
}

func printOutcome(w io.Writer, s admin.Status) {
	if s.State == admin.Running {
		fmt.Fprintf(w, "%s is running in namespace %s%s\n", s.CSV, s.Namespace, simulatedMark(s.Simulated()))
	} else {
		fmt.Fprintf(w, "%s is installed in namespace %s%s\n", cmp.Or(s.CSV, "Nothing"), s.Namespace, simulatedMark(s.Simulated()))
	}
	printHealth(w, s.Health)
}

func printHealth(w io.Writer, health admin.Health) {
	if health.Why != "" {
		fmt.Fprintf(w, "%s: %s\n", health.State, health.Why)
	}
	if health.Remedy != "" {
		fmt.Fprintln(w, "What to do:", health.Remedy)
	}
}

func simulatedMark(simulated bool) string {
	if simulated {
		return " (simulated)"
	}
	return ""
}

// prefixed returns a text after its prefix, or nothing if it is empty.
func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}
