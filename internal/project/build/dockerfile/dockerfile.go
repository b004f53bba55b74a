// Package dockerfile works out what an operator's Dockerfile would build, without running it.
//
// It follows every instruction that bears on the last stage. One that only a container could carry out is an error
// that names its line: none is ever passed over.
package dockerfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/manifest"
)

// Input is a Dockerfile and what `docker build` would be given with it.
type Input struct {
	// Name is the Dockerfile's path, as errors show it, and Text its content.
	Name string
	Text []byte
	// Context is the directory that files are copied from.
	Context  string
	Args     map[string]string
	Platform v1.Platform
	// Base returns the configuration of the image that the last stage starts from.
	Base func(ref string) (v1.Config, error)
	// NoProgram says that the image's program comes from elsewhere than a `go build`.
	NoProgram bool
	// Replaced, if set, reports whether the caller sees to what a RUN of the last stage would do.
	Replaced func(command string) bool
}

// Recipe is what a Dockerfile builds.
type Recipe struct {
	Program Program
	// Path is where the image holds the program.
	Path  string
	Files []image.File
	// Configure applies ENV, USER, ENTRYPOINT and the like to the base's configuration.
	Configure func(*v1.Config)
}

// Program is one `go build`.
type Program struct {
	Dir, Package string
	Flags, Env   []string
	LDFlags      string
	// Architecture is the GOARCH that the command sets, if any.
	Architecture string
}

// Tags returns the program's build tags. As for the go command, a flag overrides GOFLAGS.
func (p Program) Tags() (tags []string) {
	var flags []string
	for _, variable := range p.Env {
		if value, ok := strings.CutPrefix(variable, "GOFLAGS="); ok {
			flags = strings.Fields(value)
		}
	}
	for _, flag := range append(flags, p.Flags...) {
		if list, ok := strings.CutPrefix(strings.TrimLeft(flag, "-"), "tags="); ok {
			tags = strings.Fields(strings.ReplaceAll(list, ",", " "))
		}
	}
	return tags
}

// UnsupportedError names an instruction that cannot be honoured.
type UnsupportedError struct {
	Source      manifest.Source
	Instruction string
	Reason      error
}

func (e *UnsupportedError) Error() string {
	return fmt.Sprintf("%s: %.100s: %v", e.Source, strings.Join(strings.Fields(e.Instruction), " "), e.Reason)
}

// Read returns a Dockerfile's recipe, or nil if it has no instructions.
func Read(in Input) (*Recipe, error) {
	r, err := newReader(in)
	if r == nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(in.Args)) {
		if !r.declared[name] {
			return nil, fmt.Errorf("%s declares no ARG %s", in.Name, name)
		}
	}
	last := len(r.sources) - 1
	final, err := r.evaluate(last, true)
	if err != nil {
		return nil, err
	}
	return r.recipe(final, r.sources[last].from)
}

// Programs returns every `go build` that can be made out, also in a Dockerfile that Read refuses. It needs no Base.
func Programs(in Input) []Program {
	r, _ := newReader(in)
	if r == nil {
		return nil
	}
	r.surveying = true
	for index := range r.sources {
		_, _ = r.evaluate(index, false)
	}
	return r.programs
}

// newReader returns nil for a Dockerfile that has no instructions.
func newReader(in Input) (*reader, error) {
	text, err := manifest.Text(in.Text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", in.Name, err)
	}
	if !hasInstructions(text) {
		return nil, nil
	}
	parsed, err := parser.Parse(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", in.Name, err)
	}
	context, err := openContext(in.Context, in.Name)
	if err != nil {
		return nil, err
	}
	r := &reader{Input: in, lexer: shell.NewLex(parsed.EscapeToken), context: context, declared: map[string]bool{}}
	if err := r.split(parsed.AST.Children); err != nil {
		return nil, err
	}
	return r, nil
}

func hasInstructions(text []byte) bool {
	for line := range bytes.Lines(text) {
		if line = bytes.TrimSpace(line); len(line) > 0 && line[0] != '#' {
			return true
		}
	}
	return false
}

type reader struct {
	Input
	lexer    *shell.Lex
	context  *buildContext
	globals  map[string]string
	declared map[string]bool
	sources  []stageSource
	// surveying passes over what cannot be honoured, to find the programs.
	surveying bool
	programs  []Program
}

// stageSource is a stage as it is written.
type stageSource struct {
	from         *parser.Node
	name, base   string
	instructions []*parser.Node
	evaluated    *stage
}

