// Package scenarios tests the manager's install side as its users meet it, on one embedded cluster with simulated pods.
package scenarios

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/installplan"
	"operon.dev/operon/internal/manager/managertest"
	"operon.dev/operon/internal/testenv"
)

func TestMain(m *testing.M) { managertest.Main(m) }

type csv = v1alpha1.ClusterServiceVersion

// Most tests install the package "red".
const (
	v1, v2, v3 = "red.v1.0.0", "red.v2.0.0", "red.v3.0.0"
	operator   = "red-operator"
)

type space struct{ *managertest.Namespace }

// ownNamespace starts a parallel test in a namespace whose group targets itself.
func ownNamespace(t *testing.T) space {
	t.Parallel()
	return space{managertest.Shared(t).Namespace(t)}
}

// withGroup starts a parallel test in a namespace with a group of that spec.
func withGroup(t *testing.T, spec operatorsv1.OperatorGroupSpec) space {
	t.Parallel()
	n := space{managertest.Shared(t).BareNamespace(t)}
	n.addGroup(spec)
	return n
}

func (n space) addGroup(spec operatorsv1.OperatorGroupSpec) {
	n.T.Helper()
	n.Create(&operatorsv1.OperatorGroup{ObjectMeta: named(managertest.GroupName), Spec: spec})
}

// another returns a new namespace with no group.
func (n space) another() space { return space{n.BareNamespace(n.T)} }

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

// apiGroup is the test's own.
func (n space) apiGroup() string { return n.Name + ".example.com" }

func (n space) crdName() string { return bundletest.CRDName(n.apiGroup(), "Red") }

func (n space) red(version string, options ...bundletest.Option) *bundle.Bundle {
	return bundletest.New(n.T, "red", version, options...)
}

// install subscribes to a bundle, and waits until it has succeeded.
func (n space) install(b *bundle.Bundle, edits ...func(*v1alpha1.Subscription)) *csv {
	n.T.Helper()
	n.Publish(b)
	n.Subscribe(b.Package, edits...)
	return n.succeeded(b.Name())
}

// upgrade publishes a bundle, and waits until it alone is left of its package.
func (n space) upgrade(b *bundle.Bundle) *csv {
	n.T.Helper()
	n.Publish(b)
	installed := n.succeeded(b.Name())
	gone[csv](n, installed.Spec.Replaces)
	return installed
}

// apply creates a bundle's CSV by hand.
func (n space) apply(b *bundle.Bundle) {
	n.T.Helper()
	n.Create(b.CSV.DeepCopy())
}

func (n space) uninstall(name string) {
	n.T.Helper()
	n.Delete(&v1alpha1.Subscription{ObjectMeta: metav1.ObjectMeta{Namespace: n.Name, Name: strings.Split(name, ".")[0]}})
	n.Delete(get[csv](n, name))
}

func (n space) succeeded(name string) *csv {
	n.T.Helper()
	return n.AwaitCSV(name, v1alpha1.CSVPhaseSucceeded)
}

// reason waits until a CSV has a reason, and a message that holds some text.
func (n space) reason(name string, reason v1alpha1.ConditionReason, text string) *csv {
	n.T.Helper()
	return await(n, name, func(c *csv) bool { return c.Status.Reason == reason && strings.Contains(c.Status.Message, text) })
}

// troubled waits until the plan for a CSV is held up by something that holds some text.
func (n space) troubled(name, text string) *v1alpha1.InstallPlan {
	n.T.Helper()
	sub := await(n, strings.Split(name, ".")[0], func(s *v1alpha1.Subscription) bool {
		return s.Status.CurrentCSV == name && s.Status.InstallPlanRef != nil
	})
	return await(n, sub.Status.InstallPlanRef.Name, func(p *v1alpha1.InstallPlan) bool { return strings.Contains(installplan.Trouble(p), text) })
}

type pointer[T any] interface {
	*T
	client.Object
}

func await[T any, P pointer[T]](n space, name string, passes func(P) bool) P {
	n.T.Helper()
	return managertest.Await(n.Namespace, name, passes)
}

func get[T any, P pointer[T]](n space, name string) P {
	n.T.Helper()
	return await[T, P](n, name, nil)
}

func gone[T any, P pointer[T]](n space, name string) {
	n.T.Helper()
	managertest.AwaitGone[T, P](n.Namespace, name)
}

func edit[T any, P pointer[T]](n space, name string, change func(P)) P {
	n.T.Helper()
	return managertest.Edit(n.Namespace, name, change)
}

