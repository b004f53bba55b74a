package operator

import (
	"context"
	"encoding/json"
	"hash/maphash"
	"maps"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// informer watches one kind in one namespace or all, and keeps a small record in place of each object.
type informer struct {
	cache.SharedIndexInformer
	handler cache.ResourceEventHandlerRegistration
	// failed is closed at the first error, which is then in err. The informer keeps trying.
	failed chan struct{}
	err    error
}

// inform runs an informer until ctx ends. It calls changed with the zero value for a side that does not exist.
func inform[R metav1.Object](ctx context.Context, m *Manager, mapping *meta.RESTMapping, namespace, selector string,
	shrink func(*unstructured.Unstructured) R, changed func(before, after R),
) (*informer, error) {
	client := m.Dynamic.Resource(mapping.Resource).Namespace(namespace)
	i := &informer{failed: make(chan struct{})}
	i.SharedIndexInformer = cache.NewSharedIndexInformerWithOptions(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = selector
			return client.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = selector
			return client.Watch(ctx, options)
		},
	}, &unstructured.Unstructured{}, cache.SharedIndexInformerOptions{ObjectDescription: mapping.Resource.String()})
	err := i.SetTransform(func(object any) (any, error) {
		if whole, ok := object.(*unstructured.Unstructured); ok {
			return shrink(whole), nil
		}
		return object, nil
	})
	if err != nil {
		return nil, err
	}
	var once sync.Once
	err = i.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
		once.Do(func() { i.err = err; close(i.failed) })
		cache.DefaultWatchErrorHandler(ctx, r, err)
	})
	if err != nil {
		return nil, err
	}
	var none R
	i.handler, err = i.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(after any) { changed(none, after.(R)) },
		UpdateFunc: func(before, after any) { changed(before.(R), after.(R)) },
		DeleteFunc: func(before any) {
			if missed, ok := before.(cache.DeletedFinalStateUnknown); ok {
				before = missed.Obj
			}
			if before, ok := before.(R); ok {
				changed(before, none)
			}
		},
	})
	if err == nil {
		go i.RunWithContext(ctx)
	}
	return i, err
}

// await returns once the informer has seen all that exists, or has failed to.
func (i *informer) await(ctx context.Context) error {
	if i.handler.HasSynced() {
		return nil
	}
	select {
	case <-i.handler.HasSyncedChecker().Done():
		return nil
	case <-i.failed:
		return i.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

var digestSeed = maphash.MakeSeed()

// Digest sums up an object without its status and what the cluster changes by itself. It holds within one process.
func Digest(object *unstructured.Unstructured) uint64 {
	content := maps.Clone(object.Object)
	delete(content, "status")
	annotations := object.GetAnnotations()
	delete(annotations, "deployment.kubernetes.io/revision")
	if len(annotations) == 0 {
		annotations = nil
	}
	content["metadata"] = []any{object.GetUID(), object.GetLabels(), annotations, object.GetOwnerReferences(), object.GetDeletionTimestamp() != nil}
	return digestOf(content)
}

func digestOf(value any) uint64 {
	var hash maphash.Hash
	hash.SetSeed(digestSeed)
	_ = json.NewEncoder(&hash).Encode(value) // It came from JSON.
	return hash.Sum64()
}
