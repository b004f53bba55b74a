package main

import (
	"context"
	"reflect"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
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

type sweeper struct{ client.Client }

func (s *sweeper) sweep() {
	s.DeleteAllOf(ctx, &corev1.Secret{}) // deletecollection secrets
}

type step struct {
	object client.Object
	act    func(client.Object)
}

var byName = map[string]client.Object{"a": &corev1.LimitRange{}, "b": &corev1.ResourceQuota{}}

type reporter interface{ report() }

type (
	podReporter  struct{ client.Client }
	nodeReporter struct{ client.Client }
)

func (p *podReporter) report() {
	p.Status().Update(ctx, &corev1.Pod{}) // update pods/status
}

func (n *nodeReporter) report() {
	n.Status().Update(ctx, &corev1.Node{}) // update nodes/status
}

func report(r reporter) { r.report() }

func (r *reconciler) helpers() {
	report(&podReporter{r.Client})
	report(&nodeReporter{r.Client})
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

	var pair [2]client.Object
	pair[0] = &corev1.Endpoints{}
	copied := make([]client.Object, 2)
	copy(copied, pair[:])
	copied = append(copied, &corev1.Pod{})
	for _, object := range copied {
		r.Create(ctx, object) // create endpoints and pods
	}
	for object := range slices.Values([]client.Object{&corev1.Secret{}}) {
		r.Create(ctx, object) // unknown
	}
	var out client.Object
	func(into *client.Object) { *into = &corev1.Event{} }(&out)
	defer r.Delete(ctx, out) // delete events
	go r.Create(ctx, out)    // create events
	for _, build := range map[string]func() client.Object{"job": job{}.build} {
		r.Update(ctx, build()) // update jobs (batch)
	}
	retry.OnError(retry.DefaultRetry, nil, func() error {
		return r.Update(ctx, out) // update events
	})
	var shared sync.Map
	shared.Store("", &sweeper{r.Client})
	found, _ := shared.Load("")
	found.(interface{ sweep() }).sweep()
	pool := sync.Pool{New: func() any {
		return r.Delete(ctx, &corev1.Node{}) // delete nodes
	}}
	pool.Get()

	queue := make(chan client.Object, 1)
	queue <- &corev1.PodTemplate{}
	r.Create(ctx, <-queue) // create podtemplates
}
