package subscription

import (
	"context"
	"sync"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/resolve"
)

const (
	firstRetry = 250 * time.Millisecond
	lastRetry  = 30 * time.Second
	// recheckInterval is how often the tag of a failed plan's bundle is looked up again, in case it was mended.
	recheckInterval = time.Minute
)

// pinRequest asks for a catalog's bundle to be fetched and named by digest.
type pinRequest struct {
	source   *content.Source
	operator *resolve.Operator
	recheck  bool
}

// pinState is how far that has come.
type pinState struct {
	lookup  *v1alpha1.BundleLookup
	err     error
	started time.Time
	// next is when to ask again, or zero.
	next time.Time
}

type pinKey struct {
	catalog  string
	operator *resolve.Operator
}

func (r pinRequest) key() pinKey { return pinKey{string(r.source.Object.UID), r.operator} }

// pinner fetches bundles in the background, so that a slow registry holds up only those who wait for it.
type pinner struct {
	store  *content.Store
	notify func(namespace string)

	mu   sync.Mutex
	pins map[string]map[pinKey]*pin
}

type pin struct {
	pinState
	ended  time.Time
	pause  time.Duration
	cancel context.CancelFunc
}

// sync makes the requests all that a namespace has in progress, and returns their states.
func (p *pinner) sync(ctx context.Context, namespace string, requests []pinRequest) map[pinKey]pinState {
	p.mu.Lock()
	defer p.mu.Unlock()
	old, kept, states := p.pins[namespace], map[pinKey]*pin{}, map[pinKey]pinState{}
	for _, request := range requests {
		key := request.key()
		if kept[key] != nil {
			continue
		}
		if kept[key] = old[key]; kept[key] == nil {
			kept[key] = &pin{started: time.Now()}
		}
		states[key] = p.advance(ctx, namespace, kept[key], request)
	}
	for key, pin := range old {
		if kept[key] == nil && pin.cancel != nil {
			pin.cancel()
		}
	}
	if p.pins[namespace] = kept; len(kept) == 0 {
		delete(p.pins, namespace)
	}
	return states
}

func (p *pinner) advance(ctx context.Context, namespace string, pin *pin, request pinRequest) pinState {
	state := pin.pinState
	switch {
	case pin.cancel != nil, pin.lookup != nil && !request.recheck:
		return state
	case pin.lookup != nil:
		state.next = pin.ended.Add(recheckInterval)
	default:
		state.next = pin.ended.Add(pin.pause)
	}
	if time.Now().Before(state.next) {
		return state
	}
	ctx, cancel := context.WithCancel(ctx)
	pin.cancel = cancel
	go func() {
		defer cancel()
		lookup, _, err := p.store.Pin(ctx, request.source, request.operator)
		p.mu.Lock()
		pin.cancel, pin.ended, pin.pause = nil, time.Now(), min(max(2*pin.pause, firstRetry), lastRetry)
		if err == nil {
			pin.lookup, pin.err = &lookup, nil
		} else if pin.lookup == nil {
			pin.err = err
		}
		p.mu.Unlock()
		p.notify(namespace)
	}()
	return pin.pinState
}
