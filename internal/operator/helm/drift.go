package helm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	release "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"operon.dev/operon/internal/operator"
)

// More than maxRepairs in repairWindow is a fight with another controller, from which the operator backs off.
const (
	maxRepairs   = 30
	repairWindow = 10 * time.Second
)

var secretKind = corev1.SchemeGroupVersion.WithKind("Secret")

// memory is what is kept of a release between passes: enough to tell, with no request, that nothing needs doing.
type memory struct {
	// These are of the deployed revision, which is 0 if none is known.
	revision       int
	deployedInputs string
	record         state
	objects        []state
	// reported is a digest of what the status says of that revision.
	reported uint64

	// fault is why the last try failed.
	fault        *failure
	repairFailed bool
	repairs      int
	repairsSince time.Time

	// These are of an uninstall that takes several passes.
	hooksDone []release.HookEvent
	left      []string
}

// state is an object as it was when it was last known to be right.
type state struct {
	kind                             schema.GroupVersionKind
	namespace, name, resourceVersion string
	uid                              types.UID
	digest                           uint64
	unready                          string
}

func stateOf(live *unstructured.Unstructured, mapping *meta.RESTMapping) state {
	return state{mapping.GroupVersionKind, live.GetNamespace(), live.GetName(), live.GetResourceVersion(), live.GetUID(), operator.Digest(live), unready(live)}
}

func (m *memory) settled(inputs string) bool {
	return m.revision > 0 && m.deployedInputs == inputs && m.fault == nil
}

func (m *memory) made(uid types.UID) bool {
	return slices.ContainsFunc(m.objects, func(s state) bool { return s.uid == uid })
}

func (m *memory) forget() { m.revision, m.objects = 0, nil }

func (j *job) remember(r *record, states []state) {
	j.revision, j.deployedInputs, j.objects, j.verified = r.revision(), r.inputs(), states, true
	j.record = state{kind: secretKind, namespace: r.Namespace, name: r.Name, resourceVersion: r.ResourceVersion}
}

// watchKind is best effort: an object that cannot be watched is read on each pass.
func (j *job) watchKind(ctx context.Context, mapping *meta.RESTMapping, namespace string) {
	if err := j.pass.Loop.WatchDependents(ctx, mapping, namespace); err != nil {
		log.FromContext(ctx).V(1).Info("Drift is found only at each period", "cause", err)
	}
}

func (j *job) watchRecords(ctx context.Context) {
	if mapping, err := j.mapping(secretKind); err == nil {
		j.watchKind(ctx, mapping, j.namespace)
	}
}

// unchanged reports whether the watch shows an object as it was, and takes note of how ready it is.
func (j *job) unchanged(s *state) bool {
	seen, upTo := j.pass.Loop.Dependent(s.kind, s.namespace, s.name)
	if upTo == "" {
		return false
	}
	// The event of the operator's own write is on its way, and will bring another pass.
	if order, err := resourceversion.CompareResourceVersion(upTo, s.resourceVersion); err == nil && order < 0 {
		return true
	}
	if seen == nil || seen.ResourceVersion != s.resourceVersion && seen.Digest != s.digest {
		return false
	}
	s.unready = seen.Summary
	return true
}

// upToDate reports, with no request, whether the objects, the record and the status are as they were left.
func (j *job) upToDate() bool {
	same := j.revision > 0 && j.unchanged(&j.record) && j.reported == j.statusDigest()
	for i := range j.objects {
		same = j.unchanged(&j.objects[i]) && same
	}
	return same
}

// maintain repairs the objects of the deployed revision that have changed, and puts that revision in the status.
func (j *job) maintain(ctx context.Context, r *record) error {
	decoded, err := r.decode()
	if err == nil && !j.verified {
		err = j.repair(ctx, r)
	}
	if decoded != nil {
		j.setDeployed(decoded)
	}
	if j.repairFailed = err != nil; err != nil {
		return failure{irreconcilable, "ReconcileError", err}
	}
	return nil
}

func (j *job) repair(ctx context.Context, r *record) error {
	wanted, err := j.objectsOf(r)
	if err != nil {
		return err
	}
	if time.Since(j.repairsSince) > repairWindow {
		j.repairs, j.repairsSince = 0, time.Now()
	}
	j.watchRecords(ctx)
	var states []state
	var repaired []string
	var faults []error
	for _, o := range wanted {
		i := slices.IndexFunc(j.objects, func(s state) bool { return identity{s.kind.GroupKind(), s.namespace, s.name} == o.identity() })
		if i >= 0 && j.revision == r.revision() && j.unchanged(&j.objects[i]) {
			states = append(states, j.objects[i])
			continue
		}
		if j.repairs >= maxRepairs {
			return fmt.Errorf("something else keeps changing %s; have the chart leave out the field that they disagree on", o)
		}
		j.watchKind(ctx, o.mapping, o.GetNamespace())
		live, changed, err := j.put(ctx, nil, o, write{})
		if err != nil {
			faults = append(faults, err)
			// It is remembered as nothing that can be seen, and so is tried again.
			states = append(states, state{kind: o.GroupVersionKind(), namespace: o.GetNamespace(), name: o.GetName(), unready: "cannot be repaired"})
			continue
		}
		if states = append(states, stateOf(live, o.mapping)); changed {
			repaired = append(repaired, o.String())
		}
	}
	if repaired != nil {
		j.repairs++
		j.pass.Eventf(corev1.EventTypeNormal, "DriftRepaired", "Restored %s", strings.Join(repaired, ", "))
	}
	j.remember(r, states)
	return errors.Join(faults...)
}
