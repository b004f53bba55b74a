package gotest

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"operon.dev/operon/internal/progress"
	"operon.dev/operon/internal/project"
)

// takesPath matches the flags whose value, given as the next argument, may look like a package.
var takesPath = regexp.MustCompile(`^--?([\w.-]*(profile|dir|report|file|pkg)|o|C|trace|run|skip|list|bench|fuzz|exec|toolexec|overlay|pgo)$`)

// split separates go test's package patterns from its flags.
func split(args []string, module string) (patterns, flags []string) {
	for i, arg := range args {
		if arg == "-args" || arg == "--args" {
			return patterns, append(flags, args[i:]...)
		}
		isPackage := arg == "." || arg == ".." || arg == module || strings.HasSuffix(arg, "...") && !strings.HasPrefix(arg, "-") ||
			slices.ContainsFunc([]string{"./", "../", module + "/"}, func(prefix string) bool { return strings.HasPrefix(arg, prefix) })
		if isPackage && (i == 0 || !takesPath.MatchString(args[i-1])) {
			patterns = append(patterns, arg)
		} else {
			flags = append(flags, arg)
		}
	}
	return patterns, flags
}

// selectPackages returns go test's arguments with wildcards expanded, less the end-to-end suites that they do not name.
// Those install and uninstall things on whatever cluster they find.
func selectPackages(ctx context.Context, p *project.Project, args []string, report *progress.Reporter) ([]string, error) {
	patterns, flags := split(args, p.Repo)
	if len(patterns) == 0 {
		patterns = []string{"./..."}
	}
	var packages []string
	for _, pattern := range patterns {
		if !strings.Contains(pattern, "...") || isEndToEnd(strings.TrimPrefix(pattern, p.Repo)) {
			packages = append(packages, pattern)
			continue
		}
		out, err := exec.CommandContext(ctx, "go", slices.Concat([]string{"list", "-e", "-find"}, buildTags(flags), []string{pattern})...).Output()
		if failed := (*exec.ExitError)(nil); errors.As(err, &failed) {
			return nil, fmt.Errorf("list the packages in %s: %s", pattern, strings.TrimSpace(string(failed.Stderr)))
		} else if err != nil {
			return nil, err
		}
		for name := range strings.FieldsSeq(string(out)) {
			if inModule := strings.TrimPrefix(name, p.Repo); isEndToEnd(inModule) {
				report.Infof("Leaving out .%s; name it to run it", inModule)
			} else {
				packages = append(packages, name)
			}
		}
	}
	if len(packages) == 0 {
		return nil, fmt.Errorf("no package to test in %s", strings.Join(patterns, " "))
	}
	return append(packages, flags...), nil
}

func isEndToEnd(path string) bool { return strings.Contains(path, "/e2e") }

func buildTags(flags []string) []string {
	for i, flag := range flags {
		if name, _, inline := strings.Cut(flag, "="); name == "-tags" || name == "--tags" {
			if inline {
				return flags[i : i+1]
			}
			return flags[i:min(i+2, len(flags))]
		}
	}
	return nil
}
