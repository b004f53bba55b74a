package scenarios

import (
	"slices"
	"strings"
	"testing"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/managertest"
	"operon.dev/operon/internal/manager/owned"
)

var (
	sized    = version{"v1", "size: {type: string}"}
	coloured = version{"v1", "size: {type: string}, colour: {type: string}"}
)

func (n space) storedVersions() []string {
	return get[install.CRD](n, n.crdName()).Status.StoredVersions
}

func TestStoredResourcesMustFitTheNewSchema(t *testing.T) {
	n := ownNamespace(t)
	n.install(n.red("1.0.0", n.defines(sized)))
	resource := n.createResource("v1", "mine", map[string]any{"size": "large"})
	n.upgrade(n.red("2.0.0", after1, n.defines(coloured)))

	n.Publish(n.red("3.0.0", after2, n.defines(version{"v1", "size: {type: string, enum: [small]}, colour: {type: string}"})))
	n.troubled(v3, "Red "+n.Name+"/mine: error validating existing CRs against new CRD's schema v1: spec.size should be one of [small]")
	absent[csv](n, v3)
	equal(t, "the old version", get[csv](n, v2).Status.Phase, "Succeeded")

	n.Must(n.Client.Patch(t.Context(), resource, owned.MergePatch(map[string]any{"spec": map[string]any{"size": "small"}})))
	n.succeeded(v3)
}

func TestAFieldIsDroppedOnlyWithConsent(t *testing.T) {
	n := ownNamespace(t)
	n.install(n.red("1.0.0", n.defines(coloured)))
	n.createResource("v1", "mine", map[string]any{"size": "large", "colour": "red"})
	n.Publish(n.red("2.0.0", after1, n.defines(sized)))
	plan := n.troubled(v2, "would lose spec.colour")
	annotate[v1alpha1.InstallPlan](n, plan.Name, install.AllowFieldLossAnnotation, "true")
	n.succeeded(v2)
}

func TestDroppingAOnceStoredVersion(t *testing.T) {
	n := ownNamespace(t)
	alpha := version{"v1alpha1", sized.fields}
	n.install(n.red("1.0.0", n.defines(alpha)))
	resource := n.createResource("v1alpha1", "mine", map[string]any{"size": "large"})
	n.upgrade(n.red("2.0.0", after1, n.defines(sized, alpha)))
	equal(t, "stored versions", n.storedVersions(), "[v1alpha1 v1]")
	equal(t, "not rewritten before it must be", n.readResource("v1", "mine").GetResourceVersion(), resource.GetResourceVersion())

	edit(n, "red", managertest.Manual)
	n.Publish(n.red("3.0.0", after2, n.defines(sized)))
	plan := n.AwaitPlan("red", v3, v1alpha1.InstallPlanPhaseRequiresApproval)
	equal(t, plan.Status.Message, strings.Contains(plan.Status.Message, "rollback ends here"), "true")
	n.Approve(plan)
	n.succeeded(v3)
	equal(t, "stored versions", n.storedVersions(), "[v1]")
	equal(t, "spec", n.specOf("v1", "mine"), "map[size:large]")
	equal(t, "rewritten", n.readResource("v1", "mine").GetResourceVersion() != resource.GetResourceVersion(), "true")
}

func TestAStoredVersionIsNotDroppedAtALoss(t *testing.T) {
	n := ownNamespace(t)
	n.install(n.red("1.0.0", n.defines(coloured)))
	resource := n.createResource("v1", "mine", map[string]any{"size": "large", "colour": "red"})
	n.Publish(n.red("2.0.0", after1, n.defines(version{"v2", sized.fields})))
	n.troubled(v2, "risk of data loss updating its CRD: stored version v1 is dropped, and as v2 it would lose spec.colour")
	equal(t, "generation of the CRD", get[install.CRD](n, n.crdName()).Generation, "1")

	n.Must(n.Client.Patch(t.Context(), resource, owned.MergePatch(map[string]any{"spec": map[string]any{"colour": nil}})))
	n.succeeded(v2)
	equal(t, "spec", n.specOf("v2", "mine"), "map[size:large]")
}

func TestARollbackIsRefusedIfDataWouldBeLost(t *testing.T) {
	n := ownNamespace(t)
	n.install(n.red("1.0.0", n.defines(sized), reads("pods")))
	n.upgrade(n.red("2.0.0", after1, n.defines(coloured), reads("secrets")))
	resource := n.createResource("v1", "mine", map[string]any{"size": "large"})
	n.eventually("the new field is stored", func() any {
		n.Must(n.Client.Patch(t.Context(), resource, owned.MergePatch(map[string]any{"spec": map[string]any{"colour": "red"}})))
		return resource.Object["spec"]
	}, "map[colour:red size:large]")
	n.rollBack("1.0.0")
	n.troubled(v1, "would lose spec.colour")
	absent[csv](n, v1)

	n.Delete(resource)
	n.succeeded(v1)
	n.may(true, "pods", n.Name)
	n.may(false, "secrets", n.Name)
}

func TestOperatorsInTwoNamespacesShareACRD(t *testing.T) {
	n := ownNamespace(t)
	other := space{n.Env.Namespace(t)}
	beta := version{"v1beta1", sized.fields}
	n.install(n.red("1.0.0", n.defines(sized, beta)))
	other.install(n.red("1.0.0", n.defines(sized, beta)))
	crd := get[install.CRD](n, n.crdName())
	equal(t, "installed alongside", len(install.Alongside(crd)), "2")
	equal(t, "owners", crd.OwnerReferences, "[]")

	n.Publish(n.red("2.0.0", after1, n.defines(sized)))
	n.troubled(v2, "version v1beta1 would no longer be served, and operator "+other.Key(v1).String())
	other.uninstall(v1)
	n.succeeded(v2)
	await(n, n.crdName(), func(crd *install.CRD) bool {
		return len(crd.Spec.Versions) == 1 && slices.Equal(install.Alongside(crd), []client.ObjectKey{n.Key(v2)})
	})
}
