package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manager/subscription"
)

// State sums up an operator in a word.
type State string

// The states.
const (
	Running       State = "Running"
	Installing    State = "Installing"
	NeedsApproval State = "NeedsApproval"
	Paused        State = "Paused"
	Stuck         State = "Stuck"
)

// Health is how an operator is doing and, unless all is well, why and what to do.
type Health struct {
	State State  `json:"state"`
	Why   string `json:"why,omitempty"`
}

// Health judges an operator by its Subscription, plan and CSVs.
func (o Operator) Health() Health {
	if why := o.condition(subscription.Paused); why != "" {
		return Health{Paused, why}
	}
	if why := o.condition(v1alpha1.SubscriptionResolutionFailed, v1alpha1.SubscriptionBundleUnpackFailed, v1alpha1.SubscriptionInstallPlanFailed); why != "" {
		return Health{Stuck, why}
	}
	csv := o.CSV()
	switch {
	case csv != nil && csv.Status.Phase == v1alpha1.CSVPhaseFailed:
		return Health{Stuck, describeCSV(csv)}
	case o.Plan != nil && o.Plan.Status.Phase == v1alpha1.InstallPlanPhaseRequiresApproval && !o.Plan.Spec.Approved:
		return Health{NeedsApproval, fmt.Sprintf("%s waits for approval; review it with 'operon upgrade %s -n %s'", o.Subscription.Status.CurrentCSV, o.Package, o.Namespace)}
	case csv != nil && csv.Status.Phase != v1alpha1.CSVPhaseSucceeded:
		return Health{Installing, describeCSV(csv)}
	}
	if why := o.condition(v1alpha1.SubscriptionInstallPlanPending, v1alpha1.SubscriptionBundleUnpacking); why != "" {
		return Health{Installing, why}
	}
	notice := o.condition(subscription.InstalledCSVMissing, subscription.UpgradeBlocked, v1alpha1.SubscriptionCatalogSourcesUnhealthy, v1alpha1.SubscriptionDeprecated)
	switch {
	case csv == nil:
		return Health{Installing, cmp.Or(notice, "the manager has not planned the install yet")}
	case len(o.CSVs) > 1:
		return Health{Installing, o.CSVs[1].Name + " is being removed"}
	}
	return Health{Running, notice}
}

// condition returns the message of the first of the Subscription's conditions that holds, or "".
func (o Operator) condition(kinds ...v1alpha1.SubscriptionConditionType) string {
	if o.Subscription == nil {
		return ""
	}
	for _, kind := range kinds {
		if c := o.Subscription.Status.GetCondition(kind); c.Status == corev1.ConditionTrue {
			return cmp.Or(c.Message, string(kind)+": "+c.Reason)
		}
	}
	return ""
}

func describeCSV(csv *v1alpha1.ClusterServiceVersion) string {
	text := fmt.Sprintf("%s is %s", csv.Name, cmp.Or(csv.Status.Phase, "new"))
	if csv.Status.Message != "" {
		text += ": " + csv.Status.Message
	}
	for _, requirement := range csv.Status.RequirementStatus {
		if csv.Status.Reason == v1alpha1.CSVReasonRequirementsNotMet && requirement.Status != v1alpha1.RequirementStatusReasonPresent {
			text += fmt.Sprintf("; %s %s: %s", requirement.Kind, requirement.Name, cmp.Or(requirement.Message, string(requirement.Status)))
		}
	}
	return text
}

// Workload sums up the rollouts of a CSV's Deployments. One that still belongs to an earlier version is only awaited.
func Workload(ctx context.Context, cluster *kube.Cluster, csv *v1alpha1.ClusterServiceVersion) (kube.Rollout, error) {
	var all kube.Rollout
	for _, spec := range csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs {
		key := client.ObjectKey{Namespace: csv.Namespace, Name: spec.Name}
		var deployment appsv1.Deployment
		if _, err := cluster.Find(ctx, key, &deployment); err != nil {
			return all, err
		}
		if owner, _ := install.OwnerOf(&deployment, v1alpha1.ClusterServiceVersionKind); owner.Name != csv.Name {
			all.WaitingFor = cmp.Or(all.WaitingFor, "Deployment "+key.String()+" to be applied")
			continue
		}
		rollout, err := cluster.Rollout(ctx, key)
		if err != nil {
			return all, err
		}
		all.Pods = slices.Concat(all.Pods, rollout.Pods)
		all.WaitingFor, all.Problem = cmp.Or(all.WaitingFor, rollout.WaitingFor), cmp.Or(all.Problem, rollout.Problem)
	}
	return all, nil
}
