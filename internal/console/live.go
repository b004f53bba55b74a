package console

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/kube"
)

const (
	eventStream = "text/event-stream"
	// idleInterval covers ages, and objects that the user may list but not watch.
	idleInterval  = 10 * time.Second
	retryInterval = 2 * time.Second
	// A burst of changes is drawn at a pace that leaves the cluster and this machine room.
	minPause, maxPause = 50 * time.Millisecond, 400 * time.Millisecond
)

// subscriptions are what a page's content depends on.
type subscriptions struct {
	watches  []watch
	signals  []<-chan struct{}
	interval time.Duration
}

type watch struct {
	kind                schema.GroupVersionKind
	namespace, selector string
}

// watch has the page drawn again when an object of these kinds changes in a namespace, or in any if that is empty.
func (s *subscriptions) watch(namespace string, kinds ...schema.GroupVersionKind) {
	for _, kind := range kinds {
		s.watches = append(s.watches, watch{kind: kind, namespace: namespace})
	}
}

// await has the page drawn again when a channel is closed.
func (s *subscriptions) await(signal <-chan struct{}) { s.signals = append(s.signals, signal) }

// every has the page drawn again after a while.
func (s *subscriptions) every(interval time.Duration) { s.interval = interval }

func (s *subscriptions) isLive() bool { return len(s.watches)+len(s.signals) > 0 || s.interval > 0 }

// stream sends a page as server-sent events, each time that it comes out different.
func (c *Console) stream(w http.ResponseWriter, r *http.Request, h handler) {
	w.Header().Set("Content-Type", eventStream)
	send := func(event, text string) {
		data, _ := json.Marshal(text)
		fmt.Fprintf(w, "retry: 1000\nevent: %s\ndata: %s\n\n", event, data)
		_ = http.NewResponseController(w).Flush()
	}
	watcher := &watcher{cluster: c.cluster, changed: make(chan struct{}, 1)}
	var last []byte
	for r.Context().Err() == nil {
		started := time.Now()
		v, p := visitPage(r, h)
		html, err := []byte(nil), error(nil)
		if p.redirect == "" {
			html, err = render(p, c.frame(v))
		}
		switch {
		case p.redirect != "":
			send("redirect", p.redirect)
			return
		case err != nil:
			send("stale", err.Error())
			last = nil
		case p.status == statusDisconnected: // What was last known is of more use than an empty page.
			send("stale", "The cluster does not answer. This page may be out of date, and will catch up by itself.")
			last = nil
		case !bytes.Equal(html, last):
			send("page", string(html))
			last = html
		}
		watcher.wait(r.Context(), v.subscriptions, min(max(time.Since(started), minPause), maxPause))
	}
}

// watcher holds the watches of one open page.
type watcher struct {
	cluster client.WithWatch
	changed chan struct{}
	running sync.Map
}

// wait returns after the pause, once something that the page depends on may have changed.
func (w *watcher) wait(ctx context.Context, s subscriptions, pause time.Duration) {
	for _, wanted := range s.watches {
		if _, runs := w.running.LoadOrStore(wanted, true); !runs {
			go w.run(ctx, wanted)
		}
	}
	waiting, cancel := context.WithTimeout(ctx, cmp.Or(s.interval, idleInterval))
	defer cancel()
	for _, signal := range s.signals {
		go func() {
			select {
			case <-signal:
				cancel()
			case <-waiting.Done():
			}
		}()
	}
	time.Sleep(pause)
	select {
	case <-w.changed:
	case <-waiting.Done():
	}
}

// run needs no resource version: a new watch starts with an event for each object, which covers what was missed.
func (w *watcher) run(ctx context.Context, wanted watch) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(wanted.kind)
	if events, err := kube.Follow(ctx, w.cluster, list, wanted.namespace, wanted.selector); err == nil {
		for range events.ResultChan() {
			w.notify()
		}
		events.Stop()
		w.notify()
	}
	time.AfterFunc(retryInterval, func() { w.running.Delete(wanted) })
}

func (w *watcher) notify() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}
