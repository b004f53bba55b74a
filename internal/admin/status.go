package admin

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manager/membership"
)

const (
	concurrentReads = 8
	// pendingPatience is how long a CSV may wait for its requirements before it counts as stuck.
	pendingPatience = 30 * time.Second
)

// Status is what an admin wants to know of an installed operator.
type Status struct {
	Package   string `json:"package"`
	Namespace string `json:"namespace"`
	Health
	// CSV and Version are empty before the first install.
	CSV     string `json:"csv,omitempty"`
	Version string `json:"version,omitempty"`
	// Catalog, Channel and Approval are empty without a Subscription.
	Catalog  string            `json:"catalog,omitempty"`
	Channel  string            `json:"channel,omitempty"`
	Approval v1alpha1.Approval `json:"approval,omitempty"`
	// Held is the version or range that the operator is held at, by a rollback if RolledBack.
	Held       string `json:"held,omitempty"`
	RolledBack bool   `json:"rolledBack,omitempty"`
	// Pending is the CSV that is to come next, and Previous the version that a rollback would return to.
	Pending  string `json:"pending,omitempty"`
	Previous string `json:"previous,omitempty"`
	Pods     []Pod  `json:"pods,omitempty"`

	Operator Operator `json:"-"`
}

// Pod is one of an operator's pods.
type Pod struct {
	Name      string `json:"name"`
	Ready     bool   `json:"ready"`
	Restarts  int32  `json:"restarts"`
	Simulated bool   `json:"simulated,omitempty"`
}

func podOf(pod *corev1.Pod) Pod {
	p := Pod{Name: pod.Name, Ready: kube.PodReady(pod), Simulated: kube.Simulated(pod)}
	for _, container := range pod.Status.ContainerStatuses {
		p.Restarts += container.RestartCount
	}
	return p
}

// Simulated tells whether nothing really runs in some of the operator's pods.
func (s Status) Simulated() bool {
	return slices.ContainsFunc(s.Pods, func(p Pod) bool { return p.Simulated })
}

// Status returns what the operator's own objects tell. Diagnose adds its pods.
func (o Operator) Status() Status {
	s := Status{Package: o.Package, Namespace: o.Namespace, Health: o.Health(), Previous: o.previousVersion(), Operator: o}
	if csv := o.CSV(); csv != nil {
		s.CSV, s.Version = csv.Name, csv.Spec.Version.String()
	}
	if sub := o.Subscription; sub != nil {
		s.Catalog, s.Channel, s.Approval = catalogOf(sub).String(), sub.Spec.Channel, sub.GetInstallPlanApproval()
		s.Held, s.RolledBack = sub.Annotations[install.VersionAnnotation], rolledBack(sub)
		if next := sub.Status.CurrentCSV; next != s.CSV && next != sub.Status.InstalledCSV {
			s.Pending = next
		}
	}
	return s
}

// Diagnose returns an operator's status, with the causes that lie outside its own objects. It leaves out what the user
// may not read.
func Diagnose(ctx context.Context, cluster *kube.Cluster, o Operator) (Status, error) {
	s, csv := o.Status(), o.CSV()
	if csv == nil {
		// OLM says nothing on a Subscription whose namespace has no OperatorGroup, or several.
		_, err := membership.Of(ctx, cluster, o.Namespace)
		if problem := (*membership.Problem)(nil); errors.As(err, &problem) && s.State == Installing {
			s.Health = Health{State: Stuck, Why: problem.Message}
		}
		return s, nil
	}
	workload, err := Workload(ctx, cluster, csv)
	if err != nil && !apierrors.IsForbidden(err) {
		return s, err
	}
	for i := range workload.Pods {
		s.Pods = append(s.Pods, podOf(&workload.Pods[i]))
	}
	since := csv.Status.LastTransitionTime
	switch {
	case s.State == Paused || o.planHealth().State != "":
	case workload.Problem != nil:
		if !o.awaitsApproval() {
			s.Remedy = o.wayBack()
		}
		s.State, s.Why = Stuck, workload.Problem.Error()
	case s.State == Installing && csv.Status.Phase == v1alpha1.CSVPhasePending && since != nil && time.Since(since.Time) > pendingPatience:
		s.State = Stuck
	case s.State == Installing && csv.Status.Phase == v1alpha1.CSVPhaseInstalling && workload.WaitingFor != "":
		s.Why = "waiting for " + workload.WaitingFor
	}
	return s, nil
}

// Statuses diagnoses the operators of a namespace, or of all that the user may see.
func Statuses(ctx context.Context, cluster *kube.Cluster, namespace string) ([]Status, error) {
	operators, err := visibleOperators(ctx, cluster, namespace)
	if err != nil {
		return nil, err
	}
	statuses := make([]Status, len(operators))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentReads)
	for i, operator := range operators {
		group.Go(func() (err error) {
			statuses[i], err = Diagnose(ctx, cluster, operator)
			return err
		})
	}
	return statuses, group.Wait()
}
