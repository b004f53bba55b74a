package manager_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/managertest"
	"operon.dev/operon/internal/manager/subscription"
	"operon.dev/operon/internal/testenv"
)

// neverStarts makes a version whose pod is never made.
var neverStarts = bundletest.Deployment(func(spec *appsv1.DeploymentSpec) { spec.Template.Spec.PriorityClassName = "absent" })

// refused makes a version whose plan fails.
var refused = bundletest.YAML("{apiVersion: v1, kind: Service, metadata: {name: portless}, spec: {}}")

func pinned(version string) func(*v1alpha1.Subscription) {
	return managertest.Annotated(install.VersionAnnotation, version)
}

func TestSubscriptionInstalls(t *testing.T) {
	n := newTenant(t)
	red := n.bundle("red", "1.0.0")
	n.Publish(red)
	n.Subscribe("red")
	sub := n.runs("red", "red.v1.0.0")
	n.healthy("red")

	plan := n.AwaitPlan("red", "red.v1.0.0", v1alpha1.InstallPlanPhaseComplete)
	want := v1alpha1.InstallPlanSpec{ClusterServiceVersionNames: []string{"red.v1.0.0"}, Approval: v1alpha1.ApprovalAutomatic, Approved: true, Generation: 1}
	if diff := cmp.Diff(want, plan.Spec); diff != "" {
		t.Error(diff)
	}
	if got, want := plan.Status.BundleLookups[0].Path, n.PushBundle(red); got != want {
		t.Errorf("the plan names %s, want %s", got, want)
	}
	if s := sub.Status; s.Install.UID != plan.UID || s.InstallPlanGeneration != 1 || plan.OwnerReferences[0].UID != sub.UID || len(n.plans()) != 1 {
		t.Errorf("status %+v does not match the one plan %+v", s, plan.ObjectMeta)
	}
	if !slices.ContainsFunc(sub.Status.CatalogHealth, func(h v1alpha1.SubscriptionCatalogHealth) bool {
		return h.Healthy && h.CatalogSourceRef.Namespace == n.Name
	}) {
		t.Errorf("catalog health: %+v", sub.Status.CatalogHealth)
	}

	n.Delete(plan)
	n.reports("red", v1alpha1.SubscriptionInstallPlanMissing, v1alpha1.ReferencedInstallPlanNotFound)
	n.Publish(n.bundle("red", "1.1.0", bundletest.Replaces("1.0.0")))
	n.runs("red", "red.v1.1.0")
	n.healthy("red")
}

func TestUpgradeTakesEachStepAndKeepsFivePlans(t *testing.T) {
	n := newTenant(t)
	n.Publish(n.chain("red", "1.0.0", "2.0.0", "3.0.0", "4.0.0", "5.0.0", "6.0.0", "7.0.0")...)
	n.Subscribe("red", startingAt("red.v1.0.0"))
	n.runs("red", "red.v7.0.0")
	testenv.Eventually(t, func() error {
		var steps []string
		for _, plan := range n.plans() {
			steps = append(steps, fmt.Sprint(plan.Spec.Generation, " ", plan.Status.BundleLookups[0].Replaces))
		}
		slices.Sort(steps)
		if diff := cmp.Diff([]string{"3 red.v2.0.0", "4 red.v3.0.0", "5 red.v4.0.0", "6 red.v5.0.0", "7 red.v6.0.0"}, steps); diff != "" {
			return fmt.Errorf("plans: %s", diff)
		}
		return nil
	})
}

func TestAStepWaitsForThePreviousVersionButAFixDoesNot(t *testing.T) {
	n := newTenant(t)
	n.Publish(n.bundle("red", "1.0.0", neverStarts), n.bundle("red", "2.0.0", bundletest.Replaces("1.0.0")))
	n.Subscribe("red", startingAt("red.v1.0.0"))
	managertest.Await(n.Namespace, "red", func(sub *v1alpha1.Subscription) bool {
		return sub.Status.State == v1alpha1.SubscriptionStateUpgradeAvailable &&
			sub.Status.GetCondition(v1alpha1.SubscriptionInstallPlanPending).Reason == "WaitingForPreviousVersion"
	})
	n.Publish(n.bundle("red", "3.0.0", bundletest.Replaces("2.0.0"), bundletest.SkipRange("<3.0.0")))
	if csv := n.AwaitCSV("red.v3.0.0", v1alpha1.CSVPhaseSucceeded); csv.Spec.Replaces != "red.v1.0.0" {
		t.Errorf("replaces %q", csv.Spec.Replaces)
	}
}

