package operator

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// Dependent is all that is kept of a watched object.
type Dependent struct {
	// ObjectMeta has the name, namespace, resource version and time of deletion.
	metav1.ObjectMeta
	// Digest is the object's [Digest], and Summary what [Controller.Summarize] made of it.
	Digest  uint64
	Summary string

	owners []types.NamespacedName
}

// scope is what one informer covers.
type scope struct {
	kind      schema.GroupVersionKind
	namespace string
}

// change is one write to a dependent. A deletion has no resource version.
type change struct {
	kind                             schema.GroupKind
	namespace, name, resourceVersion string
}

func (c change) sameObject(other change) bool {
	return c.kind == other.kind && c.namespace == other.namespace && c.name == other.name
}

func (l *Loop) scopeOf(kind schema.GroupVersionKind, namespace string) scope {
	if len(l.manager.Options.Namespaces) == 0 {
		namespace = ""
	}
	return scope{kind, namespace}
}

// WatchDependents sees to it that objects of a kind, in that namespace at least, wake the resources that they are
// marked for when they change or go. It returns once the watch has caught up, so call it before writing. After an
// error the watch keeps trying. It does nothing if watches.yaml turns such watches off.
func (l *Loop) WatchDependents(ctx context.Context, mapping *meta.RESTMapping, namespace string) (err error) {
	if !l.WatchesDependents() {
		return nil
	}
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		namespace = ""
	}
	s := l.scopeOf(mapping.GroupVersionKind, namespace)
	l.mu.Lock()
	i := l.dependents[s]
	if i == nil {
		i, err = inform(l.running, l.manager, mapping, s.namespace, l.DependentSelector, l.shrinkDependent, func(before, after *Dependent) {
			l.dependentChanged(s.kind.GroupKind(), before, after)
		})
		if err == nil {
			l.dependents[s] = i
		}
	}
	l.mu.Unlock()
	if err == nil {
		err = i.await(ctx)
	}
	if err != nil {
		return fmt.Errorf("watch %s: %w", mapping.Resource.GroupResource(), err)
	}
	return nil
}

// Dependent returns an object as the watch last saw it, or nil, and a resource version up to which the watch has seen
// every change. That is empty if the object is not watched.
func (l *Loop) Dependent(kind schema.GroupVersionKind, namespace, name string) (_ *Dependent, upTo string) {
	l.mu.Lock()
	i := l.dependents[l.scopeOf(kind, namespace)]
	l.mu.Unlock()
	if i == nil || !i.HasSynced() {
		return nil, ""
	}
	upTo = i.GetStore().LastStoreSyncResourceVersion()
	found, _, _ := i.GetStore().GetByKey(cache.NewObjectName(namespace, name).String())
	dependent, _ := found.(*Dependent)
	return dependent, upTo
}

func (l *Loop) shrinkDependent(object *unstructured.Unstructured) *Dependent {
	d := &Dependent{
		Namespace: object.GetNamespace(), Name: object.GetName(),
		ResourceVersion: object.GetResourceVersion(), DeletionTimestamp: object.GetDeletionTimestamp(),
		owners: ownersOf(object, l.GVK().GroupKind(), l.mapping.Scope.Name() == meta.RESTScopeNameNamespace),
	}
	if d.owners != nil {
		if d.Digest = Digest(object); l.Summarize != nil {
			d.Summary = l.Summarize(object)
		}
	}
	return d
}

func (l *Loop) dependentChanged(kind schema.GroupKind, before, after *Dependent) {
	if before == nil && !l.Eager || before != nil && after != nil && before.Digest == after.Digest && before.Summary == after.Summary {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, d := range []*Dependent{before, after} {
		if d == nil {
			continue
		}
		c := change{kind: kind, namespace: d.Namespace, name: d.Name}
		if after != nil && after.DeletionTimestamp == nil {
			c.resourceVersion = after.ResourceVersion
		}
		for _, owner := range d.owners {
			if t := l.resources[owner]; t != nil {
				if !l.Eager {
					t.noteChange(c)
					t.changedAt = time.Now()
				}
				l.wake(owner)
			}
		}
	}
}

// Wrote tells the loop that the pass itself wrote a dependent, given as the server returned it, so that this write
// leads to no further pass. It may be called from any goroutine.
func (p *Pass) Wrote(kind schema.GroupKind, object metav1.Object) {
	p.ownChange(change{kind, object.GetNamespace(), object.GetName(), object.GetResourceVersion()})
}

// Deleted is Wrote for a deletion.
func (p *Pass) Deleted(kind schema.GroupKind, namespace, name string) {
	p.ownChange(change{kind: kind, namespace: namespace, name: name})
}

func (p *Pass) ownChange(c change) {
	p.Loop.mu.Lock()
	defer p.Loop.mu.Unlock()
	// What others did to an object no longer matters once the pass has deleted it.
	if c.resourceVersion == "" {
		p.tracked.changes = slices.DeleteFunc(p.tracked.changes, c.sameObject)
	}
	p.tracked.own = append(p.tracked.own, c)
}
