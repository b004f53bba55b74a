package helm

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"strings"
	"time"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	release "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"operon.dev/operon/internal/operator"
)

// The conditions.
const (
	initialized    = "Initialized"
	deployed       = "Deployed"
	ready          = "Ready"
	releaseFailed  = "ReleaseFailed"
	irreconcilable = "Irreconcilable"
)

// pollInterval is how often workloads are looked at until they are ready, if nothing watches them.
const pollInterval = 5 * time.Second

// failure is an error and the condition that shows it.
type failure struct {
	condition, reason string
	cause             error
}

func (f failure) Error() string { return f.cause.Error() }

func (j *job) set(condition string, holds bool, reason, message string) {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	j.pass.SetCondition(operator.Condition{Type: condition, Status: status, Reason: reason, Message: message})
}

func (j *job) initialize() { j.set(initialized, true, "", "") }

// announce says what a pass is waiting for.
func (j *job) announce(ctx context.Context, message string) {
	j.set(ready, false, "Progressing", message)
	if err := j.pass.WriteStatus(ctx); err != nil {
		log.FromContext(ctx).V(1).Info("The status will be written after the hook", "cause", err)
	}
}

// fail shows an error, and returns it fit to be logged.
func (j *job) fail(err error) error {
	f, _ := errors.AsType[failure](err)
	f.cause = errors.New(j.secrets.hide(err.Error()))
	if j.pass.Held && j.fault != nil {
		j.report()
		return f.cause
	}
	if before, _ := j.pass.Condition(f.condition); before.Message != f.Error() {
		j.pass.Eventf(corev1.EventTypeWarning, f.reason, "%s", f.Error())
	}
	j.fault = &f
	j.report()
	return f.cause
}

// report sets the conditions that follow from memory.
func (j *job) report() {
	j.pass.SetObserved()
	for _, condition := range []string{releaseFailed, irreconcilable} {
		if j.fault == nil || j.fault.condition != condition {
			j.pass.RemoveCondition(condition)
		}
	}
	if f := j.fault; f != nil {
		j.set(f.condition, true, f.reason, f.Error())
		j.set(ready, false, f.reason, f.Error())
		return
	}
	var waiting []string
	for _, s := range j.objects {
		if s.unready != "" {
			waiting = append(waiting, fmt.Sprintf("%s %s: %s", s.kind.Kind, s.name, s.unready))
		}
	}
	if waiting == nil {
		j.set(ready, true, "WorkloadsReady", "All workloads are ready.")
		return
	}
	j.set(ready, false, "WorkloadsNotReady", strings.Join(waiting, "\n"))
	if !j.watch.WatchesDependents() {
		j.pass.RequeueAfter = pollInterval
	}
}

func (j *job) setDeployed(r *release.Release) {
	reason := "UpgradeSuccessful"
	if r.Version == 1 {
		reason = "InstallSuccessful"
	}
	_, _ = j.hookObjects(r, release.HookPreInstall, release.HookPostInstall, release.HookPreUpgrade, release.HookPostUpgrade) // For their Secrets.
	// Only the pass that rendered a revision knows the Secrets that it looked up, so what that has written stays.
	revision, _, _ := unstructured.NestedInt64(j.pass.Resource.Object, "status", "deployedRelease", "revision")
	if before, _ := j.pass.Condition(deployed); before.Status != metav1.ConditionTrue || revision != int64(r.Version) || j.rendered && j.deployedInputs == j.inputs {
		j.pass.SetStatus("deployedRelease", map[string]any{"name": j.name, "revision": int64(r.Version), "manifest": j.secrets.manifest(r.Manifest)})
		j.set(deployed, true, reason, j.secrets.hide(r.Info.Notes))
	}
	j.reported = j.statusDigest()
}

// statusDigest sums up the part of the status that only a record can restore.
func (j *job) statusDigest() uint64 {
	hash := fnv.New64a()
	condition, _ := j.pass.Condition(deployed)
	shown, _ := j.pass.Status()["deployedRelease"].(map[string]any)
	fmt.Fprint(hash, shown["name"], shown["manifest"], condition.Status)
	return hash.Sum64()
}

func (j *job) setUninstalled(message string) {
	j.pass.RemoveCondition(releaseFailed)
	j.pass.RemoveCondition(irreconcilable)
	j.set(deployed, false, "UninstallSuccessful", message)
	j.set(ready, false, "UninstallSuccessful", message)
	if message == "" {
		j.pass.SetStatus("deployedRelease", nil)
	}
}

// unready says why a workload, or a custom resource that has conditions, is not ready. It is empty if it is.
func unready(o *unstructured.Unstructured) string {
	kind := o.GroupVersionKind()
	if kind.Group != "apps" && kind.GroupKind() != jobKind && kind.GroupKind() != podKind && scheme.Scheme.Recognizes(kind) {
		return ""
	}
	wanted, scaled, _ := unstructured.NestedInt64(o.Object, "spec", "replicas")
	if running, _, _ := unstructured.NestedInt64(o.Object, "status", "replicas"); kind.Group == "apps" && scaled && wanted+running == 0 {
		return ""
	}
	result, err := kstatus.Compute(o)
	if err != nil || result.Status == kstatus.CurrentStatus {
		return ""
	}
	return result.Message
}
