package scenarios

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/owned"
)

func TestShippedObjectsFollowTheBundle(t *testing.T) {
	n := ownNamespace(t)
	ships := func(port, priority int, names string) bundletest.Option {
		return bundletest.YAML(fmt.Sprintf(`
{apiVersion: v1, kind: Service, metadata: {name: metrics, namespace: elsewhere}, spec: {ports: [{port: %[1]d}]}}
---
{apiVersion: v1, kind: Secret, metadata: {name: %[3]s}, stringData: {key: x}}
---
{apiVersion: v1, kind: Secret, metadata: {name: settings}, stringData: {port: "%[1]d"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: %[3]s}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: budget}, spec: {maxUnavailable: 1}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: %[4]s}, value: %[2]d}
---
{apiVersion: rbac.authorization.k8s.io/v1beta1, kind: ClusterRole, metadata: {name: %[4]s}}`, port, priority, names, n.Name))
	}
	first := n.install(n.red("1.0.0", ships(80, 1, "old"), configMap("settings", "one")))
	service := get[corev1.Service](n, "metrics")
	equal(t, "owner", service.OwnerReferences[0].UID, string(first.UID))
	equal(t, "owner label", get[schedulingv1.PriorityClass](n, n.Name).Labels[install.OwnerLabel], v1)

	n.upgrade(n.red("2.0.0", after1, ships(81, 2, "new"), configMap("settings", "two")))
	upgraded := get[corev1.Service](n, "metrics")
	equal(t, "Service", []any{upgraded.UID, len(upgraded.Spec.Ports), upgraded.Spec.Ports[0].Port}, fmt.Sprint([]any{service.UID, 1, 81}))
	equal(t, "ConfigMap", get[corev1.ConfigMap](n, "settings").Data["key"], "two")
	equal(t, "Secret", string(get[corev1.Secret](n, "settings").Data["port"]), "81")
	equal(t, "a value that cannot be changed in place", get[schedulingv1.PriorityClass](n, n.Name).Value, "2")
	absent[corev1.ConfigMap](n, "old")
	absent[corev1.Secret](n, "old")
	get[corev1.Secret](n, "new")

	n.uninstall(v2)
	n.nothingLeft(v2)
	gone[schedulingv1.PriorityClass](n, n.Name)
	gone[policyv1.PodDisruptionBudget](n, "budget")
}

func TestAMissingAPIIsNamedAndWarningsAreTold(t *testing.T) {
	n := ownNamespace(t)
	monitor := func(version string) bundletest.Option {
		return bundletest.YAML("{apiVersion: " + n.apiGroup() + "/" + version + ", kind: ServiceMonitor, metadata: {name: red}, spec: {}}")
	}
	n.Publish(n.red("1.0.0", monitor("v1beta1")))
	n.Subscribe("red")
	plan := n.troubled(v1, "the cluster does not serve ServiceMonitor of "+n.apiGroup()+"/v1beta1")
	equal(t, "phase", plan.Status.Phase, "Failed")
	absent[csv](n, v1)

	crd := bundletest.NewCRD(n.apiGroup(), "ServiceMonitor", "v1", "v1beta1")
	crd.Spec.Versions[1].Deprecated = true
	n.Create(crd)
	n.succeeded(v1)
	n.event("AppliedWithWarnings")
	equal(t, "warnings are counted", n.metric("installplan_warnings_total") > 0, "true")

	// It is the same object in another version of its API.
	kind := schema.GroupVersionKind{Group: n.apiGroup(), Version: "v1", Kind: "ServiceMonitor"}
	before := owned.NewRef(kind, n.Name, "red").Metadata()
	after := before.DeepCopy()
	n.Must(n.Client.Get(t.Context(), n.Key("red"), before))
	n.upgrade(n.red("2.0.0", after1, monitor("v1")))
	n.Must(n.Client.Get(t.Context(), n.Key("red"), after))
	equal(t, "ServiceMonitor", after.UID, string(before.UID))
}

func TestAPlanNamesWhatNoClusterCanTake(t *testing.T) {
	n := ownNamespace(t)
	old := n.redCRD(version{name: "v1"})
	old.APIVersion += "beta1"
	n.Publish(n.red("1.0.0", bundletest.YAML("{apiVersion: batch/v1, kind: Job, metadata: {name: setup}}")), bundletest.New(t, "old", "1.0.0", bundletest.Owns(old)))
	n.Subscribe("red")
	n.Subscribe("old")
	steps := n.troubled(v1, "Job setup: a bundle cannot install this kind").Status.Plan
	equal(t, "step", steps[len(steps)-1].Status, "UnsupportedResource")
	n.troubled("old.v1.0.0", "apiextensions.k8s.io/v1beta1 was removed in Kubernetes 1.22")
}

