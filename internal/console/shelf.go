package console

import (
	"context"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/admin"
)

const (
	// stockAge is how long packages are trusted while no CatalogSource changes: OLM's package server lags behind them.
	stockAge = time.Minute
	// restockPause keeps typing from turning into requests to the cluster.
	restockPause = 300 * time.Millisecond
)

// stock is what the catalog pages show. It never changes: a newer one takes its place.
type stock struct {
	// loaded is false until the first answer.
	loaded   bool
	packages []admin.Package
	// problems name the catalogs that are missing from packages.
	problems []string
	// installed gives, by package, the namespaces that subscribe to it.
	installed map[string][]string
	err       error

	// namespace is the one from which the user may look; empty for all.
	namespace string
	// revisions are those of the CatalogSources when the packages were listed.
	revisions []string
	listedAt  time.Time
	// replaced is closed once there is a newer stock.
	replaced chan struct{}
}

// shelf keeps the stock in memory, so that searching asks nothing of the cluster. Looking at it has it checked.
type shelf struct {
	current atomic.Pointer[stock]
	looked  chan struct{}
}

func newShelf() *shelf {
	s := &shelf{looked: make(chan struct{}, 1)}
	s.current.Store(&stock{replaced: make(chan struct{})})
	return s
}

func (s *shelf) look() *stock {
	select {
	case s.looked <- struct{}{}:
	default:
	}
	return s.current.Load()
}

// lookWithin waits a while for the first stock.
func (s *shelf) lookWithin(ctx context.Context, patience time.Duration) *stock {
	if first := s.look(); !first.loaded {
		select {
		case <-first.replaced:
		case <-time.After(patience):
		case <-ctx.Done():
		}
	}
	return s.current.Load()
}

// keep replaces the stock each time that restock, which gets a copy to change, reports a change.
func (s *shelf) keep(ctx context.Context, restock func(context.Context, *stock) bool) {
	for {
		old := s.current.Load()
		next := *old
		if restock(ctx, &next) || !old.loaded {
			next.loaded, next.replaced = true, make(chan struct{})
			s.current.Store(&next)
			close(old.replaced)
		}
		time.Sleep(restockPause)
		select {
		case <-s.looked:
		case <-ctx.Done():
			return
		}
	}
}

func (c *Console) restock(ctx context.Context, s *stock) (changed bool) {
	if c.preview != nil {
		if !s.loaded {
			s.packages, s.problems = c.preview.packages()
		}
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, pageTime)
	defer cancel()
	before := *s
	if s.err = c.stockFromCluster(ctx, s); apierrors.IsForbidden(s.err) && s.namespace == "" {
		s.namespace = c.cluster.Namespace
		s.err = c.stockFromCluster(ctx, s)
	}
	return s.listedAt != before.listedAt || !reflect.DeepEqual(troubleOf(s.err), troubleOf(before.err)) || !reflect.DeepEqual(s.installed, before.installed)
}

func (c *Console) stockFromCluster(ctx context.Context, s *stock) error {
	manager, err := c.admin(ctx)
	if err != nil {
		return err
	}
	// Who may see packages and not these still gets the catalog.
	sources, subscriptions := &metav1.PartialObjectMetadataList{}, &v1alpha1.SubscriptionList{}
	sources.SetGroupVersionKind(catalogSourceKind)
	for _, list := range []client.ObjectList{sources, subscriptions} {
		if err := c.cluster.List(ctx, list, client.InNamespace(s.namespace)); err != nil && !apierrors.IsForbidden(err) {
			return err
		}
	}
	s.installed = map[string][]string{}
	for _, sub := range subscriptions.Items {
		if sub.Spec != nil {
			s.installed[sub.Spec.Package] = append(s.installed[sub.Spec.Package], sub.Namespace)
		}
	}
	var revisions []string
	for _, source := range sources.Items {
		revisions = append(revisions, source.ResourceVersion)
	}
	if slices.Equal(revisions, s.revisions) && time.Since(s.listedAt) < stockAge {
		return nil
	}
	packages, err := manager.Packages(ctx, s.namespace)
	if err == nil {
		s.packages, s.problems, s.revisions, s.listedAt = packages, manager.CatalogProblems(ctx, s.namespace), revisions, time.Now()
	}
	return err
}
