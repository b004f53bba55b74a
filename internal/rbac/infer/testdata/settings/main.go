// The manager's options decide which reads go through the cache.
package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func main() {
	ctx, key := context.Background(), client.ObjectKey{}
	cache := &client.CacheOptions{Unstructured: true, DisableFor: []client.Object{&corev1.Secret{}}}
	if ctx.Err() != nil {
		cache.DisableFor = []client.Object{&corev1.ConfigMap{}}
	}
	mgr, _ := ctrl.NewManager(nil, ctrl.Options{LeaderElection: false, Client: client.Options{Cache: cache}})
	c := mgr.GetClient()
	c.Get(ctx, key, &corev1.Secret{})    // get secrets
	c.Get(ctx, key, &corev1.ConfigMap{}) // get, list and watch configmaps
	c.Get(ctx, key, &corev1.Pod{})       // list and watch pods
	node := &unstructured.Unstructured{}
	node.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Node"))
	c.Get(ctx, key, node) // list and watch nodes
}
