package owned

import (
	"context"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/install"
)

// CSVs are those of one namespace, copies aside. They come straight from the cache, and must not be changed.
type CSVs []v1alpha1.ClusterServiceVersion

// CSVsIn returns the CSVs of a namespace.
func (k *Keeper) CSVsIn(ctx context.Context, namespace string) (CSVs, error) {
	var list v1alpha1.ClusterServiceVersionList
	err := k.Cache.List(ctx, &list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	return list.Items, err
}

// Named returns the CSV of that name, or nil.
func (all CSVs) Named(name string) *v1alpha1.ClusterServiceVersion {
	for i := range all {
		if all[i].Name == name {
			return &all[i]
		}
	}
	return nil
}

// Predecessors returns the names of the CSVs that self takes the place of if it replaces the given one, nearest first.
func (all CSVs) Predecessors(self, replaces string) []string {
	var names []string
	for csv := all.Named(replaces); csv != nil && csv.Name != self && !slices.Contains(names, csv.Name); csv = all.Named(csv.Spec.Replaces) {
		names = append(names, csv.Name)
	}
	return names
}

// Successors returns the CSVs that take the place of the named one, directly or not.
func (all CSVs) Successors(name string) []*v1alpha1.ClusterServiceVersion {
	var successors []*v1alpha1.ClusterServiceVersion
	for i := range all {
		if csv := &all[i]; slices.Contains(all.Predecessors(csv.Name, csv.Spec.Replaces), name) {
			successors = append(successors, csv)
		}
	}
	return successors
}

// Subscription returns the one that a CSV of a package was installed for, or nil. It must not be changed.
func (k *Keeper) Subscription(ctx context.Context, csv types.NamespacedName, pkg string) (*v1alpha1.Subscription, error) {
	var list v1alpha1.SubscriptionList
	if err := k.Cache.List(ctx, &list, client.InNamespace(csv.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	// Of several for one package, the oldest is the one in force.
	slices.SortFunc(list.Items, func(a, b v1alpha1.Subscription) int {
		if order := a.CreationTimestamp.Compare(b.CreationTimestamp.Time); order != 0 {
			return order
		}
		return strings.Compare(a.Name, b.Name)
	})
	for _, matches := range []func(v1alpha1.Subscription) bool{
		func(s v1alpha1.Subscription) bool {
			return s.Status.InstalledCSV == csv.Name || s.Status.CurrentCSV == csv.Name
		},
		func(s v1alpha1.Subscription) bool { return s.Spec != nil && pkg != "" && s.Spec.Package == pkg },
	} {
		if i := slices.IndexFunc(list.Items, matches); i >= 0 {
			return &list.Items[i], nil
		}
	}
	return nil, nil
}

// ConfigOf returns a Subscription's changes to its operator's Deployments.
func ConfigOf(subscription *v1alpha1.Subscription) install.Config {
	if subscription == nil || subscription.Spec == nil || subscription.Spec.Config == nil {
		return install.Config{}
	}
	c := subscription.Spec.Config.DeepCopy()
	return install.Config{
		NodeSelector: c.NodeSelector, Tolerations: c.Tolerations, Resources: c.Resources, EnvFrom: c.EnvFrom, Env: c.Env,
		Volumes: c.Volumes, VolumeMounts: c.VolumeMounts, Affinity: c.Affinity, Annotations: c.Annotations,
	}
}

// UnfinishedPlan returns the plan that is still installing what a receipt records, or nil.
func (k *Keeper) UnfinishedPlan(ctx context.Context, receipt *Receipt) (*v1alpha1.InstallPlan, error) {
	if receipt == nil {
		return nil, nil
	}
	plan := &v1alpha1.InstallPlan{}
	err := k.Cache.Get(ctx, types.NamespacedName{Namespace: receipt.Namespace, Name: receipt.Plan}, plan, client.UnsafeDisableDeepCopy)
	if err != nil || plan.Status.Phase == v1alpha1.InstallPlanPhaseComplete {
		return nil, client.IgnoreNotFound(err)
	}
	return plan, nil
}
