package scenarios

import (
	"fmt"
	"testing"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/managertest"
	"operon.dev/operon/internal/manager/owned"
	"operon.dev/operon/internal/testenv"
)

func TestAScopedAccountBoundsAnInstall(t *testing.T) {
	n := ownNamespace(t)
	spec := targeting(n)
	spec.ServiceAccountName = "installer"
	n.retarget(spec)
	await(n, managertest.GroupName, func(g *operatorsv1.OperatorGroup) bool {
		return meta.IsStatusConditionTrue(g.Status.Conditions, operatorsv1.OperatorGroupServiceAccountCondition)
	})
	n.Publish(n.red("1.0.0", reads("pods")))
	n.Subscribe("red")
	n.troubled(v1, "names service account installer, which does not exist")

	n.Create(&corev1.ServiceAccount{ObjectMeta: named("installer")})
	plan := n.troubled(v1, "is forbidden")
	equal(t, "account", plan.Status.AttenuatedServiceAccountRef.Name, "installer")
	absent[csv](n, v1)
	await(n, managertest.GroupName, func(g *operatorsv1.OperatorGroup) bool {
		return g.Status.ServiceAccountRef != nil && len(g.Status.Conditions) == 0
	})

	verbs := []string{"get", "list", "create", "update", "patch", "delete"}
	n.grant(n.account("installer"), false, bundletest.Rule(v1alpha1.GroupName, "clusterserviceversions", verbs...), bundletest.Rule("", "serviceaccounts", verbs...),
		bundletest.Rule(rbacv1.GroupName, "roles", verbs...), bundletest.Rule(rbacv1.GroupName, "rolebindings", verbs...), bundletest.Rule("apps", "deployments", verbs...))
	n.troubled(v1, "attempting to grant RBAC permissions not currently held")
	absent[csv](n, v1)
	n.grant(n.account("installer"), false, bundletest.Rule("", "pods", "get"))
	n.succeeded(v1)

	for i, beyond := range []struct {
		cause  string
		option bundletest.Option
	}{{"clusterroles", readsEverywhere("nodes")}, {"customresourcedefinitions", n.ownsRed()}} {
		next := n.red(fmt.Sprint("2.0.", i), bundletest.SkipRange(fmt.Sprint("<2.0.", i)), reads("pods"), beyond.option)
		n.Publish(next)
		n.troubled(next.Name(), beyond.cause)
		absent[csv](n, next.Name())
	}
	absent[install.CRD](n, n.crdName())

	// Nor does a wider group take the operator beyond the account.
	other := n.another()
	spec.TargetNamespaces = append(spec.TargetNamespaces, other.Name)
	n.retarget(spec)
	n.reason(v1, v1alpha1.CSVReasonComponentFailedNoRetry, "forbidden")
	n.may(false, "pods", other.Name)
	other.grant(n.account("installer"), false, bundletest.Rule("*", "*", "*"))
	n.succeeded(v1)
	n.may(true, "pods", other.Name)
}

func TestRightsNeverComeFromALiveCSV(t *testing.T) {
	n := ownNamespace(t)
	installed := n.install(n.red("1.0.0", readsEverywhere("nodes")))
	role := n.only(v1, install.ClusterRoleKind)
	wider := edit(n, v1, func(c *csv) {
		c.Spec.InstallStrategy.StrategySpec.ClusterPermissions[0].Rules = []rbacv1.PolicyRule{bundletest.Rule("", "secrets", "get")}
	})
	n.reason(v1, v1alpha1.CSVReasonRequirementsNotMet, "Policy rule not satisfied")
	n.may(false, "secrets", "kube-system")

	n.Delete(get[rbacv1.ClusterRole](n, role))
	edit(n, v1, func(c *csv) { c.Spec = installed.Spec })
	equal(t, "restored", get[rbacv1.ClusterRole](n, role).Rules[0].Resources, "[nodes]")

	// What was approved for one CSV is not handed to another of its name, nor to one that claims to follow it.
	n.apply(n.red("2.0.0", after1, readsEverywhere("secrets")))
	n.reason(v2, v1alpha1.CSVReasonRequirementsNotMet, "Policy rule not satisfied")
	n.Delete(get[csv](n, v2))
	n.uninstall(v1)
	n.Create(&csv{Name: v1, Labels: wider.Labels, Annotations: wider.Annotations, Spec: installed.Spec})
	n.reason(v1, v1alpha1.CSVReasonRequirementsNotMet, "ServiceAccount")
	n.may(false, "nodes", "")
}

