package generate

import (
	"context"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"reflect"
	"slices"
	"strings"

	"sigs.k8s.io/controller-tools/pkg/genall"
	"sigs.k8s.io/controller-tools/pkg/loader"
	"sigs.k8s.io/controller-tools/pkg/markers"

	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/build"
	"operon.dev/operon/internal/project/source"
)

// markersStage makes the role and the webhook configurations.
func (g *generator) markersStage(jobs []job) stage {
	return stage{
		name: "markers", jobs: jobsNamed(jobs, "rbac", "webhook"), inputs: g.tree.Packages, settings: build.ProgramOf(g.project),
		run: g.generateFromMarkers,
	}
}

func (g *generator) generateFromMarkers(ctx context.Context, jobs []job) (*output, error) {
	out := &output{files: map[string][]byte{}}
	for _, job := range jobs {
		read, err := readMarkers(g.project, g.tree, job)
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
	text   string
	value  any
	err    error
	source manifest.Source
}

func readMarkers(p *project.Project, tree *source.Tree, job job) (*markerSet, error) {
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
	var passedOver []placedMarker
	for _, pkg := range local {
		files, err := tree.Parse(set.fset, pkg, prefix)
		if err != nil {
			return nil, err
		}
		root, err := set.add(pkg.ImportPath, files...)
		if err != nil {
			return nil, err
		}
		passedOver = append(passedOver, set.locate(root)...)
	}
	// The author meant the role to have these rules, so they count although controller-gen would leave them out.
	var rules []string
	for i, marker := range passedOver {
		counts := job.Name == "rbac" && marker.err == nil
		if counts {
			rules, set.placed = append(rules, "// "+marker.text), append(set.placed, marker)
		}
		const advice = "put it at the top level, with an empty line below it"
		below := manifest.Source{File: marker.source.File, Line: marker.source.Line + 1}
		switch {
		case marker.err != nil:
			set.warnings = append(set.warnings, fmt.Sprintf("%s: this invalid marker has no effect: %v", marker.source, marker.err))
		case !counts:
			set.warnings = append(set.warnings, fmt.Sprintf("%s: this marker has no effect in a doc comment or a function; %s", marker.source, advice))
		case !p.Native() && (i+1 == len(passedOver) || passedOver[i+1].source != below):
			set.warnings = append(set.warnings, fmt.Sprintf("%s: Operon counts a marker in a doc comment or a function, but controller-gen does not; %s", marker.source, advice))
		}
	}
	return set, set.addLines(rules)
}

func (s *markerSet) add(importPath string, files ...*ast.File) (*loader.Package, error) {
	root, err := source.CollectMarkers(s.Collector, s.fset, importPath, files)
	s.Roots = append(s.Roots, root)
	return root, err
}

// addLines adds marker comments that stand in no file.
func (s *markerSet) addLines(lines []string) error {
	file, err := parser.ParseFile(s.fset, "markers", "package markers\n"+strings.Join(lines, "\n"), parser.ParseComments)
	if err == nil {
		_, err = s.add("markers", file)
	}
	return err
}

// locate finds the line of each marker, and returns those that controller-tools passes over, as in a doc comment.
func (s *markerSet) locate(pkg *loader.Package) (passedOver []placedMarker) {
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
				value, err := definition.Parse(text)
				position := s.fset.Position(comment.Pos())
				marker := placedMarker{text, value, err, manifest.Source{File: position.Filename, Line: position.Line}}
				if slices.ContainsFunc(collected[definition.Name], func(other any) bool { return reflect.DeepEqual(value, other) }) {
					s.placed = append(s.placed, marker)
				} else {
					passedOver = append(passedOver, marker)
				}
			}
		}
	}
	return passedOver
}
