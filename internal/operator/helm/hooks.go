package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	release "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	helmproject "operon.dev/operon/internal/project/helm"
)

const defaultHookTimeout = 5 * time.Minute

var (
	jobKind = schema.GroupKind{Group: "batch", Kind: "Job"}
	podKind = schema.GroupKind{Kind: "Pod"}
)

// hooksFor returns an event's hooks in Helm's order.
func hooksFor(r *release.Release, event release.HookEvent) []*release.Hook {
	hooks := slices.DeleteFunc(slices.Clone(r.Hooks), func(h *release.Hook) bool { return !slices.Contains(h.Events, event) })
	slices.SortStableFunc(hooks, func(a, b *release.Hook) int {
		return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(a.Name, b.Name))
	})
	return hooks
}

func (j *job) hookObjects(r *release.Release, events ...release.HookEvent) (all []*object, err error) {
	for _, event := range events {
		for _, hook := range hooksFor(r, event) {
			objects, err := j.parse(hook.Manifest)
			if err != nil {
				return nil, fmt.Errorf("hook %s: %w", hook.Path, err)
			}
			all = append(all, objects...)
		}
	}
	return all, nil
}

// runHooks runs an event's hooks one by one, and then deletes those whose policy says so.
func (j *job) runHooks(ctx context.Context, r *release.Release, event release.HookEvent) error {
	var finished []*object
	var failure error
	for _, hook := range hooksFor(r, event) {
		objects, err := j.parse(hook.Manifest)
		hook.LastRun = release.HookExecution{StartedAt: time.Now(), Phase: release.HookPhaseSucceeded}
		for _, o := range objects {
			if err == nil {
				err = j.runHook(ctx, o, event)
			}
		}
		policy := release.HookSucceeded
		if hook.LastRun.CompletedAt = time.Now(); err != nil {
			hook.LastRun.Phase, policy, failure = release.HookPhaseFailed, release.HookFailed, fmt.Errorf("%s hook %s: %w", event, hook.Path, err)
		}
		if slices.Contains(hook.DeletePolicies, policy) {
			finished = append(finished, objects...)
		}
		if failure != nil {
			break
		}
	}
	for _, o := range slices.Backward(finished) {
		if o.mapping != nil {
			_, err := j.deleteHook(ctx, o)
			failure = cmp.Or(failure, err)
		}
	}
	return failure
}

func (j *job) runHook(ctx context.Context, o *object, event release.HookEvent) error {
	if err := j.locate(o); err != nil {
		return err
	}
	if err := j.mayWrite(ctx, o); err != nil {
		return err
	}
	objects, waitingFor := j.client(o.mapping, o.GetNamespace()), "the last run to be deleted"
	ctx, cancel := context.WithTimeout(ctx, j.options.HookTimeout)
	defer cancel()
	// Helm fails if a hook without before-hook-creation is still there, but then nothing could be tried twice.
	err := poll(ctx, func(ctx context.Context) (bool, error) {
		if o.GetName() == "" {
			return true, nil
		}
		there, err := j.deleteHook(ctx, o)
		return !there, err
	})
	var live *unstructured.Unstructured
	if err == nil {
		live, err = objects.Create(ctx, o.Unstructured, metav1.CreateOptions{FieldManager: fieldManager})
	}
	if apierrors.IsAlreadyExists(err) && holdsData(o) {
		return nil
	}
	if err == nil && (o.kind() == jobKind || o.kind() == podKind) {
		o.SetName(live.GetName())
		j.announce(ctx, fmt.Sprintf("The %s hook %s is running.", event, o))
		waitingFor = "it to finish"
		err = poll(ctx, func(ctx context.Context) (bool, error) {
			if live, err = objects.Get(ctx, o.GetName(), metav1.GetOptions{}); err != nil {
				// A Job may delete itself once it is done.
				return true, client.IgnoreNotFound(err)
			}
			return hookFinished(live)
		})
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("gave up after %s of waiting for %s", j.options.HookTimeout, waitingFor)
	}
	return failed("run", o, err)
}

func poll(ctx context.Context, done wait.ConditionWithContextFunc) error {
	return wait.Backoff{Duration: 20 * time.Millisecond, Factor: 1.5, Steps: 20, Cap: time.Second}.DelayFunc().Until(ctx, true, true, done)
}

func holdsData(o *object) bool {
	return o.kind() == helmproject.CRDKind || o.kind() == helmproject.NamespaceKind
}

// deleteHook deletes what an earlier run of a hook made, and reports whether that was there.
func (j *job) deleteHook(ctx context.Context, o *object) (there bool, err error) {
	if holdsData(o) || o.GetName() == "" {
		return false, nil
	}
	objects := j.client(o.mapping, o.GetNamespace())
	live, err := objects.Get(ctx, o.GetName(), metav1.GetOptions{})
	if err != nil {
		return false, client.IgnoreNotFound(err)
	}
	// Helm's own commands leave no mark on a hook but that it is one.
	byHelm := j.atHome(o.GetNamespace()) && len(live.GetOwnerReferences()) == 0 && live.GetLabels()[ChartLabel] == "" && live.GetAnnotations()[release.HookAnnotation] != ""
	if err := j.claim(live); err != nil && (!byHelm || !j.annotated(adoptAnnotation)) {
		return true, err
	}
	return true, client.IgnoreNotFound(objects.Delete(ctx, o.GetName(), metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: new(live.GetUID())}, PropagationPolicy: new(metav1.DeletePropagationBackground),
	}))
}

func hookFinished(live *unstructured.Unstructured) (bool, error) {
	if phase, _, _ := unstructured.NestedString(live.Object, "status", "phase"); phase == "Failed" {
		return true, errors.New("it has failed; its log says why")
	} else if phase == "Succeeded" {
		return true, nil
	}
	conditions, _, _ := unstructured.NestedSlice(live.Object, "status", "conditions")
	for _, condition := range conditions {
		switch c, _ := condition.(map[string]any); {
		case c["status"] != "True":
		case c["type"] == "Complete":
			return true, nil
		case c["type"] == "Failed":
			return true, fmt.Errorf("it has failed: %v: %v", c["reason"], c["message"])
		}
	}
	return false, nil
}
