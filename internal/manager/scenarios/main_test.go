// Package scenarios tests the manager's install side as its users meet it, on one embedded cluster.
// Pods are simulated, but for those that must answer: they run testdata/operator.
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
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/yaml"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/installplan"
	"operon.dev/operon/internal/manager/managertest"
	"operon.dev/operon/internal/manifest"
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

// alone starts a test that has the cluster and the manager to itself, in a namespace with no group.
func alone(t *testing.T) space { return space{managertest.Shared(t).BareNamespace(t)} }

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
	n.Delete(&v1alpha1.Subscription{Namespace: n.Name, Name: strings.Split(name, ".")[0]})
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

// version is one of the CRD Red, with the schemas of its spec's fields in YAML.
type version struct{ name, fields string }

// redCRD stores the first version.
func (n space) redCRD(versions ...version) *install.CRD {
	n.T.Helper()
	var names []string
	for _, v := range versions {
		names = append(names, v.name)
	}
	crd := bundletest.NewCRD(n.apiGroup(), "Red", names...)
	for i, v := range versions {
		crd.Spec.Versions[i].Schema = nil
		n.Must(yaml.UnmarshalStrict([]byte("openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {"+v.fields+"}}}}"), &crd.Spec.Versions[i].Schema))
	}
	return crd
}

func (n space) defines(versions ...version) bundletest.Option {
	return bundletest.Owns(n.redCRD(versions...))
}

// ownsRed adds a CRD that takes any fields.
func (n space) ownsRed() bundletest.Option { return bundletest.CRD(n.apiGroup(), "Red", "v1") }

// specOf reads a resource's spec as one version.
func (n space) specOf(version, name string) any {
	n.T.Helper()
	return n.readResource(version, name).Object["spec"]
}

// kubectlApply applies YAML in the namespace.
func (n space) kubectlApply(text string) {
	n.T.Helper()
	objects, err := manifest.Parse("", []byte(text))
	n.Must(err)
	c := *n.Client
	c.Namespace = n.Name
	_, err = c.ApplyAll(n.T.Context(), objects, false)
	n.Must(err)
}

func (n space) rollBack(to string) {
	n.T.Helper()
	edit(n, "red", func(s *v1alpha1.Subscription) {
		s.Annotations = map[string]string{install.VersionAnnotation: to, install.RollbackAnnotation: to}
	})
}

func (n space) retarget(spec operatorsv1.OperatorGroupSpec) {
	n.T.Helper()
	edit(n, managertest.GroupName, func(g *operatorsv1.OperatorGroup) { g.Spec = spec })
}

func targeting(spaces ...space) (spec operatorsv1.OperatorGroupSpec) {
	for _, n := range spaces {
		spec.TargetNamespaces = append(spec.TargetNamespaces, n.Name)
	}
	return spec
}

// annotate sets an annotation, or removes it if the value is empty.
func annotate[T any, P pointer[T]](n space, name, key, value string) {
	n.T.Helper()
	edit(n, name, func(object P) {
		annotations := install.Merged(object.GetAnnotations(), map[string]string{key: value})
		if value == "" {
			delete(annotations, key)
		}
		object.SetAnnotations(annotations)
	})
}

// returns deletes an object, and waits for another of its name.
func returns[T any, P pointer[T]](n space, name string) P {
	n.T.Helper()
	old := get[T, P](n, name)
	n.Delete(old)
	return await(n, name, func(object P) bool { return object.GetUID() != old.GetUID() })
}

// only returns the name of a CSV's one object of a kind that is not its OperatorCondition's.
func (n space) only(name string, kind schema.GroupVersionKind) string {
	n.T.Helper()
	found := slices.DeleteFunc(n.owned(name, kind), func(object string) bool { return object == kind.Kind+" "+name })
	if len(found) != 1 {
		n.T.Fatalf("%s has %v", name, found)
	}
	return strings.TrimPrefix(found[0], kind.Kind+" ")
}

// grant gives a user or service account rules in the namespace, or with clusterWide in the whole cluster.
func (n space) grant(subject rbacv1.Subject, clusterWide bool, rules ...rbacv1.PolicyRule) {
	n.T.Helper()
	meta := named(n.Name + "-" + install.ShortHash(install.Hash([]any{subject, rules})))
	if clusterWide {
		n.Create(&rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules})
		n.Create(&rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name}, Subjects: []rbacv1.Subject{subject}})
		return
	}
	n.Create(&rbacv1.Role{ObjectMeta: meta, Rules: rules})
	n.Create(&rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}, Subjects: []rbacv1.Subject{subject}})
}

func (n space) account(name string) rbacv1.Subject {
	return rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: n.Name, Name: name}
}

// as returns a client with the rights of one of the namespace's service accounts.
func (n space) as(account string) client.Client {
	config := rest.CopyConfig(n.Embedded.Config)
	config.Impersonate.UserName = "system:serviceaccount:" + n.Name + ":" + account
	c, err := client.New(config, client.Options{Scheme: n.Client.Scheme(), Mapper: n.Client.RESTMapper()})
	n.Must(err)
	return c
}

// fails waits until something fails with an error that holds some text.
func (n space) fails(text string, try func() error) {
	n.T.Helper()
	testenv.Eventually(n.T, func() error {
		if got := fmt.Sprint(try()); !strings.Contains(got, text) {
			return fmt.Errorf("got the error %s, want one with %q", got, text)
		}
		return nil
	})
}

// metric returns the value of the series with those label values, or -1.
func (n space) metric(name string, labels ...string) float64 {
	families, err := metrics.Registry.Gather()
	n.Must(err)
	for _, family := range families {
		for _, series := range family.Metric {
			var values []string
			for _, label := range series.Label {
				values = append(values, label.GetValue())
			}
			if family.GetName() == name && !slices.ContainsFunc(labels, func(label string) bool { return !slices.Contains(values, label) }) {
				return series.GetGauge().GetValue() + series.GetCounter().GetValue()
			}
		}
	}
	return -1
}

func configMap(name, value string) bundletest.Option {
	return bundletest.YAML(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {key: %s}}", name, value))
}

var (
	after1, after2 = bundletest.Replaces("1.0.0"), bundletest.Replaces("2.0.0")
	everywhere     = operatorsv1.OperatorGroupSpec{}
)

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

func (n space) awaitMetric(name string, want float64, labels ...string) {
	n.T.Helper()
	n.eventually(fmt.Sprint(name, labels), func() any { return n.metric(name, labels...) }, fmt.Sprint(want))
}
