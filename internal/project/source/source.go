// Package source reads a project's Go files without asking the go command, which is quick enough to do on every run.
package source

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"operon.dev/operon/internal/gomod"
)

// deepCopyFile is generated from a package's other files, and so is not among its sources.
const deepCopyFile = "zz_generated.deepcopy.go"

// Tree holds the Go packages of a project and of the directories that its go.mod or go.work point to.
type Tree struct {
	// Dir is the project's directory, with symbolic links resolved.
	Dir string
	// Packages is sorted by directory.
	Packages []*Package

	byImportPath map[string]*Package
	// moduleFiles fixes the content of every package that is not in the tree.
	moduleFiles map[string][]byte
	visited     map[string]bool
}

// Package is a directory of Go files, tests left out.
type Package struct {
	Dir, ImportPath string
	// ModuleDir holds the package's go.mod.
	ModuleDir string

	files map[string][]byte
}

// Read reads the project in dir.
func Read(dir string) (*Tree, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	t := &Tree{Dir: dir, byImportPath: map[string]*Package{}, moduleFiles: map[string][]byte{}, visited: map[string]bool{}}
	if err := t.readModules(dir); err != nil {
		return nil, err
	}
	slices.SortFunc(t.Packages, func(a, b *Package) int { return strings.Compare(a.Dir, b.Dir) })
	return t, nil
}

// readModules reads all that a build in dir takes from source directories.
func (t *Tree) readModules(dir string) error {
	local, err := gomod.Find(dir)
	if err != nil {
		return err
	}
	t.moduleFiles[filepath.Join(dir, "go.work")] = local.Workspace
	for _, module := range local.Modules {
		if t.visited[module.Dir] {
			continue
		}
		t.visited[module.Dir] = true
		for _, name := range []string{"go.mod", "go.sum", "vendor/modules.txt"} {
			file := filepath.Join(module.Dir, name)
			if t.moduleFiles[file], err = os.ReadFile(file); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		if err := t.readDir(module.Dir, module.Dir, module.Path); err != nil {
			return err
		}
	}
	return nil
}

func (t *Tree) readDir(dir, moduleDir, importPath string) error {
	entries, err := os.ReadDir(dir)
	// As with the go command, what cannot be listed holds no package.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil
	} else if err != nil {
		return err
	}
	if dir != moduleDir && slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == "go.mod" }) {
		// controller-gen goes into nested modules too.
		if err := t.readModules(dir); !errors.Is(err, gomod.ErrNoModuleLine) {
			return err
		}
		// An empty go.mod is the usual way to keep a directory out of a module.
		return nil
	}
	pkg := &Package{Dir: dir, ImportPath: importPath, ModuleDir: moduleDir, files: map[string][]byte{}}
	for _, entry := range entries {
		name := entry.Name()
		switch {
		case name[0] == '.' || name[0] == '_' || name == "vendor" || name == "testdata" || name == "node_modules":
		case entry.IsDir():
			err = t.readDir(filepath.Join(dir, name), moduleDir, path.Join(importPath, name))
		case strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") && name != deepCopyFile:
			pkg.files[name], err = os.ReadFile(filepath.Join(dir, name))
		}
		if err != nil {
			return err
		}
	}
	if len(pkg.files) > 0 {
		t.Packages = append(t.Packages, pkg)
		t.byImportPath[importPath] = pkg
	}
	return nil
}

// Relative names a file as messages should: from the project's directory.
func (t *Tree) Relative(file string) string {
	if rel, err := filepath.Rel(t.Dir, file); err == nil {
		return filepath.ToSlash(rel)
	}
	return file
}

// Match returns the packages that a pattern names: a directory (from dir, if relative) or an import path, with or without "/...".
func (t *Tree) Match(dir, pattern string) []*Package {
	name := func(pkg *Package) string { return pkg.ImportPath }
	if IsDirPattern(pattern) {
		pattern, name = filepath.ToSlash(gomod.Resolve(dir, pattern)), func(pkg *Package) string { return filepath.ToSlash(pkg.Dir) }
	}
	return slices.DeleteFunc(slices.Clone(t.Packages), func(pkg *Package) bool { return !Matches(pattern, name(pkg)) })
}

// Matches reports whether a path is the pattern or, if that ends in "/...", lies below it.
func Matches(pattern, name string) bool {
	base, recursive := strings.CutSuffix(pattern, "/...")
	return name == base || recursive && strings.HasPrefix(name, base+"/")
}

// IsDirPattern tells a pattern of directories from one of import paths.
func IsDirPattern(pattern string) bool {
	return strings.HasPrefix(pattern, ".") || filepath.IsAbs(pattern)
}

// WithImports returns the packages and all in the tree that they import, directly or not.
func (t *Tree) WithImports(packages []*Package) []*Package {
	all := slices.Clone(packages)
	seen := map[*Package]bool{}
	for i := 0; i < len(all); i++ {
		for _, importPath := range all[i].imports() {
			if pkg := t.byImportPath[importPath]; pkg != nil && !seen[pkg] {
				seen[pkg], all = true, append(all, pkg)
			}
		}
	}
	return all
}

// Fingerprint changes when one of the packages does, or the version of any module.
func (t *Tree) Fingerprint(packages []*Package) string {
	hash := sha256.New()
	writeFiles := func(dir string, files map[string][]byte) {
		for _, name := range slices.Sorted(maps.Keys(files)) {
			fmt.Fprintf(hash, "%q %q %d\n", dir, name, len(files[name]))
			hash.Write(files[name])
		}
	}
	writeFiles("", t.moduleFiles)
	for _, pkg := range packages {
		writeFiles(pkg.Dir, pkg.files)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

func (p *Package) imports() []string {
	var paths []string
	for _, name := range slices.Sorted(maps.Keys(p.files)) {
		// A file that does not parse is reported by whoever reads it in full.
		file, _ := parser.ParseFile(token.NewFileSet(), name, p.files[name], parser.ImportsOnly|parser.SkipObjectResolution)
		for _, spec := range file.Imports {
			importPath, _ := strconv.Unquote(spec.Path.Value)
			paths = append(paths, importPath)
		}
	}
	return paths
}

// Mentions reports whether one of the words occurs in the package.
func (p *Package) Mentions(words ...string) bool {
	for _, data := range p.files {
		if mentions(data, words) {
			return true
		}
	}
	return false
}

func mentions(data []byte, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return bytes.Contains(data, []byte(word)) })
}

// Parse parses the files that would be compiled and, if words are given, in which one of them occurs.
func (t *Tree) Parse(fset *token.FileSet, p *Package, words ...string) ([]*ast.File, error) {
	constraints := build.Default
	constraints.BuildTags = []string{"ignore_autogenerated"}
	constraints.OpenFile = func(file string) (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(p.files[filepath.Base(file)])), nil
	}
	var files []*ast.File
	for _, name := range slices.Sorted(maps.Keys(p.files)) {
		if len(words) > 0 && !mentions(p.files[name], words) {
			continue
		}
		if compiled, err := constraints.MatchFile(p.Dir, name); err == nil && !compiled {
			continue
		}
		file, err := parser.ParseFile(fset, t.Relative(filepath.Join(p.Dir, name)), p.files[name], parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}
