package console

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"operon.dev/operon/internal/admin"
)

// taskTime allows for slow pulls. The manager goes on after it; only the console stops waiting.
const taskTime = 15 * time.Minute

// task is a change that is being seen through. It goes on when the browser leaves.
type task struct {
	Action, Namespace, Package string
	Plan                       *admin.Plan
	Removal                    *admin.Removal

	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

// tasks holds the last task of each operator.
type tasks struct {
	lifetime context.Context
	last     sync.Map
}

// start ends the operator's earlier task, which might otherwise approve what this one has ruled out.
// It returns the address of the task's progress.
func (all *tasks) start(t *task, run func(context.Context) error) string {
	ctx, cancel := context.WithTimeout(all.lifetime, taskTime)
	t.cancel, t.done = cancel, make(chan struct{})
	if earlier, ok := all.last.Swap(t.Namespace+"/"+t.Package, t); ok {
		earlier.(*task).cancel()
	}
	go func() {
		defer cancel()
		t.err = run(ctx)
		close(t.done)
	}()
	return link("operators", t.Namespace, t.Package, "progress")
}

type progressView struct {
	operatorView
	Task    *task
	Done    bool
	Trouble *trouble
	Stages  []stage
}

// stage is one version of a plan, and how far it has come.
type stage struct {
	admin.Step
	Done, Started bool
	Phase         v1alpha1.ClusterServiceVersionPhase
}

func (c *Console) progressPage(v *visit) (*page, error) {
	namespace, pkg := v.PathValue("namespace"), v.PathValue("package")
	last, ok := c.tasks.last.Load(namespace + "/" + pkg)
	if !ok {
		return &page{redirect: link("operators", namespace, pkg)}, nil
	}
	view := &progressView{Task: last.(*task)}
	select {
	case <-view.Task.done:
		view.Done, view.Trouble = view.Task.err == nil, troubleOf(view.Task.err)
	default:
		v.await(view.Task.done)
	}
	var err error
	if view.operatorView, err = c.operatorView(v, ""); err != nil && !errors.Is(err, admin.ErrNotInstalled) {
		return nil, err
	}
	if plan := view.Task.Plan; plan != nil {
		neighbours, err := admin.Operators(v.Context(), c.cluster, namespace)
		if err != nil {
			return nil, err
		}
		view.Stages = stagesOf(plan, neighbours, view.Done)
	}
	return &page{template: "progress", title: view.Task.Action + " " + pkg, data: view}, nil
}

func stagesOf(plan *admin.Plan, operators []admin.Operator, done bool) []stage {
	stages := make([]stage, len(plan.Steps))
	for i, step := range slices.Backward(plan.Steps) {
		s := stage{Step: step}
		for _, operator := range operators {
			if csv := operator.CSV(); csv != nil && csv.Name == step.CSV {
				s.Started, s.Phase = true, csv.Status.Phase
			}
		}
		passed := slices.ContainsFunc(stages[i+1:], func(later stage) bool { return later.Package == step.Package && (later.Started || later.Done) })
		s.Done = done || passed || s.Phase == v1alpha1.CSVPhaseSucceeded
		stages[i] = s
	}
	return stages
}
