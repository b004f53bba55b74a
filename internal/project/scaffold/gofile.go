package scaffold

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/format"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// goFile is a user's Go file that lines are being added to.
type goFile struct {
	repo string
	text []byte
	// imports maps the names in use to their import paths.
	imports map[string]string
	added   []string
	// incomplete is set once a line's marker was not found.
	incomplete bool
}

// editGo lets edit add lines to a file. If a marker is gone, the file stays as it is and the user is told what to add.
func (d *draft) editGo(name string, edit func(*goFile)) {
	original := d.read(name)
	f := &goFile{repo: d.Repo, text: original, imports: map[string]string{}}
	syntax, err := parser.ParseFile(token.NewFileSet(), name, append([]byte{}, original...), parser.SkipObjectResolution)
	if original == nil {
		syntax = &ast.File{}
	} else if err != nil {
		d.fail(fmt.Errorf("%w; fix that first, as lines have to be added to the file", err))
		return
	}
	for _, spec := range syntax.Imports {
		importPath, _ := strconv.Unquote(spec.Path.Value)
		if spec.Name == nil {
			f.imports[path.Base(importPath)] = importPath
		} else if spec.Name.Name != "_" && spec.Name.Name != "." {
			f.imports[spec.Name.Name] = importPath
		}
	}
	edit(f)
	if f.incomplete {
		d.noticef("%s has no +kubebuilder:scaffold comment to go by, so add this to it yourself:\n%s", name, strings.Join(f.added, "\n"))
		return
	}
	if bytes.Equal(f.text, original) {
		return
	}
	text, err := format.Source(f.text)
	if err != nil {
		d.fail(fmt.Errorf("add lines to %s: %w", name, err))
	}
	if bytes.Contains(original, []byte("\r\n")) {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	}
	d.files[name] = text
}

var importBlock = regexp.MustCompile(`(?m)^import \(.*\n()`)

// use imports a package, under the name given if that is free, and returns its name in the file.
func (f *goFile) use(name, importPath string) string {
	for _, have := range slices.Sorted(maps.Keys(f.imports)) {
		if f.imports[have] == importPath {
			return have
		}
	}
	for base, n := name, 2; f.imports[name] != ""; n++ {
		name = fmt.Sprintf("%s_%d", base, n)
	}
	spec := strconv.Quote(importPath)
	if name != path.Base(importPath) {
		spec = name + " " + spec
	}
	f.added = append(f.added, "import "+spec)
	// The project's own imports are a group of their own.
	if strings.HasPrefix(importPath, f.repo+"/") && !bytes.Contains(f.text, []byte(`"`+f.repo+"/")) {
		spec = "\n" + spec
	}
	f.imports[name] = importPath
	// Kubebuilder has its marker among the project's own imports, which is no place for the standard library.
	if !strings.Contains(importPath, "/") || !f.insert(markerPattern("imports"), spec) {
		f.incomplete = !f.insert(importBlock, spec) || f.incomplete
	}
	return name
}

// add puts code above a "+kubebuilder:scaffold:" marker, unless the file has the words given already.
func (f *goFile) add(marker, unless, code string) {
	if !bytes.Contains(f.text, []byte(unless)) {
		f.added = append(f.added, code)
		f.incomplete = !f.insert(markerPattern(marker), code) || f.incomplete
	}
}

func markerPattern(marker string) *regexp.Regexp {
	return regexp.MustCompile(`(?m)^()[ \t]*// ?\+kubebuilder:scaffold:` + marker + `\s*$`)
}

// insert puts a line where the pattern's first group is.
func (f *goFile) insert(pattern *regexp.Regexp, line string) bool {
	match := pattern.FindSubmatchIndex(f.text)
	if match != nil {
		f.text = slices.Concat(f.text[:match[2]], []byte(line+"\n"), f.text[match[2]:])
	}
	return match != nil
}

// addScheme registers a kind's package in the scheme that the expression names.
func (f *goFile) addScheme(k kind, scheme string) {
	if k.Core {
		return
	}
	call := f.use(k.Alias(), k.Path) + ".AddToScheme("
	if !bytes.Contains(f.text, []byte(call)) {
		f.add("scheme", call, fmt.Sprintf("%s.Must(%s%s))", f.use("utilruntime", "k8s.io/apimachinery/pkg/util/runtime"), call, scheme))
	}
}

// orExit returns a statement for main that makes a call, and ends the program if that fails.
func (f *goFile) orExit(call, message string) string {
	if bytes.Contains(f.text, []byte("func must(err error, message string)")) {
		return fmt.Sprintf("must(%s, %q)", call, message)
	}
	return fmt.Sprintf("if err := %s; err != nil {\nsetupLog.Error(err, %q)\n%s.Exit(1)\n}", call, message, f.use("os", "os"))
}

// goFiles returns the Go files of a directory, drafted ones included and tests left out.
func (d *draft) goFiles(dir string) []string {
	entries, _ := fs.ReadDir(os.DirFS(d.Dir), dir)
	names := slices.Collect(maps.Keys(d.files))
	for _, entry := range entries {
		names = append(names, path.Join(dir, entry.Name()))
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		return path.Dir(name) != dir || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go")
	})
}

// search returns the first Go file of a directory in which a pattern matches, and the pattern's groups.
func (d *draft) search(dir, pattern string) (file string, groups []string) {
	compiled := regexp.MustCompile(pattern)
	for _, file := range d.goFiles(dir) {
		if groups := compiled.FindStringSubmatch(string(d.read(file))); groups != nil {
			return file, groups
		}
	}
	return "", nil
}

// packageName is the name that a directory's files have for their package, or one made from the directory's.
func (d *draft) packageName(dir string) string {
	if _, groups := d.search(dir, `(?m)^package (\w+)`); groups != nil {
		return groups[1]
	}
	if name := identifier(path.Base(dir)); token.IsIdentifier(name) && name != "main" {
		return name
	}
	return "controller"
}