// This is how `operon up` publishes: each catalog holds one version, which skips all before it.
func TestNoBadVersionBlocksTheNext(t *testing.T) {
	n := newTenant(t)
	publish := func(version string, options ...bundletest.Option) {
		c := n.Catalog(managertest.CatalogName)
		c.Catalog = catalog.New()
		c.Add(n.bundle("red", version, append(options, bundletest.SkipRange("<"+version))...)).Serve()
	}
	publish("0.0.1", refused)
	n.Subscribe("red")
	failed := n.AwaitPlan("red", "red.v0.0.1", v1alpha1.InstallPlanPhaseFailed)
	n.reports("red", v1alpha1.SubscriptionInstallPlanFailed, "portless")
	publish("0.0.2")
	n.runs("red", "red.v0.0.2")
	managertest.AwaitGone[v1alpha1.InstallPlan](n.Namespace, failed.Name)
	for _, version := range []string{"0.0.3", "0.0.4"} {
		publish(version, neverStarts)
		managertest.Await[v1alpha1.ClusterServiceVersion](n.Namespace, "red.v"+version, nil)
	}
	publish("0.0.5")
	n.runs("red", "red.v0.0.5")
	n.healthy("red")
}

func TestManualApproval(t *testing.T) {
	n := newTenant(t)
	n.Publish(n.bundle("red", "1.0.0"))
	n.Subscribe("red", managertest.Manual)
	first := n.AwaitPlan("red", "red.v1.0.0", v1alpha1.InstallPlanPhaseRequiresApproval)
	if sub := n.reports("red", v1alpha1.SubscriptionInstallPlanPending, "RequiresApproval"); sub.Status.State != v1alpha1.SubscriptionStateUpgradePending || sub.Status.InstalledCSV != "" {
		t.Errorf("status: %+v", sub.Status)
	}

	// Deleting a plan is the usual way to have it made again.
	n.Delete(first)
	managertest.Await(n.Namespace, "red", func(sub *v1alpha1.Subscription) bool {
		return sub.Status.InstallPlanRef != nil && sub.Status.InstallPlanRef.UID != first.UID
	})
	n.Approve(n.AwaitPlan("red", "red.v1.0.0", v1alpha1.InstallPlanPhaseRequiresApproval))
	n.runs("red", "red.v1.0.0")

	n.Publish(n.bundle("red", "1.1.0", bundletest.Replaces("1.0.0")))
	overtaken := n.AwaitPlan("red", "red.v1.1.0", v1alpha1.InstallPlanPhaseRequiresApproval)
	n.Publish(n.bundle("red", "1.2.0", bundletest.Replaces("1.1.0"), bundletest.SkipRange("<1.2.0")))
	n.AwaitPlan("red", "red.v1.2.0", v1alpha1.InstallPlanPhaseRequiresApproval)
	managertest.AwaitGone[v1alpha1.InstallPlan](n.Namespace, overtaken.Name)

	n.edit("red", pinned("1.0.0"))
	n.runs("red", "red.v1.0.0")
	n.healthy("red")
	n.edit("red", pinned(""), func(sub *v1alpha1.Subscription) { sub.Spec.InstallPlanApproval = v1alpha1.ApprovalAutomatic })
	n.runs("red", "red.v1.2.0")
}

func TestSwitchingChannelAndPackage(t *testing.T) {
	n := newTenant(t)
	n.Publish(n.bundle("red", "1.0.0"), n.bundle("red", "2.0.0", bundletest.Channels("fast"), bundletest.SkipRange("<2.0.0")))
	n.Subscribe("red", onChannel("stable"))
	n.runs("red", "red.v1.0.0")
	n.edit("red", onChannel("fast"))
	n.runs("red", "red.v2.0.0")

	c := n.Catalog(managertest.CatalogName).Add(n.bundle("blue", "1.0.0"))
	c.Package("blue").Channel("stable").Entries[0].Replaces = "red.v2.0.0"
	c.Serve()
	n.edit("red", onChannel("stable"), func(sub *v1alpha1.Subscription) { sub.Spec.Package = "blue" })
	n.runs("red", "blue.v1.0.0")
	managertest.AwaitGone[v1alpha1.ClusterServiceVersion](n.Namespace, "red.v2.0.0")
}

