package up

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/progress"
	"operon.dev/operon/internal/workflow/deploy"
)

const (
	// failureLine is what controller-runtime logs when a reconcile fails.
	failureLine = "Reconciler error"

	// patience is how long to wait for a sign that an operator need never give: a log line, a status, Ready.
	patience = 5 * time.Second
	// leaseExpiry bounds the wait for the lease of a predecessor that did not release it.
	leaseExpiry = time.Minute
)

// Sample is a sample resource as the operator left it.
type Sample struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Reconciled is true if the operator has written a status for the present spec.
	Reconciled bool               `json:"reconciled"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

func (s Sample) String() string {
	text := s.Kind + " " + strings.TrimPrefix(s.Namespace+"/"+s.Name, "/")
	if !s.Reconciled {
		return text + " is applied, but has no status from the operator for its present spec so far"
	}
	if text += " is reconciled"; !s.settled() {
		text += ", but not ready"
	}
	for _, c := range s.Conditions {
		text += strings.TrimSuffix(fmt.Sprintf("\n  %s=%s  %s: %s", c.Type, c.Status, c.Reason, c.Message), ": ")
	}
	return text
}

// running reports whether a playbook or a Helm hook is at work on the sample. It says so, and so is worth any wait.
func (s Sample) running() bool {
	return slices.ContainsFunc(s.Conditions, func(c metav1.Condition) bool {
		return c.Type == "Running" && c.Status == metav1.ConditionTrue && c.Reason == "Running" ||
			c.Type == "Ready" && c.Reason == "Progressing" && strings.Contains(c.Message, " hook ")
	})
}

// failure returns why the last playbook or release failed, if the condition that is for that says it did.
func (s Sample) failure(condition string) error {
	if c := meta.FindStatusCondition(s.Conditions, condition); c != nil && c.Status == metav1.ConditionTrue && s.Reconciled && !s.running() {
		return fmt.Errorf("the operator fails to reconcile %s %s:\n  %s", s.Kind, s.Name, c.Message)
	}
	return nil
}

// namedIn tells whether a log line has the sample's kind and name as whole words.
func (s Sample) namedIn(line string) bool {
	words := strings.FieldsFunc(line, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '.' })
	return slices.Contains(words, s.Kind) && slices.Contains(words, s.Name)
}

func (s Sample) settled() bool {
	return s.Reconciled && !s.running() && !slices.ContainsFunc(s.Conditions, func(c metav1.Condition) bool {
		return c.Type == "Ready" && c.Status != metav1.ConditionTrue
	})
}

func observe(resource *unstructured.Unstructured) Sample {
	var fields struct {
		Status *struct {
			ObservedGeneration int64              `json:"observedGeneration"`
			Conditions         []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	// A status of another shape still shows that the operator has been there.
	_ = manifest.Object{Unstructured: resource}.As(&fields)
	sample := Sample{Kind: resource.GetKind(), Namespace: resource.GetNamespace(), Name: resource.GetName()}
	if status := fields.Status; status != nil {
		observed := status.ObservedGeneration
		for _, condition := range status.Conditions {
			observed = max(observed, condition.ObservedGeneration)
		}
		sample.Conditions, sample.Reconciled = status.Conditions, observed >= resource.GetGeneration() || observed == 0 && statusWasWritten(resource)
	}
	return sample
}

// statusWasWritten is false of a status that is only the CRD's default, or that came with the sample.
func statusWasWritten(resource *unstructured.Unstructured) bool {
	entries, _, _ := unstructured.NestedSlice(resource.Object, "metadata", "managedFields")
	return slices.ContainsFunc(entries, func(item any) bool {
		entry, _ := item.(map[string]any)
		_, hasStatus, _ := unstructured.NestedFieldNoCopy(entry, "fieldsV1", "f:status")
		return hasStatus && entry["manager"] != kube.FieldOwner
	})
}

// summary is what a step that has only stopped waiting may claim.
func summary(samples []Sample) string {
	reconciled := slices.DeleteFunc(slices.Clone(samples), func(s Sample) bool { return !s.Reconciled })
	return fmt.Sprintf("%d of %d reconciled", len(reconciled), len(samples))
}

// reconcileSamples applies the samples and waits until the operator has dealt with them.
// If it has only just started, an old status proves nothing, so it must first be seen at work.
func (r *run) reconcileSamples(ctx context.Context, csv *v1alpha1.ClusterServiceVersion, samples []manifest.Object, started bool, step *progress.Step) ([]Sample, error) {
	if started {
		if err := r.awaitWorking(ctx, csv, step); err != nil {
			return nil, err
		}
	}
	applied, err := r.applySamples(ctx, samples)
	if err != nil {
		return nil, err
	}
	provided := bundle.ProvidedAPIs(csv)
	samples = slices.DeleteFunc(samples, func(sample manifest.Object) bool { return !slices.Contains(provided, sample.GroupVersionKind()) })
	var kinds []client.ObjectList
	for _, sample := range samples {
		kinds = append(kinds, kube.ListOf(sample.GroupVersionKind()))
	}
	deadline := time.Now()
	if started || applied {
		time.Sleep(deploy.FirstPass)
		deadline = deadline.Add(patience)
	}

	var observed []Sample
	err = r.cluster.Until(ctx, "", kinds, func(ctx context.Context) (string, error) {
		observed = nil
		for _, sample := range samples {
			resource, err := r.live(ctx, sample)
			if resource == nil {
				return sample.String() + " to exist", err
			}
			observed = append(observed, observe(resource))
		}
		workload, err := admin.Workload(ctx, r.cluster, csv)
		if err := cmp.Or(err, workload.Problem); err != nil {
			return "", err
		}
		for _, sample := range observed {
			if err := sample.failure("Failure"); err != nil {
				return "", err
			}
		}
		i := slices.IndexFunc(observed, func(s Sample) bool { return !s.settled() })
		if i >= 0 && (time.Now().Before(deadline) || slices.ContainsFunc(observed, Sample.running)) {
			step.Statusf("waiting for %s %s", observed[i].Kind, observed[i].Name)
			return observed[i].Kind + " " + observed[i].Name + " to be reconciled", nil
		}
		// Until now a release has had the time to be tried again.
		for _, sample := range observed {
			if err := sample.failure("ReleaseFailed"); err != nil {
				return "", err
			}
		}
		return workload.WaitingFor, r.checkLog(ctx, workload.Pods, observed)
	})
	return observed, err
}

// checkLog fails if the operator logs an error for a sample that it has not reconciled, and else only shows it.
func (r *run) checkLog(ctx context.Context, pods []corev1.Pod, samples []Sample) error {
	if slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return kube.Simulated(&pod) }) {
		r.Progress.Warnf("the operator's pod is simulated, so none of its code has run")
	}
	line := deploy.LastLogLine(ctx, r.cluster, pods, failureLine)
	for _, sample := range samples {
		if !sample.Reconciled && sample.namedIn(line) {
			return fmt.Errorf("the operator fails to reconcile %s %s:\n  %s", sample.Kind, sample.Name, line)
		}
	}
	if line != "" {
		r.Progress.Warnf("the operator has logged: %s", line)
	}
	return nil
}

func (r *run) awaitWorking(ctx context.Context, csv *v1alpha1.ClusterServiceVersion, step *progress.Step) error {
	const interval = 50 * time.Millisecond
	start, unhindered := time.Now(), time.Now()
	return r.cluster.Every(ctx, interval, func(ctx context.Context) (string, error) {
		workload, err := admin.Workload(ctx, r.cluster, csv)
		if err := cmp.Or(err, workload.Problem); err != nil {
			return "", err
		}
		waitingFor := "the operator to start its controllers"
		switch {
		case workload.WaitingFor != "":
			waitingFor, unhindered = workload.WaitingFor, time.Now()
		case deploy.LastLogLine(ctx, r.cluster, workload.Pods, deploy.WorkingLine) != "":
			return "", nil
		case time.Since(start) < leaseExpiry && r.leaseHeldByPredecessor(ctx, workload.Pods):
			waitingFor, unhindered = "the previous version's lease to run out", time.Now()
		case time.Since(unhindered) > patience:
			return "", nil
		}
		step.Statusf("waiting for %s", waitingFor)
		return waitingFor, nil
	})
}

// leaseHeldByPredecessor tells whether a lease in recent use was taken before the pods existed.
func (r *run) leaseHeldByPredecessor(ctx context.Context, pods []corev1.Pod) bool {
	var leases coordinationv1.LeaseList
	if len(pods) == 0 || r.cluster.List(ctx, &leases, client.InNamespace(r.namespace)) != nil {
		return false
	}
	return slices.ContainsFunc(leases.Items, func(lease coordinationv1.Lease) bool {
		spec := lease.Spec
		return spec.AcquireTime != nil && spec.RenewTime != nil && spec.AcquireTime.Time.Before(pods[0].CreationTimestamp.Time) &&
			time.Since(spec.RenewTime.Time) < leaseExpiry
	})
}
