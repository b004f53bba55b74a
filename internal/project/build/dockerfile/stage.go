package dockerfile

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

// stage is the state of a build stage after some of its instructions.
type stage struct {
	index int
	// shipped is true of the last stage and of those that it starts from.
	shipped   bool
	args, env map[string]string
	workdir   string
	copies    []copied
	edits     []func(*v1.Config)
	// entrypoint and cmd are nil until the Dockerfile sets them.
	entrypoint, cmd []string
	baseEntrypoint  []string
}

// evaluate carries out a stage, and first those that it needs. The others are never looked at, as in BuildKit.
func (r *reader) evaluate(index int, shipped bool) (*stage, error) {
	source := &r.sources[index]
	if source.evaluated != nil && source.evaluated.shipped == shipped {
		return source.evaluated, nil
	}
	s := &stage{shipped: shipped, args: map[string]string{}, env: map[string]string{}, workdir: "/"}
	if parent, ok := r.stageNamed(source.base, index); ok {
		inherited, err := r.evaluate(parent, shipped)
		if err != nil {
			return nil, err
		}
		*s = *inherited
		s.args, s.env, s.copies, s.edits = maps.Clone(s.args), maps.Clone(s.env), slices.Clone(s.copies), slices.Clone(s.edits)
	} else if shipped {
		config, err := r.Base(source.base)
		if err != nil {
			return nil, r.source(source.from).Errorf("base image: %w", err)
		}
		for _, variable := range config.Env {
			name, value, _ := strings.Cut(variable, "=")
			s.env[name] = value
		}
		s.workdir, s.baseEntrypoint = cmp.Or(config.WorkingDir, "/"), config.Entrypoint
	} else if strings.HasPrefix(path.Base(source.base), "golang") {
		s.workdir, s.env["GOPATH"] = "/go", "/go"
	}
	s.index = index
	for _, node := range source.instructions {
		if err := r.apply(s, node); err != nil && !r.surveying {
			return nil, r.errorAt(node, err)
		}
	}
	source.evaluated = s
	return s, nil
}

func (r *reader) apply(s *stage, node *parser.Node) error {
	if len(node.Heredocs) > 0 {
		return errors.New("here-documents are not read")
	}
	keyword := strings.ToUpper(node.Value)
	switch keyword {
	case "ARG":
		return r.declare(arguments(node), s.args, s.variables())
	case "RUN":
		return r.run(s, node)
	case "ENTRYPOINT":
		s.entrypoint = command(node)
		return nil
	case "CMD":
		s.cmd = command(node)
		return nil
	case "SHELL":
		if !s.shipped {
			return nil
		}
	}
	words, err := r.expandAll(arguments(node), s.variables())
	if err != nil {
		return err
	}
	if len(words) == 0 {
		return errors.New("it has no arguments")
	}
	switch keyword {
	case "COPY", "ADD":
		return r.copy(s, node, words)
	case "WORKDIR":
		s.workdir = s.abs(words[0])
	case "ENV":
		maps.Copy(s.env, pairs(words))
	default:
		edit := configEdit(keyword, words)
		if edit == nil {
			return errors.New("this instruction is not supported")
		}
		s.edits = append(s.edits, edit)
	}
	return nil
}

func configEdit(keyword string, words []string) func(*v1.Config) {
	switch keyword {
	case "LABEL":
		return func(c *v1.Config) { maps.Copy(c.Labels, pairs(words)) }
	case "MAINTAINER":
		return func(c *v1.Config) { c.Labels["org.opencontainers.image.authors"] = words[0] }
	case "USER":
		return func(c *v1.Config) { c.User = words[0] }
	case "STOPSIGNAL":
		return func(c *v1.Config) { c.StopSignal = words[0] }
	case "VOLUME":
		return func(c *v1.Config) { c.Volumes = with(c.Volumes, words) }
	case "EXPOSE":
		for i, port := range words {
			if !strings.Contains(port, "/") {
				words[i] += "/tcp"
			}
		}
		return func(c *v1.Config) { c.ExposedPorts = with(c.ExposedPorts, words) }
	}
	return nil
}

func (s *stage) configure(config *v1.Config) {
	config.Env, config.WorkingDir = environ(s.env), s.workdir
	if s.entrypoint != nil {
		config.Entrypoint, config.Cmd = s.entrypoint, s.cmd
	} else if s.cmd != nil {
		config.Entrypoint, config.Cmd = s.baseEntrypoint, s.cmd
	}
	for _, edit := range s.edits {
		edit(config)
	}
}

// variables are those that an instruction sees. ENV hides ARG.
func (s *stage) variables() map[string]string {
	all := maps.Clone(s.args)
	maps.Copy(all, s.env)
	return all
}

func (s *stage) abs(name string) string { return under(s.workdir, name) }

func under(dir, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(dir, name)
}

func command(node *parser.Node) []string {
	if node.Attributes["json"] {
		return append([]string{}, arguments(node)...)
	}
	return []string{"/bin/sh", "-c", strings.Join(arguments(node), " ")}
}

// pairs reads the parser's name, value, separator triples.
func pairs(words []string) map[string]string {
	found := map[string]string{}
	for triple := range slices.Chunk(words, 3) {
		found[triple[0]] = triple[1]
	}
	return found
}

func with(set map[string]struct{}, members []string) map[string]struct{} {
	if set == nil {
		set = map[string]struct{}{}
	}
	for _, member := range members {
		set[member] = struct{}{}
	}
	return set
}
