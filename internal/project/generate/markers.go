package generate

import (
	"context"
	"fmt"
	"go/ast"
	"go/token"
	"reflect"
	"slices"
	"strings"

	"sigs.k8s.io/controller-tools/pkg/genall"
	"sigs.k8s.io/controller-tools/pkg/loader"
	"sigs.k8s.io/controller-tools/pkg/markers"

	"operon.dev/operon/internal/project/source"
)

// markersStage makes the role and the webhook configurations.
func (g *generator) markersStage(jobs []job) stage {
	return stage{name: "markers", jobs: jobsNamed(jobs, "rbac", "webhook"), inputs: g.tree.Packages, run: g.generateFromMarkers}
}

func (g *generator) generateFromMarkers(_ context.Context, jobs []job) (*output, error) {
	out := &output{files: map[string][]byte{}}
	for _, job := range jobs {
		context := genall.GenerationContext{Collector: &markers.Collector{Registry: &markers.Registry{}}}
		if err := job.Generator.RegisterMarkers(context.Collector.Registry); err != nil {
			return nil, err
		}
		marker, fset := "+kubebuilder:"+job.Name, token.NewFileSet()
		local, foreign := job.packages(g.tree, marker)
		for _, pattern := range foreign {
			out.warnings = append(out.warnings, fmt.Sprintf("%s markers in %s are not read, as it is another module; copy them into this one", job.Name, pattern))
		}
		for _, pkg := range local {
			files, err := g.tree.Parse(fset, pkg, marker)
			if err != nil {
				return nil, err
			}
			root, err := source.CollectMarkers(context.Collector, fset, pkg.ImportPath, files)
			if err != nil {
				return nil, err
			}
			context.Roots = append(context.Roots, root)
			for _, comment := range misplaced(context.Collector, root) {
				out.warnings = append(out.warnings, fmt.Sprintf("%s: this marker has no effect where it is; move it to the top level, with an empty line below it", fset.Position(comment.Pos())))
			}
		}
		if err := job.run(context, out); err != nil {
			return nil, fmt.Errorf("generate from the %s markers: %w", marker, err)
		}
	}
	return out, nil
}

// misplaced returns the package markers that controller-tools passes over, such as those in a type's doc comment.
func misplaced(collector *markers.Collector, pkg *loader.Package) (comments []*ast.Comment) {
	collected, _ := markers.PackageMarkers(collector, pkg)
	for _, file := range pkg.Syntax {
		for _, group := range file.Comments {
			for _, comment := range group.List {
				text := strings.TrimSpace(strings.TrimPrefix(comment.Text, "//"))
				if !strings.HasPrefix(text, "+") {
					continue
				}
				if definition := collector.Lookup(text, markers.DescribesPackage); definition != nil {
					value, _ := definition.Parse(text)
					if !slices.ContainsFunc(collected[definition.Name], func(other any) bool { return reflect.DeepEqual(value, other) }) {
						comments = append(comments, comment)
					}
				}
			}
		}
	}
	return comments
}
