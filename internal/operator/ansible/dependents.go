package ansible

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"operon.dev/operon/internal/operator"
	"operon.dev/operon/internal/operator/ansible/proxy"
)

// observer passes on to the loop what the proxy sees of one run.
type observer struct {
	*reconciler
	pass *operator.Pass
	log  logr.Logger
	// read has the versions of objects that the run has read.
	read sync.Map
}

func (r *reconciler) observe(pass *operator.Pass, log logr.Logger, tasks http.Handler) *proxy.Run {
	o := &observer{reconciler: r, pass: pass, log: log}
	run := &proxy.Run{Watch: o.watchDependents, Saw: o.saw, Tasks: tasks}
	if !r.NoOwnership {
		run.Owner = plainOwner{pass.Owner()}
	}
	return run
}

// plainOwner leaves the place of an object's controller free.
type plainOwner struct{ operator.Owner }

func (o plainOwner) Mark(object metav1.Object) { o.Owner.Mark(object, false) }

func (o *observer) mapping(resource schema.GroupVersionResource) (*meta.RESTMapping, error) {
	mapper := o.manager.GetRESTMapper()
	kind, err := mapper.KindFor(resource)
	if err != nil {
		return nil, err
	}
	return mapper.RESTMapping(kind.GroupKind(), kind.Version)
}

func (o *observer) saw(access proxy.Access, resource schema.GroupVersionResource, object metav1.Object) {
	version := [2]string{string(object.GetUID()), object.GetResourceVersion()}
	if access == proxy.Read {
		o.read.Store(version, true)
		return
	}
	mapping, err := o.mapping(resource)
	if err != nil {
		return
	}
	kind := mapping.GroupVersionKind.GroupKind()
	if access == proxy.Deleted {
		o.pass.Deleted(kind, object.GetNamespace(), object.GetName())
		// A write that changes nothing is answered with the version that another has made.
	} else if _, unchanged := o.read.Load(version); !unchanged {
		o.pass.Wrote(kind, object)
	}
}

func (o *observer) watchDependents(ctx context.Context, resource schema.GroupVersionResource, namespace string) (started bool) {
	mapping, err := o.mapping(resource)
	if err != nil || !o.wants(mapping.GroupVersionKind, namespace) {
		return false
	}
	loop, kind := o.pass.Loop, mapping.GroupVersionKind
	watched := func() bool {
		_, upTo := loop.Dependent(kind, namespace, "")
		return upTo != ""
	}
	if watched() {
		return false
	}
	// A task must not hang on a kind that is slow to list.
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if err := loop.WatchDependents(ctx, mapping, namespace); err != nil {
		if _, told := o.unwatchable.LoadOrStore(kind, true); !told {
			o.log.Error(err, "Changes to these objects will not lead to a run")
		}
	}
	return watched()
}

func (o *observer) wants(kind schema.GroupVersionKind, namespace string) bool {
	switch {
	// Events expire, and would be made anew for ever.
	case !o.watch.WatchesDependents(), kind.Kind == "Event", slices.Contains(o.watch.Blacklist, kind):
		return false
	case namespace == "":
		return o.watch.WatchClusterScopedResources || o.pass.Resource.GetNamespace() == ""
	}
	return len(o.Namespaces) == 0 || slices.Contains(o.Namespaces, namespace)
}
