package scaffold

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"go/version"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"
	"k8s.io/apimachinery/pkg/util/validation"

	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/plugin"
)

// InitOptions describes a new project.
type InitOptions struct {
	// Domain ends the names of the project's API groups.
	Domain string
	// Repo is the Go module path. It may be left out where there is a go.mod.
	Repo string
	// Name defaults to the directory's name or, if that is no valid name, the last element of Repo.
	Name string
	// Owner is the copyright holder.
	Owner string
	// NoLicense leaves out the Apache-2.0 header of Go files.
	NoLicense bool
}

type initData struct {
	InitOptions
	Year int
	// Scoped says that the operator honours WATCH_NAMESPACE.
	Scoped bool
	// Runtime is nil in a Go project.
	Runtime *plugin.Runtime
}

// maxNameLength leaves room for the longest suffix that a name of 63 characters gets: "-controller-manager".
const maxNameLength = 44

// Init starts a project in dir, which may hold other files.
func Init(dir string, options InitOptions) (*project.Project, Result, error) {
	d, err := newProject(dir, project.LayoutGo)
	if err != nil {
		return nil, Result{}, err
	}
	if err := options.complete(d.Dir, modfile.ModulePath(d.read("go.mod"))); err != nil {
		return nil, Result{}, err
	}
	d.Domain, d.Repo, d.Name = options.Domain, options.Repo, options.Name

	data := initData{InitOptions: options, Year: time.Now().Year(), Scoped: true}
	if !options.NoLicense {
		d.create(project.BoilerplateFile, "boilerplate", data)
	}
	d.fail(d.addModule())
	d.createAll("init", data)
	result, err := d.commit()
	return d.Project, result, err
}

func newProject(dir, layout string) (*draft, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	d := newDraft(&project.Project{
		Dir: dir, Version: "3", Layout: project.Layout{layout},
		Plugins: map[string]map[string]any{project.PluginScaffold: {}, project.PluginInferRBAC: {}},
	})
	if d.Has(project.FileName) {
		return nil, fmt.Errorf("%s is a project already: add to it with `operon create api`", dir)
	}
	return d, nil
}

// createAll writes a file for each template of a directory.
func (d *draft) createAll(dir string, data initData, except ...string) {
	d.fail(fs.WalkDir(templates, "templates/"+dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		name = strings.TrimSuffix(strings.TrimPrefix(name, "templates/"), ".tmpl")
		file := strings.Replace(strings.TrimPrefix(name, dir+"/"), "NAME", data.Name, 1)
		if slices.Contains(except, file) {
			return nil
		}
		// A repository often starts with a README or the like, but the project cannot work around another main.go or config.
		if d.Has(file) && path.Dir(file) != "." {
			return fmt.Errorf("%s is in the way: move it, or start in an empty directory", file)
		}
		d.create(file, name, data)
		return nil
	}))
}

func (o *InitOptions) complete(dir, existingModule string) error {
	if o.Repo = cmp.Or(o.Repo, existingModule); o.Repo == "" {
		return errors.New("name the Go module with --repo, such as --repo example.com/my-operator")
	}
	if existingModule != "" && o.Repo != existingModule {
		return fmt.Errorf("--repo is %s, but go.mod declares %s: leave --repo out, or change go.mod", o.Repo, existingModule)
	}
	if err := module.CheckImportPath(o.Repo); err != nil {
		return fmt.Errorf("--repo: %w", err)
	}
	return o.completeNames(dir)
}

func (o *InitOptions) completeNames(dir string) error {
	if len(validation.IsDNS1123Subdomain(o.Domain)) > 0 {
		return fmt.Errorf("--domain %q is not a DNS name in lower case, such as example.com", o.Domain)
	}
	if strings.ContainsFunc(o.Owner, unicode.IsControl) {
		return fmt.Errorf("--owner %q must be one line of text", o.Owner)
	}
	candidates := []string{o.Name}
	if o.Name == "" {
		candidates = []string{strings.ToLower(filepath.Base(dir))}
		if prefix, _, _ := module.SplitPathVersion(o.Repo); prefix != "" {
			candidates = append(candidates, strings.ToLower(path.Base(prefix)))
		}
	}
	for _, o.Name = range candidates {
		if len(validation.IsDNS1035Label(o.Name)) == 0 && len(o.Name) <= maxNameLength {
			return nil
		}
	}
	return fmt.Errorf("%q cannot name a project: give --project-name up to %d lower-case letters, digits and hyphens, starting with a letter", o.Name, maxNameLength)
}

// addModule writes go.mod and go.sum, tidy and at Operon's own versions, or adds to those that `go mod init` left.
func (d *draft) addModule() error {
	ours, err := render("go.mod", d.Project)
	if err != nil {
		return err
	}
	sums, err := render("go.sum", nil)
	if err != nil {
		return err
	}
	if d.Has("go.mod") {
		if ours, err = d.mergeModule(ours); err != nil {
			return err
		}
	}
	lines := slices.Collect(bytes.Lines(d.read("go.sum")))
	for line := range bytes.Lines(sums) {
		if !slices.ContainsFunc(lines, func(have []byte) bool { return bytes.Equal(have, line) }) {
			lines = append(lines, line)
		}
	}
	d.files["go.mod"], d.files["go.sum"] = ours, bytes.Join(lines, nil)
	return nil
}

func (d *draft) mergeModule(template []byte) ([]byte, error) {
	ours, err := modfile.Parse("go.mod", template, nil)
	if err != nil {
		return nil, err
	}
	theirs, err := modfile.Parse("go.mod", d.read("go.mod"), nil)
	if err != nil {
		return nil, err
	}
	if len(theirs.Require) > 0 {
		d.noticef("go.mod had requirements already: run `go mod tidy` after `operon create api`")
	}
	if theirs.Go == nil || version.Compare("go"+theirs.Go.Version, "go"+ours.Go.Version) < 0 {
		if err := theirs.AddGoStmt(ours.Go.Version); err != nil {
			return nil, err
		}
	}
	required := slices.Clone(theirs.Require)
	for _, want := range ours.Require {
		if !slices.ContainsFunc(required, func(have *modfile.Require) bool { return have.Mod.Path == want.Mod.Path }) {
			required = append(required, want)
		}
	}
	theirs.SetRequireSeparateIndirect(required)
	return theirs.Format()
}
