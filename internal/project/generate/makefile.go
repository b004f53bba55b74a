package generate

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/shlex"

	"operon.dev/operon/internal/gomod"
	"operon.dev/operon/internal/manifest"
)

// makefile holds as much of a Makefile as it takes to find the calls of controller-gen.
// Asking make would run the project's $(shell) calls and download its tools.
type makefile struct {
	dir       string
	variables map[string]string
	rules     map[string]*makeRule
	included  []string
}

type makeRule struct {
	prerequisites []string
	recipe        []recipeLine
}

type recipeLine struct {
	source manifest.Source
	text   string
}

var (
	assignment    = regexp.MustCompile(`^(?:export\s+|override\s+)*([\w.-]+)\s*(\?|\+|:{0,2})=\s*(.*)`)
	ruleHead      = regexp.MustCompile(`^([^:=]+)::?([^=]*)$`)
	reference     = regexp.MustCompile(`\$[({]([\w.-]+|shell pwd|shell date \+"?%Y"?)[)}]`)
	controllerGen = regexp.MustCompile(`^[@+-]*(?:cd\s+(\S+)\s*(?:&&|;)\s*)?(?:\w+=\S*\s+)*(?:(?:go|\$\(GO\w*\))\s+(?:run|tool)\s+(?:-\S+\s+)*)?"?(?:\$[({]CONTROLLER_GEN\w*[)}]|\S*controller-gen(?:@\S+)?)"?\s+(.*)`)
	harmless      = regexp.MustCompile(`^[@+-]*(#|echo\b|$|\$[({]OPERON[)}]|\S*operon\s)`)
)

// makefileJobs returns the jobs of `make generate manifests`, and a warning for each other thing that it would do.
func makefileJobs(dir string) (jobs []job, warnings []string, err error) {
	m := &makefile{dir: dir, variables: map[string]string{"CURDIR": dir, "PWD": dir}, rules: map[string]*makeRule{}}
	if err := m.read("Makefile"); err != nil {
		return nil, nil, err
	}
	asked := []*makeRule{m.rules["generate"], m.rules["manifests"]}
	for _, rule := range m.reachable(nil, "generate", "manifests") {
		var others []string
		found := false
		for _, line := range rule.recipe {
			call := controllerGen.FindStringSubmatch(line.text)
			if call == nil {
				if !harmless.MatchString(line.text) {
					others = append(others, fmt.Sprintf("%s: Operon does not run `%s`; run make for that", line.source, line.text))
				}
				continue
			}
			more, skipped, err := m.jobs(call[1], call[2])
			if err != nil {
				return nil, nil, line.source.Errorf("%w", err)
			}
			for _, arg := range skipped {
				others = append(others, fmt.Sprintf("%s: Operon does not run %s; run make for that", line.source, arg))
			}
			jobs, found = append(jobs, more...), true
		}
		// Prerequisites that never call controller-gen install tools or make unrelated files.
		if found || slices.Contains(asked, rule) {
			warnings = append(warnings, others...)
		}
	}
	return jobs, warnings, nil
}

func (m *makefile) jobs(dir, arguments string) (jobs []job, skipped []string, err error) {
	dir, arguments = m.expand(dir), m.expand(arguments)
	if strings.ContainsAny(dir+arguments, "$`") {
		return nil, nil, fmt.Errorf("cannot tell controller-gen's options without running a command: write %q with plain variables", arguments)
	}
	args, err := shlex.Split(arguments)
	if err != nil {
		return nil, nil, err
	}
	if end := slices.IndexFunc(args, func(arg string) bool { return arg == "&&" || arg == ";" }); end >= 0 {
		args, skipped = args[:end], []string{"`" + strings.Join(args[end+1:], " ") + "`"}
	}
	jobs, generators, err := parseJobs(gomod.Resolve(m.dir, strings.Trim(dir, `"`)), args)
	return jobs, append(generators, skipped...), err
}

func (m *makefile) read(file string) error {
	path := gomod.Resolve(m.dir, file)
	if slices.Contains(m.included, path) {
		return nil
	}
	m.included = append(m.included, path)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if data, err = manifest.UnixText(data); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	var current []*makeRule
	lines := strings.Split(string(data), "\n")
	for i := 0; i < len(lines); i++ {
		place, line := manifest.Source{File: file, Line: i + 1}, lines[i]
		for ; strings.HasSuffix(line, `\`) && i+1 < len(lines); i++ {
			line = strings.TrimSuffix(line, `\`) + " " + strings.TrimSpace(lines[i+1])
		}
		if strings.HasPrefix(line, "\t") {
			for _, rule := range current {
				rule.recipe = append(rule.recipe, recipeLine{place, strings.TrimSpace(line)})
			}
			continue
		}
		line, _, _ = strings.Cut(line, "#")
		line = strings.TrimSpace(line)
		if word, rest, _ := strings.Cut(line, " "); word == "include" || word == "-include" {
			for included := range strings.FieldsSeq(m.expand(rest)) {
				if err := m.read(filepath.Clean(included)); err != nil {
					return err
				}
			}
		} else if match := assignment.FindStringSubmatch(line); match != nil {
			m.assign(match[1], match[2], match[3])
			current = nil
		} else if match := ruleHead.FindStringSubmatch(line); match != nil {
			current = m.addRules(strings.Fields(m.expand(match[1])), strings.Fields(m.expand(match[2])))
		}
	}
	return nil
}

func (m *makefile) assign(name, operator, value string) {
	previous, defined := m.variables[name]
	switch operator {
	case "?":
		if fromEnvironment, ok := os.LookupEnv(name); ok && !defined {
			value = fromEnvironment
		} else if defined {
			value = previous
		}
	case "+":
		value = previous + " " + value
	case ":", "::":
		value = m.expand(value)
	}
	m.variables[name] = value
}

func (m *makefile) addRules(targets, prerequisites []string) (rules []*makeRule) {
	for _, target := range targets {
		if m.rules[target] == nil {
			m.rules[target] = &makeRule{}
		}
		m.rules[target].prerequisites = append(m.rules[target].prerequisites, prerequisites...)
		rules = append(rules, m.rules[target])
	}
	return rules
}

// reachable appends the rules that make would run for the targets, in its order.
func (m *makefile) reachable(rules []*makeRule, targets ...string) []*makeRule {
	for _, target := range targets {
		if rule := m.rules[target]; rule != nil {
			delete(m.rules, target)
			rules = append(m.reachable(rules, rule.prerequisites...), rule)
		}
	}
	return rules
}

// expand replaces variables, and leaves the functions that it does not know.
func (m *makefile) expand(text string) string {
	// These end variables that refer to themselves.
	const maxNesting, maxLength = 16, 1 << 16
	for range maxNesting {
		if len(text) > maxLength {
			break
		}
		text = reference.ReplaceAllStringFunc(text, func(match string) string {
			name := match[2 : len(match)-1]
			if value, defined := m.variables[name]; defined {
				return value
			} else if name == "shell pwd" {
				return m.dir
			} else if strings.HasPrefix(name, "shell date") {
				return strconv.Itoa(time.Now().Year())
			}
			return os.Getenv(name)
		})
	}
	return text
}
