package ansible

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	"operon.dev/operon/internal/operator"
	"operon.dev/operon/internal/operator/ansible/modules"
	"operon.dev/operon/internal/operator/ansible/playbook"
	content "operon.dev/operon/internal/project/ansible"
)

// reconciler is the [operator.Runtime] of one kind.
type reconciler struct {
	*shared
	watch                content.Watch
	verbosity, artifacts int
	// unwatchable has the kinds whose watch has been reported as failing.
	unwatchable sync.Map
}

func (r *reconciler) Reconcile(ctx context.Context, pass *operator.Pass) error {
	return r.runAndReport(ctx, pass, r.watch.Content)
}

func (r *reconciler) Finalize(ctx context.Context, pass *operator.Pass) error {
	final := r.watch.Finalizer.Content
	if final.Playbook == "" && final.Role == "" {
		final.Playbook, final.Role = r.watch.Playbook, r.watch.Role
	}
	final.Vars = map[string]any{}
	maps.Copy(final.Vars, r.watch.Vars)
	maps.Copy(final.Vars, r.watch.Finalizer.Vars)
	return r.runAndReport(ctx, pass, final)
}

func (r *reconciler) runAndReport(ctx context.Context, pass *operator.Pass, what content.Content) error {
	if r.watch.ManagesStatus() {
		markRunning(pass)
		if err := pass.WriteStatus(ctx); err != nil {
			return err
		}
	}
	began := time.Now()
	stats, err := r.run(ctx, pass, what)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	countRun(r.watch.GVK(), time.Since(began), err)
	if err != nil {
		pass.Eventf(corev1.EventTypeWarning, "Failed", "%s", shorten(err.Error()))
	} else if stats.Changed > 0 {
		pass.Eventf(corev1.EventTypeNormal, "Changed", "%d of %d tasks made changes", stats.Changed, stats.OK)
	}
	if r.watch.ManagesStatus() {
		markFinished(pass, stats, err)
		// The playbook may have written the status itself.
		err = errors.Join(err, pass.Refresh(ctx))
	}
	return err
}

func (r *reconciler) run(ctx context.Context, pass *operator.Pass, what content.Content) (*playbook.Stats, error) {
	data, withheld := variables(pass.Resource, r.watch.ConvertsKeys())
	if len(withheld) > 0 {
		pass.Eventf(corev1.EventTypeWarning, "ReservedName", "The spec may not set Ansible's own variables (%s); the values are in %s_spec",
			strings.Join(withheld, ", "), resourceVariable(pass.Resource))
	}
	output, err := r.newArtifact(pass.Owner().NamespacedName, cmp.Or(annotatedNumber(pass, artifactsAnnotation, r.artifacts), r.artifacts))
	if err != nil {
		return nil, fmt.Errorf("keep the run's output: %w", err)
	}
	defer output.Close()
	log := logr.FromContextOrDiscard(ctx).WithValues("gvk", r.watch.GVK().String(), "job", output.job)

	var requeue atomic.Int64
	tasks := &modules.Run{Metrics: r.metrics, Requeue: func(after time.Duration) { requeue.Store(int64(after)) }}
	access, err := r.proxy.Admit(r.observe(pass, log, tasks))
	if err != nil {
		return nil, err
	}
	defer access.Revoke()
	tasks.Kubeconfig = access.Kubeconfig
	if r.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, r.Timeout, fmt.Errorf("it took longer than --run-timeout, %v", r.Timeout))
		defer cancel()
	}
	stats, err := r.ansible.Run(ctx, playbook.Run{
		Playbook: what.Playbook, Role: what.Role, Data: data, Vars: what.Vars, Args: r.Args, Env: access.Env,
		Verbosity: min(annotatedNumber(pass, verbosityAnnotation, r.verbosity), maxVerbosity),
		Output:    output.File, OnEvent: func(event playbook.Event) { r.LogEvents.log(log, event) },
	})
	pass.RequeueAfter = time.Duration(requeue.Load())
	r.printOutput(output)
	return stats, err
}

func annotatedNumber(pass *operator.Pass, annotation string, fallback int) int {
	text, ok := pass.Resource.GetAnnotations()[annotation]
	if !ok {
		return fallback
	}
	number, err := strconv.Atoi(text)
	if err != nil || number < 0 {
		pass.Eventf(corev1.EventTypeWarning, "InvalidAnnotation", "the annotation %s is %q, which is not a whole number", annotation, text)
		return fallback
	}
	return number
}

// shorten fits a message into an event.
func shorten(message string) string {
	const limit = 1000
	if len(message) <= limit {
		return message
	}
	return strings.ToValidUTF8(message[:limit], "") + "..."
}
