// Package projecttest makes projects for tests, and reads and changes their files.
package projecttest

import (
	_ "embed"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/scaffold"
)

//go:embed existing.txtar
var existing string

//go:embed third.txtar
var thirdParty string

// Project is a project in a test's own directory.
type Project struct {
	*project.Project
	t testing.TB
}

// New returns what `operon init` makes for the module example.com/doo.
func New(t testing.TB) Project {
	t.Helper()
	p, _, err := scaffold.Init(t.TempDir(), scaffold.InitOptions{Domain: "example.com", Repo: "example.com/doo"})
	if err != nil {
		t.Fatal(err)
	}
	return Project{p, t}
}

// Existing returns a project in operator-sdk's layout "go/v4" or "go/v3", with the kind Widget and nothing generated yet.
func Existing(t testing.TB, layout string) Project {
	t.Helper()
	text := existing
	if layout == "go/v3" {
		text = strings.NewReplacer(
			"go.kubebuilder.io/v4", "go.kubebuilder.io/v3", "cmd/main.go", "main.go", "internal/controller", "controllers",
			"package controller", "package controllers", "controller.WidgetReconciler", "controllers.WidgetReconciler", "// +kube", "//+kube",
			"resources:\n- ../crd", "bases:\n- ../crd", "CRD_OPTIONS ?= crd", `CRD_OPTIONS ?= "crd:trivialVersions=true,preserveUnknownFields=false"`,
		).Replace(text)
	}
	p, modules := At(t, t.TempDir()), New(t)
	p.Unpack(text)
	p.Write("go.mod", strings.Replace(modules.Read("go.mod"), modules.Repo, "example.org/widgets", 1))
	p.Write("go.sum", modules.Read("go.sum"))
	return p.Reloaded()
}

// At returns the files in dir, which need not be a project yet.
func At(t testing.TB, dir string) Project { return Project{&project.Project{Dir: dir}, t} }

// Reloaded reads the PROJECT file again.
func (p Project) Reloaded() Project {
	p.t.Helper()
	loaded, err := project.Load(p.Dir)
	p.must(err)
	return Project{loaded, p.t}
}

// CreateAPI adds a namespaced kind with a controller.
func (p Project) CreateAPI(group, version, kind string) scaffold.Result {
	p.t.Helper()
	result, err := scaffold.CreateAPI(p.t.Context(), p.Project, scaffold.APIOptions{
		Group: group, Version: version, Kind: kind, Controller: true, Namespaced: true,
	})
	p.must(err)
	return result
}

// AddThirdPartyModule puts the module third.example/api beside the project, where go.mod finds it without the network.
// Its package v1 has the kinds Bee and Queen of the group hive.third.example.
func (p Project) AddThirdPartyModule() {
	p.t.Helper()
	p.Unpack(thirdParty)
	p.Write("go.mod", p.Read("go.mod")+"\nreplace third.example/api => ../third\n")
}

// Read returns a file's content.
func (p Project) Read(name string) string {
	p.t.Helper()
	data, err := os.ReadFile(p.Path(name))
	p.must(err)
	return string(data)
}

// Write saves a file.
func (p Project) Write(name, content string) {
	p.t.Helper()
	p.must(atomicfs.WriteFile(p.Path(name), []byte(content), 0o644))
}

// Unpack saves the files of a txtar archive.
func (p Project) Unpack(archive string) {
	p.t.Helper()
	for _, file := range txtar.Parse([]byte(archive)).Files {
		p.Write(file.Name, string(file.Data))
	}
}

// Edit replaces the first occurrence of a text that the file must hold.
func (p Project) Edit(name, old, replacement string) {
	p.t.Helper()
	p.Holds(name, old)
	p.Write(name, strings.Replace(p.Read(name), old, replacement, 1))
}

// Holds fails the test unless the file has each text.
func (p Project) Holds(name string, texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		if content := p.Read(name); !strings.Contains(content, text) {
			p.t.Fatalf("%s lacks %q:\n%s", name, text, content)
		}
	}
}

// Remove deletes files or directories.
func (p Project) Remove(names ...string) {
	p.t.Helper()
	for _, name := range names {
		p.must(os.RemoveAll(p.Path(name)))
	}
}

// Files returns the content of every file.
func (p Project) Files() map[string]string {
	p.t.Helper()
	files := map[string]string{}
	p.must(fs.WalkDir(os.DirFS(p.Dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[filepath.ToSlash(name)] = p.Read(name)
		}
		return err
	}))
	return files
}

// Go runs the go command without the network, and returns its output.
func (p Project) Go(args ...string) string {
	p.t.Helper()
	cmd := exec.CommandContext(p.t.Context(), "go", args...)
	cmd.Dir, cmd.Env = p.Dir, append(os.Environ(), "GOPROXY=off")
	out, err := cmd.CombinedOutput()
	if err != nil {
		p.t.Fatalf("go %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

// Compiles fails the test unless the code and its tests compile. It saves the time of linking them.
func (p Project) Compiles() {
	p.t.Helper()
	p.Go("list", "-export", "-test", "./...")
}

func (p Project) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}