func TestAStepIsRetriedUntilItPasses(t *testing.T) {
	n := ownNamespace(t)
	n.Create(&corev1.ConfigMap{Name: "settings", Finalizers: []string{"example.com/held"}})
	n.Delete(get[corev1.ConfigMap](n, "settings"))
	n.Publish(n.red("1.0.0", configMap("settings", "one")))
	n.Subscribe("red")
	plan := n.AwaitPlan("red", v1, v1alpha1.InstallPlanPhaseInstalling)
	await(n, plan.Name, func(p *v1alpha1.InstallPlan) bool {
		return strings.HasPrefix(p.Status.Message, "retrying execution due to error: ConfigMap")
	})

	// After a minute the plan is called failed, and is still tried.
	n.Must(n.Client.Status().Patch(t.Context(), plan, owned.MergePatch(map[string]any{"status": map[string]any{"startTime": metav1.NewTime(time.Now().Add(-time.Hour))}})))
	n.AwaitPlan("red", v1, v1alpha1.InstallPlanPhaseFailed)
	n.reason(v1, v1alpha1.CSVReasonRequirementsNotMet, "is still being deleted")
	edit(n, "settings", func(c *corev1.ConfigMap) { c.Finalizers = nil })
	n.succeeded(v1)
	equal(t, "message", n.AwaitPlan("red", v1, v1alpha1.InstallPlanPhaseComplete).Status.Message, "")
}

func TestSharedObjectsGoWithTheirLastOperator(t *testing.T) {
	n := ownNamespace(t)
	shared := bundletest.YAML("{apiVersion: v1, kind: ServiceAccount, metadata: {name: shared}}\n---\n" +
		"{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: " + n.Name + "}}")
	mine := &corev1.ServiceAccount{ObjectMeta: named(operator), ImagePullSecrets: []corev1.LocalObjectReference{{Name: "login"}}}
	n.Create(mine)
	n.install(n.red("1.0.0", shared))
	n.install(bundletest.New(t, "blue", "1.0.0", shared))
	account, role := get[corev1.ServiceAccount](n, "shared"), get[rbacv1.ClusterRole](n, n.Name)
	equal(t, "owners", len(account.OwnerReferences), "2")

	n.uninstall("blue.v1.0.0")
	n.nothingLeft("blue.v1.0.0")
	equal(t, "service account", get[corev1.ServiceAccount](n, "shared").UID, string(account.UID))
	equal(t, "role", get[rbacv1.ClusterRole](n, n.Name).UID, string(role.UID))

	n.uninstall(v1)
	n.nothingLeft(v1)
	gone[corev1.ServiceAccount](n, "shared")
	gone[rbacv1.ClusterRole](n, n.Name)
	kept := get[corev1.ServiceAccount](n, operator)
	equal(t, "the account that was there before", []any{kept.UID, kept.ImagePullSecrets, kept.OwnerReferences}, fmt.Sprintf("[%s [{login}] []]", mine.UID))
}

func TestAnUpgradeThatCannotBeAppliedChangesNothing(t *testing.T) {
	n := ownNamespace(t)
	frozen := func(value string) bundletest.Option {
		return bundletest.YAML("{apiVersion: v1, kind: ConfigMap, metadata: {name: frozen}, immutable: true, data: {key: " + value + "}}")
	}
	n.install(n.red("1.0.0", n.defines(sized), frozen("one")))
	for i, bad := range []struct {
		cause  string
		option bundletest.Option
	}{
		{"immutable", frozen("two")},
		{"AllNamespaces", bundletest.InstallModes(v1alpha1.InstallModeTypeAllNamespaces)},
		{"minKubeVersion (9.0.0)", bundletest.CSV(func(c *csv) { c.Spec.MinKubeVersion = "9.0.0" })},
		{"image: Required", bundletest.Image("")},
	} {
		next := n.red(fmt.Sprint("2.0.", i), bundletest.SkipRange(fmt.Sprint("<2.0.", i)), n.defines(coloured), bad.option)
		n.Publish(next)
		n.troubled(next.Name(), bad.cause)
		absent[csv](n, next.Name())
		equal(t, "generation of the CRD", get[install.CRD](n, n.crdName()).Generation, "1")
		equal(t, "phase of the old version", get[csv](n, v1).Status.Phase, "Succeeded")
	}
}

