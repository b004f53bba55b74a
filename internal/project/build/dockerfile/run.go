package dockerfile

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// preparations are the commands that only ready a builder, and cannot change a program built without cgo.
var preparations = []string{
	"go mod download", "go mod verify", "go version", "go vet", "go test", "set", "echo", "ls", "pwd", "mkdir", "true",
	"apk", "apt-get", "dnf", "microdnf", "yum", "update-ca-certificates", "git config",
}

// buildVariables change what go builds. Those that say where to find things, such as GOPROXY, stay this machine's.
var buildVariables = []string{"GOFLAGS", "GOEXPERIMENT", "GOFIPS140", "GOAMD64", "GOARM", "GOARM64", "GOPPC64", "GORISCV64", "GOWORK"}

var errNeedsShell = errors.New("only a shell in a container could run this; pass computed values with ARG and --build-arg")

// script is a RUN instruction on its way.
type script struct {
	*reader
	stage     *stage
	variables map[string]string
	dir       string
}

func (r *reader) run(s *stage, node *parser.Node) error {
	if s.shipped && r.Replaced != nil && r.Replaced(strings.Join(arguments(node), " ")) {
		return nil
	}
	if s.shipped {
		return errors.New("running a command in the image needs a container; use a base that has its result")
	}
	run := &script{reader: r, stage: s, variables: s.variables(), dir: s.workdir}
	if node.Attributes["json"] {
		return run.call(arguments(node), run.variables)
	}
	parsed, err := syntax.NewParser().Parse(strings.NewReader(strings.Join(arguments(node), " ")), "")
	if err != nil {
		return err
	}
	return run.statements(parsed.Stmts...)
}

func (s *script) statements(statements ...*syntax.Stmt) error {
	for _, statement := range statements {
		if !s.surveying && (len(statement.Redirs) > 0 || statement.Background || statement.Negated) {
			return errNeedsShell
		}
		err := errNeedsShell
		switch command := statement.Cmd.(type) {
		case *syntax.BinaryCmd:
			if command.Op == syntax.AndStmt {
				err = s.statements(command.X, command.Y)
			}
		case *syntax.DeclClause:
			err = s.assign(s.variables, command.Args)
		case *syntax.CallExpr:
			err = s.simpleCommand(command)
		}
		if err != nil && !s.surveying {
			return err
		}
	}
	return nil
}

func (s *script) simpleCommand(command *syntax.CallExpr) error {
	words, err := expand.Fields(s.expansion(s.variables), command.Args...)
	if err != nil {
		return errNeedsShell
	}
	if len(words) == 0 {
		return s.assign(s.variables, command.Assigns)
	}
	variables := maps.Clone(s.variables)
	if err := s.assign(variables, command.Assigns); err != nil {
		return err
	}
	return s.call(words, variables)
}

func (s *script) expansion(variables map[string]string) *expand.Config {
	config := &expand.Config{Env: expand.ListEnviron(environ(variables)...)}
	if s.surveying {
		config.CmdSubst = func(io.Writer, *syntax.CmdSubst) error { return nil }
	}
	return config
}

func (s *script) assign(variables map[string]string, assignments []*syntax.Assign) error {
	for _, assignment := range assignments {
		if assignment.Naked {
			continue
		}
		value, err := expand.Literal(s.expansion(variables), assignment.Value)
		if err != nil || assignment.Append || assignment.Array != nil {
			return errNeedsShell
		}
		variables[assignment.Name.Value] = value
	}
	return nil
}

func (s *script) call(words []string, variables map[string]string) error {
	starts := func(command string) bool { return strings.HasPrefix(strings.Join(words, " ")+" ", command+" ") }
	switch {
	case len(words) == 0:
		return errors.New("it has no command")
	case starts("go build"):
		return s.goBuild(words[2:], variables)
	case starts("cd") && len(words) == 2:
		s.dir = under(s.dir, words[1])
		return nil
	case slices.ContainsFunc(preparations, starts):
		return nil
	}
	return fmt.Errorf("`%s` may change the result, and of a builder's commands Operon carries out only `go build`", strings.Join(words[:min(2, len(words))], " "))
}

// valueFlags are the flags of go build that take a value.
var valueFlags = []string{"o", "p", "asmflags", "buildmode", "compiler", "gcflags", "installsuffix", "ldflags", "mod", "modfile", "pgo", "tags"}

// idleFlags do not change the program, or are always set.
var idleFlags = []string{"a", "v", "x", "p", "installsuffix", "trimpath", "modcacherw", "buildvcs"}

func (s *script) goBuild(args []string, variables map[string]string) error {
	if variables["CGO_ENABLED"] == "1" && !s.surveying {
		return errors.New("it builds with cgo, and Operon builds static programs without")
	}
	program := &Program{Architecture: variables["GOARCH"]}
	for _, name := range buildVariables {
		if value := variables[name]; value != "" {
			program.Env = append(program.Env, name+"="+value)
		}
	}
	var output string
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		name, value, hasValue := strings.Cut(strings.TrimLeft(args[0], "-"), "=")
		flag := args[0]
		if args = args[1:]; !hasValue && slices.Contains(valueFlags, name) && len(args) > 0 {
			flag, value, args = flag+"="+args[0], args[0], args[1:]
		}
		switch {
		case name == "o":
			output = value
		case name == "ldflags":
			program.LDFlags = value
		case slices.Contains(valueFlags, name) && !slices.Contains(idleFlags, name), name == "cover":
			program.Flags = append(program.Flags, flag)
		case !slices.Contains(idleFlags, name) && !s.surveying:
			return fmt.Errorf("go build's flag -%s is not supported", name)
		}
	}
	dir, pkg, err := s.mainPackage(args)
	if err != nil {
		return err
	}
	program.Dir, program.Package = filepath.Join(s.Context, filepath.FromSlash(dir)), pkg
	s.programs = append(s.programs, *program)
	if output == "" || strings.HasSuffix(output, "/") {
		return errors.New("name the program's file with -o")
	}
	s.stage.copies = append(s.stage.copies, copied{dest: under(s.dir, output), program: program})
	return nil
}

// mainPackage translates what go build was given to a directory of the context and a package there.
func (s *script) mainPackage(targets []string) (dir, pkg string, err error) {
	dir = "."
	for root := s.dir; root != "/"; root = path.Dir(root) {
		if module, ok := s.stage.lookup(s.context, path.Join(root, "go.mod")); ok {
			dir = path.Join(path.Dir(module.source), strings.TrimPrefix(s.dir, root))
			break
		}
	}
	if len(targets) == 0 {
		return dir, ".", nil
	}
	pkg = targets[0]
	if rest, within := strings.CutPrefix(pkg, s.dir+"/"); within {
		pkg = "./" + rest
	}
	if !strings.HasSuffix(pkg, ".go") {
		if len(targets) > 1 {
			return "", "", errors.New("it builds several packages")
		}
		return dir, pkg, nil
	}
	// Built as a package, the program knows its module, and shares its compiled code with `go run` and the tests.
	siblings, err := s.context.glob(path.Join(dir, path.Dir(pkg), "*.go"))
	siblings = slices.DeleteFunc(siblings, func(name string) bool { return strings.HasSuffix(name, "_test.go") })
	if len(targets) == 1 && len(siblings) > 1 {
		return dir, pkg, err
	}
	return dir, strings.TrimSuffix("./"+path.Dir(pkg), "/."), err
}