// absent fails if an object exists now.
func absent[T any, P pointer[T]](n space, name string) {
	n.T.Helper()
	if found, err := n.Client.Find(n.T.Context(), n.Key(name), P(new(T))); found || err != nil {
		n.T.Fatalf("%T %s exists (error: %v)", new(T), name, err)
	}
}

// owned lists, as "Kind name", the objects of some kinds that have a CSV's owner labels.
func (n space) owned(name string, kinds ...schema.GroupVersionKind) []string {
	n.T.Helper()
	var names []string
	for _, kind := range kinds {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(kind)
		n.Must(n.Client.List(n.T.Context(), list, client.MatchingLabels(install.OwnerLabels(bundle.CSVKind, n.Key(name)))))
		for _, item := range list.Items {
			names = append(names, kind.Kind+" "+item.Name)
		}
	}
	slices.Sort(names)
	return names
}

var allKinds = []schema.GroupVersionKind{
	install.DeploymentKind, install.ServiceKind, install.SecretKind, install.ServiceAccountKind, corev1.SchemeGroupVersion.WithKind("ConfigMap"),
	install.RoleKind, install.RoleBindingKind, install.ClusterRoleKind, install.ClusterRoleBindingKind,
	install.ValidatingWebhookKind, install.MutatingWebhookKind, install.APIServiceKind,
}

// nothingLeft waits until no object has a CSV's owner labels.
func (n space) nothingLeft(name string) {
	n.T.Helper()
	n.eventually("objects of "+name, func() any { return n.owned(name, allKinds...) }, "[]")
}

// eventually waits until a value prints as wanted.
func (n space) eventually(what string, value func() any, want string) {
	n.T.Helper()
	testenv.Eventually(n.T, func() error {
		if got := fmt.Sprint(value()); got != want {
			return fmt.Errorf("%s: got %s, want %s", what, got, want)
		}
		return nil
	})
}

// may waits until the operator may, or may not, get a core resource in a namespace.
func (n space) may(want bool, resource, namespace string) {
	n.T.Helper()
	n.eventually(fmt.Sprintf("may get %s in %q", resource, namespace), func() any {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + n.Name + ":" + operator,
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "get", Resource: resource, Namespace: namespace},
		}}
		n.Must(n.Client.Create(n.T.Context(), review))
		return review.Status.Allowed
	}, fmt.Sprint(want))
}

func reads(resource string) bundletest.Option {
	return bundletest.Permissions(bundletest.Rule("", resource, "get"))
}

func readsEverywhere(resource string) bundletest.Option {
	return bundletest.ClusterPermissions(bundletest.Rule("", resource, "get"))
}

// neverStarts has the cluster refuse the operator's pods, and the Deployment give up soon.
var neverStarts = bundletest.Deployment(func(spec *appsv1.DeploymentSpec) {
	spec.Template.Spec.PriorityClassName, spec.ProgressDeadlineSeconds = "missing", new(int32(1))
})

func (n space) resource(version, name string, spec map[string]any) *unstructured.Unstructured {
	resource := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	resource.SetGroupVersionKind(schema.GroupVersionKind{Group: n.apiGroup(), Version: version, Kind: "Red"})
	resource.SetNamespace(n.Name)
	resource.SetName(name)
	return resource
}

// createResource waits for a new CRD to be discovered.
func (n space) createResource(version, name string, spec map[string]any) *unstructured.Unstructured {
	n.T.Helper()
	resource := n.resource(version, name, spec)
	testenv.Eventually(n.T, func() error { return n.Client.Create(n.T.Context(), resource) })
	return resource
}

func (n space) readResource(version, name string) *unstructured.Unstructured {
	n.T.Helper()
	resource := n.resource(version, name, nil)
	testenv.Eventually(n.T, func() error { return n.Client.Get(n.T.Context(), n.Key(name), resource) })
	return resource
}

// event waits for an event with a reason.
func (n space) event(reason string) {
	n.T.Helper()
	n.eventually("event "+reason, func() any {
		var events corev1.EventList
		n.Must(n.Client.List(n.T.Context(), &events, client.InNamespace(n.Name), client.MatchingFields{"reason": reason}))
		return meta.LenList(&events) > 0
	}, "true")
}

func phases(c *csv) string {
	var all []string
	for _, condition := range c.Status.Conditions {
		all = append(all, string(condition.Phase))
	}
	return strings.Join(slices.Compact(all), " ")
}

func equal(t testing.TB, what string, got any, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("%s: got %v, want %s", what, got, want)
	}
}
