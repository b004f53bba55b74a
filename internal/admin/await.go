package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	// knownGrace is for a failure that was there before the change, and which the change may cure.
	knownGrace = 10 * time.Second
)

// olmLag is how long OLM may go on saying that it installs, or cannot resolve, a CSV which has succeeded.
const olmLag = 30 * time.Second

// ErrStuck marks an install that the manager has refused or cannot go on with.
var ErrStuck = errors.New("stuck")

// Goal is a version that an operator is to reach.
type Goal struct {
	Namespace, Package, CSV string
	Flavor                  Flavor
	// Approved are the CSVs, on the way and the goal's own, that the user has agreed to. A plan that holds only such is approved.
	Approved []string
	// AllowFieldLoss lets those plans drop fields which stored resources have set.
	AllowFieldLoss bool

	// known is how the operator was doing before the change.
	known Health
}

// Await waits until the goal's CSV has succeeded and runs alone. It fails as soon as there is a cause to name.
func Await(ctx context.Context, cluster *kube.Cluster, goal Goal, step *progress.Step) (operator Operator, err error) {
	var last Health
	var since, reached time.Time
	kinds := append(kube.RolloutKinds(), &v1alpha1.SubscriptionList{}, &v1alpha1.ClusterServiceVersionList{})
	err = cluster.Until(ctx, goal.Namespace, kinds, func(ctx context.Context) (string, error) {
		operators, err := Operators(ctx, cluster, goal.Namespace)
		if err != nil {
			return "", err
		}
		if operator, err = pick(operators, goal.Namespace, goal.Package); err != nil {
			return "", err
		}
		if err := goal.unblock(ctx, cluster, operator.Plan); err != nil {
			return "", err
		}
		waitingFor, health, err := goal.look(ctx, cluster, operator)
		// A dependency has no Subscription of its own at first, and only its CSV tells why it fails.
		for _, other := range operators {
			if csv := other.CSV(); waitingFor != "" && err == nil && other.Package != goal.Package && csv != nil && slices.Contains(goal.Approved, csv.Name) {
				var workload kube.Rollout
				workload, err = Workload(ctx, cluster, csv)
				err = cmp.Or(err, workload.Problem)
			}
		}
		if health != last {
			last, since = health, time.Now()
		}
		if err == nil && waitingFor != "" && (health.State == Stuck || health.State == Paused) && time.Since(since) > goal.grace(health) {
			err = fmt.Errorf("%s is %w: %s", goal.CSV, ErrStuck, health.explain())
		}
		if err == nil && goal.Flavor == OLM && (waitingFor == "" || !reached.IsZero()) {
			reached, waitingFor = cmp.Or(reached, time.Now()), ""
			if (health.State == Installing || health.State == Stuck) && time.Since(reached) < olmLag {
				waitingFor = "OLM to bring the Subscription's status up to date"
			}
		}
		if step != nil && waitingFor != "" {
			step.Statusf("waiting for %s", waitingFor)
		}
		return waitingFor, err
	})
	return operator, err
}

func (g Goal) grace(health Health) time.Duration {
	switch {
	case g.Flavor == OLM:
		return olmGrace
	case health.Why == g.known.Why:
		return knownGrace
	}
	return operonGrace
}

// look returns what the operator still lacks of the goal.
func (g Goal) look(ctx context.Context, cluster *kube.Cluster, operator Operator) (waitingFor string, health Health, err error) {
	health = operator.Health()
	waitingFor = g.CSV + " (" + cmp.Or(health.Why, "no plan yet") + ")"
	csv := operator.CSV()
	if csv == nil {
		return waitingFor, health, nil
	}
	if csv.Name != g.CSV {
		if health.State == Stuck && operator.planHealth().State == "" {
			health.State = Installing // The version that has failed is the one being replaced.
		}
		return waitingFor, health, nil
	}
	workload, err := Workload(ctx, cluster, csv)
	if err != nil {
		return "", health, err
	}
	if problem := workload.Problem; problem != nil {
		if remedy := operator.wayBack(); remedy != "" {
			problem = fmt.Errorf("%w\nTo go on, %s", problem, remedy)
		}
		return "", health, problem
	}
	if csv.Status.Phase == v1alpha1.CSVPhaseSucceeded && len(operator.CSVs) == 1 && operator.recorded() {
		waitingFor = ""
	}
	if waitingFor == "" || csv.Status.Phase == v1alpha1.CSVPhaseInstalling {
		waitingFor = cmp.Or(workload.WaitingFor, waitingFor)
	}
	return waitingFor, health, nil
}

// recorded tells whether the Subscription, which scripts read next, has caught up with the CSV.
func (o Operator) recorded() bool {
	return o.Subscription == nil || o.Subscription.Status.InstalledCSV == o.CSV().Name
}

// unblock lets a plan go ahead if it leads to the goal and holds nothing that the user has not seen.
func (g Goal) unblock(ctx context.Context, cluster client.Writer, plan *v1alpha1.InstallPlan) error {
	if plan == nil || plan.Status.Phase == v1alpha1.InstallPlanPhaseComplete {
		return nil
	}
	names := plan.Spec.ClusterServiceVersionNames
	unseen := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(g.Approved, name) })
	if len(unseen) == len(names) && !slices.Contains(names, g.CSV) {
		return nil
	}
	wanted := plan.DeepCopy()
	if g.AllowFieldLoss {
		metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, install.AllowFieldLossAnnotation, "true")
	}
	if len(g.Approved) > 0 && !plan.Spec.Approved {
		if len(unseen) > 0 {
			return fmt.Errorf("InstallPlan %s/%s would also install %s, so it is left unapproved; review it with '%s'",
				plan.Namespace, plan.Name, strings.Join(unseen, ", "), commandLine("upgrade", g.Package, "-n", g.Namespace))
		}
		wanted.Spec.Approved = true
	}
	if equality.Semantic.DeepEqual(plan, wanted) {
		return nil
	}
	if err := client.IgnoreNotFound(cluster.Patch(ctx, wanted, client.MergeFrom(plan))); err != nil {
		return fmt.Errorf("approve InstallPlan %s/%s: %w", plan.Namespace, plan.Name, err)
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
			if state != nil && state.LastObservedState == catalogsource.Ready && state.Address == cmp.Or(source.Spec.Address, state.Address) {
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