func TestAPinnedOperatorIsUntouchedByItsNeighbour(t *testing.T) {
	for name, hold := range map[string][]func(*v1alpha1.Subscription){
		"annotation": {pinned("1.0.0")},
		"manual":     {managertest.Manual, startingAt("red.v1.0.0")},
	} {
		t.Run(name, func(t *testing.T) {
			n := newTenant(t)
			n.Publish(append(n.chain("red", "1.0.0", "2.0.0"), n.bundle("blue", "1.0.0"))...)
			if n.Subscribe("red", hold...).Spec.InstallPlanApproval == v1alpha1.ApprovalManual {
				n.Approve(n.AwaitPlan("red", "red.v1.0.0", v1alpha1.InstallPlanPhaseRequiresApproval))
				n.AwaitPlan("red", "red.v2.0.0", v1alpha1.InstallPlanPhaseRequiresApproval)
			}
			n.AwaitCSV("red.v1.0.0", v1alpha1.CSVPhaseSucceeded)
			n.Subscribe("blue")
			n.runs("blue", "blue.v1.0.0")
			managertest.AwaitGone[v1alpha1.ClusterServiceVersion](n.Namespace, "red.v2.0.0")
			for _, plan := range n.plans() {
				if len(plan.Spec.ClusterServiceVersionNames) != 1 || len(plan.OwnerReferences) != 1 {
					t.Errorf("plan %s is shared: %v", plan.Name, plan.Spec.ClusterServiceVersionNames)
				}
			}
		})
	}
}

func TestARecreatedSubscriptionAdoptsItsOperator(t *testing.T) {
	n := newTenant(t)
	n.Publish(n.bundle("red", "1.0.0"))
	first := n.Subscribe("red")
	plan := n.runs("red", "red.v1.0.0").Status.InstallPlanRef
	before := managertest.Await[appsv1.Deployment](n.Namespace, "red-operator", nil)
	n.Delete(first)
	managertest.AwaitGone[v1alpha1.InstallPlan](n.Namespace, plan.Name)

	n.Subscribe("red")
	n.runs("red", "red.v1.0.0")
	n.healthy("red")
	if after := managertest.Await[appsv1.Deployment](n.Namespace, "red-operator", nil); after.UID != before.UID || !cmp.Equal(after.Spec, before.Spec) {
		t.Error("the Deployment was touched")
	}
	n.Publish(n.bundle("red", "1.1.0", bundletest.Replaces("1.0.0")))
	n.runs("red", "red.v1.1.0")
}

func TestAHandAppliedCSVIsAdoptedAndNotDuplicated(t *testing.T) {
	n := newTenant(t)
	lib := n.bundle("lib", "1.0.0", bundletest.CRD(n.group(), "Lib", "v1"))
	n.Create(bundletest.NewCRD(n.group(), "Lib", "v1"))
	n.Create(&corev1.ServiceAccount{Name: "lib-operator"})
	n.Create(lib.CSV.DeepCopy())
	n.AwaitCSV("lib.v1.0.0", v1alpha1.CSVPhaseSucceeded)

	n.Publish(lib, n.bundle("app", "1.0.0", bundletest.RequiresCRD(n.group(), "Lib", "v1")))
	n.Subscribe("app")
	n.runs("app", "app.v1.0.0")
	n.Subscribe("lib")
	n.runs("lib", "lib.v1.0.0")
	if plans := n.plans(); len(plans) != 1 || len(plans[0].Spec.ClusterServiceVersionNames) != 1 {
		t.Errorf("plans: %+v", plans)
	}
}

