// Package owned creates, restores and removes the objects that belong to installed operators, and keeps the receipts
// that say what was approved for each. The controllers of the install side share one Keeper.
package owned

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/membership"
)

const (
	fieldManager = "operon"
	// OLMConfigName is that of the one OLMConfig that counts.
	OLMConfigName = "cluster"
)

// Keeper looks after the objects of installed operators.
type Keeper struct {
	Cache cache.Cache
	// Direct acts with the manager's own rights, and reads past the cache.
	Direct   client.Client
	Config   *rest.Config
	Receipts *Receipts

	bundles Bundles
	// fetches holds a *fetch for each bundle that is on its way.
	fetches sync.Map
	events  events.EventRecorder
	watches watches
	ledger  ledger
}

// New returns the Keeper of a manager that runs in a namespace.
func New(ctx context.Context, mgr manager.Manager, namespace string, bundles Bundles) (*Keeper, error) {
	config := rest.CopyConfig(mgr.GetConfig())
	config.WarningHandlerWithContext = warningHandler{}
	direct, err := client.New(config, client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), FieldOwner: fieldManager})
	if err != nil {
		return nil, err
	}
	k := &Keeper{Cache: mgr.GetCache(), Direct: direct, Config: config, bundles: bundles, events: mgr.GetEventRecorder("operon-manager")}
	k.Receipts = &Receipts{cache: k.Cache, direct: direct, namespace: namespace}
	return k, k.startWatches(ctx)
}

// ClientFor returns the uncached client with which to install into a group: that of its service account, if it has one.
func (k *Keeper) ClientFor(group membership.Group) (client.Client, error) {
	if !group.IsServiceAccountSpecified() {
		return k.Direct, nil
	}
	return k.As(group.Namespace, group.Spec.ServiceAccountName)
}

// As returns an uncached client with the rights of a service account.
func (k *Keeper) As(namespace, account string) (client.Client, error) {
	config := rest.CopyConfig(k.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: "system:serviceaccount:" + namespace + ":" + account}
	return client.New(config, client.Options{Scheme: k.Direct.Scheme(), Mapper: k.Direct.RESTMapper(), FieldOwner: fieldManager})
}

// Event records an event about an object.
func (k *Keeper) Event(object runtime.Object, warning bool, reason, message string) {
	kind := corev1.EventTypeNormal
	if warning {
		kind = corev1.EventTypeWarning
	}
	const noteLimit = 1024
	k.events.Eventf(object, nil, kind, reason, "Reconcile", "%s", Shorten(message, noteLimit))
}

// Shorten cuts a message to at most limit bytes.
func Shorten(message string, limit int) string {
	if len(message) <= limit {
		return message
	}
	return strings.ToValidUTF8(message[:limit-3], "") + "..."
}

// ControllerOptions are those of a controller whose failures heal soon after their cause goes.
func ControllerOptions(workers int) controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: workers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](20*time.Millisecond, 15*time.Second),
	}
}

type warningsKey struct{}

// CollectWarnings returns a context whose requests note the API server's warnings, and a function that gives them.
func CollectWarnings(ctx context.Context) (context.Context, func() []string) {
	var mu sync.Mutex
	var warnings []string
	note := func(warning string) {
		mu.Lock()
		defer mu.Unlock()
		warnings = append(warnings, warning)
	}
	return context.WithValue(ctx, warningsKey{}, note), func() []string { return warnings }
}

type warningHandler struct{}

func (warningHandler) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if note, collecting := ctx.Value(warningsKey{}).(func(string)); collecting {
		note(text)
	}
}

// Parallel calls work for each index below n, several at a time, and returns the error of the lowest that fails.
func Parallel(n int, work func(int) error) error {
	const atOnce = 8
	errs := make([]error, n)
	workqueue.ParallelizeUntil(context.Background(), atOnce, n, func(i int) { errs[i] = work(i) })
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

func wrap(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), err)
}

// ScopedAccount returns the service account that bounds a group's installs, or nil if it names none.
func (k *Keeper) ScopedAccount(ctx context.Context, group membership.Group) (*corev1.ObjectReference, error) {
	if !group.IsServiceAccountSpecified() {
		return nil, nil
	}
	ref := NewRef(install.ServiceAccountKind, group.Namespace, group.Spec.ServiceAccountName)
	account := ref.Metadata()
	if err := k.Direct.Get(ctx, ref.Key(), account); err != nil {
		return nil, err
	}
	return &corev1.ObjectReference{APIVersion: ref.APIVersion, Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, UID: account.UID}, nil
}
