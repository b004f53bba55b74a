package operator

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"
)

// errGone ends a pass whose resource no longer exists.
var errGone = errors.New("the resource is gone")

// Pass is one turn of a runtime at one resource.
type Pass struct {
	Loop *Loop
	// Resource is as it was when the pass began, without managedFields. Do not change it.
	Resource *unstructured.Unstructured
	// Memory is the runtime's to keep something in for the next pass. It goes with the resource.
	Memory any
	// Held says that a back-off is not over: an Eager runtime must not try again what failed.
	Held bool
	// PeriodError is set if the period annotation is invalid. The loop then goes on without it.
	PeriodError error
	// RequeueAfter, if the runtime sets it, replaces the period once.
	RequeueAfter time.Duration

	tracked *tracked
	// current is the newest state of the resource that the pass has seen.
	current *unstructured.Unstructured
	edits   []func(status map[string]any)
}

// Owner is the resource, for marking what it makes.
func (p *Pass) Owner() Owner { return OwnerOf(p.Resource) }

// Eventf records an event for the resource. The type is corev1.EventTypeNormal or corev1.EventTypeWarning.
func (p *Pass) Eventf(eventType, reason, format string, args ...any) {
	p.Loop.events.Eventf(p.Resource, eventType, reason, format, args...)
}

// run returns the time to the next pass.
func (p *Pass) run(ctx context.Context, resource []byte) (period time.Duration, err error) {
	if err := p.Resource.UnmarshalJSON(resource); err != nil {
		return 0, err
	}
	p.current, period = p.Resource, p.period()
	l := p.Loop
	ours := func(name string) bool { return name == l.Finalizer || slices.Contains(l.OldFinalizers, name) }
	finalized := slices.ContainsFunc(p.Resource.GetFinalizers(), ours)

	if p.Resource.GetDeletionTimestamp() != nil {
		if !finalized || p.Held {
			return 0, nil
		}
		if err := errors.Join(l.Runtime.Finalize(ctx, p), p.WriteStatus(ctx)); err != nil || p.RequeueAfter > 0 {
			return p.RequeueAfter, err
		}
		return 0, p.editFinalizers(ctx, func(names []string) []string { return slices.DeleteFunc(names, ours) })
	}
	if l.Finalizer != "" && !finalized {
		if p.Held {
			return 0, nil
		}
		err := p.editFinalizers(ctx, func(names []string) []string { return append(slices.DeleteFunc(names, ours), l.Finalizer) })
		if err != nil {
			return 0, err
		}
	}
	err = errors.Join(l.Runtime.Reconcile(ctx, p), p.WriteStatus(ctx))
	return cmp.Or(p.RequeueAfter, period), err
}

func (p *Pass) period() time.Duration {
	l := p.Loop
	if text, ok := p.Resource.GetAnnotations()[l.PeriodAnnotation]; ok {
		period, err := time.ParseDuration(text)
		if err == nil && period >= 0 {
			return period
		}
		p.PeriodError = fmt.Errorf("the annotation %s is %q, which is not a duration such as 90s or 10m", l.PeriodAnnotation, text)
		p.Eventf(corev1.EventTypeWarning, "InvalidAnnotation", "%v", p.PeriodError)
	}
	return cmp.Or(time.Duration(l.ReconcilePeriod), l.manager.Options.Period)
}

func (p *Pass) editFinalizers(ctx context.Context, edit func([]string) []string) error {
	err := p.patch(ctx, func() []operation {
		return []operation{{"add", "/metadata/finalizers", append([]string{}, edit(p.current.GetFinalizers())...)}}
	})
	if err != nil {
		return fmt.Errorf("update the finalizers: %w", err)
	}
	return nil
}

// operation is one step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func (p *Pass) client() dynamic.ResourceInterface {
	return p.Loop.manager.Dynamic.Resource(p.Loop.mapping.Resource).Namespace(p.Resource.GetNamespace())
}

// patch sends the operations that plan derives from the current resource, and plans again if that was out of date.
func (p *Pass) patch(ctx context.Context, plan func() []operation, subresource ...string) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		operations := plan()
		if operations == nil {
			return nil
		}
		data, err := json.Marshal(append(operations, operation{"replace", "/metadata/resourceVersion", p.current.GetResourceVersion()}))
		if err != nil {
			return err
		}
		written, err := p.client().Patch(ctx, p.Resource.GetName(), types.JSONPatchType, data, metav1.PatchOptions{}, subresource...)
		if err == nil {
			p.saw(written)
		} else if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			if err := p.Refresh(ctx); err != nil {
				return err
			}
		}
		if apierrors.IsNotFound(err) && subresource != nil {
			return fmt.Errorf("its CustomResourceDefinition lacks the subresource %s", strings.Join(subresource, "/"))
		}
		return err
	})
}

// Refresh reads the resource again, for a runtime whose work may have written the status itself.
func (p *Pass) Refresh(ctx context.Context) error {
	fresh, err := p.client().Get(ctx, p.Resource.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && fresh.GetUID() != p.Resource.GetUID() {
		return errGone
	}
	if err == nil {
		p.saw(fresh)
	}
	return err
}

func (p *Pass) saw(resource *unstructured.Unstructured) {
	p.current = resource
	packed := p.Loop.pack(resource)
	p.Loop.mu.Lock()
	defer p.Loop.mu.Unlock()
	p.tracked.advance(packed)
}
