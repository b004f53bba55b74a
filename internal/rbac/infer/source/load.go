// Package source reads a Go program for analysis without compiling anything.
// The program's own packages are type-checked in full. Of its dependencies
// only the declarations are read, once, and kept in a cache.
package source

import (
	"context"
	"errors"
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// A Program is a main package and the packages of its own that it imports.
// Only those have function bodies.
type Program struct {
	Main *ssa.Package
	// Facts holds, by import path, what packages say about Kubernetes APIs.
	Facts map[string]*Facts

	own map[string]*ownPackage
}

// Owns reports whether pkg is the program's own and not a dependency.
func (p *Program) Owns(pkg *types.Package) bool { return pkg != nil && p.own[pkg.Path()] != nil }

// A CodeError lists the mistakes that keep a program from compiling.
type CodeError struct{ Problems []string }

func (e *CodeError) Error() string {
	const most = 5
	shown := e.Problems[:min(most, len(e.Problems))]
	text := "the code does not compile:\n  " + strings.Join(shown, "\n  ")
	if more := len(e.Problems) - len(shown); more > 0 {
		text += fmt.Sprintf("\n  and %d more", more)
	}
	return text
}

type ownPackage struct {
	files []*ast.File
	types *types.Package
	info  *types.Info
}

type loader struct {
	dir      string
	modules  *modules
	build    build.Context
	fset     *token.FileSet
	program  *Program
	order    []string // own packages, each after those it imports
	external map[string]*types.Package
	problems []string
}

// Load reads the program whose main package is in the directory main, below the
// absolute directory dir, as it is built for Linux. File names in positions are
// relative to dir. With an empty cacheDir nothing is cached.
func Load(ctx context.Context, dir, main string, tags []string, cacheDir string) (*Program, error) {
	modules, err := findModules(dir)
	if err != nil {
		return nil, err
	}
	l := &loader{
		dir: dir, modules: modules, build: build.Default, fset: token.NewFileSet(),
		program:  &Program{Facts: map[string]*Facts{}, own: map[string]*ownPackage{}},
		external: map[string]*types.Package{},
	}
	l.build.GOOS, l.build.CgoEnabled, l.build.BuildTags = "linux", false, tags

	mainDir := filepath.Join(dir, main)
	mainPath, err := modules.importPath(mainDir)
	if err != nil {
		return nil, err
	}
	if err := l.parse(mainPath, mainDir); err != nil {
		return nil, err
	}
	if len(l.problems) > 0 {
		return nil, &CodeError{l.problems}
	}
	deps := dependencies{modules: modules, build: l.build, cacheDir: cacheDir}
	if l.external, err = deps.load(ctx, l.fset, slices.Sorted(maps.Keys(l.external)), l.program.Facts); err != nil {
		return nil, err
	}
	for _, path := range l.order {
		if l.check(path); len(l.problems) > 0 {
			return nil, &CodeError{l.problems}
		}
	}
	l.program.Main = l.buildSSA(mainPath)
	if l.program.Main.Func("main") == nil {
		return nil, fmt.Errorf("%s has no func main: name the operator's main package", mainDir)
	}
	return l.program, nil
}

// parse reads one of the program's own packages and those that it imports.
func (l *loader) parse(path, dir string) error {
	pkg := &ownPackage{}
	l.program.own[path] = pkg
	listing, err := l.build.ImportDir(dir, 0)
	if err != nil {
		l.problems = append(l.problems, err.Error())
		return nil
	}
	facts := &Facts{}
	l.program.Facts[path] = facts
	deepCopies := false
	for _, name := range listing.GoFiles {
		if name == deepCopyFile {
			deepCopies = true
			continue
		}
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		shown, err := filepath.Rel(l.dir, filepath.Join(dir, name))
		if err != nil {
			return err
		}
		deepCopies = deepCopies || deepCopyMarker.Match(text)
		facts.readText(text)
		pkg.files = l.parseFile(pkg.files, filepath.ToSlash(shown), text)
	}
	if deepCopies {
		pkg.files = l.parseFile(pkg.files, deepCopyFile, deepCopyStubs(listing.Name, pkg.files))
	}
	for _, file := range pkg.files {
		for _, spec := range file.Imports {
			imported := importPath(spec)
			if dir, own := l.modules.dir(imported); !own {
				l.external[imported] = nil
			} else if l.program.own[imported] == nil {
				if err := l.parse(imported, dir); err != nil {
					return err
				}
			}
		}
	}
	l.order = append(l.order, path)
	return nil
}

func (l *loader) parseFile(files []*ast.File, name string, text []byte) []*ast.File {
	file, err := parser.ParseFile(l.fset, name, text, parser.SkipObjectResolution)
	if err != nil {
		l.problems = append(l.problems, err.Error())
		return files
	}
	return append(files, file)
}

func (l *loader) check(path string) {
	pkg := l.program.own[path]
	pkg.info = &types.Info{
		Types: map[ast.Expr]types.TypeAndValue{}, Defs: map[*ast.Ident]types.Object{}, Uses: map[*ast.Ident]types.Object{},
		Implicits: map[ast.Node]types.Object{}, Instances: map[*ast.Ident]types.Instance{}, Scopes: map[ast.Node]*types.Scope{},
		Selections: map[*ast.SelectorExpr]*types.Selection{}, FileVersions: map[*ast.File]string{},
	}
	config := types.Config{
		GoVersion: l.modules.goVersion,
		Importer: importerFunc(func(path string) (*types.Package, error) {
			if own := l.program.own[path]; own != nil {
				if own.types == nil {
					return nil, errors.New("import cycle")
				}
				return own.types, nil
			}
			return l.external[path], nil
		}),
		Error: func(err error) {
			if !harmless(err) {
				l.problems = append(l.problems, err.Error())
			}
		},
	}
	pkg.types, _ = config.Check(path, l.fset, pkg.files, pkg.info) // errors went to config.Error
	l.program.Facts[path].readDeclarations(pkg.files, pkg.info)
}

// harmless reports whether the type checker still understood everything. Its
// own "soft" errors include unmet constraints, after which it has not.
func harmless(err error) bool {
	text := err.Error()
	// A stub that is wrong, say for a type that turns out to be an interface, harms nothing.
	return strings.Contains(text, "and not used") || strings.HasSuffix(text, "missing function body") || strings.HasPrefix(text, deepCopyFile)
}

func (l *loader) buildSSA(mainPath string) *ssa.Package {
	program := ssa.NewProgram(l.fset, ssa.InstantiateGenerics)
	for _, pkg := range l.external {
		program.CreatePackage(pkg, nil, nil, true)
	}
	for _, path := range l.order {
		pkg := l.program.own[path]
		program.CreatePackage(pkg.types, pkg.files, pkg.info, true)
	}
	program.Build()
	return program.Package(l.program.own[mainPath].types)
}

func importPath(spec *ast.ImportSpec) string {
	path, _ := strconv.Unquote(spec.Path.Value) // the parser has checked it
	return path
}

type importerFunc func(path string) (*types.Package, error)

func (f importerFunc) Import(path string) (*types.Package, error) { return f(path) }
