package source

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/tools/go/gcexportdata"
)

// A dependency is a package as `go list` finds it, and its declarations.
type dependency struct {
	ImportPath, Dir, Name string
	GoFiles               []string
	ImportMap             map[string]string
	Error                 *struct{ Err string }

	once  sync.Once
	types *types.Package
	facts map[string]*Facts // its own and those of what it imports
	err   error
}

// A declarationReader type-checks packages without their function bodies. That
// is many times faster than compiling them, and needs far fewer of them.
type declarationReader struct {
	fset     *token.FileSet
	packages map[string]*dependency
	parsing  chan struct{} // bounds the syntax trees that still have bodies
}

// describe makes the cache entries for paths.
func (d dependencies) describe(ctx context.Context, paths []string) (map[string]entry, error) {
	listed, err := d.list(ctx, paths)
	if err != nil {
		return nil, err
	}
	reader := &declarationReader{fset: token.NewFileSet(), packages: listed, parsing: make(chan struct{}, runtime.GOMAXPROCS(0))}
	if err := reader.readAll(ctx, paths); err != nil {
		return nil, err
	}
	entries := map[string]entry{}
	for _, path := range paths {
		var export bytes.Buffer
		if err := gcexportdata.Write(&export, reader.fset, listed[path].types); err != nil {
			return nil, fmt.Errorf("describing %s: %w", path, err)
		}
		entries[path] = entry{facts: listed[path].facts, export: export.Bytes()}
	}
	return entries, nil
}

func (d dependencies) list(ctx context.Context, paths []string) (map[string]*dependency, error) {
	args := []string{"list", "-e", "-deps", "-json=ImportPath,Dir,Name,GoFiles,ImportMap,Error", "-tags=" + strings.Join(d.build.BuildTags, ","), "--"}
	command := exec.CommandContext(ctx, "go", append(args, paths...)...)
	command.Dir = d.modules.root
	command.Env = append(os.Environ(), "GOOS="+d.build.GOOS, "GOARCH="+d.build.GOARCH, "CGO_ENABLED=0")
	var stderr bytes.Buffer
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("finding dependencies with go list: %w\n%s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	listed := map[string]*dependency{}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		pkg := &dependency{}
		if err := decoder.Decode(pkg); err != nil {
			return nil, fmt.Errorf("reading the output of go list: %w", err)
		}
		listed[pkg.ImportPath] = pkg
	}
	return listed, nil
}

func (r *declarationReader) readAll(ctx context.Context, paths []string) error {
	var group sync.WaitGroup
	for _, path := range paths {
		if pkg := r.packages[path]; pkg != nil {
			group.Go(func() { pkg.once.Do(func() { pkg.err = r.read(ctx, pkg) }) })
		}
	}
	group.Wait()
	for _, path := range paths {
		if r.packages[path] == nil {
			return &CodeError{[]string{"cannot import " + path}}
		}
		if err := r.packages[path].err; err != nil {
			return err
		}
	}
	return nil
}

func (r *declarationReader) read(ctx context.Context, pkg *dependency) error {
	if pkg.Error != nil {
		return &CodeError{[]string{pkg.Error.Err}}
	}
	if pkg.ImportPath == "unsafe" {
		pkg.types = types.Unsafe
		return nil
	}
	facts := &Facts{}
	files, err := r.parse(ctx, pkg, facts)
	if err != nil {
		return err
	}
	imports := map[string]bool{}
	for _, file := range files {
		for _, spec := range file.Imports {
			imports[pkg.resolve(importPath(spec))] = true
		}
	}
	if err := r.readAll(ctx, slices.Sorted(maps.Keys(imports))); err != nil {
		return err
	}
	info := &types.Info{}
	if imports[SchemaPackage] {
		info.Types = map[ast.Expr]types.TypeAndValue{}
	}
	config := types.Config{
		IgnoreFuncBodies: true,
		Importer:         importerFunc(func(path string) (*types.Package, error) { return r.packages[pkg.resolve(path)].types, nil }),
		// The compiler judges dependencies. What matters here shows when the program's own code is checked.
		Error: func(error) {},
	}
	pkg.types, _ = config.Check(pkg.ImportPath, r.fset, files, info)
	if info.Types != nil {
		facts.readDeclarations(files, info)
	}
	pkg.facts = map[string]*Facts{}
	for path := range imports {
		maps.Copy(pkg.facts, r.packages[path].facts)
	}
	if facts.Client || len(facts.Groups)+len(facts.Plurals)+len(facts.Variables) > 0 {
		pkg.facts[pkg.ImportPath] = facts
	}
	return nil
}

func (pkg *dependency) resolve(path string) string {
	if vendored, ok := pkg.ImportMap[path]; ok {
		return vendored
	}
	return path
}

func (r *declarationReader) parse(ctx context.Context, pkg *dependency, facts *Facts) ([]*ast.File, error) {
	r.parsing <- struct{}{}
	defer func() { <-r.parsing }()
	var files []*ast.File
	for _, name := range pkg.GoFiles {
		text, err := os.ReadFile(filepath.Join(pkg.Dir, name))
		if err != nil {
			return nil, err
		}
		facts.readText(text)
		file, err := parser.ParseFile(r.fset, pkg.ImportPath+"/"+name, text, parser.SkipObjectResolution)
		if err != nil {
			return nil, fmt.Errorf("%w; if the project needs a Go newer than %s, update operon", err, runtime.Version())
		}
		r.keepDeclarations(pkg, file)
		files = append(files, file)
	}
	return files, ctx.Err()
}

// keepDeclarations drops function bodies, and the imports that only they use.
func (r *declarationReader) keepDeclarations(pkg *dependency, file *ast.File) {
	used := map[string]bool{".": true}
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.BlockStmt:
			node.List = nil
		case *ast.SelectorExpr:
			if name, ok := node.X.(*ast.Ident); ok {
				used[name.Name] = true
			}
		}
		return true
	})
	unused := func(spec *ast.ImportSpec) bool {
		if spec.Name != nil {
			return !used[spec.Name.Name]
		}
		imported := r.packages[pkg.resolve(importPath(spec))]
		return imported == nil || !used[imported.Name]
	}
	file.Imports = slices.DeleteFunc(file.Imports, unused)
	file.Decls = slices.DeleteFunc(file.Decls, func(decl ast.Decl) bool {
		imports, ok := decl.(*ast.GenDecl)
		if !ok || imports.Tok != token.IMPORT {
			return false
		}
		imports.Specs = slices.DeleteFunc(imports.Specs, func(spec ast.Spec) bool { return unused(spec.(*ast.ImportSpec)) })
		return len(imports.Specs) == 0
	})
}
