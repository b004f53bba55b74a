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

	"operon.dev/operon/internal/testenv"
)

var update = flag.Bool("update", false, "rewrite the templates of go.mod and go.sum from Operon's go.mod; this needs the network")

// A project that has Operon's own versions needs no download and shares Operon's build cache.
func TestModulesAreOperons(t *testing.T) {
	ours := requirements(t, filepath.Join(testenv.Root(), "go.mod"))
	p := newProject(t)
	createAPI(t, p, "cache", "v1", "Doo")
	if *update {
		updateModuleTemplates(t, p.Dir, p.Repo, ours)
	}
	for _, dir := range []string{p.Dir, filepath.Join(testenv.Root(), "examples", "memcached")} {
		theirs := requirements(t, filepath.Join(dir, "go.mod"))
		for module, version := range theirs {
			if ours[module] != version {
				t.Errorf("%s has %s %s, but Operon has %q; run this test with -update", dir, module, version, ours[module])
			}
		}
		for _, module := range usedModules(t, dir) {
			delete(theirs, module)
		}
		if len(theirs) > 0 {
			t.Errorf("%s requires modules that it does not use: %v", dir, theirs)
		}
	}
}

func updateModuleTemplates(t *testing.T, dir, repo string, ours map[string]string) {
	goMod := read(t, testenv.Root(), "go.mod")
	header := "module " + repo + "\n\n" + goMod[strings.Index(goMod, "go 1."):strings.Index(goMod, "require")]
	write(t, dir, "go.mod", header+goMod[strings.Index(goMod, "require"):])
	write(t, dir, "go.sum", read(t, testenv.Root(), "go.sum"))
	used := "require (\n"
	for _, module := range usedModules(t, dir) {
		used += module + " " + ours[module] + "\n"
	}
	write(t, dir, "go.mod", header+used+")\n")
	tidy := exec.Command("go", "mod", "tidy")
	tidy.Dir = dir
	if out, err := tidy.CombinedOutput(); err != nil {
		t.Fatalf("go mod tidy: %v\n%s", err, out)
	}
	example := filepath.Join(testenv.Root(), "examples", "memcached")
	for _, name := range []string{"go.mod", "go.sum"} {
		write(t, "templates", name+".tmpl", strings.Replace(read(t, dir, name), repo, "{{.Repo}}", 1))
		write(t, example, name, strings.Replace(read(t, dir, name), repo, "example.com/memcached", 1))
	}
}

func requirements(t *testing.T, file string) map[string]string {
	t.Helper()
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	module, err := modfile.Parse(file, data, nil)
	if err != nil {
		t.Fatal(err)
	}
	versions := map[string]string{}
	for _, required := range module.Require {
		versions[required.Mod.Path] = required.Mod.Version
	}
	return versions
}

func usedModules(t *testing.T, dir string) []string {
	t.Helper()
	out := runGo(t, dir, "list", "-deps", "-test", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}", "./...")
	return slices.Compact(slices.Sorted(strings.FieldsSeq(out)))
}
