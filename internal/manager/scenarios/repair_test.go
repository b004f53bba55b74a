package scenarios

import (
	"testing"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	operatorsv2 "github.com/operator-framework/api/pkg/operators/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"

	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/managertest"
	"operon.dev/operon/internal/manager/owned"
	"operon.dev/operon/internal/manager/subscription"
)

func TestDeletedAndEditedObjectsAreRestored(t *testing.T) {
	n := ownNamespace(t)
	n.install(n.red("1.0.0", n.defines(sized), reads("pods"), readsEverywhere("nodes"), configMap("settings", "one")))
	// Neither the Subscription nor the catalog is needed for it.
	n.Delete(get[v1alpha1.Subscription](n, "red"))
	n.Delete(get[v1alpha1.CatalogSource](n, managertest.CatalogName))

	role, binding := n.only(v1, install.RoleKind), n.only(v1, install.ClusterRoleBindingKind)
	returns[appsv1.Deployment](n, operator)
	returns[corev1.ServiceAccount](n, operator)
	returns[corev1.ConfigMap](n, "settings")
	returns[rbacv1.Role](n, role)
	returns[rbacv1.ClusterRoleBinding](n, binding)
	returns[operatorsv2.OperatorCondition](n, v1)
	returns[rbacv1.ClusterRole](n, n.crdName()+"-v1-view")
	returns[install.CRD](n, n.crdName())

	edit(n, operator, func(d *appsv1.Deployment) { d.Spec.Replicas, d.Spec.Template.Spec.HostPID = new(int32(0)), true })
	await(n, operator, func(d *appsv1.Deployment) bool { return *d.Spec.Replicas == 1 && !d.Spec.Template.Spec.HostPID })
	edit(n, operator, func(d *appsv1.Deployment) { d.Labels = nil })
	await(n, operator, func(d *appsv1.Deployment) bool { return d.Labels[install.OwnerLabel] == v1 })
	edit(n, "settings", func(c *corev1.ConfigMap) { c.Data["key"] = "edited" })
	await(n, "settings", func(c *corev1.ConfigMap) bool { return c.Data["key"] == "one" })
	edit(n, role, func(r *rbacv1.Role) { r.Rules = append(r.Rules, bundletest.Rule("", "secrets", "get")) })
	await(n, role, func(r *rbacv1.Role) bool { return len(r.Rules) == 1 })
	edit(n, binding, func(b *rbacv1.ClusterRoleBinding) { b.Subjects = append(b.Subjects, n.account("other")) })
	await(n, binding, func(b *rbacv1.ClusterRoleBinding) bool { return len(b.Subjects) == 1 })
	edit(n, n.crdName(), func(crd *install.CRD) { crd.Spec.Names.ShortNames = []string{"r"} })
	await(n, n.crdName(), func(crd *install.CRD) bool { return len(crd.Spec.Names.ShortNames) == 0 })
	n.succeeded(v1)
}

func TestPausedSuspendsRepair(t *testing.T) {
	n := ownNamespace(t)
	n.install(n.red("1.0.0", n.defines(sized), configMap("settings", "one"), configMap("tuned", "one")))
	edit(n, "tuned", func(c *corev1.ConfigMap) { c.Annotations[install.PausedAnnotation], c.Data["key"] = "true", "mine" })
	annotate[csv](n, v1, install.PausedAnnotation, "true")
	await(n, "red", func(s *v1alpha1.Subscription) bool {
		return s.Status.GetCondition(subscription.Paused).Status == corev1.ConditionTrue
	})

	edit(n, n.crdName(), func(crd *install.CRD) { crd.Spec.Versions = n.redCRD(coloured).Spec.Versions })
	resource := n.createResource("v1", "mine", map[string]any{"size": "large"})
	n.eventually("the added field is stored", func() any {
		n.Must(n.Client.Patch(t.Context(), resource, owned.MergePatch(map[string]any{"spec": map[string]any{"colour": "red"}})))
		return resource.Object["spec"]
	}, "map[colour:red size:large]")
	n.Delete(get[corev1.ConfigMap](n, "settings"))
	n.Delete(get[appsv1.Deployment](n, operator))
	n.reason(v1, v1alpha1.CSVReasonComponentUnhealthy, "deployment red-operator is missing")
	absent[corev1.ConfigMap](n, "settings")

	annotate[csv](n, v1, install.PausedAnnotation, "")
	n.succeeded(v1)
	get[corev1.ConfigMap](n, "settings")
	equal(t, "the object that is paused itself", get[corev1.ConfigMap](n, "tuned").Data["key"], "mine")
	n.event("CRDNotRestored")
	equal(t, "the resource that depends on the edit", n.specOf("v1", "mine"), "map[colour:red size:large]")
}

func TestAFailedOperatorRecoversWhenTheCauseGoes(t *testing.T) {
	n := ownNamespace(t)
	n.Publish(n.red("1.0.0", neverStarts, bundletest.Deployment(func(spec *appsv1.DeploymentSpec) { spec.Template.Spec.PriorityClassName = n.Name })))
	n.Subscribe("red")
	n.reason(v1, v1alpha1.CSVReasonInstallCheckFailed, "PriorityClass")
	n.Create(&schedulingv1.PriorityClass{ObjectMeta: named(n.Name)})
	n.succeeded(v1)
}

func TestADeletedNamespaceLeavesNothingInTheCluster(t *testing.T) {
	n := withGroup(t, everywhere)
	n.install(n.red("1.0.0", n.ownsRed(), reads("pods"), readsEverywhere("nodes"), n.webhook(validating)))
	n.Delete(get[corev1.Namespace](n, n.Name))
	n.nothingLeft(v1)
	gone[rbacv1.ClusterRole](n, install.GroupRoles(n.Key(managertest.GroupName), nil)[0].GetName())
	equal(t, "the CRD is being deleted", get[install.CRD](n, n.crdName()).DeletionTimestamp != nil, "false")
}
