package main

import (
	"context"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func read(c client.Reader, object client.Object) { c.Get(ctx, key, object) }

func remove(c client.Client, objects ...client.Object) {
	for _, object := range objects {
		func() { c.Delete(ctx, object) }()
	}
}

func fetch[T any, P interface {
	*T
	client.Object
}](c client.Reader) P {
	object := P(new(T))
	read(c, object) // get statefulsets (apps)
	return object
}

func labelled(object client.Object) client.Object { return object }

func blank(like client.Object) client.Object {
	return reflect.New(reflect.TypeOf(like).Elem()).Interface().(client.Object)
}

type part interface{ build() client.Object }

type (
	job     struct{}
	cronJob struct{}
	unused  struct{}
)

func (job) build() client.Object      { return &batchv1.Job{} }
func (*cronJob) build() client.Object { return &batchv1.CronJob{} }
func (unused) build() client.Object   { return &corev1.Node{} }

var _ part = unused{}

type creator interface {
	Create(context.Context, client.Object, ...client.CreateOption) error
}

// counting wraps a client.
type counting struct{ client.Client }

func (c counting) Update(ctx context.Context, object client.Object, options ...client.UpdateOption) error {
	return c.Client.Update(ctx, object, options...)
}

type step struct {
	object client.Object
	act    func(client.Object)
}

var byName = map[string]client.Object{"a": &corev1.LimitRange{}, "b": &corev1.ResourceQuota{}}

func (r *reconciler) helpers() {
	read(r.Client, &corev1.ConfigMap{})      // list and watch configmaps
	read(r.live, &corev1.Secret{})           // get secrets
	remove(r, &corev1.Pod{}, &batchv1.Job{}) // delete pods; delete jobs (batch)
	fetch[appsv1.StatefulSet](r.live)
	r.Create(ctx, labelled(&corev1.Pod{}))                                  // create pods
	r.Delete(ctx, labelled(&corev1.Service{}))                              // delete services
	r.Update(ctx, blank(&appsv1.DaemonSet{}))                               // update daemonsets (apps)
	r.Update(ctx, labelled(&corev1.Pod{}).DeepCopyObject().(client.Object)) // update pods

	for _, p := range slices.Delete(append([]part{job{}}, &cronJob{}), 0, 0) {
		r.Create(ctx, p.build()) // create cronjobs and jobs (batch)
	}
	for _, object := range byName {
		r.Delete(ctx, object) // delete limitranges and resourcequotas
	}
	var narrow creator = r.Client
	narrow.Create(ctx, &corev1.Secret{}) // create secrets
	bound := r.Client.Delete
	bound(ctx, &corev1.Secret{}) // delete secrets

	var wrapped client.Client = counting{r.Client}
	wrapped.Update(ctx, &corev1.Node{})   // update nodes
	wrapped.Get(ctx, key, &corev1.Node{}) // list and watch nodes

	s := step{object: &appsv1.ReplicaSet{}, act: func(object client.Object) {
		r.Delete(ctx, object)
	}}
	s.act(s.object) // delete replicasets (apps)

	queue := make(chan client.Object, 1)
	queue <- &corev1.PodTemplate{}
	r.Create(ctx, <-queue) // create podtemplates
}
