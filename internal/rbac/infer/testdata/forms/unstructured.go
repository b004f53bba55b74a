package main

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/rbac/infer/testdata/forms/api"
)

var (
	route   = schema.GroupVersionKind{Group: "route.openshift.io", Version: "v1", Kind: "Route"}
	several = []schema.GroupVersionKind{{Version: "v1", Kind: "Pod"}, {Group: "batch", Version: "v1", Kind: "Job"}}
)

func of(gvk schema.GroupVersionKind) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(gvk)
	return object
}

func label(object *unstructured.Unstructured, apiVersion, kind string) {
	object.SetAPIVersion(apiVersion)
	object.SetKind(kind)
}

func (r *reconciler) unstructured(proxy *api.Proxy) {
	r.Get(ctx, key, of(route))                                          // get routes (route.openshift.io)
	r.Delete(ctx, of(appsv1.SchemeGroupVersion.WithKind("Deployment"))) // delete deployments (apps)
	r.Create(ctx, of(api.GroupVersion.WithKind("Octopus")))             // create octopodes (example.com)
	for _, gvk := range several {
		r.Update(ctx, of(gvk)) // update pods; update jobs (batch)
	}
	var first, second unstructured.Unstructured
	label(&first, "v1", "Secret")
	label(&second, fmt.Sprintf("%s/%s", "policy", "v1"), "PodDisruptionBudget")
	r.Create(ctx, &first)                                                                                                      // create secrets
	r.Delete(ctx, &second)                                                                                                     // delete poddisruptionbudgets (policy)
	r.Create(ctx, &unstructured.Unstructured{Object: map[string]any{"apiVersion": "networking.k8s.io/v1", "kind": "Ingress"}}) // create ingresses (networking.k8s.io)

	listKind := route
	listKind.Kind += "List"
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(listKind)
	r.List(ctx, list) // list routes (route.openshift.io)
	for _, item := range list.Items {
		r.Delete(ctx, &item) // delete routes (route.openshift.io)
	}

	content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&corev1.Service{})
	r.Apply(ctx, client.ApplyConfigurationFromUnstructured(&unstructured.Unstructured{Object: content})) // create and patch services
	partial := &metav1.PartialObjectMetadata{}
	partial.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Node"))
	r.Get(ctx, key, partial) // list and watch nodes
	made, _ := r.Scheme().New(corev1.SchemeGroupVersion.WithKind("Namespace"))
	r.Create(ctx, made.(client.Object)) // create namespaces

	r.Get(ctx, key, of(schema.GroupVersionKind{Group: proxy.Spec.Group, Kind: "Route"})) // unknown
	kind := "Pod"
	if proxy.Spec.Kind != "" {
		kind = proxy.Spec.Kind
	}
	r.Get(ctx, key, of(corev1.SchemeGroupVersion.WithKind(kind))) // get pods; unknown
	for _, name := range []struct{ group, kind string }{{"apps", "Deployment"}, {"batch", "Job"}} {
		r.Delete(ctx, of(schema.GroupVersionKind{Group: name.group, Kind: name.kind})) // unknown
	}
}

func unknowns(mgr ctrl.Manager) {
	c := mgr.GetClient()
	// +operon:rbac:covered
	c.Update(ctx, ctx.Value("object").(client.Object))
	var decoded unstructured.Unstructured
	json.Unmarshal(nil, &decoded)
	c.Create(ctx, &decoded)                                     // unknown
	c.Delete(ctx, ctx.Value("object").(client.Object))          // unknown
	c.SubResource(os.Getenv("PART")).Update(ctx, &corev1.Pod{}) // unknown
	c.Delete(ctx, of(corev1.SchemeGroupVersion.WithKind("*")))  // unknown
	polling.NewStatusPoller(c, nil, polling.Options{})          // unknown
}
