package controllers

import (
	"context"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

// Reconcile calls sync with the name of each of the informer's objects that comes, changes, goes or is enqueued, and again while it fails.
func (s *Set) Reconcile(informer cache.SharedIndexInformer, sync func(context.Context, cache.ObjectName) error) (enqueue func(cache.ObjectName)) {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](50*time.Millisecond, 5*time.Second))
	s.OnChange(informer, queue.Add)
	for range workers {
		s.runs = append(s.runs, func(ctx context.Context) {
			context.AfterFunc(ctx, queue.ShutDown)
			for name, done := queue.Get(); !done; name, done = queue.Get() {
				if err := sync(ctx, name); err != nil {
					klog.V(2).InfoS("Will try again", "object", name, "err", err)
					queue.AddRateLimited(name)
				} else {
					queue.Forget(name)
				}
				queue.Done(name)
			}
		})
	}
	return queue.Add
}

// OnChange calls handle with the name of each of the informer's objects that comes, changes or goes.
func (s *Set) OnChange(informer cache.SharedIndexInformer, handle func(cache.ObjectName)) {
	changed := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			handle(name)
		}
	}
	// This fails only on an informer that has stopped, and none has started.
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: changed, UpdateFunc: func(_, object any) { changed(object) }, DeleteFunc: changed})
}
