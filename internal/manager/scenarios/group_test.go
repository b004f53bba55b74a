package scenarios

import (
	"slices"
	"strings"
	"testing"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/managertest"
)

func (n space) groupLabel() string {
	return operatorsv1.OperatorGroupLabelPrefix + string(get[operatorsv1.OperatorGroup](n, managertest.GroupName).UID)
}

func (n space) awaitLabel(key string, want bool) {
	n.T.Helper()
	await(n, n.Name, func(namespace *corev1.Namespace) bool { return metav1.HasLabel(namespace.ObjectMeta, key) == want })
}

func (n space) provides(want string) {
	n.T.Helper()
	await(n, managertest.GroupName, func(g *operatorsv1.OperatorGroup) bool { return g.Annotations[install.ProvidedAPIsAnnotation] == want })
}

func TestAnOperatorFollowsItsGroupsTargets(t *testing.T) {
	n := ownNamespace(t)
	a, b := n.another(), n.another()
	join := func(target space, value string) {
		edit(n, target.Name, func(namespace *corev1.Namespace) { namespace.Labels["watched-by"] = value })
	}
	watches := func(targets ...space) {
		t.Helper()
		names := slices.Sorted(slices.Values(targeting(targets...).TargetNamespaces))
		await(n, managertest.GroupName, func(g *operatorsv1.OperatorGroup) bool { return slices.Equal(g.Status.Namespaces, names) })
		await(n, operator, func(d *appsv1.Deployment) bool {
			return d.Spec.Template.Annotations[install.TargetNamespacesAnnotation] == strings.Join(names, ",")
		})
	}
	join(a, n.Name)
	n.retarget(operatorsv1.OperatorGroupSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"watched-by": n.Name}}})
	original := n.install(n.red("1.0.0", n.ownsRed(), reads("pods")))
	equal(t, "annotations", []string{original.Annotations[install.GroupAnnotation], original.Annotations[install.GroupNamespaceAnnotation]}, "[group "+n.Name+"]")
	watches(a)
	n.provides("Red.v1." + n.apiGroup())
	n.may(true, "pods", a.Name)
	n.may(false, "pods", b.Name)
	a.awaitLabel(n.groupLabel(), true)

	copied := a.succeeded(v1)
	equal(t, "copy", []any{copied.Labels[install.CopiedFromLabel], copied.Status.Reason, copied.Spec.Description}, "["+n.Name+" Copied The red operator.]")
	equal(t, "what a copy leaves out", []any{copied.Spec.InstallStrategy.StrategySpec.DeploymentSpecs, copied.Annotations[install.TargetNamespacesAnnotation], install.ComponentLabels(copied)}, "[[]  []]")
	returns[csv](a, v1)
	edit(a, v1, func(c *csv) { c.Spec.DisplayName = "edited" })
	await(a, v1, func(c *csv) bool { return c.Spec.DisplayName == "red" })
	edit(n, v1, func(c *csv) { c.Spec.Description = "Changed." })
	await(a, v1, func(c *csv) bool { return c.Spec.Description == "Changed." })
	absent[appsv1.Deployment](a, operator)

	join(b, n.Name)
	watches(a, b)
	join(a, "")
	watches(b)
	n.may(false, "pods", a.Name)
	n.may(true, "pods", b.Name)
	a.awaitLabel(n.groupLabel(), false)
	gone[csv](a, v1)

	// A target need not exist yet.
	late := space{n.In(t, n.Name+"-late")}
	n.retarget(targeting(b, late))
	watches(b, late)
	n.Create(&corev1.Namespace{ObjectMeta: named(late.Name)})
	n.may(true, "pods", late.Name)
	late.succeeded(v1)

	n.upgrade(n.red("2.0.0", after1, n.ownsRed(), reads("pods")))
	gone[csv](b, v1)
	b.succeeded(v2)
	n.uninstall(v2)
	gone[csv](b, v2)
	n.nothingLeft(v2)
	n.provides("")
}

func TestACSVNeedsOneGroupThatSuitsIt(t *testing.T) {
	n := byHand(t)
	a, b := n.another(), n.another()
	n.apply(n.red("1.0.0", bundletest.InstallModes(v1alpha1.InstallModeTypeSingleNamespace)))
	n.reason(v1, v1alpha1.CSVReasonUnsupportedOperatorGroup, "OwnNamespace")
	n.retarget(everywhere)
	n.reason(v1, v1alpha1.CSVReasonUnsupportedOperatorGroup, "AllNamespaces")
	n.retarget(targeting(a, b))
	n.reason(v1, v1alpha1.CSVReasonUnsupportedOperatorGroup, "MultiNamespace")
	n.retarget(operatorsv1.OperatorGroupSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"nobody": "has-this"}}})
	n.reason(v1, v1alpha1.CSVReasonNoTargetNamespaces, "")
	n.retarget(targeting(a))
	n.succeeded(v1)
	a.succeeded(v1)
	label := n.groupLabel()

	second := &operatorsv1.OperatorGroup{ObjectMeta: named("second")}
	n.Create(second)
	n.reason(v1, v1alpha1.CSVReasonTooManyOperatorGroups, "group, second")
	crowded := func(want bool) {
		await(n, managertest.GroupName, func(g *operatorsv1.OperatorGroup) bool {
			return meta.IsStatusConditionTrue(g.Status.Conditions, "MultipleOperatorGroup") == want
		})
	}
	crowded(true)
	n.Delete(second)
	crowded(false)
	n.succeeded(v1)

	n.Delete(get[operatorsv1.OperatorGroup](n, managertest.GroupName))
	n.reason(v1, v1alpha1.CSVReasonNoOperatorGroup, "")
	a.awaitLabel(label, false)
	gone[csv](a, v1)
	get[appsv1.Deployment](n, operator)
}

