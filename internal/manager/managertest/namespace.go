package managertest

import (
	"fmt"
	"testing"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"operon.dev/operon/internal/testenv"
)

const (
	// GroupName is that of the OperatorGroup which Env.Namespace makes.
	GroupName = "group"
	// CatalogName is that of the CatalogSource which Publish keeps.
	CatalogName = "catalog"
)

// Namespace is one test's part of the cluster. Its methods end the test on an error.
// CRDs are cluster-wide, so tests that share an Env use API groups of their own, such as Name + ".example".
type Namespace struct {
	*Env
	T    testing.TB
	Name string

	catalogs map[string]*Catalog
}

// Namespace makes a namespace whose OperatorGroup targets just it.
func (e *Env) Namespace(t testing.TB) *Namespace {
	t.Helper()
	n := e.BareNamespace(t)
	n.Create(&operatorsv1.OperatorGroup{
		Name: GroupName,
		Spec: operatorsv1.OperatorGroupSpec{TargetNamespaces: []string{n.Name}},
	})
	return n
}

// BareNamespace makes a namespace with no OperatorGroup.
func (e *Env) BareNamespace(t testing.TB) *Namespace {
	t.Helper()
	return e.In(t, e.Embedded.Namespace(t))
}

// In returns a namespace that exists, such as the global one.
func (e *Env) In(t testing.TB, name string) *Namespace {
	return &Namespace{Env: e, T: t, Name: name, catalogs: map[string]*Catalog{}}
}

// Must ends the test on an error.
func (n *Namespace) Must(err error) {
	n.T.Helper()
	if err != nil {
		n.T.Fatal(err)
	}
}

// Key names an object of the namespace.
func (n *Namespace) Key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: n.Name, Name: name}
}

// Create creates an object, in this namespace unless it names one or is cluster-scoped.
func (n *Namespace) Create(object client.Object) {
	n.T.Helper()
	if namespaced, _ := n.Client.IsObjectNamespaced(object); namespaced && object.GetNamespace() == "" {
		object.SetNamespace(n.Name)
	}
	n.Must(n.Client.Create(n.T.Context(), object))
}

// Delete deletes an object.
func (n *Namespace) Delete(object client.Object) {
	n.T.Helper()
	n.Must(n.Client.Delete(n.T.Context(), object))
}

// Subscribe makes a Subscription that is named after its package, on the catalog of Publish.
func (n *Namespace) Subscribe(pkg string, edits ...func(*v1alpha1.Subscription)) *v1alpha1.Subscription {
	n.T.Helper()
	sub := &v1alpha1.Subscription{
		Name: pkg, Annotations: map[string]string{},
		Spec: &v1alpha1.SubscriptionSpec{Package: pkg, CatalogSource: CatalogName, CatalogSourceNamespace: n.Name},
	}
	for _, edit := range edits {
		edit(sub)
	}
	n.Create(sub)
	return sub
}

// Manual makes a Subscription's plans wait for approval.
func Manual(sub *v1alpha1.Subscription) { sub.Spec.InstallPlanApproval = v1alpha1.ApprovalManual }

// Annotated sets an annotation of a Subscription.
func Annotated(key, value string) func(*v1alpha1.Subscription) {
	return func(sub *v1alpha1.Subscription) { metav1.SetMetaDataAnnotation(&sub.ObjectMeta, key, value) }
}

// AwaitCSV waits until a CSV is in a phase.
func (n *Namespace) AwaitCSV(name string, phase v1alpha1.ClusterServiceVersionPhase) *v1alpha1.ClusterServiceVersion {
	n.T.Helper()
	return Await(n, name, func(csv *v1alpha1.ClusterServiceVersion) bool { return csv.Status.Phase == phase })
}

// AwaitPlan waits until a Subscription refers to a plan for a CSV, and that is in a phase.
func (n *Namespace) AwaitPlan(subscription, csv string, phase v1alpha1.InstallPlanPhase) *v1alpha1.InstallPlan {
	n.T.Helper()
	sub := Await(n, subscription, func(sub *v1alpha1.Subscription) bool {
		return sub.Status.CurrentCSV == csv && sub.Status.InstallPlanRef != nil
	})
	return Await(n, sub.Status.InstallPlanRef.Name, func(plan *v1alpha1.InstallPlan) bool { return plan.Status.Phase == phase })
}

// Approve approves a plan.
func (n *Namespace) Approve(plan *v1alpha1.InstallPlan) {
	n.T.Helper()
	Edit(n, plan.Name, func(plan *v1alpha1.InstallPlan) { plan.Spec.Approved = true })
}

type pointer[T any] interface {
	*T
	client.Object
}

// Await waits until an object exists and passes a test, which may be nil. It may be cluster-scoped.
func Await[T any, P pointer[T]](n *Namespace, name string, passes func(P) bool) P {
	n.T.Helper()
	var object P
	testenv.Eventually(n.T, func() error {
		object = new(T)
		if err := n.Client.Get(n.T.Context(), n.Key(name), object); err != nil || passes == nil || passes(object) {
			return err
		}
		object.SetManagedFields(nil)
		text, _ := yaml.Marshal(object)
		return fmt.Errorf("%T %s is\n%s", object, name, text)
	})
	return object
}

// AwaitGone waits until there is no such object.
func AwaitGone[T any, P pointer[T]](n *Namespace, name string) {
	n.T.Helper()
	testenv.Eventually(n.T, func() error {
		found, err := n.Client.Find(n.T.Context(), n.Key(name), P(new(T)))
		if found {
			return fmt.Errorf("%T %s exists", new(T), name)
		}
		return err
	})
}

// Edit changes an object, whoever else is writing to it.
func Edit[T any, P pointer[T]](n *Namespace, name string, edit func(P)) P {
	n.T.Helper()
	var object P
	backoff := retry.DefaultRetry
	backoff.Steps = 100
	n.Must(retry.RetryOnConflict(backoff, func() error {
		object = new(T)
		if err := n.Client.Get(n.T.Context(), n.Key(name), object); err != nil {
			return err
		}
		edit(object)
		return n.Client.Update(n.T.Context(), object)
	}))
	return object
}
