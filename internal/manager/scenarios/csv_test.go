package scenarios

import (
	"strings"
	"testing"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	operatorsv2 "github.com/operator-framework/api/pkg/operators/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/owned"
	"operon.dev/operon/internal/testenv"
)

func requirements(c *csv) string {
	var all []string
	for _, r := range c.Status.RequirementStatus {
		all = append(all, r.Kind+":"+string(r.Status))
		for _, dependent := range r.Dependents {
			all = append(all, dependent.Kind+":"+string(dependent.Status))
		}
	}
	return strings.Join(all, " ")
}

// byHand starts a test whose CSVs come from no plan.
func byHand(t *testing.T) space {
	n := ownNamespace(t)
	n.Create(&corev1.ServiceAccount{ObjectMeta: named(operator)})
	return n
}

func TestACSVWaitsForItsRequirements(t *testing.T) {
	n := ownNamespace(t)
	n.apply(n.red("1.0.0", n.ownsRed(), reads("pods"), readsEverywhere("nodes"), bundletest.CSV(func(c *csv) {
		c.Spec.MinKubeVersion = "9.0.0"
		c.Spec.NativeAPIs = []metav1.GroupVersionKind{{Group: n.apiGroup(), Version: "v1", Kind: "Red"}}
		c.Spec.APIServiceDefinitions.Required = []v1alpha1.APIServiceDescription{{Group: n.apiGroup(), Version: "v1", Kind: "Red", Name: "reds"}}
	})))
	reports := func(want string) {
		t.Helper()
		n.eventually("requirements", func() any { return requirements(get[csv](n, v1)) }, want)
	}
	reports("ClusterServiceVersion:PresentNotSatisfied CustomResourceDefinition:NotPresent APIService:NotPresent Red:NotPresent ServiceAccount:NotPresent")
	equal(t, "phase", n.reason(v1, v1alpha1.CSVReasonRequirementsNotMet, n.crdName()).Status.Phase, "Pending")
	n.event("RequirementsUnknown")
	n.event("RequirementsNotMet")

	// The API server registers an APIService for each CRD. The account belongs to something that is no CSV.
	n.Create(bundletest.NewCRD(n.apiGroup(), "Red", "v1"))
	owner := &corev1.ConfigMap{ObjectMeta: named("owner")}
	n.Create(owner)
	n.Create(&corev1.ServiceAccount{Name: operator, OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID}}})
	n.grant(n.account(operator), false, bundletest.Rule("", "pods", "get"), bundletest.Rule("", "nodes", "get"))
	edit(n, v1, func(c *csv) { c.Spec.MinKubeVersion = "1.20.0" })
	reports("ClusterServiceVersion:Present CustomResourceDefinition:Present APIService:Present Red:Present ServiceAccount:PresentNotSatisfied PolicyRule:Satisfied PolicyRule:NotSatisfied")
	equal(t, "what the manager made", n.owned(v1, allKinds...), "[]")

	n.grant(n.account(operator), true, bundletest.Rule("", "nodes", "get"))
	n.succeeded(v1)
	n.event("AllRequirementsMet")

	n.Delete(get[install.CRD](n, n.crdName()))
	equal(t, "phases", phases(n.AwaitCSV(v1, v1alpha1.CSVPhasePending)), "Pending InstallReady Installing Succeeded Failed Pending")
}

func TestAnInvalidCSVFailsUntilItIsMended(t *testing.T) {
	n := byHand(t)
	n.apply(n.red("1.0.0", bundletest.CSV(func(c *csv) { c.Spec.InstallStrategy.StrategyName = "helm" })))
	n.reason(v1, v1alpha1.CSVReasonInvalidStrategy, `"helm"`)
	n.awaitMetric("csv_abnormal", 1, n.Name, "Failed", "InvalidInstallStrategy")
	edit(n, v1, func(c *csv) { c.Spec.InstallStrategy = n.red("1.0.0", bundletest.Image("")).CSV.Spec.InstallStrategy })
	n.reason(v1, v1alpha1.CSVReasonComponentFailed, "image: Required")
	edit(n, v1, func(c *csv) { c.Spec.InstallModes = append(c.Spec.InstallModes, c.Spec.InstallModes[0]) })
	n.reason(v1, v1alpha1.CSVReasonInvalidInstallModes, "")
	edit(n, v1, func(c *csv) { c.Spec = n.red("1.0.0").CSV.Spec })
	n.succeeded(v1)
	n.awaitMetric("csv_succeeded", 1, n.Name, v1, "1.0.0")
	n.awaitMetric("csv_abnormal", -1, n.Name)
	n.Delete(get[csv](n, v1))
	n.awaitMetric("csv_succeeded", -1, n.Name)
}

