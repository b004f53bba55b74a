package scaffold_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/modfile"

	"operon.dev/operon/internal/project/generate"
	"operon.dev/operon/internal/project/projecttest"
	"operon.dev/operon/internal/testenv"
)

var (
	update = flag.Bool("update", false, "rewrite go.mod and go.sum of the templates and the example from Operon's; this needs the network")
	// userEnvironment is from before TestMain turns the network off.
	userEnvironment = os.Environ()
)

func example(t *testing.T) projecttest.Project {
	return projecttest.At(t, filepath.Join(testenv.Root(), "examples", "memcached")).Reloaded()
}

// A project that has Operon's own versions needs no download and shares Operon's build cache.
func TestModulesAreOperons(t *testing.T) {
	operon, p := projecttest.At(t, testenv.Root()), projecttest.New(t)
	ours := requirements(t, operon)
	p.CreateAPI("cache", "v1", "Doo")
	if *update {
		updateModules(t, operon, p)
	}
	for _, p := range []projecttest.Project{p, example(t)} {
		theirs := requirements(t, p)
		for module, version := range theirs {
			if ours[module] != version {
				t.Errorf("%s has %s %s, but Operon has %q; run this test with -update", p.Name, module, version, ours[module])
			}
		}
		for _, module := range usedModules(p) {
			delete(theirs, module)
		}
		if len(theirs) > 0 {
			t.Errorf("%s requires modules that it does not use: %v", p.Name, theirs)
		}
	}
}

func TestExampleIsGenerated(t *testing.T) {
	t.Parallel()
	p := projecttest.At(t, t.TempDir())
	if err := os.CopyFS(p.Dir, os.DirFS(example(t).Dir)); err != nil {
		t.Fatal(err)
	}
	result, err := generate.Run(t.Context(), p.Reloaded().Project, generate.Options{Home: sharedHome})
	if err != nil || result.Changed() || len(result.Warnings) > 0 {
		t.Errorf("run `operon generate` in examples/memcached: %#v, %v", result, err)
	}
}

func updateModules(t *testing.T, operon, p projecttest.Project) {
	goMod, versions := operon.Read("go.mod"), requirements(t, operon)
	header := "module " + p.Repo + "\n\n" + goMod[strings.Index(goMod, "go 1."):strings.Index(goMod, "require")]
	p.Write("go.mod", header+goMod[strings.Index(goMod, "require"):])
	p.Write("go.sum", operon.Read("go.sum"))
	used := "require (\n"
	for _, module := range usedModules(p) {
		used += module + " " + versions[module] + "\n"
	}
	p.Write("go.mod", header+used+")\n")
	tidy := exec.Command("go", "mod", "tidy")
	tidy.Dir, tidy.Env = p.Dir, userEnvironment
	if out, err := tidy.CombinedOutput(); err != nil {
		t.Fatalf("go mod tidy: %v\n%s", err, out)
	}
	for _, name := range []string{"go.mod", "go.sum"} {
		projecttest.At(t, "templates").Write(name+".tmpl", strings.Replace(p.Read(name), p.Repo, "{{.Repo}}", 1))
		example(t).Write(name, strings.Replace(p.Read(name), p.Repo, example(t).Repo, 1))
	}
}

func requirements(t *testing.T, p projecttest.Project) map[string]string {
	t.Helper()
	module, err := modfile.Parse("go.mod", []byte(p.Read("go.mod")), nil)
	if err != nil {
		t.Fatal(err)
	}
	versions := map[string]string{}
	for _, required := range module.Require {
		versions[required.Mod.Path] = required.Mod.Version
	}
	return versions
}

func usedModules(p projecttest.Project) []string {
	out := p.Go("list", "-deps", "-test", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}", "./...")
	return slices.Compact(slices.Sorted(strings.FieldsSeq(out)))
}
