package dockerfile

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"operon.dev/operon/internal/image"
)

// copied is something at a known place in a stage: a file or directory of the context, or a program.
type copied struct {
	dest    string
	source  string // in the context
	program *Program
	// attributes has the mode and owner that the instruction asks for.
	attributes image.File
	node       *parser.Node
}

// archiveName matches the sources that ADD unpacks.
var archiveName = regexp.MustCompile(`\.(tar|tgz|tbz2?|txz|tar\.\w+)$`)

func (r *reader) copy(s *stage, node *parser.Node, words []string) error {
	if len(words) < 2 {
		return errors.New("it needs a source and a destination")
	}
	flags, err := r.expandAll(node.Flags, s.variables())
	if err != nil {
		return err
	}
	from, attributes, err := copyFlags(flags, s.shipped)
	if err != nil {
		return err
	}
	patterns, dest := words[:len(words)-1], words[len(words)-1]
	var items []copied
	for _, pattern := range patterns {
		found, err := r.find(s, from, pattern)
		if err != nil {
			return err
		}
		for _, item := range found {
			if strings.EqualFold(node.Value, "ADD") && archiveName.MatchString(item.dest) {
				return errors.New("archives are not unpacked; unpack it in the project and COPY the files")
			}
		}
		items = append(items, found...)
	}
	intoDirectory := strings.HasSuffix(dest, "/") || path.Base(dest) == "." || len(items) > 1 || s.isDirectory(r.context, s.abs(dest))
	for _, item := range items {
		name := path.Base(item.dest)
		item.dest, item.attributes, item.node = s.abs(dest), attributes, node
		if intoDirectory && (item.program != nil || !r.context.isDirectory(item.source)) {
			item.dest = path.Join(item.dest, name)
		}
		s.copies = append(s.copies, item)
	}
	return nil
}

// find returns what a source of COPY names, with dest as the path that it has there.
func (r *reader) find(s *stage, from, pattern string) ([]copied, error) {
	if from == "" {
		if strings.Contains(pattern, "://") || strings.HasPrefix(pattern, "git@") {
			return nil, errors.New("nothing is downloaded; put the file in the project and COPY it")
		}
		names, err := r.context.glob(pattern)
		if err != nil {
			return nil, err
		}
		// A stage that only compiles may name what is not there: the build sees the whole project anyway.
		if len(names) == 0 && s.shipped {
			return nil, fmt.Errorf("%s is not in the project, or .dockerignore leaves it out", pattern)
		}
		items := make([]copied, len(names))
		for i, name := range names {
			items[i] = copied{dest: name, source: name}
		}
		return items, nil
	}
	index, ok := r.stageNamed(from, s.index)
	if !ok {
		return nil, fmt.Errorf("%s is not an earlier stage, and Operon does not copy from other images", from)
	}
	other, err := r.evaluate(index, false)
	if err != nil {
		return nil, err
	}
	item, ok := other.lookup(r.context, under("/", pattern))
	mixed := slices.ContainsFunc(other.copies, func(c copied) bool { return strings.HasPrefix(c.dest, item.dest+"/") })
	if !ok || mixed {
		return nil, fmt.Errorf("%s in stage %s is neither the output of `go build -o` nor one file or directory of the project", pattern, from)
	}
	return []copied{item}, nil
}

// lookup finds what the last instruction that wrote name put there.
func (s *stage) lookup(context *buildContext, name string) (copied, bool) {
	for _, item := range slices.Backward(s.copies) {
		if item.dest == name {
			return item, true
		}
		if rest, within := strings.CutPrefix(name, strings.TrimSuffix(item.dest, "/")+"/"); within && item.program == nil {
			if source := path.Join(item.source, rest); context.has(source) {
				return copied{dest: name, source: source}, true
			}
		}
	}
	return copied{}, false
}

// systemDirectories exist in every base, so COPY puts a file into them even without a final slash.
var systemDirectories = []string{"/bin", "/etc", "/home", "/opt", "/sbin", "/tmp", "/usr/bin", "/usr/local/bin", "/usr/sbin", "/var"}

func (s *stage) isDirectory(context *buildContext, name string) bool {
	item, ok := s.lookup(context, name)
	return ok && item.program == nil && context.isDirectory(item.source) ||
		strings.HasPrefix(s.workdir+"/", name+"/") || slices.Contains(systemDirectories, name) ||
		slices.ContainsFunc(s.copies, func(c copied) bool { return strings.HasPrefix(c.dest, name+"/") })
}

func copyFlags(flags []string, shipped bool) (from string, attributes image.File, err error) {
	for _, flag := range flags {
		name, value, _ := strings.Cut(flag, "=")
		switch {
		case name == "--from":
			from = value
		case name == "--link", !shipped && (name == "--chown" || name == "--chmod"):
			// These leave no trace in the image.
		case name == "--chmod":
			mode, err := strconv.ParseUint(value, 8, 9)
			if err != nil {
				return "", attributes, errors.New("--chmod must be an octal mode up to 777")
			}
			attributes.Mode = fs.FileMode(mode)
		case name == "--chown":
			user, group, hasGroup := strings.Cut(strings.NewReplacer("nonroot", "65532", "root", "0").Replace(value), ":")
			if !hasGroup {
				group = user
			}
			var userErr, groupErr error
			attributes.UID, userErr = strconv.Atoi(user)
			attributes.GID, groupErr = strconv.Atoi(group)
			if userErr != nil || groupErr != nil {
				return "", attributes, errors.New("--chown must give numbers")
			}
		default:
			return "", attributes, fmt.Errorf("%s is not supported", name)
		}
	}
	return from, attributes, nil
}