func TestAMissingBundleImageIsNamedAndHeals(t *testing.T) {
	n := newTenant(t)
	red := n.bundle("red", "1.0.0")
	n.Catalog(managertest.CatalogName).List(red, n.BundleImage(red)).Add(n.bundle("blue", "1.0.0")).Serve()
	n.Subscribe("red")
	n.Subscribe("blue")
	n.reports("red", v1alpha1.SubscriptionBundleUnpackFailed, n.BundleImage(red), "not found")
	n.runs("blue", "blue.v1.0.0")
	n.healthy("blue")

	wrong, err := n.bundle("red", "9.9.9").Image()
	n.Must(err)
	n.Push(n.BundleImage(red), wrong)
	n.reports("red", v1alpha1.SubscriptionBundleUnpackFailed, "holds red.v9.9.9")

	n.PushBundle(red)
	n.runs("red", "red.v1.0.0")
	n.healthy("red")
}

func TestResolutionFailsAloneAndHeals(t *testing.T) {
	n := newTenant(t)
	n.Publish(n.bundle("app", "1.0.0", bundletest.RequiresPackage("lost-"+n.Name, ">=1.0.0")), n.bundle("blue", "1.0.0"))
	n.Subscribe("app")
	n.Subscribe("blue", pinned("newest"))
	n.reports("app", v1alpha1.SubscriptionResolutionFailed, "ConstraintsNotSatisfiable constraints not satisfiable", "requires an operator of package lost-")
	n.reports("blue", v1alpha1.SubscriptionResolutionFailed, "ErrorPreventedResolution", install.VersionAnnotation, `"newest"`)
	n.edit("blue", pinned("1.x"))
	n.runs("blue", "blue.v1.0.0")
	n.healthy("blue")
	testenv.Eventually(t, func() error {
		var events corev1.EventList
		n.Must(n.Client.List(t.Context(), &events, client.MatchingFields{"involvedObject.kind": "Namespace", "involvedObject.name": n.Name, "reason": "ResolutionFailed"}))
		if len(events.Items) == 0 {
			return fmt.Errorf("no event on the namespace")
		}
		return nil
	})

	n.Publish(n.bundle("lost-"+n.Name, "1.0.0"))
	n.runs("app", "app.v1.0.0")
	n.healthy("app")
}

func TestDependenciesGetTheirOwnSubscriptions(t *testing.T) {
	n := newTenant(t)
	provides := bundletest.CRD(n.group(), "Lib", "v1")
	n.Catalog("low").Add(n.bundle("lib", "0.1.0", provides)).Serve()
	high := n.Catalog("high").Add(n.bundle("lib", "1.0.0", provides))
	high.Serve(func(source *v1alpha1.CatalogSource) { source.Spec.Priority = 5 })
	needs := bundletest.RequiresCRD(n.group(), "Lib", "v1")
	n.Publish(n.bundle("waits", "1.0.0", needs), n.bundle("one", "1.0.0", needs), n.bundle("two", "1.0.0", needs))

	// A plan that awaits approval does not keep a shared dependency from the others.
	n.Subscribe("waits", managertest.Manual)
	plan := n.AwaitPlan("waits", "waits.v1.0.0", v1alpha1.InstallPlanPhaseRequiresApproval)
	if diff := cmp.Diff([]string{"lib.v1.0.0", "waits.v1.0.0"}, plan.Spec.ClusterServiceVersionNames); diff != "" {
		t.Error(diff)
	}
	n.Subscribe("one")
	n.Subscribe("two")
	n.runs("one", "one.v1.0.0")
	n.runs("two", "two.v1.0.0")
	name := "lib-stable-high-" + n.Name
	sub := n.runs(name, "lib.v1.0.0")
	if sub.Annotations[subscription.GeneratedByAnnotation] == "" || sub.Spec.StartingCSV != "lib.v1.0.0" || sub.Spec.InstallPlanApproval != v1alpha1.ApprovalAutomatic {
		t.Errorf("the dependency's Subscription: %+v %+v", sub.Annotations, sub.Spec)
	}
	high.Add(n.bundle("lib", "1.1.0", provides, bundletest.Replaces("1.0.0"))).Serve()
	n.runs(name, "lib.v1.1.0")

	// An upgrade that would take the API away is held back, and says why.
	high.Add(n.bundle("lib", "2.0.0", bundletest.Replaces("1.1.0"))).Serve()
	n.reports(name, subscription.UpgradeBlocked, "requires an operator providing the API", "lib.v2.0.0")

	n.Approve(n.AwaitPlan("waits", "waits.v1.0.0", v1alpha1.InstallPlanPhaseRequiresApproval))
	n.runs("waits", "waits.v1.0.0")
	n.runs(name, "lib.v1.1.0")
}

