package installplan

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/install"
)

// errBusy says that another plan is installing one of the same packages.
var errBusy = errors.New("another plan has its turn")

// turns lets one plan at a time work on a package in a namespace. A plan that has been overtaken may still be under
// way, and two that each saw the same installed version would both replace it.
type turns struct {
	mu    sync.Mutex
	taken []types.NamespacedName
}

// takeTurn returns the function that ends the attempt's turn, or errBusy.
func (a *attempt) takeTurn(ctx context.Context) (end func(), err error) {
	var packages []types.NamespacedName
	for _, part := range a.parts {
		packages = append(packages, types.NamespacedName{Namespace: a.plan.Namespace, Name: part.bundle.Package})
	}
	mine := func(pkg types.NamespacedName) bool { return slices.Contains(packages, pkg) }
	t := a.turns
	t.mu.Lock()
	defer t.mu.Unlock()
	if slices.ContainsFunc(t.taken, mine) {
		return nil, errBusy
	}
	t.taken = append(t.taken, packages...)
	return func() {
		a.awaitCache(ctx)
		t.mu.Lock()
		defer t.mu.Unlock()
		t.taken = slices.DeleteFunc(t.taken, mine)
	}, nil
}

// awaitCache lets the next plan see the CSVs that this one has made. One that is deleted at once may never show.
func (a *attempt) awaitCache(ctx context.Context) {
	_ = wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, 10*time.Second, true, func(ctx context.Context) (bool, error) {
		return !slices.ContainsFunc(a.parts, func(part *part) bool {
			return part.made && a.Cache.Get(ctx, install.Key(part.csv), &v1alpha1.ClusterServiceVersion{}, client.UnsafeDisableDeepCopy) != nil
		}), nil
	})
}