func renamed(name string) bundletest.Option {
	return bundletest.CSV(func(c *csv) { c.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0].Name = name })
}

func TestACSVIsEditedInPlaceAndReplacedInAChain(t *testing.T) {
	n := byHand(t)
	n.apply(n.red("1.0.0", bundletest.Annotation("team", "a"), bundletest.CSV(func(c *csv) {
		c.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0].Label = map[string]string{"tier": "control"}
	})))
	n.succeeded(v1)
	deployment := get[appsv1.Deployment](n, operator)
	template := deployment.Spec.Template
	equal(t, "labels", []string{deployment.Labels["tier"], deployment.Labels["olm.owner"], deployment.Labels["olm.managed"]}, "[control red.v1.0.0 true]")
	equal(t, "annotations", []string{template.Annotations["team"], template.Annotations["olm.targetNamespaces"]}, "[a "+n.Name+"]")

	edit(n, v1, func(c *csv) { c.Spec.InstallStrategy = n.red("1.0.1").CSV.Spec.InstallStrategy })
	await(n, operator, func(d *appsv1.Deployment) bool {
		return strings.HasSuffix(d.Spec.Template.Spec.Containers[0].Image, "1.0.1")
	})
	edit(n, v1, func(c *csv) { c.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0].Name = "edited" })
	gone[appsv1.Deployment](n, operator)

	// A version whose successor is deleted takes up its work again.
	waits := bundletest.RequiresCRD(n.apiGroup(), "Absent", "v1")
	n.succeeded(v1)
	n.apply(n.red("2.0.0", after1, waits))
	n.reason(v1, v1alpha1.CSVReasonBeingReplaced, v2)
	returns[appsv1.Deployment](n, "edited")
	n.Delete(get[csv](n, v2))
	n.succeeded(v1)

	n.apply(n.red("2.0.0", after1, waits))
	n.apply(n.red("3.0.0", after2, renamed("third")))
	n.succeeded(v3)
	absent[appsv1.Deployment](n, "edited")
	gone[csv](n, v1)
	gone[csv](n, v2)
	equal(t, "upgrades are counted", n.metric("csv_upgrade_count") > 0, "true")
}

func TestOneOfTwoReplicasIsEnough(t *testing.T) {
	n := ownNamespace(t)
	// The cluster has no controller to count pods against a quota, so its count starts here.
	quota := &corev1.ResourceQuota{ObjectMeta: named("pods"), Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")}}}
	n.Create(quota)
	quota.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("0")}}
	n.Must(n.Client.Status().Update(t.Context(), quota))
	n.install(n.red("1.0.0", bundletest.Deployment(func(spec *appsv1.DeploymentSpec) {
		spec.Replicas, spec.Strategy.RollingUpdate = new(int32(2)), &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(1))}
	})))
	equal(t, "available", get[appsv1.Deployment](n, operator).Status.AvailableReplicas, "1")
}

func TestOneOwnerForACRDInANamespace(t *testing.T) {
	n := byHand(t)
	n.install(bundletest.New(t, "blue", "1.0.0", n.ownsRed()))
	n.apply(n.red("1.0.0", n.ownsRed()))
	n.reason(v1, v1alpha1.CSVReasonOwnerConflict, "blue.v1.0.0 owns "+n.crdName())
	n.uninstall("blue.v1.0.0")
	n.succeeded(v1)
}

