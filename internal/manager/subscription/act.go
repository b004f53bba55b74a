package subscription

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"operon.dev/operon/internal/manager/owned"
)

const concurrentWrites = 16

// act makes every write that it can; one that fails stops no other.
func (r *reconciler) act(ctx context.Context, p *pass, d decision) error {
	var mu sync.Mutex
	var failures []error
	var group errgroup.Group
	group.SetLimit(concurrentWrites)
	do := func(verb string, object client.Object, write func() error) {
		group.Go(func() error {
			if err := write(); !outdated(err) {
				mu.Lock()
				defer mu.Unlock()
				failures = append(failures, fmt.Errorf("%s %s: %w", verb, object.GetName(), err))
			}
			return nil
		})
	}
	for _, plan := range d.remove {
		do("delete InstallPlan", plan, func() error {
			return r.client.Delete(ctx, plan.DeepCopy(), client.Preconditions{UID: &plan.UID})
		})
	}
	for _, plan := range d.create {
		do("create InstallPlan", plan, func() error { return r.create(ctx, p, plan) })
	}
	for _, plan := range d.complete {
		do("complete InstallPlan", plan, func() error { return r.client.Status().Update(ctx, plan) })
	}
	for _, plan := range d.approve {
		plan.Spec.Approval, plan.Spec.Approved = v1alpha1.ApprovalAutomatic, true
		do("approve InstallPlan", plan, func() error { return r.client.Update(ctx, plan) })
	}
	for _, dependencies := range d.dependencies {
		do("subscribe to the dependencies of", dependencies.plan, func() error { return r.subscribe(ctx, dependencies) })
	}
	for _, sub := range d.statuses {
		do("write the status of Subscription", sub, func() error { return r.report(ctx, p, sub) })
	}
	_ = group.Wait()
	return errors.Join(failures...)
}

// outdated reports whether a write is done with: it went through, or an event is on its way that makes it moot.
func outdated(err error) bool {
	return err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) ||
		apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// create first makes sure that the cache was not behind on what the plan rests on.
func (r *reconciler) create(ctx context.Context, p *pass, plan *v1alpha1.InstallPlan) error {
	for _, v := range p.views {
		if owns(v.Subscription, plan) {
			if live, err := r.liveVersion(ctx, v1alpha1.SubscriptionKind, p.Namespace, v.Name); err != nil || live != v.ResourceVersion {
				return err
			}
		}
	}
	for _, name := range plan.Spec.ClusterServiceVersionNames {
		cached := ""
		if i := slices.IndexFunc(p.CSVs, func(csv v1alpha1.ClusterServiceVersion) bool { return csv.Name == name }); i >= 0 {
			cached = p.CSVs[i].ResourceVersion
		}
		if live, err := r.liveVersion(ctx, v1alpha1.ClusterServiceVersionKind, p.Namespace, name); err != nil || live != cached {
			return err
		}
	}
	status := plan.Status
	if err := r.client.Create(ctx, plan); err != nil {
		return err
	}
	log.FromContext(ctx).Info("Planned", "plan", plan.Name, "csvs", plan.Spec.ClusterServiceVersionNames, "approval", plan.Spec.Approval)
	plan.Status = status
	if err := r.client.Status().Update(ctx, plan); err != nil {
		return err
	}
	owned.AwaitCache(ctx, r.client, plan)
	return nil
}

// liveVersion returns an object's resource version, or "" if it does not exist or is another namespace's copy.
func (r *reconciler) liveVersion(ctx context.Context, kind, namespace, name string) (string, error) {
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind(kind))
	if err := r.live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object); err != nil || object.Labels[v1alpha1.CopiedLabelKey] != "" {
		return "", client.IgnoreNotFound(err)
	}
	return object.ResourceVersion, nil
}

func (r *reconciler) subscribe(ctx context.Context, d dependencies) error {
	for _, sub := range d.create {
		if err := r.client.Create(ctx, sub); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	plan := d.plan.DeepCopy()
	if plan.Annotations[dependenciesAnnotation] = formatSpecs(d.pending); len(d.pending) == 0 {
		delete(plan.Annotations, dependenciesAnnotation)
	}
	return r.client.Patch(ctx, plan, client.MergeFrom(d.plan))
}

func (r *reconciler) report(ctx context.Context, p *pass, sub *v1alpha1.Subscription) error {
	if err := r.client.Status().Update(ctx, sub); err != nil {
		return err
	}
	before := p.byRequest["subscription "+sub.Name].Status
	for _, kind := range []v1alpha1.SubscriptionConditionType{v1alpha1.SubscriptionResolutionFailed, v1alpha1.SubscriptionBundleUnpackFailed} {
		if c := sub.Status.GetCondition(kind); c.Status == corev1.ConditionTrue && !c.Equals(before.GetCondition(kind)) {
			r.events.Eventf(sub, nil, corev1.EventTypeWarning, string(kind), "Resolve", "%.1000s", c.Message)
			if kind == v1alpha1.SubscriptionResolutionFailed {
				// OLM's clients look for it on the namespace. Such events land in "default", so this one tells no details.
				namespace := &corev1.Namespace{Name: sub.Namespace}
				r.events.Eventf(namespace, nil, corev1.EventTypeWarning, string(kind), "Resolve", "see the status of Subscription %s", sub.Name)
			}
		}
	}
	owned.AwaitCache(ctx, r.client, sub)
	return nil
}