func TestWritersMustHoldTheRightsThatTheManagerWouldUse(t *testing.T) {
	n := ownNamespace(t)
	n.grant(n.account("writer"), false, bundletest.Rule(v1alpha1.GroupName, "clusterserviceversions", "*"), bundletest.Rule(v1alpha1.GroupName, "subscriptions", "*"))
	writer := n.as("writer")
	creates := func(object client.Object) func() error {
		object.SetNamespace(n.Name)
		return func() error {
			return writer.Create(t.Context(), object.DeepCopyObject().(client.Object), client.DryRunAll)
		}
	}
	configured := &v1alpha1.Subscription{ObjectMeta: named("configured"), Spec: &v1alpha1.SubscriptionSpec{Package: "red"}}
	testenv.Eventually(t, creates(configured))
	configured.Spec.Config = &v1alpha1.SubscriptionConfig{Env: []corev1.EnvVar{{Name: "LEVEL"}}}
	n.fails("the right to create deployments", creates(configured))
	n.fails("the right to create deployments", creates(n.red("1.0.0").CSV))

	n.install(n.red("1.0.0"))
	patches := func(fields map[string]any) func() error {
		return func() error {
			return writer.Patch(t.Context(), owned.NewRef(install.CSVKind, n.Name, v1).Metadata(), owned.MergePatch(fields), client.DryRunAll)
		}
	}
	n.Must(patches(map[string]any{"metadata": map[string]any{"labels": map[string]any{"team": "a"}}})())
	n.fails("the right to create deployments", patches(map[string]any{"metadata": map[string]any{"annotations": map[string]any{"team": "a"}}}))
	n.fails("the right to create deployments", patches(map[string]any{"spec": map[string]any{"install": n.red("2.0.0").CSV.Spec.InstallStrategy}}))

	n.grant(n.account("writer"), false, bundletest.Rule("apps", "deployments", "create"))
	testenv.Eventually(t, creates(configured))
	testenv.Eventually(t, creates(n.red("2.0.0").CSV))
	for right, option := range map[string]bundletest.Option{
		"create validatingwebhookconfigurations": n.webhook(validating), "create mutatingwebhookconfigurations": n.webhook(mutating),
		"update customresourcedefinitions": n.webhook(converting), "create apiservices": n.servesAPI("v1"),
	} {
		n.fails("the right to "+right, creates(n.red("2.0.0", option).CSV))
	}
}

func TestApprovingAPlanGivesNoSayOverSubscriptions(t *testing.T) {
	n := ownNamespace(t)
	n.Publish(bundletest.New(t, "lib", "1.0.0"), bundletest.New(t, "blue", "1.0.0"), n.red("1.0.0", bundletest.RequiresPackage("lib", "1.0.0")))
	n.Subscribe("red", managertest.Manual)
	edit(n, n.AwaitPlan("red", v1, v1alpha1.InstallPlanPhaseRequiresApproval).Name, func(plan *v1alpha1.InstallPlan) {
		spec := `{"source": "catalog", "sourceNamespace": "` + n.Name + `", "channel": "stable", "startingCSV": "lib.v1.0.0", "config": {"env": [{"name": "LEVEL"}]}, "name": `
		plan.Annotations["operon.dev/pending-subscriptions"], plan.Spec.Approved = "["+spec+`"blue"}, `+spec+`"lib"}]`, true
	})
	equal(t, "config", get[v1alpha1.Subscription](n, "lib-stable-catalog-"+n.Name).Spec.Config, "<nil>")
	absent[v1alpha1.Subscription](n, "blue-stable-catalog-"+n.Name)
}
