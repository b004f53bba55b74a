package generate

import (
	"context"
	"errors"
	"fmt"
	"go/types"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
	"sigs.k8s.io/controller-tools/pkg/crd"
	"sigs.k8s.io/controller-tools/pkg/genall"
	"sigs.k8s.io/controller-tools/pkg/loader"

	"operon.dev/operon/internal/project/source"
)

// controllerToolsVersion is the version in go.mod. As a library, controller-tools would stamp CRDs with Operon's.
const controllerToolsVersion = "v0.23.0"

var versionAnnotation = regexp.MustCompile(`(?m)^(    controller-gen\.kubebuilder\.io/version: ).*$`)

// typeMarkers has, for each job that needs types, the markers without which it has nothing to do in a package.
// Leaving the other packages out saves listing and checking all that a controller imports.
var typeMarkers = map[string][]string{
	"object": {"+kubebuilder:object:", "+k8s:deepcopy-gen"},
	"crd":    {"+groupName"},
}

// controller-tools v0.23.0 takes net.IP for an array as well as a string, and so fails on types that earlier versions accept.
func init() {
	crd.KnownPackages["net"] = func(parser *crd.Parser, pkg *loader.Package) {
		parser.AddPackage(pkg)
		pkg.Types.Scope().Lookup("IP").Type().(*types.Named).SetUnderlying(types.Typ[types.String])
	}
}

// typesStage makes deep-copy code and CRDs.
func (g *generator) typesStage(jobs []job) stage {
	// Deep-copy code comes first, while net.IP is still a slice.
	s := stage{name: "types", jobs: append(jobsNamed(jobs, "object"), jobsNamed(jobs, "crd")...), run: g.generateFromTypes}
	for _, job := range s.jobs {
		local, _ := job.packages(g.tree, typeMarkers[job.Name]...)
		s.inputs = append(s.inputs, local...)
	}
	s.inputs = g.tree.WithImports(s.inputs)
	return s
}

func (g *generator) generateFromTypes(ctx context.Context, jobs []job) (*output, error) {
	out := &output{files: map[string][]byte{}}
	var all genall.Generators
	var patterns []string
	for _, job := range jobs {
		all = append(all, &job.Generator)
		local, foreign := job.packages(g.tree, typeMarkers[job.Name]...)
		patterns = append(patterns, foreign...)
		for _, pkg := range local {
			patterns = append(patterns, g.loadPattern(pkg))
		}
	}
	if len(patterns) == 0 {
		return out, nil
	}
	slices.Sort(patterns)
	runtime, err := all.ForRootsWithConfig(&packages.Config{Context: ctx, Dir: g.tree.Dir}, slices.Compact(patterns)...)
	if err != nil {
		return nil, err
	}
	// Types from a package that cannot be found would be reported one by one, and the cause not at all.
	if err := g.packageErrors(runtime.Roots); err != nil {
		return nil, err
	}
	for _, job := range jobs {
		context := runtime.GenerationContext
		context.Roots = g.rootsOf(job, runtime.Roots)
		if err := job.run(context, out); err != nil {
			return nil, errors.Join(fmt.Errorf("generate %s: %w", job.Name, err), g.packageErrors(runtime.Roots))
		}
	}
	for file, data := range out.files {
		out.files[file] = versionAnnotation.ReplaceAll(data, []byte("${1}"+controllerToolsVersion))
	}
	return out, g.packageErrors(runtime.Roots)
}

// loadPattern prefers the import path: the loader lists all of those in one call, but each directory by itself.
func (g *generator) loadPattern(pkg *source.Package) string {
	if pkg.ModuleDir == g.tree.Dir {
		return pkg.ImportPath
	}
	return pkg.Dir
}

func (g *generator) rootsOf(job job, roots []*loader.Package) []*loader.Package {
	local, foreign := job.packages(g.tree, typeMarkers[job.Name]...)
	return slices.DeleteFunc(slices.Clone(roots), func(root *loader.Package) bool {
		return !slices.ContainsFunc(local, func(pkg *source.Package) bool { return pkg.ImportPath == root.PkgPath }) &&
			!slices.ContainsFunc(foreign, func(pattern string) bool { return source.Matches(pattern, root.PkgPath) })
	})
}

// packageErrors leaves out type errors, which are normal when only part of the imports is checked.
func (g *generator) packageErrors(roots []*loader.Package) error {
	raw := make([]*packages.Package, len(roots))
	for i, root := range roots {
		raw[i] = root.Package
	}
	var messages []string
	packages.Visit(raw, nil, func(pkg *packages.Package) {
		for _, err := range pkg.Errors {
			message := strings.TrimPrefix(strings.ReplaceAll(err.Error(), g.tree.Dir+string(filepath.Separator), ""), "-: ")
			if err.Kind != packages.TypeError && !slices.Contains(messages, message) {
				messages = append(messages, message)
			}
		}
	})
	if len(messages) == 0 {
		return nil
	}
	return fmt.Errorf("cannot generate from the API types:\n%s", strings.Join(messages, "\n"))
}
