// Package generate keeps a Go project's generated files up to date: deep-copy code, CRDs, the role and the webhook
// configurations. It runs controller-tools as a library, and only on what changed.
package generate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/plugins"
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
	// settings is whatever else can.
	settings any
	run      func(context.Context, []job) (*output, error)
}

// generator is the state of one run.
type generator struct {
	project *project.Project
	tree    *source.Tree
	options Options
}

// Run brings the generated files up to date.
func Run(ctx context.Context, p *project.Project, options Options) (Result, error) {
	if kind := plugins.For(p); kind != nil {
		return runPlugin(ctx, p, kind)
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
	wantsDeepCopy := func(pkg *source.Package) bool { return pkg.Mentions("+kubebuilder:object:") }
	if len(jobsNamed(jobs, "object")) == 0 && slices.ContainsFunc(tree.Packages, wantsDeepCopy) {
		result.Warnings = append(result.Warnings, "Makefile: deep-copy code is not updated, as neither generate nor manifests has controller-gen run its object generator; add that to the recipe of generate")
	}
	stages := []stage{g.typesStage(jobs), g.markersStage(jobs)}
	outcomes := make([]outcome, len(stages))
	var running sync.WaitGroup
	for i, stage := range stages {
		running.Go(func() { outcomes[i] = g.runStage(ctx, stage) })
	}
	running.Wait()
	// Deep-copy code is written even if the role fails, since the controller may need it in order to compile.
	for i, outcome := range outcomes {
		if err := cmp.Or(ctx.Err(), outcome.err); err != nil {
			return result, err
		}
		result.Warnings = append(result.Warnings, outcome.next.Warnings...)
		if outcome.files == nil {
			continue
		}
		if err := g.write(outcome.files, g.stale(stages[i], outcome.previous, outcome.files), &result); err != nil {
			return result, err
		}
		if err := g.saveRecord(stages[i], outcome.next); err != nil {
			return result, err
		}
	}
	slices.Sort(result.Written)
	result.Written = slices.Compact(result.Written)
	return result, nil
}

// outcome is what a stage has to write. Its files are nil if all is up to date.
type outcome struct {
	previous, next record
	files          map[string][]byte
	err            error
}

func (g *generator) runStage(ctx context.Context, stage stage) outcome {
	fingerprint, err := g.fingerprint(stage)
	if err != nil {
		return outcome{err: err}
	}
	previous := g.loadRecord(stage)
	if previous.Fingerprint == fingerprint && previous.intact() {
		return outcome{next: previous}
	}
	output, err := stage.run(ctx, stage.jobs)
	if err != nil {
		return outcome{err: err}
	}
	return outcome{previous: previous, next: newRecord(fingerprint, output), files: output.files}
}