func TestGroupsThatIntersectDoNotShareAnAPI(t *testing.T) {
	n := ownNamespace(t)
	other, api := space{n.Env.Namespace(t)}, "Red.v1."+n.apiGroup()
	n.install(n.red("1.0.0", n.ownsRed()))
	other.install(n.red("1.0.0", n.ownsRed()))

	// Of two that run, the older keeps it; within one second, the first by name.
	if first, second := get[csv](n, v1), get[csv](other, v1); first.CreationTimestamp.Equal(&second.CreationTimestamp) && other.Name < n.Name {
		n, other = other, n
	}
	other.retarget(everywhere)
	other.reason(v1, v1alpha1.CSVReasonInterOperatorGroupOwnerConflict, api)
	gone[appsv1.Deployment](other, operator)
	other.provides("")
	equal(t, "the older", phases(get[csv](n, v1)), "Pending InstallReady Installing Succeeded")

	n.uninstall(v1)
	other.succeeded(v1)
}

func TestStaticAPIsAreReserved(t *testing.T) {
	n := ownNamespace(t)
	api, keeper := "Red.v1."+n.apiGroup(), n.another()
	keeper.addGroup(operatorsv1.OperatorGroupSpec{StaticProvidedAPIs: true, TargetNamespaces: []string{n.Name}})
	annotate[operatorsv1.OperatorGroup](keeper, managertest.GroupName, install.ProvidedAPIsAnnotation, api)
	n.Publish(n.red("1.0.0", n.ownsRed()))
	n.Subscribe("red")
	n.reason(v1, v1alpha1.CSVReasonInterOperatorGroupOwnerConflict, "OperatorGroup "+keeper.Name)
	keeper.provides(api)

	n.retarget(operatorsv1.OperatorGroupSpec{StaticProvidedAPIs: true, TargetNamespaces: []string{n.Name}})
	keeper.Delete(get[operatorsv1.OperatorGroup](keeper, managertest.GroupName))
	n.reason(v1, v1alpha1.CSVReasonCannotModifyStaticOperatorGroupProvidedAPIs, api)
	annotate[operatorsv1.OperatorGroup](n, managertest.GroupName, install.ProvidedAPIsAnnotation, api)
	n.succeeded(v1)
}

func TestUsersGetRolesForAnOperatorsAPIs(t *testing.T) {
	n := ownNamespace(t)
	n.install(n.red("1.0.0", n.ownsRed()))
	allows := func(role, want string) {
		t.Helper()
		n.eventually("verbs of "+role, func() any {
			var verbs []string
			for _, rule := range get[rbacv1.ClusterRole](n, role).Rules {
				if slices.Contains(rule.APIGroups, n.apiGroup()) {
					verbs = append(verbs, rule.Verbs...)
				}
			}
			return verbs
		}, want)
	}
	groupRoles := install.GroupRoles(n.Key(managertest.GroupName), nil)
	for i, verbs := range []string{"[*]", "[create update patch delete]", "[get list watch]"} {
		allows(groupRoles[i].GetName(), verbs)
	}
	allows("view", "[get list watch]")
	equal(t, "crdview", get[rbacv1.ClusterRole](n, n.crdName()+"-v1-crdview").Rules[0].ResourceNames, "["+n.crdName()+"]")

	n.uninstall(v1)
	n.nothingLeft(v1)
	allows(groupRoles[0].GetName(), "[]")
	allows(n.crdName()+"-v1-admin", "[*]")
	n.Delete(get[install.CRD](n, n.crdName()))
	gone[rbacv1.ClusterRole](n, n.crdName()+"-v1-admin")
	n.Delete(get[operatorsv1.OperatorGroup](n, managertest.GroupName))
	gone[rbacv1.ClusterRole](n, groupRoles[0].GetName())
}

func TestAllNamespacesOperatorsAreCopiedOnlyOnRequest(t *testing.T) {
	n := alone(t)
	n.addGroup(everywhere)
	other := n.another()
	disable := func(value *bool, want string) {
		t.Helper()
		config := edit(n, "cluster", func(c *operatorsv1.OLMConfig) { c.Spec.Features = &operatorsv1.Features{DisableCopiedCSVs: value} })
		await(n, "cluster", func(c *operatorsv1.OLMConfig) bool {
			found := meta.FindStatusCondition(c.Status.Conditions, "DisabledCopiedCSVs")
			return found != nil && found.ObservedGeneration == config.Generation && string(found.Status)+" "+found.Reason == want
		})
	}
	n.install(n.red("1.0.0"))
	disable(nil, "True CopiedCSVsDisabled")
	absent[csv](other, v1)

	disable(new(false), "False CopiedCSVsEnabled")
	other.succeeded(v1)
	n.another().succeeded(v1)
	disable(new(true), "True CopiedCSVsDisabled")
	gone[csv](other, v1)
	n.event("DisabledCopiedCSVs")
}