func (r *reader) errorAt(node *parser.Node, reason error) error {
	if placed := (*UnsupportedError)(nil); errors.As(reason, &placed) {
		return reason
	}
	return &UnsupportedError{r.source(node), node.Original, reason}
}

func (r *reader) source(node *parser.Node) manifest.Source {
	return manifest.Source{File: r.Name, Line: node.StartLine}
}

func (r *reader) split(nodes []*parser.Node) error {
	r.globals = map[string]string{}
	for prefix, platform := range map[string]v1.Platform{"TARGET": r.Platform, "BUILD": image.DefaultPlatform()} {
		r.globals[prefix+"PLATFORM"], r.globals[prefix+"VARIANT"] = "linux/"+strings.TrimPrefix(platform.String(), platform.OS+"/"), platform.Variant
		r.globals[prefix+"OS"], r.globals[prefix+"ARCH"] = "linux", platform.Architecture
	}
	for _, node := range nodes {
		keyword, words := strings.ToUpper(node.Value), arguments(node)
		if keyword == "ARG" {
			for _, word := range words {
				name, _, _ := strings.Cut(word, "=")
				r.declared[name] = true
			}
		}
		var err error
		switch {
		case keyword == "FROM" && (len(words) == 1 || len(words) == 3):
			source := stageSource{from: node, name: strings.ToLower(strings.Join(words[min(2, len(words)):], ""))}
			source.base, err = r.expand(words[0], r.globals)
			r.sources = append(r.sources, source)
		case keyword == "FROM":
			err = errors.New("write FROM IMAGE or FROM IMAGE AS NAME")
		case len(r.sources) > 0:
			last := &r.sources[len(r.sources)-1]
			last.instructions = append(last.instructions, node)
		case keyword == "ARG":
			err = r.declare(words, r.globals, r.globals)
		default:
			err = errors.New("only ARG may come before the first FROM")
		}
		if err != nil {
			return r.errorAt(node, err)
		}
	}
	if len(r.sources) == 0 {
		return fmt.Errorf("%s has no FROM", r.Name)
	}
	return nil
}

// stageNamed finds a stage, by name or number, among those before the given one.
func (r *reader) stageNamed(name string, before int) (int, bool) {
	if number, err := strconv.Atoi(name); err == nil {
		return number, number >= 0 && number < before
	}
	index := slices.IndexFunc(r.sources[:before], func(s stageSource) bool { return s.name != "" && s.name == strings.ToLower(name) })
	return index, index >= 0
}

func (r *reader) recipe(final *stage, from *parser.Node) (*Recipe, error) {
	recipe := &Recipe{Configure: final.configure}
	for _, copied := range final.copies {
		switch {
		case copied.program == nil:
			files, err := r.context.files(copied)
			if err != nil {
				return nil, r.errorAt(copied.node, err)
			}
			recipe.Files = append(recipe.Files, files...)
		case recipe.Path != "" || r.NoProgram:
			return nil, r.errorAt(copied.node, errors.New("the image would hold a second Go program, and Operon builds one"))
		default:
			recipe.Path, recipe.Program = copied.dest, *copied.program
		}
	}
	if recipe.Path == "" && !r.NoProgram {
		return nil, r.errorAt(from, errors.New("this stage copies no program that an earlier one makes with `go build -o`"))
	}
	return recipe, nil
}

// declare handles ARG.
func (r *reader) declare(words []string, args, visible map[string]string) error {
	for _, word := range words {
		name, fallback, hasFallback := strings.Cut(word, "=")
		value, set := r.Args[name]
		if !set && hasFallback {
			var err error
			if value, err = r.expand(fallback, visible); err != nil {
				return err
			}
		} else if !set {
			if value, set = r.globals[name]; !set {
				continue
			}
		}
		args[name] = value
	}
	return nil
}

func (r *reader) expand(word string, variables map[string]string) (string, error) {
	expanded, _, err := r.lexer.ProcessWord(word, shell.EnvsFromSlice(environ(variables)))
	return expanded, err
}

func (r *reader) expandAll(words []string, variables map[string]string) ([]string, error) {
	expanded := make([]string, len(words))
	var failure error
	for i, word := range words {
		var err error
		expanded[i], err = r.expand(word, variables)
		failure = cmp.Or(failure, err)
	}
	return expanded, failure
}

func environ(variables map[string]string) []string {
	var list []string
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		list = append(list, name+"="+variables[name])
	}
	return list
}

func arguments(node *parser.Node) []string {
	var words []string
	for word := node.Next; word != nil; word = word.Next {
		words = append(words, word.Value)
	}
	return words
}
