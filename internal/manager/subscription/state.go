// Package subscription turns Subscriptions into InstallPlans and reports on them.
//
// The unit of work is the namespace, since its operators are resolved together. Each pass observes a State, works out
// from that alone the plans that should exist and each Subscription's status, and writes the difference.
package subscription

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/resolve"
)

// GeneratedByAnnotation on a Subscription names the plan that installed its package as a dependency.
const GeneratedByAnnotation = "olm.generated-by"

const excludeGlobalAnnotation = "olm.operatorframework.io/exclude-global-namespace-resolution"

// State is all that bears on the Subscriptions of one namespace. Nothing in it is ever changed.
type State struct {
	Namespace string
	// Subscriptions are oldest first, and Plans newest first.
	Subscriptions []v1alpha1.Subscription
	Plans         []v1alpha1.InstallPlan
	CSVs          []v1alpha1.ClusterServiceVersion
	Groups        []operatorsv1.OperatorGroup
	// Catalogs are those of the namespace and the global ones.
	Catalogs []*content.Source
}

// Observe reads a namespace.
func Observe(ctx context.Context, reader client.Reader, namespace string, catalogs []*content.Source) (State, error) {
	var subscriptions v1alpha1.SubscriptionList
	var plans v1alpha1.InstallPlanList
	var csvs v1alpha1.ClusterServiceVersionList
	var groups operatorsv1.OperatorGroupList
	for _, list := range []client.ObjectList{&subscriptions, &plans, &csvs, &groups} {
		if err := reader.List(ctx, list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
			return State{}, fmt.Errorf("read namespace %s: %w", namespace, err)
		}
	}
	s := State{
		Namespace: namespace, Groups: groups.Items, Catalogs: catalogs,
		Subscriptions: slices.DeleteFunc(subscriptions.Items, func(s v1alpha1.Subscription) bool { return s.DeletionTimestamp != nil || s.Spec == nil }),
		Plans:         slices.DeleteFunc(plans.Items, func(p v1alpha1.InstallPlan) bool { return p.DeletionTimestamp != nil }),
		CSVs:          slices.DeleteFunc(csvs.Items, func(c v1alpha1.ClusterServiceVersion) bool { return c.Labels[v1alpha1.CopiedLabelKey] != "" }),
	}
	slices.SortFunc(s.Subscriptions, func(a, b v1alpha1.Subscription) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	slices.SortFunc(s.Plans, func(a, b v1alpha1.InstallPlan) int {
		return cmp.Or(cmp.Compare(b.Spec.Generation, a.Spec.Generation), cmp.Compare(a.Name, b.Name))
	})
	slices.SortFunc(s.CSVs, func(a, b v1alpha1.ClusterServiceVersion) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(s.Groups, func(a, b operatorsv1.OperatorGroup) int { return cmp.Compare(a.Name, b.Name) })
	return s, nil
}

// Preview returns what the manager would do next if the Subscription were applied: the same resolution, not acted on.
func (s State) Preview(sub *v1alpha1.Subscription) resolve.Outcome {
	s.Subscriptions = slices.Clone(s.Subscriptions)
	i := slices.IndexFunc(s.Subscriptions, func(existing v1alpha1.Subscription) bool { return existing.Name == sub.Name })
	if i < 0 {
		i, s.Subscriptions = len(s.Subscriptions), append(s.Subscriptions, *sub)
	} else {
		existing := &s.Subscriptions[i]
		existing.Annotations, existing.Spec = sub.Annotations, sub.Spec
	}
	v := s.resolve()[i]
	if v.Err == nil && v.request.Hold != "" {
		v.Err = errors.New(v.request.Name + " cannot change because " + v.request.Hold)
	}
	return v.Outcome
}

// usable returns the catalogs that the namespace's OperatorGroup lets it resolve against.
func (s State) usable() []*content.Source {
	if !slices.ContainsFunc(s.Groups, func(g operatorsv1.OperatorGroup) bool { return g.Annotations[excludeGlobalAnnotation] == "true" }) {
		return s.Catalogs
	}
	return slices.DeleteFunc(slices.Clone(s.Catalogs), func(c *content.Source) bool { return c.Object.Namespace != s.Namespace })
}

func (s State) failsForward() bool {
	return len(s.Groups) == 1 && s.Groups[0].UpgradeStrategy() == operatorsv1.UpgradeStrategyUnsafeFailForward
}
