package helm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	helmproject "operon.dev/operon/internal/project/helm"
)

// fieldManager is Helm's, so that its own commands meet no conflict on these objects.
const fieldManager = "helm"

// definitionPatience is how long a new CRD may take to be served.
const definitionPatience = 30 * time.Second

// write says how objects are written.
type write struct {
	// fresh expects that they do not exist, which saves asking.
	fresh bool
	// force replaces them, and does not patch.
	force  bool
	dryRun []string
}

// apply makes the cluster have the wanted objects, in order. Earlier are those of the manifest that it had.
func (j *job) apply(ctx context.Context, earlier, wanted []*object, how write) (states []state, err error) {
	for _, o := range wanted {
		if err := j.awaitKind(ctx, o, wanted); err != nil {
			return nil, err
		}
		j.watchKind(ctx, o.mapping, o.GetNamespace())
		live, _, err := j.put(ctx, find(earlier, o.identity()), o, how)
		if err != nil {
			return nil, err
		}
		states = append(states, stateOf(live, o.mapping))
	}
	return states, nil
}

// awaitKind locates an object, whose kind one of its siblings may only just have defined.
func (j *job) awaitKind(ctx context.Context, o *object, siblings []*object) (err error) {
	_ = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, definitionPatience, true, func(context.Context) (bool, error) {
		err = j.locate(o)
		return !meta.IsNoMatchError(err) || !defines(siblings, o.kind()), nil
	})
	return err
}

// put writes one object, and returns it as it then is.
func (j *job) put(ctx context.Context, before, o *object, how write) (live *unstructured.Unstructured, changed bool, err error) {
	client := j.client(o.mapping, o.GetNamespace())
	create := func() (*unstructured.Unstructured, error) {
		if err := j.mayWriteNow(ctx, o, how); err != nil {
			return nil, err
		}
		return client.Create(ctx, o.Unstructured, metav1.CreateOptions{FieldManager: fieldManager, DryRun: how.dryRun})
	}
	if how.fresh {
		if live, err = create(); !apierrors.IsAlreadyExists(err) {
			return live, true, failed("create", o, err)
		}
	}
	live, err = client.Get(ctx, o.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		live, err = create()
		return live, true, failed("create", o, err)
	} else if err != nil {
		return nil, false, failed("read", o, err)
	}
	if err := j.claim(live); err != nil {
		return nil, false, refused{err}
	}
	patchType, patch, err := patchFor(before, o, live)
	if err != nil || patch == nil {
		return live, false, failed("compare", o, err)
	}
	if err := j.mayWriteNow(ctx, o, how); err != nil {
		return nil, false, err
	}
	version := live.GetResourceVersion()
	if how.force {
		whole := o.DeepCopy()
		whole.SetResourceVersion(version)
		live, err = client.Update(ctx, whole, metav1.UpdateOptions{FieldManager: fieldManager, DryRun: how.dryRun})
	} else {
		live, err = client.Patch(ctx, o.GetName(), patchType, patch, metav1.PatchOptions{FieldManager: fieldManager, DryRun: how.dryRun})
	}
	return live, err == nil && live.GetResourceVersion() != version, failed("update", o, err)
}

func (j *job) mayWriteNow(ctx context.Context, o *object, how write) error {
	if how.dryRun != nil {
		return nil
	}
	return j.mayWrite(ctx, o)
}

// refused is an object's being another's.
type refused struct{ error }

func failed(verb string, o fmt.Stringer, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", verb, o, err)
}

// rehearse finds, with nothing changed, what is sure to stop an upgrade. Other faults may be gone when an object's turn comes.
func (j *job) rehearse(ctx context.Context, earlier, wanted []*object, how write) error {
	how.dryRun = []string{metav1.DryRunAll}
	definesKinds := slices.ContainsFunc(wanted, func(o *object) bool { return o.kind() == helmproject.CRDKind })
	for _, o := range wanted {
		before := find(earlier, o.identity())
		if o.mapping == nil || before != nil && sameContent(before.Object, o.Object) {
			continue
		}
		_, _, err := j.put(ctx, before, o, how)
		if errors.As(err, &refused{}) || !definesKinds && (apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)) {
			return err
		}
	}
	return nil
}

// prune removes the objects of an earlier manifest that are no longer wanted.
func (j *job) prune(ctx context.Context, earlier, wanted []*object) error {
	var left []string
	for _, o := range slices.Backward(earlier) {
		if find(wanted, o.identity()) == nil {
			outcome, err := j.remove(ctx, o)
			if err != nil {
				return err
			}
			left = append(left, outcome.kept...)
		}
	}
	j.reportKept(left)
	return nil
}

func (j *job) reportKept(names []string) {
	const perEvent = 12
	for some := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(names))), perEvent) {
		j.pass.Eventf(corev1.EventTypeNormal, "ObjectsKept", "Not deleted, as they may hold data: %s", strings.Join(some, ", "))
	}
}
