package scenarios

import (
	"testing"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	operatorsv2 "github.com/operator-framework/api/pkg/operators/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/install"
)

func TestInstallUpgradeAndRemoval(t *testing.T) {
	n := withGroup(t, operatorsv1.OperatorGroupSpec{})
	crd := bundletest.CRD(n.apiGroup(), "Red", "v1")
	first := n.install(n.red("1.0.0", crd, reads("pods"), reads("secrets"), readsEverywhere("nodes")))
	equal(t, "phases", phases(first), "Pending InstallReady Installing Succeeded")
	equal(t, "message", first.Status.Message, "install strategy completed with no errors")
	n.event("InstallSucceeded")
	plan := n.AwaitPlan("red", v1, v1alpha1.InstallPlanPhaseComplete)
	equal(t, "Installed", plan.Status.GetCondition(v1alpha1.InstallPlanInstalled).Status, "True")
	var steps []string
	for _, step := range plan.Status.Plan {
		steps = append(steps, step.Resource.Kind+":"+string(step.Status))
	}
	equal(t, "steps", steps, "[ClusterServiceVersion:Created CustomResourceDefinition:Created ServiceAccount:Created "+
		"Role:Created RoleBinding:Created ClusterRole:Created ClusterRoleBinding:Created]")
	n.may(true, "secrets", "kube-public")
	n.may(true, "nodes", "")
	resource := n.createResource("v1", "mine", map[string]any{"size": "large"})
	deployment, account := get[appsv1.Deployment](n, operator), get[corev1.ServiceAccount](n, operator)

	n.Publish(n.red("2.0.0", bundletest.Replaces("1.0.0"), crd, reads("pods")))
	second := n.succeeded(v2)
	equal(t, "RBAC of the old version once the new one has succeeded", n.owned(v1, install.RoleBindingKind, install.ClusterRoleBindingKind), "[]")
	equal(t, "previous version", second.Annotations[install.PreviousVersionAnnotation], "1.0.0")
	gone[csv](n, v1)
	n.event("Replaced")
	n.may(false, "secrets", n.Name)
	n.may(false, "nodes", "")
	n.may(true, "pods", "kube-public")
	upgraded := get[appsv1.Deployment](n, operator)
	equal(t, "image", upgraded.Spec.Template.Spec.Containers[0].Image, "registry.example/red:v2.0.0")
	equal(t, "Deployment", upgraded.UID, string(deployment.UID))
	equal(t, "service account", get[corev1.ServiceAccount](n, operator).UID, string(account.UID))
	await(n, n.crdName(), func(crd *install.CRD) bool {
		alongside := install.Alongside(crd)
		return len(alongside) == 1 && alongside[0] == n.Key(v2)
	})

	n.uninstall(v2)
	n.nothingLeft(v2)
	gone[operatorsv2.OperatorCondition](n, v2)
	await(n, n.crdName(), func(crd *install.CRD) bool { return len(install.Alongside(crd)) == 0 })
	equal(t, "resource", n.readResource("v1", "mine").GetResourceVersion(), resource.GetResourceVersion())
}

func TestBrokenVersionsDoNotBlockTheirFix(t *testing.T) {
	n := ownNamespace(t)
	n.install(n.red("1.0.0", reads("secrets")))
	n.Publish(n.red("2.0.0", bundletest.Replaces("1.0.0"), readsEverywhere("nodes"), neverStarts))
	n.reason(v2, v1alpha1.CSVReasonInstallCheckFailed, "PriorityClass")
	n.AwaitCSV(v1, v1alpha1.CSVPhaseReplacing)

	fixed := n.upgrade(n.red("3.0.0", bundletest.Replaces("2.0.0")))
	equal(t, "previous version", fixed.Annotations[install.PreviousVersionAnnotation], "1.0.0")
	gone[csv](n, v1)
	n.nothingLeft(v1)
	n.nothingLeft(v2)
}
