package controllers

import (
	"context"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

// Reconcile calls sync with the name of each of the informer's objects that comes, changes or goes, and again while it fails.
func (s *Set) Reconcile(informer cache.SharedIndexInformer, sync func(context.Context, cache.ObjectName) error) {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](50*time.Millisecond, 5*time.Second))
	s.onChange(informer, func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			queue.Add(name)
		}
	})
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
}

func (s *Set) onChange(informer cache.SharedIndexInformer, handle func(object any)) {
	_, err := informer.AddEventHandler(OnChange(handle))
	s.errs = append(s.errs, err)
}

// OnChange returns a handler that treats an object's coming, changing and going alike.
func OnChange(handle func(object any)) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{AddFunc: handle, UpdateFunc: func(_, object any) { handle(object) }, DeleteFunc: handle}
}
