// Package catalogsource keeps the content store in step with the cluster's CatalogSources and reports on them.
// It runs on every replica, since each serves the package API; only the leader writes.
package catalogsource

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/manager/owned"
)

const (
	// workers is high because one that waits on a dead registry must not hold up the other catalogs.
	workers = 64
	// quickLoad is how long a load may take before the status says CONNECTING.
	quickLoad = 250 * time.Millisecond
)

// Deps are what the controller works with.
type Deps struct {
	Store *content.Store
	// Settings caches the ConfigMaps of the manager's configuration.
	Settings cache.Cache
}

type reconciler struct {
	Deps
	client  client.Client
	cache   client.Reader
	live    client.Reader
	server  discovery.ServerVersionInterface
	elected <-chan struct{}
	retries workqueue.TypedRateLimiter[reconcile.Request]
	// loads holds the function that cancels each load in progress, by the catalog's key.
	loads sync.Map
}

// Setup adds the controller to a manager.
func Setup(mgr manager.Manager, deps Deps) error {
	server, err := discovery.NewDiscoveryClientForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	r := &reconciler{
		Deps: deps, client: mgr.GetClient(), cache: mgr.GetCache(), live: mgr.GetAPIReader(), server: server, elected: mgr.Elected(),
		retries: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](250*time.Millisecond, time.Minute),
	}
	everything := func(ctx context.Context, _ client.Object) []reconcile.Request { return r.matching(ctx, "", "") }
	return builder.ControllerManagedBy(mgr).Named("catalogsource").
		For(content.NewCatalogSource(), builder.WithPredicates(predicate.Funcs{UpdateFunc: r.updated, DeleteFunc: r.deleted})).
		WatchesMetadata(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, o client.Object) []reconcile.Request {
			return r.matching(ctx, o.GetNamespace(), o.GetName())
		})).
		WatchesRawSource(source.Kind[client.Object](deps.Settings, &corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(everything))).
		WatchesRawSource(source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			go func() {
				select {
				case <-ctx.Done():
				case <-r.elected:
					for _, request := range everything(ctx, nil) {
						queue.Add(request)
					}
				}
			}()
			return nil
		})).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers, NeedLeaderElection: new(false)}).
		Complete(r)
}

// matching returns the catalogs that read a ConfigMap or, if none is named, all.
func (r *reconciler) matching(ctx context.Context, namespace, configMap string) []reconcile.Request {
	objects, _ := content.ListCatalogSources(ctx, r.cache, namespace) // The cache fails only when the manager stops.
	var requests []reconcile.Request
	for _, object := range objects {
		if configMap == "" || object.Spec.ConfigMap == configMap {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(object)})
		}
	}
	return requests
}

// updated lets through every edit but one of the status. A follower also hears when the leader has found new content.
func (r *reconciler) updated(e event.UpdateEvent) bool {
	if e.ObjectOld.GetGeneration() != e.ObjectNew.GetGeneration() || e.ObjectOld.GetUID() != e.ObjectNew.GetUID() {
		r.interrupt(e.ObjectNew)
		return true
	}
	return predicate.AnnotationChangedPredicate{}.Update(e) || !r.leading() && address(e.ObjectOld) != address(e.ObjectNew)
}

func address(object client.Object) string {
	text, _, _ := unstructured.NestedString(object.(*unstructured.Unstructured).Object, "status", "connectionState", "address")
	return text
}

func (r *reconciler) deleted(e event.DeleteEvent) bool {
	r.interrupt(e.Object)
	return true
}

func (r *reconciler) interrupt(object client.Object) {
	if cancel, ok := r.loads.Load(client.ObjectKeyFromObject(object)); ok {
		cancel.(context.CancelFunc)()
	}
}

func (r *reconciler) leading() bool {
	select {
	case <-r.elected:
		return true
	default:
		return false
	}
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	load, cancel := context.WithCancel(ctx)
	defer cancel()
	r.loads.Store(request.NamespacedName, cancel)
	defer r.loads.Delete(request.NamespacedName)

	object, err := content.GetCatalogSource(ctx, r.cache, request.NamespacedName)
	if apierrors.IsNotFound(err) {
		r.Store.Forget(request.NamespacedName)
		r.retries.Forget(request)
		forgetMetrics(request.NamespacedName)
		return reconcile.Result{}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	template, err := r.template(object)
	if err != nil {
		return reconcile.Result{}, err
	}
	if template != nil && template.image != "" && template.image != object.Spec.Image {
		return reconcile.Result{}, r.setImage(ctx, object, template.image)
	}
	if err := r.watchConfigMap(ctx, object); err != nil {
		return reconcile.Result{}, err
	}

	before := r.Store.Source(object)
	done := make(chan *content.Source, 1)
	go func() { done <- r.Store.Refresh(load, before) }()
	var after *content.Source
	var slow error
	select {
	case after = <-done:
	case <-time.After(quickLoad):
		if before.Loading() && !observed(object) {
			slow = r.report(ctx, before, template)
		}
		after = <-done
	}
	if load.Err() != nil {
		return reconcile.Result{}, nil // The edit that interrupted it is in the queue.
	}
	recordMetrics(before, after)
	if err := r.report(ctx, after, template); err != nil || slow != nil {
		return reconcile.Result{}, fmt.Errorf("write the status: %w", errors.Join(err, slow))
	}
	if after.Err != nil {
		return reconcile.Result{RequeueAfter: r.retries.When(request)}, nil
	}
	r.retries.Forget(request)
	return reconcile.Result{RequeueAfter: nextLook(object, template != nil)}, nil
}

// report writes the status if it has changed, and keeps it in the source's object.
func (r *reconciler) report(ctx context.Context, source *content.Source, template *template) error {
	status := statusOf(source, template, metav1.Now().Rfc3339Copy())
	if !r.leading() || equality.Semantic.DeepEqual(status, source.Object.Status) {
		return nil
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&status)
	if err != nil {
		return err
	}
	source.Object.Status = status
	return client.IgnoreNotFound(r.client.Status().Patch(ctx, stub(source.Object), set(source.Object, "/status", fields)))
}

func (r *reconciler) setImage(ctx context.Context, object *v1alpha1.CatalogSource, image string) error {
	if !r.leading() {
		return nil
	}
	return client.IgnoreNotFound(r.client.Patch(ctx, stub(object), set(object, "/spec/image", image)))
}

func stub(object *v1alpha1.CatalogSource) *unstructured.Unstructured {
	raw := content.NewCatalogSource()
	raw.SetNamespace(object.Namespace)
	raw.SetName(object.Name)
	return raw
}

// set replaces one field of this very object, and not of a later one with its name.
func set(object *v1alpha1.CatalogSource, path string, value any) client.Patch {
	return owned.JSONPatch([]map[string]any{
		{"op": "test", "path": "/metadata/uid", "value": object.UID},
		{"op": "add", "path": path, "value": value},
	})
}
