package kube

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// recheckInterval covers what sends no event, such as a pod's log.
	recheckInterval = 250 * time.Millisecond
	// coalesceDelay folds a burst of events into one check.
	coalesceDelay = 10 * time.Millisecond
)

// A Check looks at the cluster once. It returns what it still waits for, or "" when the wait is over.
// An error ends the wait.
type Check func(ctx context.Context) (waitingFor string, err error)

// Until repeats check, at once when an object of one of the kinds changes in the namespace, until it is satisfied.
// If ctx runs out first, the error says what was still awaited.
func (c *Cluster) Until(ctx context.Context, namespace string, kinds []client.ObjectList, check Check) error {
	return c.until(ctx, namespace, kinds, recheckInterval, check)
}

// Every is Until for a short wait on something that sends no event.
func (c *Cluster) Every(ctx context.Context, interval time.Duration, check Check) error {
	return c.until(ctx, "", nil, interval, check)
}

func (c *Cluster) until(ctx context.Context, namespace string, kinds []client.ObjectList, interval time.Duration, check Check) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changed := make(chan struct{}, 1)
	awaited := "the cluster to answer"
	for first := true; ; first = false {
		waitingFor, err := check(ctx)
		if err == nil && waitingFor == "" {
			return nil
		} else if err == nil {
			awaited = waitingFor
		} else if ctx.Err() == nil {
			return err
		}
		if first {
			for _, kind := range kinds {
				go c.notify(ctx, namespace, kind, changed)
			}
		}
		select {
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				return fmt.Errorf("timed out waiting for %s; raise --timeout if it only needs longer", awaited)
			}
			return context.Cause(ctx)
		case <-changed:
			time.Sleep(coalesceDelay)
		case <-time.After(interval):
		}
	}
}

// notify only speeds a wait up, so a watch that is refused or ends needs no handling.
func (c *Cluster) notify(ctx context.Context, namespace string, kind client.ObjectList, changed chan<- struct{}) {
	watcher, err := Follow(ctx, c, kind, namespace, "")
	if err != nil {
		return
	}
	defer watcher.Stop()
	for range watcher.ResultChan() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}

// Follow watches a kind, starting with an event for each object that the server has cached. Asked for the latest
// state, a server may end the watch of a kind that has had no change for a while.
func Follow(ctx context.Context, c client.WithWatch, kind client.ObjectList, namespace, labelSelector string) (watch.Interface, error) {
	return c.Watch(ctx, kind, &client.ListOptions{Namespace: namespace, Raw: &metav1.ListOptions{ResourceVersion: "0", LabelSelector: labelSelector}})
}

// AwaitGone waits until none of the objects exists.
func (c *Cluster) AwaitGone(ctx context.Context, objects ...client.Object) error {
	for _, object := range objects {
		gvk, err := c.GroupVersionKindFor(object)
		if err != nil {
			return err
		}
		live := &unstructured.Unstructured{}
		live.SetGroupVersionKind(gvk)
		err = c.Until(ctx, object.GetNamespace(), []client.ObjectList{ListOf(gvk)}, func(ctx context.Context) (string, error) {
			found, err := c.Find(ctx, client.ObjectKeyFromObject(object), live)
			if !found {
				return "", err
			}
			return fmt.Sprintf("%s %s to go (finalizers: %v)", gvk.Kind, live.GetName(), live.GetFinalizers()), nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// ListOf returns an empty list for objects of a kind.
func ListOf(kind schema.GroupVersionKind) *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	return list
}
