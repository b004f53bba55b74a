// Package generate keeps a Go project's generated files up to date: deep-copy code, CRDs, the role and the webhook
// configurations. It runs controller-tools as a library, and only on what changed.
package generate

import (
	"context"
	"fmt"
	"slices"

	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/source"
)

// Options configures Run.
type Options struct {
	// Home remembers what was generated from what. With the zero value every run does all the work.
	Home home.Home
}

// Result tells what a run did. Paths are relative to the project.
type Result struct {
	Written []string `json:"written,omitempty"`
	Removed []string `json:"removed,omitempty"`
	// Warnings are repeated by every run until their cause is gone.
	Warnings []string `json:"warnings,omitempty"`
}

// Changed reports whether the run touched a file.
func (r Result) Changed() bool { return len(r.Written)+len(r.Removed) > 0 }

// String sums up the run in a few words.
func (r Result) String() string {
	switch n := len(r.Written) + len(r.Removed); n {
	case 0:
		return "up to date"
	case 1:
		return "1 file changed"
	default:
		return fmt.Sprintf("%d files changed", n)
	}
}

// A stage is a group of jobs that read the same sources.
type stage struct {
	name string
	jobs []job
	// inputs are the packages that can change the stage's output.
	inputs []*source.Package
	run    func(context.Context, []job) (*output, error)
}

// generator is the state of one run.
type generator struct {
	project *project.Project
	tree    *source.Tree
	options Options
}

// Run brings the generated files up to date. Projects in other languages than Go have none.
func Run(ctx context.Context, p *project.Project, options Options) (Result, error) {
	if p.Language() != "go" {
		return Result{}, nil
	}
	tree, err := source.Read(p.Dir)
	if err != nil {
		return Result{}, err
	}
	jobs, warnings, err := plan(p, tree.Dir)
	if err != nil {
		return Result{}, err
	}
	g := &generator{project: p, tree: tree, options: options}
	result := Result{Warnings: warnings}
	// The role comes second, since code can be type-checked only once its deep-copy functions exist.
	for _, stage := range []stage{g.typesStage(jobs), g.markersStage(jobs)} {
		if err := g.runStage(ctx, stage, &result); err != nil {
			return result, err
		}
	}
	slices.Sort(result.Written)
	result.Written = slices.Compact(result.Written)
	return result, nil
}

func (g *generator) runStage(ctx context.Context, stage stage, result *Result) error {
	fingerprint, err := g.fingerprint(stage)
	if err != nil {
		return err
	}
	previous := g.loadRecord(stage)
	if previous.Fingerprint == fingerprint && previous.intact() {
		result.Warnings = append(result.Warnings, previous.Warnings...)
		return nil
	}
	output, err := stage.run(ctx, stage.jobs)
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	result.Warnings = append(result.Warnings, output.warnings...)
	if err := g.write(output.files, g.stale(stage, previous, output.files), result); err != nil {
		return err
	}
	return g.saveRecord(stage, newRecord(fingerprint, output))
}
