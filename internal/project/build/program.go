package build

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/build/dockerfile"
)

// Program says which code a Go operator is made of.
type Program struct {
	// Package is the main package, as `go build` takes it in the project's directory.
	Package string
	Tags    []string
}

// ProgramOf returns the program that the project's Dockerfile builds, even one that Image would refuse, or else the usual one.
func ProgramOf(p *project.Project) Program {
	name := findDockerfile(p)
	text, _ := os.ReadFile(p.Path(name)) // Image reports one that cannot be read.
	inherited := []string{"GOFLAGS=" + os.Getenv("GOFLAGS")}
	var found []Program
	for _, built := range dockerfile.Programs(dockerfile.Input{Name: name, Text: text, Context: p.Dir, Platform: image.DefaultPlatform()}) {
		if pkg := packageIn(p, built); p.Has(pkg) {
			built.Env = slices.Concat(inherited, built.Env)
			found = append(found, Program{Package: pkg, Tags: built.Tags()})
		}
	}
	usual := Program{Package: p.MainPackage(), Tags: dockerfile.Program{Env: inherited}.Tags()}
	if i := slices.IndexFunc(found, func(program Program) bool { return program.Package == usual.Package }); i >= 0 {
		return found[i]
	}
	if len(found) == 1 {
		return found[0]
	}
	return usual
}

func packageIn(p *project.Project, built dockerfile.Program) string {
	dir, _ := filepath.Rel(p.Dir, built.Dir)
	pkg := path.Join(filepath.ToSlash(dir), built.Package)
	if p.Repo != "" && strings.HasPrefix(built.Package+"/", p.Repo+"/") {
		pkg = path.Join(".", strings.TrimPrefix(built.Package, p.Repo))
	}
	if strings.HasSuffix(pkg, ".go") {
		pkg = path.Dir(pkg)
	}
	return strings.TrimSuffix("./"+pkg, "/.")
}
