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

	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project/source"
)

// markersStage makes the role and the webhook configurations.
func (g *generator) markersStage(jobs []job) stage {
	return stage{name: "markers", jobs: jobsNamed(jobs, "rbac", "webhook"), inputs: g.tree.Packages, run: g.generateFromMarkers}
}

func (g *generator) generateFromMarkers(ctx context.Context, jobs []job) (*output, error) {
	out := &output{files: map[string][]byte{}}
	for _, job := range jobs {
		read, err := readMarkers(g.tree, job)
		if err != nil {
			return nil, err
		}
		if job.Name == "rbac" && g.project.InfersRBAC() {
			if err := g.addInferredRules(ctx, read); err != nil {
				return nil, err
			}
			job.notice = roleNotice
		}
		out.warnings = append(out.warnings, read.warnings...)
		if err := job.run(read.GenerationContext, out); err != nil {
			return nil, fmt.Errorf("generate from the +kubebuilder:%s markers: %w", job.Name, err)
		}
	}
	return out, nil
}

// markerSet holds the markers of one job, ready for its generator.
type markerSet struct {
	genall.GenerationContext
	fset     *token.FileSet
	placed   []placedMarker
	warnings []string
}

type placedMarker struct {
	value  any
	source manifest.Source
}

func readMarkers(tree *source.Tree, job job) (*markerSet, error) {
	set := &markerSet{fset: token.NewFileSet()}
	set.Collector = &markers.Collector{Registry: &markers.Registry{}}
	if err := job.Generator.RegisterMarkers(set.Collector.Registry); err != nil {
		return nil, err
	}
	prefix := "+kubebuilder:" + job.Name
	local, foreign := job.packages(tree, prefix)
	for _, pattern := range foreign {
		set.warnings = append(set.warnings, fmt.Sprintf("%s markers in %s are not read, as it is another module; copy them into this one", job.Name, pattern))
	}
	for _, pkg := range local {
		files, err := tree.Parse(set.fset, pkg, prefix)
		if err != nil {
			return nil, err
		}
		root, err := set.add(pkg.ImportPath, files...)
		if err != nil {
			return nil, err
		}
		set.locate(root)
	}
	return set, nil
}

func (s *markerSet) add(importPath string, files ...*ast.File) (*loader.Package, error) {
	root, err := source.CollectMarkers(s.Collector, s.fset, importPath, files)
	s.Roots = append(s.Roots, root)
	return root, err
}

// locate finds the line of each marker, and warns of those that controller-tools passes over, as in a type's doc comment.
func (s *markerSet) locate(pkg *loader.Package) {
	collected, _ := markers.PackageMarkers(s.Collector, pkg)
	for _, file := range pkg.Syntax {
		for _, group := range file.Comments {
			for _, comment := range group.List {
				text := strings.TrimSpace(strings.TrimPrefix(comment.Text, "//"))
				if !strings.HasPrefix(text, "+") {
					continue
				}
				definition := s.Collector.Lookup(text, markers.DescribesPackage)
				if definition == nil {
					continue
				}
				value, _ := definition.Parse(text)
				position := s.fset.Position(comment.Pos())
				place := manifest.Source{File: position.Filename, Line: position.Line}
				if slices.ContainsFunc(collected[definition.Name], func(other any) bool { return reflect.DeepEqual(value, other) }) {
					s.placed = append(s.placed, placedMarker{value, place})
				} else {
					s.warnings = append(s.warnings, fmt.Sprintf("%s: this marker has no effect where it is; move it to the top level, with an empty line below it", place))
				}
			}
		}
	}
}
