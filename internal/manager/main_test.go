package manager_test

import (
	"strings"
	"testing"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/manager/managertest"
)

func TestMain(m *testing.M) { managertest.Main(m) }

// tenant is a namespace with what these tests keep asking of it.
type tenant struct{ *managertest.Namespace }

func newTenant(t *testing.T) tenant {
	t.Parallel()
	return tenant{managertest.Shared(t).Namespace(t)}
}

func (n tenant) bundle(pkg, version string, options ...bundletest.Option) *bundle.Bundle {
	return bundletest.New(n.T, pkg, version, options...)
}

// chain returns versions of a package that replace one another in turn.
func (n tenant) chain(pkg string, versions ...string) []*bundle.Bundle {
	bundles := []*bundle.Bundle{n.bundle(pkg, versions[0])}
	for i, version := range versions[1:] {
		bundles = append(bundles, n.bundle(pkg, version, bundletest.Replaces(versions[i])))
	}
	return bundles
}

func (n tenant) group() string { return n.Name + ".example" }

// runs waits until a Subscription has settled on a CSV that has succeeded.
func (n tenant) runs(subscription, csv string) *v1alpha1.Subscription {
	n.T.Helper()
	n.AwaitCSV(csv, v1alpha1.CSVPhaseSucceeded)
	return managertest.Await(n.Namespace, subscription, func(sub *v1alpha1.Subscription) bool {
		s := sub.Status
		return s.State == v1alpha1.SubscriptionStateAtLatest && s.InstalledCSV == csv && s.CurrentCSV == csv &&
			s.GetCondition(v1alpha1.SubscriptionInstallPlanPending).Status != corev1.ConditionTrue
	})
}

// reports waits until a Subscription's condition is true, with a reason and message that hold each text.
func (n tenant) reports(subscription string, kind v1alpha1.SubscriptionConditionType, texts ...string) *v1alpha1.Subscription {
	n.T.Helper()
	return managertest.Await(n.Namespace, subscription, func(sub *v1alpha1.Subscription) bool {
		c := sub.Status.GetCondition(kind)
		return c.Status == corev1.ConditionTrue && holdsAll(c.Reason+" "+c.Message, texts...)
	})
}

// healthy waits until the only condition is the one that says that all is well.
func (n tenant) healthy(subscription string) {
	n.T.Helper()
	managertest.Await(n.Namespace, subscription, func(sub *v1alpha1.Subscription) bool {
		c := sub.Status.Conditions
		return len(c) == 1 && c[0].Type == v1alpha1.SubscriptionCatalogSourcesUnhealthy && c[0].Status == corev1.ConditionFalse && c[0].Reason == v1alpha1.AllCatalogSourcesHealthy
	})
}

func (n tenant) edit(subscription string, edits ...func(*v1alpha1.Subscription)) {
	n.T.Helper()
	managertest.Edit(n.Namespace, subscription, func(sub *v1alpha1.Subscription) {
		for _, edit := range edits {
			edit(sub)
		}
	})
}

func (n tenant) plans() []v1alpha1.InstallPlan {
	var list v1alpha1.InstallPlanList
	n.Must(n.Client.List(n.T.Context(), &list, client.InNamespace(n.Name)))
	return list.Items
}

func from(namespace, name string) func(*v1alpha1.Subscription) {
	return func(sub *v1alpha1.Subscription) {
		sub.Spec.CatalogSourceNamespace, sub.Spec.CatalogSource = namespace, name
	}
}

func startingAt(csv string) func(*v1alpha1.Subscription) {
	return func(sub *v1alpha1.Subscription) { sub.Spec.StartingCSV = csv }
}

func onChannel(channel string) func(*v1alpha1.Subscription) {
	return func(sub *v1alpha1.Subscription) { sub.Spec.Channel = channel }
}

func holdsAll(text string, parts ...string) bool {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return false
		}
	}
	return true
}