func TestADependencyKeepsItsOwnApproval(t *testing.T) {
	n := newTenant(t)
	n.Publish(n.bundle("lib", "1.0.0"), n.bundle("app", "1.0.0", bundletest.RequiresPackage("lib", "1.0.0")))
	n.Subscribe("lib", managertest.Manual)
	n.Subscribe("app")
	n.reports("app", v1alpha1.SubscriptionInstallPlanPending, "WaitingForDependency", "subscription lib")
	n.Approve(n.AwaitPlan("lib", "lib.v1.0.0", v1alpha1.InstallPlanPhaseRequiresApproval))
	n.runs("app", "app.v1.0.0")
}

func TestAnAPIMovesBetweenOperators(t *testing.T) {
	n := newTenant(t)
	api := bundletest.CRD(n.group(), "Moving", "v1")
	n.Publish(n.bundle("from", "1.0.0", api), n.bundle("to", "1.0.0"), n.bundle("user", "1.0.0", bundletest.RequiresCRD(n.group(), "Moving", "v1")))
	for _, pkg := range []string{"from", "to", "user"} {
		n.Subscribe(pkg)
		n.runs(pkg, pkg+".v1.0.0")
	}
	n.Publish(n.bundle("from", "2.0.0", bundletest.Replaces("1.0.0")), n.bundle("to", "2.0.0", bundletest.Replaces("1.0.0"), api))
	if a, b := n.runs("from", "from.v2.0.0"), n.runs("to", "to.v2.0.0"); a.Status.InstallPlanRef.UID != b.Status.InstallPlanRef.UID {
		t.Error("the two were not upgraded by one plan")
	}
	n.runs("user", "user.v1.0.0")
}

func TestRollbackIsNeverAutomatic(t *testing.T) {
	n := newTenant(t)
	n.Publish(n.bundle("red", "1.0.0"))
	n.Subscribe("red")
	n.runs("red", "red.v1.0.0")
	// The old version leaves the catalog, so only its plan remembers it.
	c := n.Catalog(managertest.CatalogName)
	c.Catalog = catalog.New()
	c.Add(n.bundle("red", "2.0.0", bundletest.SkipRange("<2.0.0"))).Serve()
	n.runs("red", "red.v2.0.0")

	n.edit("red", pinned("1.0.0"), managertest.Annotated(install.RollbackAnnotation, "0.9.0"))
	if sub := n.reports("red", v1alpha1.SubscriptionResolutionFailed, "1.0.0"); sub.Status.CurrentCSV != "red.v2.0.0" {
		t.Errorf("heading for %s", sub.Status.CurrentCSV)
	}
	n.edit("red", managertest.Annotated(install.RollbackAnnotation, "1.0.0"))
	n.runs("red", "red.v1.0.0")
	managertest.AwaitGone[v1alpha1.ClusterServiceVersion](n.Namespace, "red.v2.0.0")
	n.healthy("red")

	// From a version that never started, too.
	c.Add(n.bundle("red", "3.0.0", bundletest.Replaces("2.0.0"), bundletest.SkipRange("<3.0.0"), neverStarts)).Serve()
	n.edit("red", pinned(""))
	managertest.Await(n.Namespace, "red", func(sub *v1alpha1.Subscription) bool { return sub.Status.InstalledCSV == "red.v3.0.0" })
	n.edit("red", pinned("1.0.0"))
	n.runs("red", "red.v1.0.0")
	managertest.AwaitGone[v1alpha1.ClusterServiceVersion](n.Namespace, "red.v3.0.0")
}

