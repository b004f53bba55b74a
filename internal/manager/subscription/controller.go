package subscription

import (
	"context"
	"sync/atomic"
	"time"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"operon.dev/operon/internal/manager/content"
)

const workers = 8

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

type reconciler struct {
	client client.Client
	live   client.Reader
	events events.EventRecorder
	store  *content.Store
	pinner *pinner
	// queue is nil until this replica leads.
	queue atomic.Pointer[queue]
}

// Setup adds the controller to a manager.
func Setup(mgr manager.Manager, store *content.Store) error {
	r := &reconciler{client: mgr.GetClient(), live: mgr.GetAPIReader(), events: mgr.GetEventRecorder("operon-manager"), store: store}
	r.pinner = &pinner{store: store, notify: r.enqueue, pins: map[string]map[pinKey]*pin{}}
	namespace := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, o client.Object) []reconcile.Request {
		return []reconcile.Request{requestFor(o.GetNamespace())}
	})
	return builder.ControllerManagedBy(mgr).Named("subscription").
		Watches(&v1alpha1.Subscription{}, namespace).
		Watches(&v1alpha1.InstallPlan{}, namespace).
		Watches(&v1alpha1.ClusterServiceVersion{}, namespace).
		Watches(&operatorsv1.OperatorGroup{}, namespace).
		WatchesRawSource(source.Func(func(ctx context.Context, q queue) error {
			r.queue.Store(&q)
			store.OnChange(func(namespace string) { r.catalogChanged(ctx, namespace) })
			return nil
		})).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](10*time.Millisecond, lastRetry),
		}).
		Complete(r)
}

func requestFor(namespace string) reconcile.Request {
	return reconcile.Request{Name: namespace}
}

func (r *reconciler) enqueue(namespace string) { (*r.queue.Load()).Add(requestFor(namespace)) }

func (r *reconciler) catalogChanged(ctx context.Context, namespace string) {
	if namespace != r.store.GlobalNamespace() {
		r.enqueue(namespace)
		return
	}
	var all v1alpha1.SubscriptionList
	if err := r.client.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Cannot list Subscriptions")
	}
	for _, sub := range all.Items {
		r.enqueue(sub.Namespace)
	}
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	catalogs, err := r.store.Sources(ctx, request.Name)
	if err != nil {
		return reconcile.Result{}, err
	}
	state, err := Observe(ctx, r.client, request.Name, catalogs)
	if err != nil {
		return reconcile.Result{}, err
	}
	p := newPass(state, time.Now())
	recordMetrics(p, time.Since(p.now))
	// The context of a reconcile lasts as long as the controller, and so may the pulls.
	d := p.decide(r.pinner.sync(ctx, request.Name, p.wanted()))
	if err := r.act(ctx, p, d); err != nil || d.next.IsZero() {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: max(time.Until(d.next), time.Millisecond)}, nil
}