func TestAChangedSelectorStillUpgrades(t *testing.T) {
	n := ownNamespace(t)
	n.install(n.red("1.0.0", n.ownsRed()))
	resource, before := n.createResource("v1", "mine", map[string]any{"size": "large"}), get[appsv1.Deployment](n, operator)
	n.upgrade(n.red("1.1.0", after1, n.ownsRed(), bundletest.Deployment(func(spec *appsv1.DeploymentSpec) {
		spec.Selector.MatchLabels["tier"], spec.Template.Labels["tier"] = "control", "control"
	})))
	after := get[appsv1.Deployment](n, operator)
	equal(t, "replaced", after.UID != before.UID && after.Spec.Selector.MatchLabels["tier"] == "control", "true")
	equal(t, "resource", n.readResource("v1", "mine").GetResourceVersion(), resource.GetResourceVersion())
}

func TestABundleAboveOneMebibyteInstalls(t *testing.T) {
	n := ownNamespace(t)
	random := rand.NewChaCha8([32]byte{15})
	var crds []bundletest.Option
	for i := range 6 {
		padding := make([]byte, 300_000)
		_, _ = random.Read(padding)
		crd := bundletest.NewCRD(n.apiGroup(), fmt.Sprint("Kind", i), "v1")
		crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Description = base64.StdEncoding.EncodeToString(padding)
		crds = append(crds, bundletest.Owns(crd))
	}
	for _, described := range n.install(n.red("1.0.0", crds...)).Spec.CustomResourceDefinitions.Owned {
		crd := get[install.CRD](n, described.Name)
		equal(t, crd.Name, []any{owned.Established(crd), len(crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Description)}, "[true 400000]")
	}
}

func TestConfigReachesTheFirstRolloutAndOutlivesItsSubscription(t *testing.T) {
	n := ownNamespace(t)
	n.install(n.red("1.0.0"), func(s *v1alpha1.Subscription) {
		s.Spec.Config = &v1alpha1.SubscriptionConfig{
			Env: []corev1.EnvVar{{Name: "LEVEL", Value: "debug"}}, NodeSelector: map[string]string{corev1.LabelOSStable: "linux"},
			Tolerations: []corev1.Toleration{{Key: "spot", Operator: corev1.TolerationOpExists}},
		}
	})
	first := get[appsv1.Deployment](n, operator)
	pod := first.Spec.Template.Spec
	equal(t, "pod", []any{first.Generation, pod.NodeSelector, pod.Tolerations[0].Key, pod.Containers[0].Env[1].Value}, "[1 map[kubernetes.io/os:linux] spot debug]")

	sub := edit(n, "red", func(s *v1alpha1.Subscription) { s.Spec.Config.Env[0].Value = "info" })
	await(n, operator, func(d *appsv1.Deployment) bool { return d.Spec.Template.Spec.Containers[0].Env[1].Value == "info" })
	n.Delete(sub)
	equal(t, "restored with", returns[appsv1.Deployment](n, operator).Spec.Template.Spec.Containers[0].Env[1].Value, "info")
}

func TestFailForward(t *testing.T) {
	edges := map[string][]bundletest.Option{
		"replaces": {after2}, "skips": {after1, bundletest.Skips("2.0.0")}, "skipRange": {after2, bundletest.SkipRange("<3.0.0")},
	}
	for edge, fix := range edges {
		start := func(t *testing.T, fault bundletest.Option) space {
			n := withGroup(t, operatorsv1.OperatorGroupSpec{UpgradeStrategy: operatorsv1.UpgradeStrategyUnsafeFailForward})
			n.install(n.red("1.0.0"))
			n.Publish(n.red("2.0.0", after1, fault))
			return n
		}
		t.Run("failed CSV, "+edge, func(t *testing.T) {
			n := start(t, neverStarts)
			n.AwaitCSV(v2, v1alpha1.CSVPhaseFailed)
			n.upgrade(n.red("3.0.0", fix...))
			gone[csv](n, v1)
		})
		t.Run("failed plan, "+edge, func(t *testing.T) {
			n := start(t, bundletest.Image(""))
			await(n, "red", func(s *v1alpha1.Subscription) bool { return s.Status.State == v1alpha1.SubscriptionStateFailed })
			if edge != "replaces" {
				equal(t, "replaces", n.upgrade(n.red("3.0.0", fix...)).Spec.Replaces, v1)
				return
			}
			// No edge leads from the installed version to this one.
			n.Publish(n.red("3.0.0", fix...), bundletest.New(t, "blue", "1.0.0"))
			n.Subscribe("blue")
			n.succeeded("blue.v1.0.0")
			absent[csv](n, v3)
			n.succeeded(v1)
		})
	}
}