func TestPausedSuspendsUpgrades(t *testing.T) {
	n := newTenant(t)
	n.Publish(n.bundle("red", "1.0.0"))
	n.Subscribe("red")
	n.runs("red", "red.v1.0.0")
	n.edit("red", managertest.Annotated(install.PausedAnnotation, "true"))
	n.reports("red", subscription.Paused)
	n.Publish(n.bundle("red", "2.0.0", bundletest.Replaces("1.0.0")), n.bundle("blue", "1.0.0"))
	n.Subscribe("blue")
	n.runs("blue", "blue.v1.0.0")
	if len(n.plans()) != 2 {
		t.Errorf("plans: %+v", n.plans())
	}
	n.edit("red", managertest.Annotated(install.PausedAnnotation, "false"))
	n.runs("red", "red.v2.0.0")
}

func TestADeletedCSVComesBackAsItWas(t *testing.T) {
	n := newTenant(t)
	n.Publish(n.chain("red", "1.0.0", "2.0.0")...)
	n.Subscribe("red", managertest.Manual, startingAt("red.v1.0.0"))
	n.Approve(n.AwaitPlan("red", "red.v1.0.0", v1alpha1.InstallPlanPhaseRequiresApproval))
	old := n.AwaitCSV("red.v1.0.0", v1alpha1.CSVPhaseSucceeded)
	n.AwaitPlan("red", "red.v2.0.0", v1alpha1.InstallPlanPhaseRequiresApproval)
	n.Delete(old)
	n.reports("red", subscription.InstalledCSVMissing)
	if n.AwaitCSV("red.v1.0.0", v1alpha1.CSVPhaseSucceeded).UID == old.UID {
		t.Error("the CSV was never gone")
	}
	n.AwaitPlan("red", "red.v2.0.0", v1alpha1.InstallPlanPhaseRequiresApproval)
}

func TestAMissingOperatorGroupIsNamed(t *testing.T) {
	t.Parallel()
	n := tenant{managertest.Shared(t).BareNamespace(t)}
	n.Publish(n.bundle("red", "1.0.0"))
	n.Subscribe("red")
	n.reports("red", v1alpha1.SubscriptionInstallPlanPending, "OperatorGroup")
	n.Create(&operatorsv1.OperatorGroup{Name: "late", Spec: operatorsv1.OperatorGroupSpec{TargetNamespaces: []string{n.Name}}})
	n.runs("red", "red.v1.0.0")
}

func TestFailForwardShowsAFailedPlanAsTheState(t *testing.T) {
	n := newTenant(t)
	managertest.Edit(n.Namespace, managertest.GroupName, func(g *operatorsv1.OperatorGroup) {
		g.Spec.UpgradeStrategy = operatorsv1.UpgradeStrategyUnsafeFailForward
	})
	n.Publish(n.bundle("red", "1.0.0"), n.bundle("red", "2.0.0", bundletest.Replaces("1.0.0"), refused))
	n.Subscribe("red", startingAt("red.v1.0.0"))
	managertest.Await(n.Namespace, "red", func(sub *v1alpha1.Subscription) bool { return sub.Status.State == v1alpha1.SubscriptionStateFailed })
	n.Publish(n.bundle("red", "3.0.0", bundletest.Replaces("1.0.0"), bundletest.Skips("2.0.0")))
	n.runs("red", "red.v3.0.0")
}

func TestDeprecationsAppearAndClear(t *testing.T) {
	n := newTenant(t)
	c := n.Catalog(managertest.CatalogName).Add(n.bundle("red", "1.0.0"))
	c.Put(&catalog.Deprecations{Package: "red", Entries: []catalog.Deprecation{
		{Reference: catalog.Reference{Schema: catalog.SchemaPackage}, Message: "use blue"},
		{Reference: catalog.Reference{Schema: catalog.SchemaChannel, Name: "stable"}, Message: "use fast"},
		{Reference: catalog.Reference{Schema: catalog.SchemaBundle, Name: "red.v1.0.0"}, Message: "upgrade"},
	}})
	c.Serve()
	n.Subscribe("red", onChannel("stable"))
	n.reports("red", v1alpha1.SubscriptionDeprecated, "olm.package/red: use blue; olm.channel/stable: use fast; olm.bundle/red.v1.0.0: upgrade")
	n.reports("red", v1alpha1.SubscriptionBundleDeprecated, "olm.bundle/red.v1.0.0: upgrade")
	c.Package("red").Deprecations = nil
	c.Serve()
	n.healthy("red")
}
