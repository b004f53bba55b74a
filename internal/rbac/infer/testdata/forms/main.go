// Each line's comment says what it needs. A helper's needs stand at its caller.
package main

import (
	"context"
	"flag"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/tools/record"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"operon.dev/operon/internal/rbac/infer/testdata/forms/api"
)

var (
	ctx = context.Background()
	key client.ObjectKey
)

type reconciler struct {
	client.Client
	live   client.Reader
	old    record.EventRecorder
	events events.EventRecorder
}

func main() {
	elect := flag.Bool("leader-elect", false, "")
	options := ctrl.Options{LeaderElection: *elect}                             // create events; create, get and update leases (coordination.k8s.io)
	options.Metrics.FilterProvider = filters.WithAuthenticationAndAuthorization // create tokenreviews (authentication.k8s.io); create subjectaccessreviews (authorization.k8s.io)
	mgr, _ := ctrl.NewManager(ctrl.GetConfigOrDie(), options)
	r := &reconciler{mgr.GetClient(), mgr.GetAPIReader(), mgr.GetEventRecorderFor(""), mgr.GetEventRecorder("")}
	ctrl.NewControllerManagedBy(mgr).
		For(&api.Proxy{}).                                                                                                    // list and watch proxies (example.com)
		Owns(&appsv1.Deployment{}, builder.OnlyMetadata).                                                                     // list and watch deployments (apps)
		Watches(&corev1.Endpoints{}, nil).                                                                                    // list and watch endpoints
		WatchesRawSource(source.Kind(mgr.GetCache(), &corev1.Node{}, &handler.TypedEnqueueRequestForObject[*corev1.Node]{})). // list and watch nodes
		Complete(r)
	ctrl.NewWebhookManagedBy(mgr, &api.Octopus{}).WithDefaulter(defaulter{r}).Complete()
	mgr.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, "", nil) // list and watch pods
	mgr.GetCache().Get(ctx, key, &corev1.Service{})               // list and watch services
	uncached, _ := client.New(mgr.GetConfig(), client.Options{})
	client.NewNamespacedClient(uncached, "a").List(ctx, &corev1.SecretList{}) // list secrets
	clientGo(mgr.GetConfig())
	unknowns(mgr)
}

type defaulter struct{ reader client.Reader }

func (d defaulter) Default(ctx context.Context, _ *api.Octopus) error {
	return d.reader.Get(ctx, key, &corev1.Namespace{}) // list and watch namespaces
}

func (r *reconciler) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	var proxy api.Proxy
	r.Get(ctx, key, &proxy)                                           // list and watch proxies (example.com)
	r.live.Get(ctx, key, &corev1.Secret{})                            // get secrets
	r.List(ctx, &api.OctopusList{})                                   // list and watch octopodes (example.com)
	r.Patch(ctx, proxy.DeepCopy(), client.MergeFrom(&proxy))          // patch proxies (example.com)
	r.Patch(ctx, &corev1.Service{}, client.Apply)                     // create and patch services
	r.Apply(ctx, corev1apply.ConfigMap("a", "b").WithData(nil))       // create and patch configmaps
	r.DeleteAllOf(ctx, &corev1.Pod{})                                 // deletecollection pods
	r.Status().Update(ctx, &proxy)                                    // update proxies/status (example.com)
	r.SubResource("scale").Update(ctx, &appsv1.Deployment{})          // update deployments/scale (apps)
	r.SubResource("token").Create(ctx, &corev1.ServiceAccount{}, nil) // create serviceaccounts/token
	r.old.Event(&proxy, "", "", "")                                   // create and patch events
	r.events.Eventf(&proxy, nil, "", "", "", "")                      // create and patch events (events.k8s.io)

	ctrl.CreateOrUpdate(ctx, r, &corev1.Secret{}, nil)                 // create, list, update and watch secrets
	controllerutil.CreateOrPatch(ctx, r.Client, &proxy, func() error { // create, list, patch and watch proxies (example.com); patch proxies/status (example.com)
		proxy.Status.Ready = true
		return nil
	})
	pod := &corev1.Pod{}
	controllerutil.CreateOrPatch(ctx, r.Client, pod, func() error { // create, list, patch and watch pods
		pod.Spec.Hostname = pod.Status.PodIP
		return nil
	})
	controllerutil.CreateOrPatch(ctx, r.Client, pod, func() error { // create, list, patch and watch pods; patch pods/status
		*pod = corev1.Pod{}
		return nil
	})
	controllerutil.CreateOrPatch(ctx, r.Client, pod, func() error { // create, list, patch and watch pods; patch pods/status
		new(corev1.Pod).DeepCopyInto(pod)
		return nil
	})
	r.owners(&proxy)
	r.helpers()
	r.unstructured(&proxy)
	r.roles(&proxy)
	r.language(&proxy)
	return ctrl.Result{}, nil
}

// Forget is never called.
func (r *reconciler) Forget() { r.Delete(ctx, &corev1.Namespace{}) }

func (r *reconciler) owners(proxy *api.Proxy) {
	fresh := &appsv1.Deployment{}
	ctrl.SetControllerReference(proxy, fresh, nil) // update proxies/finalizers (example.com)
	r.Create(ctx, fresh)                           // create deployments (apps)
	r.Update(ctx, &appsv1.Deployment{})            // update deployments (apps)

	adopted := &corev1.Service{}
	controllerutil.SetOwnerReference(proxy, adopted, nil)
	r.Update(ctx, adopted) // delete and update services

	secret, pod := &corev1.Secret{}, &corev1.Pod{}
	ctrl.CreateOrUpdate(ctx, r.Client, secret, func() error { // create, list, update and watch secrets
		if !secret.CreationTimestamp.IsZero() {
			return nil
		}
		return controllerutil.SetOwnerReference(proxy, secret, nil)
	})
	ctrl.CreateOrUpdate(ctx, r.Client, pod, func() error { // create, delete, list, update and watch pods
		if secret.GetUID() == "" || pod.GetUID() != "" {
			return controllerutil.SetOwnerReference(proxy, pod, nil)
		}
		return nil
	})
	if node := (&corev1.Node{}); proxy.Status.Ready {
		controllerutil.SetOwnerReference(proxy, node, nil)
	} else {
		r.Update(ctx, node) // update nodes
	}

	controllerutil.SetControllerReference(proxy, fresh, nil, controllerutil.WithBlockOwnerDeletion(false))
	controllerutil.SetOwnerReference(adopted, fresh, nil, controllerutil.WithBlockOwnerDeletion(true)) // update services/finalizers
	metav1.NewControllerRef(proxy, api.GroupVersion.WithKind("Proxy"))                                 // update proxies/finalizers (example.com)
	blocks := true
	fresh.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "batch/v1", Kind: "Job", BlockOwnerDeletion: &blocks}, // update jobs/finalizers (batch)
		{APIVersion: "v1", Kind: "Node", BlockOwnerDeletion: new(false)},
	}
}