func upgradeable(status metav1.ConditionStatus) []metav1.Condition {
	return []metav1.Condition{{Type: operatorsv2.Upgradeable, Status: status, Reason: "Migrating", Message: "a migration runs", LastTransitionTime: metav1.Now()}}
}

// veto has the operator say, with its own rights, whether it may be upgraded.
func (n space) veto(name string, status metav1.ConditionStatus) {
	n.T.Helper()
	c, patch := n.as(operator), owned.MergePatch(map[string]any{"spec": map[string]any{"conditions": upgradeable(status)}})
	testenv.Eventually(n.T, func() error {
		return c.Patch(n.T.Context(), owned.NewRef(owned.ConditionKind, n.Name, name).Metadata(), patch)
	})
	await(n, name, func(c *operatorsv2.OperatorCondition) bool {
		return len(c.Status.Conditions) == 1 && c.Status.Conditions[0].Status == status && c.Status.Conditions[0].ObservedGeneration == c.Generation
	})
}

func TestAnOperatorMayHoldUpItsUpgrade(t *testing.T) {
	n := ownNamespace(t)
	n.install(n.red("1.0.0"))
	condition := get[operatorsv2.OperatorCondition](n, v1)
	equal(t, "spec", [][]string{condition.Spec.Deployments, condition.Spec.ServiceAccounts}, "[[red-operator] [red-operator]]")
	n.veto(v1, metav1.ConditionFalse)
	n.Publish(n.red("2.0.0", after1))
	n.reason(v2, v1alpha1.CSVReasonOperatorConditionNotUpgradeable, "a migration runs")
	equal(t, "name given to the pod", get[appsv1.Deployment](n, operator).Spec.Template.Spec.Containers[0].Env[0].Value, v1)
	n.veto(v1, metav1.ConditionTrue)
	n.succeeded(v2)

	override := func(status metav1.ConditionStatus) {
		edit(n, v2, func(c *operatorsv2.OperatorCondition) { c.Spec.Overrides = upgradeable(status) })
	}
	override(metav1.ConditionUnknown)
	n.veto(v2, metav1.ConditionTrue)
	n.Publish(n.red("3.0.0", after2))
	n.reason(v3, v1alpha1.CSVReasonOperatorConditionNotUpgradeable, "an administrator's override")
	n.veto(v2, metav1.ConditionFalse)
	override(metav1.ConditionTrue)
	n.succeeded(v3)
}

func TestAnOperatorObjectListsItsComponents(t *testing.T) {
	n := ownNamespace(t)
	watched := n.another()
	n.retarget(targeting(watched))
	n.install(n.red("1.0.0", n.ownsRed(), configMap("settings", "one")))
	get[csv](watched, v1)
	name := install.OperatorName("red", n.Name)
	lists := func(want string) {
		t.Helper()
		n.eventually("components", func() any {
			var kinds []string
			if components := get[operatorsv1.Operator](n, name).Status.Components; components != nil {
				for _, ref := range components.Refs {
					if kinds = append(kinds, ref.Kind); ref.Kind == install.CSVKind.Kind && len(ref.Conditions) > 0 {
						kinds = append(kinds, string(ref.Conditions[0].Type))
					}
				}
			}
			return kinds
		}, want)
	}
	lists("[ClusterServiceVersion Succeeded ConfigMap CustomResourceDefinition Deployment InstallPlan OperatorCondition Role RoleBinding ServiceAccount Subscription]")

	n.uninstall(v1)
	lists("[CustomResourceDefinition]")
	returns[operatorsv1.Operator](n, name)
	edit(n, watched.Name, func(namespace *corev1.Namespace) { namespace.Labels[install.ComponentLabel(name)] = "" })
	lists("[CustomResourceDefinition Namespace]")

	edit(n, watched.Name, func(namespace *corev1.Namespace) { delete(namespace.Labels, install.ComponentLabel(name)) })
	n.Delete(get[install.CRD](n, n.crdName()))
	gone[operatorsv1.Operator](n, name)
}
