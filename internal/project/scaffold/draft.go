// Package scaffold starts an operator project and adds kinds, controllers and webhooks to it.
// It adds files and lines, and never replaces what is there.
package scaffold

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"go/format"
	"io/fs"
	"os"
	"path"
	"strings"
	"text/template"
	"time"

	"github.com/gobuffalo/flect"
	"sigs.k8s.io/yaml"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/config"
	"operon.dev/operon/internal/project/generate"
	"operon.dev/operon/internal/project/kustomization"
)

//go:embed all:templates
var templates embed.FS

var templateFuncs = template.FuncMap{
	"lower": strings.ToLower,
	"title": flect.Titleize,
	"yaml": func(value string) (string, error) {
		data, err := yaml.Marshal(value)
		return strings.ReplaceAll(strings.TrimSpace(string(data)), "\n", ""), err
	},
}

// Result tells what was scaffolded.
type Result struct {
	// Written lists new and changed files, relative to the project.
	Written []string `json:"written,omitempty"`
	// Notices say what was left alone, and what is left to do by hand.
	Notices []string `json:"notices,omitempty"`
}

// draft collects changes to a project in memory, so that a failure changes nothing.
// Its first error is kept for commit.
type draft struct {
	*project.Project
	files   map[string][]byte
	notices []string
	err     error
}

func newDraft(p *project.Project) *draft { return &draft{Project: p, files: map[string][]byte{}} }

func (d *draft) fail(err error) { d.err = cmp.Or(d.err, err) }

func (d *draft) noticef(format string, args ...any) {
	d.notices = append(d.notices, fmt.Sprintf(format, args...))
}

func (d *draft) exists(file string) bool { return d.files[file] != nil || d.Has(file) }

// read returns a file's content so far, or nil if there is no such file.
func (d *draft) read(file string) []byte {
	if data, ok := d.files[file]; ok {
		return data
	}
	data, err := os.ReadFile(d.Path(file))
	if !errors.Is(err, fs.ErrNotExist) {
		d.fail(err)
	}
	return data
}

// create writes a new file from a template, and says so if it keeps one that exists instead.
func (d *draft) create(file, name string, data any) {
	if d.exists(file) {
		d.noticef("%s exists, and is kept as it is", file)
	}
	d.ensure(file, name, data)
}

// ensure is create for files that several kinds share.
func (d *draft) ensure(file, name string, data any) {
	if d.exists(file) {
		return
	}
	content, err := render(name, data)
	if err == nil && path.Ext(file) == ".go" {
		content, err = format.Source(append(d.boilerplate(), content...))
	}
	if err != nil {
		d.fail(fmt.Errorf("scaffold %s: %w", file, err))
	}
	d.files[file] = content
}

func (d *draft) boilerplate() []byte {
	text, err := manifest.Text(d.read(project.BoilerplateFile))
	d.fail(err)
	return append(bytes.ReplaceAll(text, []byte(" YEAR"), fmt.Append(nil, " ", time.Now().Year())), "\n\n"...)
}

func render(name string, data any) ([]byte, error) {
	t, err := template.New(path.Base(name)+".tmpl").Funcs(templateFuncs).ParseFS(templates, "templates/"+name+".tmpl")
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = t.Execute(&out, data)
	return out.Bytes(), err
}

// list adds an item to a list of the kustomization in dir, which it starts if there is none.
func (d *draft) list(dir, list, item string) {
	file := path.Join(dir, kustomization.FileName)
	data, err := kustomization.Add(file, d.read(file), list, item)
	d.fail(err)
	d.files[file] = data
}

// generatedDir returns the directory of the kustomization for what a generator writes, and the path from there to its files.
func (d *draft) generatedDir(generator string) (dir, sub string) {
	dir, err := generate.OutputDir(d.Project, generator)
	if d.fail(err); dir == "" {
		d.fail(fmt.Errorf("the Makefile does not have controller-gen run its %s generator: add that to the manifests target first", generator))
	}
	if path.Base(dir) == "bases" {
		return path.Dir(dir), "bases"
	}
	return dir, ""
}

// listGenerated has a file that a generator will write included in config/default.
func (d *draft) listGenerated(generator, name string) {
	dir, sub := d.generatedDir(generator)
	d.list(dir, "resources", path.Join(sub, name))
	d.include(dir)
}

// include lists a directory in config/default, unless some kustomization that is not beside it may do so already.
func (d *draft) include(dir string) {
	if path.Dir(dir) == path.Dir(config.DefaultDir) {
		d.list(config.DefaultDir, "resources", "../"+path.Base(dir))
	} else if !d.Has(path.Join(dir, kustomization.FileName)) {
		d.noticef("add %s to the kustomization that you deploy", dir)
	}
}

func (d *draft) commit() (Result, error) {
	data, err := d.Marshal()
	if d.fail(err); d.err != nil {
		return Result{}, d.err
	}
	d.files[project.FileName] = data
	written, err := atomicfs.WriteFiles(d.Dir, d.files)
	return Result{Written: written, Notices: d.notices}, err
}
