package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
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
	// Remedy is empty where Why says it already, or nothing needs doing.
	Remedy string `json:"remedy,omitempty"`
}

func (h Health) explain() string { return strings.TrimSuffix(h.Why+"; "+h.Remedy, "; ") }

// Health judges an operator by its Subscription, plan and CSVs.
func (o Operator) Health() Health {
	if why := o.condition(subscription.Paused); why != "" {
		return Health{State: Paused, Why: why}
	}
	if health := o.planHealth(); health.State != "" {
		return health
	}
	csv := o.CSV()
	switch {
	case o.awaitsApproval():
		why := cmp.Or(o.Subscription.Status.CurrentCSV, o.Plan.Name) + " waits for approval"
		if csv != nil && csv.Status.Phase == v1alpha1.CSVPhaseFailed {
			return Health{Stuck, describeCSV(csv), why + "; review it with '" + o.command("upgrade") + "'"}
		}
		return Health{NeedsApproval, why, "review it with '" + o.command("upgrade") + "'"}
	case csv != nil && csv.Status.Phase == v1alpha1.CSVPhaseFailed:
		return Health{Stuck, describeCSV(csv), o.wayBack()}
	case csv != nil && csv.Status.Phase != v1alpha1.CSVPhaseSucceeded:
		return Health{State: Installing, Why: describeCSV(csv)}
	}
	if why := o.condition(v1alpha1.SubscriptionInstallPlanPending, v1alpha1.SubscriptionBundleUnpacking); why != "" {
		return Health{State: Installing, Why: why}
	}
	notice := o.condition(subscription.InstalledCSVMissing, subscription.UpgradeBlocked, v1alpha1.SubscriptionCatalogSourcesUnhealthy, v1alpha1.SubscriptionDeprecated)
	switch {
	case csv == nil:
		return Health{State: Installing, Why: cmp.Or(notice, "the manager has not planned the install yet")}
	case len(o.CSVs) > 1:
		return Health{State: Installing, Why: o.CSVs[1].Name + " is being removed"}
	}
	return Health{State: Running, Why: notice}
}

// planHealth is zero unless the next version cannot be chosen, fetched or applied.
func (o Operator) planHealth() Health {
	if why := o.condition(v1alpha1.SubscriptionResolutionFailed, v1alpha1.SubscriptionInstallPlanFailed); why != "" {
		return Health{State: Stuck, Why: why}
	}
	if why := o.condition(v1alpha1.SubscriptionBundleUnpackFailed); why != "" {
		return Health{Stuck, why, "push that image, or name a pull secret in the CatalogSource's spec.secrets"}
	}
	if o.Plan != nil && o.Plan.Status.Phase == v1alpha1.InstallPlanPhaseInstalling {
		// A plan that only waits for another is about to go on.
		if c := o.Plan.Status.GetCondition(v1alpha1.InstallPlanInstalled); c.Status == corev1.ConditionFalse && !strings.HasPrefix(c.Message, "waiting for") {
			return Health{State: Stuck, Why: c.Message}
		}
	}
	return Health{}
}

func (o Operator) awaitsApproval() bool {
	return o.Plan != nil && o.Plan.Status.Phase == v1alpha1.InstallPlanPhaseRequiresApproval && !o.Plan.Spec.Approved
}

// wayBack is the remedy for a version that does not run, if an earlier one did.
func (o Operator) wayBack() string {
	if previous := o.previousVersion(); previous != "" {
		return "mend the cause, or return to " + previous + " with '" + o.command("rollback") + "'"
	}
	return ""
}

// previousVersion returns the lower version that ran before this one, or "".
func (o Operator) previousVersion() string {
	if csv := o.CSV(); csv != nil && o.Subscription != nil {
		if previous, err := semver.Parse(csv.Annotations[install.PreviousVersionAnnotation]); err == nil && previous.LT(csv.Spec.Version.Version) {
			return previous.String()
		}
	}
	return ""
}

func (o Operator) command(verb string) string { return commandLine(verb, o.Package, "-n", o.Namespace) }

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
