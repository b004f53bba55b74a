// An operator that makes one request of each form, each on a resource or verb
// of its own, when the ConfigMap "start" appears. It has no markers.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

var namespace = os.Getenv("POD_NAMESPACE")

func main() {
	ctrl.SetLogger(klog.Background())
	mgr := made(ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Cache:          cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
		Metrics:        server.Options{BindAddress: os.Args[1], SecureServing: true, FilterProvider: filters.WithAuthenticationAndAuthorization},
		LeaderElection: true, LeaderElectionID: "everycall", LeaderElectionNamespace: namespace, RetryPeriod: new(time.Second),
	}))
	must(ctrl.NewControllerManagedBy(mgr).
		For(&corev1.ConfigMap{}).
		Owns(&batchv1.Job{}).
		Watches(&batchv1.CronJob{}, &handler.EnqueueRequestForObject{}).
		Complete(&reconciler{Client: mgr.GetClient(), mgr: mgr}))
	must(mgr.Start(ctrl.SetupSignalHandler()))
}

type reconciler struct {
	client.Client
	mgr  ctrl.Manager
	done bool
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	if request.Name != "start" || r.done {
		return ctrl.Result{}, nil
	}
	r.done = true
	owner := fetch[corev1.ConfigMap](ctx, r, "start")
	r.read(ctx)
	r.write(ctx, owner)
	r.useSubresources(ctx)
	r.useClientGo(ctx)
	r.grant(ctx)
	// A repeat is a patch.
	old, current := r.mgr.GetEventRecorderFor("everycall"), r.mgr.GetEventRecorder("everycall")
	for range 2 {
		old.Event(owner, corev1.EventTypeNormal, "Old", "done")
		current.Eventf(owner, nil, corev1.EventTypeNormal, "Current", "Test", "done")
	}
	fmt.Println("made every call")
	return ctrl.Result{}, nil
}

func (r *reconciler) read(ctx context.Context) {
	must(r.List(ctx, &networkingv1.IngressList{}))
	fetch[corev1.ServiceAccount](ctx, r.mgr.GetAPIReader(), "operator")
	budgets := &unstructured.UnstructuredList{}
	budgets.SetGroupVersionKind(policyv1.SchemeGroupVersion.WithKind("PodDisruptionBudgetList"))
	must(r.List(ctx, budgets, client.InNamespace(namespace)))
}

func (r *reconciler) write(ctx context.Context, owner *corev1.ConfigMap) {
	// The second round adopts what the first one made.
	secret := &corev1.Secret{ObjectMeta: named("adopted")}
	for round := range 2 {
		made(controllerutil.CreateOrUpdate(ctx, r, secret, func() error {
			if round == 0 {
				return nil
			}
			return ctrl.SetControllerReference(owner, secret, r.Scheme())
		}))
		awaitCached(ctx, r, secret)
	}
	quota := &corev1.ResourceQuota{ObjectMeta: named("patched")}
	for round := range 2 {
		made(controllerutil.CreateOrPatch(ctx, r, quota, func() error {
			quota.Labels = map[string]string{"round": fmt.Sprint(round)}
			quota.Status.Used = corev1.ResourceList{"example.com/rounds": *resource.NewQuantity(int64(round), resource.DecimalSI)}
			return nil
		}))
		awaitCached(ctx, r, quota)
	}
	must(r.Apply(ctx, corev1apply.LimitRange("applied", namespace), client.FieldOwner("everycall")))
	for _, object := range []client.Object{&corev1.LimitRange{ObjectMeta: named("applied")}, &corev1.ResourceQuota{ObjectMeta: named("patched")}} {
		must(r.Delete(ctx, object))
	}
	must(r.DeleteAllOf(ctx, &corev1.PodTemplate{}, client.InNamespace(namespace)))
}

func (r *reconciler) useSubresources(ctx context.Context) {
	labels := map[string]string{"app": "scaled"}
	deployment := &appsv1.Deployment{ObjectMeta: named("scaled"), Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(0)), Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "none", Image: "localhost/none"}}},
		},
	}}
	must(r.Create(ctx, deployment))
	must(r.SubResource("scale").Update(ctx, deployment, client.WithSubResourceBody(&autoscalingv1.Scale{ObjectMeta: named("scaled")})))
	must(r.Status().Patch(ctx, deployment, client.MergeFrom(deployment)))
	must(r.SubResource("token").Create(ctx, &corev1.ServiceAccount{ObjectMeta: named("operator")}, &authenticationv1.TokenRequest{}))
}

func (r *reconciler) useClientGo(ctx context.Context) {
	set := kubernetes.NewForConfigOrDie(r.mgr.GetConfig())
	made(set.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{}))
	made(set.AppsV1().Deployments(namespace).GetScale(ctx, "scaled", metav1.GetOptions{}))
	must(set.CoreV1().RESTClient().Get().Resource("namespaces").Name(namespace).Do(ctx).Error())
	anything := dynamic.NewForConfigOrDie(r.mgr.GetConfig())
	made(anything.Resource(appsv1.SchemeGroupVersion.WithResource("daemonsets")).Namespace(namespace).List(ctx, metav1.ListOptions{}))
}

func (r *reconciler) grant(ctx context.Context) {
	role := &rbacv1.Role{ObjectMeta: named(namespace + "-reader"), Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"services"}, Verbs: []string{"get"}},
	}}
	must(r.Create(ctx, role))
	must(r.Create(ctx, &rbacv1.RoleBinding{ObjectMeta: named("reader"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: role.Name}}))
	must(r.Create(ctx, &rbacv1.RoleBinding{ObjectMeta: named("viewer"), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"}}))
}

func fetch[T any, P interface {
	*T
	client.Object
}](ctx context.Context, reader client.Reader, name string) P {
	object := P(new(T))
	must(reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object))
	return object
}

func awaitCached(ctx context.Context, reader client.Reader, object client.Object) {
	for reader.Get(ctx, client.ObjectKeyFromObject(object), object) != nil {
		time.Sleep(10 * time.Millisecond)
	}
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name, Namespace: namespace} }

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func made[T any](value T, err error) T {
	must(err)
	return value
}
