package owned

import (
	"context"
	"errors"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/install"
)

const (
	// FetchPatience is how long a worker waits for a bundle, and how soon it should ask again after ErrFetching.
	FetchPatience = 500 * time.Millisecond
	// unclaimedFor is how long the outcome of a fetch is kept for a worker that has not come back.
	unclaimedFor = time.Minute
)

// ErrFetching says that a bundle is still on its way.
var ErrFetching = errors.New("the bundle is being fetched")

// Bundles gives the bundle that a plan in a namespace names. The result is shared, and must not be changed.
type Bundles interface {
	Bundle(ctx context.Context, namespace string, lookup v1alpha1.BundleLookup) (*bundle.Bundle, error)
}

type fetch struct {
	done    chan struct{}
	started time.Time
	bundle  *bundle.Bundle
	err     error
}

// Bundle returns what a lookup names, or ErrFetching. The fetch goes on in the background for as long as ctx lasts,
// so that a registry which hangs does not take up the workers that all operators share.
func (k *Keeper) Bundle(ctx context.Context, namespace string, lookup v1alpha1.BundleLookup) (*bundle.Bundle, error) {
	key := install.Hash([]any{namespace, lookup})
	stored, underWay := k.fetches.LoadOrStore(key, &fetch{done: make(chan struct{}), started: time.Now()})
	f := stored.(*fetch)
	if !underWay {
		go func() {
			f.bundle, f.err = k.bundles.Bundle(ctx, namespace, lookup)
			close(f.done)
		}()
	}
	select {
	case <-f.done:
	case <-time.After(max(time.Until(f.started.Add(FetchPatience)), time.Millisecond)):
		if !underWay {
			go func() {
				<-f.done
				time.AfterFunc(unclaimedFor, func() { k.fetches.CompareAndDelete(key, f) })
			}()
		}
		return nil, ErrFetching
	}
	k.fetches.CompareAndDelete(key, f)
	return f.bundle, f.err
}
