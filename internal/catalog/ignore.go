package catalog

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"operon.dev/operon/internal/manifest"
)

// IgnoreFile lists the files of a directory that are no part of its catalog.
const IgnoreFile = ".indexignore"

// ignoreRule is one line of an .indexignore file, which has gitignore's syntax.
type ignoreRule struct {
	glob          string
	directoryOnly bool
	negated       bool
}

// withoutIgnored drops the .indexignore files from a list of files, and all
// that they exclude.
func withoutIgnored(names []string, read func(name string) ([]byte, error)) ([]string, error) {
	rules := map[string][]ignoreRule{}
	for _, name := range names {
		if dir, base := path.Split(name); base == IgnoreFile {
			data, err := read(name)
			if err == nil {
				data, err = manifest.Text(data)
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			rules[dir] = parseIgnoreRules(string(data))
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return path.Base(name) == IgnoreFile || isIgnored(rules, name) }), nil
}

func parseIgnoreRules(text string) (rules []ignoreRule) {
	literalBraces := strings.NewReplacer("{", `\{`, "}", `\}`)
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		var rule ignoreRule
		line, rule.negated = strings.CutPrefix(line, "!")
		line, rule.directoryOnly = strings.CutSuffix(line, "/")
		if !strings.Contains(line, "/") {
			line = "**/" + line
		}
		rule.glob = literalBraces.Replace(strings.TrimPrefix(line, "/"))
		rules = append(rules, rule)
	}
	return rules
}

// isIgnored lets the last rule that matches decide, deeper files coming later.
func isIgnored(rules map[string][]ignoreRule, name string) (ignored bool) {
	for i := range len(name) {
		if i > 0 && name[i-1] != '/' {
			continue
		}
		for _, rule := range rules[name[:i]] {
			if rule.matches(name[i:]) {
				ignored = !rule.negated
			}
		}
	}
	return ignored
}

func (r ignoreRule) matches(name string) bool {
	if r.directoryOnly {
		name = path.Dir(name)
	}
	for ; name != "."; name = path.Dir(name) {
		if doublestar.MatchUnvalidated(r.glob, name) {
			return true
		}
	}
	return false
}
