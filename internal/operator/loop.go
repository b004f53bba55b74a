package operator

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"operon.dev/operon/internal/project/watches"
)

// Runtime does the work for one kind. A resource has one pass at a time. After an error the loop backs off, and only
// a change to the resource cuts that short. The status that a pass has set is written whether it fails or not.
type Runtime interface {
	// Reconcile makes the cluster match a resource, which has the finalizer by then.
	Reconcile(context.Context, *Pass) error
	// Finalize cleans up for a resource that is being deleted and has the finalizer. The loop removes that unless
	// Finalize fails or sets RequeueAfter.
	Finalize(context.Context, *Pass) error
}

// Controller says how one kind is reconciled.
type Controller struct {
	watches.Watch
	Runtime Runtime
	// Finalizer may be empty. OldFinalizers count as it, and are removed with it.
	Finalizer     string
	OldFinalizers []string
	// PeriodAnnotation sets the period of one resource.
	PeriodAnnotation string
	// Workers, unless it is zero, beats the flag.
	Workers int
	// OnAnnotations makes a change of annotations count as one of the spec.
	OnAnnotations bool
	// Eager is for a runtime whose passes cost nothing if there is nothing to do. Every event then leads to a pass,
	// and during a back-off to one that is Held.
	Eager bool
	// DependentSelector is a label selector that all dependents match.
	DependentSelector string
	// Summarize sums up a dependent's status. A change of that counts as a change of the dependent.
	Summarize func(*unstructured.Unstructured) string
	// Forget, if set, is called when a resource is gone.
	Forget func(types.NamespacedName)
}

// Loop reconciles the resources of one kind.
type Loop struct {
	Controller
	manager *Manager
	events  record.EventRecorder

	// These are set before the first pass.
	running context.Context
	mapping *meta.RESTMapping
	queue   workqueue.TypedRateLimitingInterface[reconcile.Request]

	mu         sync.Mutex
	resources  map[types.NamespacedName]*tracked
	dependents map[scope]*informer
}

// tracked is what a loop knows of one resource.
type tracked struct {
	schedule
	// latest comes from the watch or from the loop's own write, whichever is newer.
	latest *packed
	memory any
}

// packed is a resource as JSON, which takes a fraction of the room of its maps.
type packed struct {
	metav1.ObjectMeta
	json    []byte
	trigger uint64
}

// Control adds a loop, which runs while the manager leads.
func (m *Manager) Control(c Controller) (*Loop, error) {
	name := strings.ToLower(c.Kind) + "-controller"
	l := &Loop{Controller: c, manager: m, events: m.recorder(name), resources: map[types.NamespacedName]*tracked{}, dependents: map[scope]*informer{}}
	inner, err := controller.New(name, m, controller.Options{
		Reconciler: reconcile.Func(l.reconcile), MaxConcurrentReconciles: cmp.Or(c.Workers, m.Options.Workers), RateLimiter: backOff{l},
	})
	if err != nil {
		return nil, err
	}
	return l, inner.Watch(source.Func(l.start))
}

// start watches the resources, once their kind exists.
func (l *Loop) start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	const patience = time.Minute
	l.running, l.queue = ctx, queue
	var cause error
	if err := wait.PollUntilContextTimeout(ctx, time.Second, patience, true, func(context.Context) (bool, error) {
		l.mapping, cause = l.manager.GetRESTMapper().RESTMapping(l.GVK().GroupKind(), l.Version)
		return cause == nil, nil
	}); err != nil {
		return l.Source.Errorf("%w; is its CustomResourceDefinition installed?", cmp.Or(cause, err))
	}
	selector, err := metav1.LabelSelectorAsSelector(&l.Selector)
	if err != nil {
		return err
	}
	namespaces := l.manager.Options.Namespaces
	if len(namespaces) == 0 || l.mapping.Scope.Name() == meta.RESTScopeNameRoot {
		namespaces = []string{metav1.NamespaceAll}
	}
	for _, namespace := range namespaces {
		if _, err := inform(ctx, l.manager, l.mapping, namespace, selector.String(), l.pack, l.resourceChanged); err != nil {
			return err
		}
	}
	return metrics.Registry.Register(creationTimes{l})
}

func (l *Loop) pack(resource *unstructured.Unstructured) *packed {
	resource.SetManagedFields(nil)
	p := &packed{
		Namespace: resource.GetNamespace(), Name: resource.GetName(), UID: resource.GetUID(),
		ResourceVersion: resource.GetResourceVersion(), CreationTimestamp: resource.GetCreationTimestamp()}
	p.json, _ = json.Marshal(resource.Object) // It came from JSON.
	annotations := resource.GetAnnotations()
	trigger := []any{resource.GetGeneration(), resource.GetDeletionTimestamp() != nil, annotations[l.PeriodAnnotation]}
	if resource.GetGeneration() == 0 {
		trigger = append(trigger, Digest(resource))
	}
	if l.OnAnnotations {
		trigger = append(trigger, annotations)
	}
	p.trigger = digestOf(trigger)
	return p
}

func (l *Loop) resourceChanged(before, after *packed) {
	known := cmp.Or(after, before)
	key := types.NamespacedName{Namespace: known.Namespace, Name: known.Name}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch t := l.resources[key]; {
	case after == nil:
		delete(l.resources, key)
	case t == nil || t.latest.UID != after.UID:
		l.resources[key] = &tracked{latest: after}
	default:
		t.advance(after)
	}
	l.wake(key)
}

func (t *tracked) advance(to *packed) {
	if order, err := resourceversion.CompareResourceVersion(to.ResourceVersion, t.latest.ResourceVersion); err != nil || order >= 0 {
		if to.trigger != t.latest.trigger {
			t.noteEdit(to.ResourceVersion)
		}
		t.latest = to
	}
}

func (l *Loop) wake(key types.NamespacedName) { l.queue.Add(reconcile.Request{NamespacedName: key}) }

func (l *Loop) reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	l.mu.Lock()
	t := l.resources[request.NamespacedName]
	if t == nil {
		l.mu.Unlock()
		if l.Forget != nil {
			l.Forget(request.NamespacedName)
		}
		return reconcile.Result{}, nil
	}
	latest, verdict := t.latest, t.next(t.latest.trigger, l.Eager, time.Now())
	l.mu.Unlock()

	if verdict == run || verdict == hold && l.Eager {
		pass := &Pass{Loop: l, Resource: &unstructured.Unstructured{}, Held: verdict == hold, Memory: t.memory, tracked: t}
		period, err := pass.run(ctx, latest.json)
		if t.memory = pass.Memory; errors.Is(err, errGone) || ctx.Err() != nil {
			return reconcile.Result{}, nil
		}
		if verdict == run {
			l.mu.Lock()
			t.finish(err != nil, period, time.Now())
			l.mu.Unlock()
		}
		if err != nil {
			return reconcile.Result{}, fmt.Errorf("%s: %w", OwnerOf(pass.Resource), err)
		}
	}
	return reconcile.Result{RequeueAfter: backOff{l}.When(request)}, nil
}

// backOff has the queue follow each resource's schedule.
type backOff struct{ *Loop }

func (b backOff) When(request reconcile.Request) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	if t := b.resources[request.NamespacedName]; t != nil && !t.due.IsZero() {
		return max(time.Until(t.due), time.Millisecond)
	}
	return 0
}

func (backOff) Forget(reconcile.Request)          {}
func (backOff) NumRequeues(reconcile.Request) int { return 0 }
