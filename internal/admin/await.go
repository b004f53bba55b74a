package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manager/catalogsource"
	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/progress"
)

// A Subscription's conditions do not say which spec they speak of, so a failure counts once it has outlasted
// the time that the manager needs to notice a change.
const (
	operonGrace = time.Second
	olmGrace    = 45 * time.Second
)

// ErrStuck marks an install that the manager has refused or cannot go on with.
var ErrStuck = errors.New("stuck")

// Goal is a version that an operator is to reach.
type Goal struct {
	Namespace, Package, CSV string
	Flavor                  Flavor
	// Approve approves the plan that holds CSV.
	Approve bool
	// AllowFieldLoss lets that plan drop fields which stored resources have set.
	AllowFieldLoss bool
}

// Await waits until the goal's CSV has succeeded and runs alone. It fails as soon as there is a cause to name.
func Await(ctx context.Context, cluster *kube.Cluster, goal Goal, step *progress.Step) (operator Operator, err error) {
	grace := operonGrace
	if goal.Flavor == OLM {
		grace = olmGrace
	}
	var last Health
	var since time.Time
	kinds := append(kube.RolloutKinds(), &v1alpha1.SubscriptionList{}, &v1alpha1.ClusterServiceVersionList{})
	err = cluster.Until(ctx, goal.Namespace, kinds, func(ctx context.Context) (string, error) {
		if operator, err = FindOperator(ctx, cluster, goal.Namespace, goal.Package); err != nil {
			return "", err
		}
		if err := goal.unblock(ctx, cluster, operator.Plan); err != nil {
			return "", err
		}
		health := operator.Health()
		if health != last {
			last, since = health, time.Now()
		}
		waitingFor := goal.CSV + " (" + cmp.Or(health.Why, "no plan yet") + ")"
		if csv := operator.CSV(); csv != nil && csv.Name == goal.CSV {
			workload, err := Workload(ctx, cluster, csv)
			if err := cmp.Or(err, workload.Problem); err != nil {
				return "", err
			}
			if csv.Status.Phase == v1alpha1.CSVPhaseSucceeded && len(operator.CSVs) == 1 && operator.recorded() {
				waitingFor = ""
			}
			if waitingFor == "" || csv.Status.Phase == v1alpha1.CSVPhaseInstalling {
				waitingFor = cmp.Or(workload.WaitingFor, waitingFor)
			}
		}
		if waitingFor != "" && (health.State == Stuck || health.State == Paused) && time.Since(since) > grace {
			return "", fmt.Errorf("%s is %w: %s", goal.CSV, ErrStuck, health.Why)
		}
		step.Statusf("waiting for %s", waitingFor)
		return waitingFor, nil
	})
	return operator, err
}

// recorded tells whether the Subscription, which scripts read next, has caught up with the CSV.
func (o Operator) recorded() bool {
	return o.Subscription == nil || o.Subscription.Status.InstalledCSV == o.CSV().Name
}

func (g Goal) unblock(ctx context.Context, cluster *kube.Cluster, plan *v1alpha1.InstallPlan) error {
	if plan == nil || !slices.Contains(plan.Spec.ClusterServiceVersionNames, g.CSV) {
		return nil
	}
	if g.AllowFieldLoss && !install.IsSet(plan, install.AllowFieldLossAnnotation) {
		patch := fmt.Sprintf(`{"metadata":{"annotations":{%q:"true"}}}`, install.AllowFieldLossAnnotation)
		if err := cluster.Patch(ctx, plan, client.RawPatch(types.MergePatchType, []byte(patch))); err != nil {
			return err
		}
	}
	if g.Approve && !plan.Spec.Approved {
		return cluster.Patch(ctx, plan, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"approved":true}}`)))
	}
	return nil
}

// AwaitCatalog waits until a CatalogSource can be installed from.
func AwaitCatalog(ctx context.Context, cluster *kube.Cluster, key client.ObjectKey) error {
	var failingSince time.Time
	return cluster.Until(ctx, key.Namespace, []client.ObjectList{kube.ListOf(content.NewCatalogSource().GroupVersionKind())}, func(ctx context.Context) (string, error) {
		source, err := content.GetCatalogSource(ctx, cluster, key)
		if err != nil {
			return "", err
		}
		waitingFor := "CatalogSource " + key.String() + " to become READY"
		ready := meta.FindStatusCondition(source.Status.Conditions, catalogsource.ReadyCondition)
		switch state := source.Status.GRPCConnectionState; {
		case ready == nil: // OLM writes no such condition.
			if state != nil && state.LastObservedState == catalogsource.Ready {
				return "", nil
			}
		case ready.ObservedGeneration != source.Generation:
		case ready.Status == metav1.ConditionTrue:
			return "", nil
		case ready.Status == metav1.ConditionFalse:
			if failingSince.IsZero() {
				failingSince = time.Now()
			} else if time.Since(failingSince) > operonGrace {
				return "", fmt.Errorf("the manager cannot read CatalogSource %s: %s", key, ready.Message)
			}
		}
		return waitingFor, nil
	})
}

// awaitNone waits until no object of a kind has the labels.
func awaitNone(ctx context.Context, cluster *kube.Cluster, list client.ObjectList, namespace string, labels client.MatchingLabels, what string) error {
	kind := list.DeepCopyObject().(client.ObjectList)
	return cluster.Until(ctx, namespace, []client.ObjectList{kind}, func(ctx context.Context) (string, error) {
		if err := cluster.List(ctx, list, client.InNamespace(namespace), labels, client.Limit(1)); err != nil || meta.LenList(list) == 0 {
			return "", kube.IgnoreAbsent(err)
		}
		return what, nil
	})
}
