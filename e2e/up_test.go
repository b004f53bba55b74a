package e2e_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/testenv"
)

const (
	dooController = "internal/controller/doo_controller.go"
	dooMessage    = "The spec is in effect"
	dooTodo       = "// TODO: create or update what the spec asks for."
)

// doo is a freshly scaffolded project and what it becomes in a cluster.
type doo struct {
	*harness.User
	name, group string
}

// newDoo runs the README's first two commands in an empty directory.
func newDoo(u *harness.User, name, group string) doo {
	u.Dir = u.Path(name)
	u.Must(os.Mkdir(u.Dir, 0o755))
	u.Operon("init", "--domain", "example.com", "--repo", "example.com/"+name)
	u.Operon("create", "api", "--group", group, "--version", "v1", "--kind", "Doo", "--resource", "--controller")
	return doo{u, name, group}
}

func (d doo) namespace() string { return d.name + "-system" }

func (d doo) get(name string, object client.Object) {
	d.T.Helper()
	d.Must(d.Cluster().Get(d.T.Context(), client.ObjectKey{Namespace: d.namespace(), Name: name}, object))
}

func (d doo) sample() *unstructured.Unstructured {
	d.T.Helper()
	sample := &unstructured.Unstructured{}
	sample.SetGroupVersionKind(schema.GroupVersionKind{Group: d.group + ".example.com", Version: "v1", Kind: "Doo"})
	d.Must(d.Cluster().Get(d.T.Context(), client.ObjectKey{Namespace: "default", Name: "doo-sample"}, sample))
	return sample
}

func (d doo) pods() []corev1.Pod {
	d.T.Helper()
	var pods corev1.PodList
	d.Must(d.Cluster().List(d.T.Context(), &pods, client.InNamespace(d.namespace())))
	return pods.Items
}

// expectRunning checks, through the API, every link from the Subscription to the sample's condition.
func (d doo) expectRunning(version, message string) {
	d.T.Helper()
	name := d.name + ".v" + version
	var (
		sub  v1alpha1.Subscription
		plan v1alpha1.InstallPlan
		csvs v1alpha1.ClusterServiceVersionList
	)
	if d.get(d.name, &sub); sub.Status.InstalledCSV != name || sub.Status.State != v1alpha1.SubscriptionStateAtLatest {
		d.T.Fatalf("the Subscription should be at %s: %+v", name, sub.Status)
	}
	if d.get(sub.Status.InstallPlanRef.Name, &plan); plan.Status.Phase != v1alpha1.InstallPlanPhaseComplete || !cmp.Equal(plan.Spec.ClusterServiceVersionNames, []string{name}) {
		d.T.Fatalf("the plan for %s should be complete: %+v is %s", name, plan.Spec, plan.Status.Phase)
	}
	d.Must(d.Cluster().List(d.T.Context(), &csvs, client.InNamespace(d.namespace())))
	if len(csvs.Items) != 1 || csvs.Items[0].Name != name || csvs.Items[0].Status.Phase != v1alpha1.CSVPhaseSucceeded {
		d.T.Fatalf("only %s should be there, and have succeeded: %+v", name, csvs.Items)
	}
	for _, pod := range d.pods() {
		if kube.Simulated(&pod) {
			d.T.Fatalf("pod %s is simulated", pod.Name)
		}
	}
	testenv.Eventually(d.T, func() error {
		conditions, _, _ := unstructured.NestedSlice(d.sample().Object, "status", "conditions")
		for _, condition := range conditions {
			if c := condition.(map[string]any); c["type"] == "Ready" && c["status"] == "True" && c["message"] == message {
				return nil
			}
		}
		return fmt.Errorf("the sample should be Ready with %q: %v", message, conditions)
	})
}

// versions returns the resource version of everything that up makes or has made.
func (d doo) versions() map[string]string {
	d.T.Helper()
	versions := map[string]string{"sample": d.sample().GetResourceVersion()}
	for _, kind := range []schema.GroupVersionKind{
		v1alpha1.SchemeGroupVersion.WithKind("CatalogSource"), v1alpha1.SchemeGroupVersion.WithKind("Subscription"),
		v1alpha1.SchemeGroupVersion.WithKind("InstallPlan"), v1alpha1.SchemeGroupVersion.WithKind("ClusterServiceVersion"),
		{Group: v1alpha1.GroupName, Version: "v1", Kind: "OperatorGroup"},
		appsv1.SchemeGroupVersion.WithKind("Deployment"), corev1.SchemeGroupVersion.WithKind("Pod"),
	} {
		list := kube.ListOf(kind)
		d.Must(d.Cluster().List(d.T.Context(), list, client.InNamespace(d.namespace())))
		for _, item := range list.Items {
			versions[kind.Kind+" "+item.GetName()] = item.GetResourceVersion()
		}
	}
	return versions
}

func TestAnyClusterUpInstallsUpgradesAndRemoves(t *testing.T) {
	d := newDoo(harness.NewUser(t), "doo", "cache")
	d.Up().Succeeds("Generate", "Compile", "Push bundle", "Push catalog", "doo.v0.0.1 is running", "Doo default/doo-sample is reconciled", dooMessage)
	d.expectRunning("0.0.1", dooMessage)
	original := d.sample()

	var manager appsv1.Deployment
	d.Must(d.Cluster().Get(t.Context(), client.ObjectKey{Namespace: "olm", Name: "operon-manager"}, &manager))
	if manager.Status.ReadyReplicas != 1 {
		t.Errorf("the manager should run as a Deployment: %+v", manager.Status)
	}

	// From here on the cluster itself refuses a pod below the restricted level.
	d.Must(d.Cluster().Patch(t.Context(), &corev1.Namespace{Name: d.namespace()},
		client.RawPatch(client.Merge.Type(), []byte(`{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"restricted"}}}`))))
	d.Edit(dooController, dooMessage, "Edited and upgraded")
	d.Up().Succeeds("doo.v0.0.2 is running", "Edited and upgraded")
	d.expectRunning("0.0.2", "Edited and upgraded")
	if d.sample().GetUID() != original.GetUID() {
		t.Error("the upgrade replaced the resource")
	}

	d.Must(d.Cluster().Patch(t.Context(), d.sample(), client.RawPatch(client.Merge.Type(), []byte(`{"metadata":{"labels":{"edited":"by-hand"}}}`))))
	testenv.Eventually(t, func() error {
		if pods := d.pods(); len(pods) != 1 {
			return fmt.Errorf("%d pods are left", len(pods))
		}
		return nil
	})
	before := d.versions()
	var result struct{ Changed bool }
	d.Must(json.Unmarshal([]byte(d.Up("-o", "json").Succeeds().Stdout()), &result))
	if diff := cmp.Diff(before, d.versions()); diff != "" || result.Changed {
		t.Errorf("up with no edit changed something (reported: %v):\n%s", result.Changed, diff)
	}

	d.Down("--dry-run").Succeeds("ClusterServiceVersion doo-system/doo.v0.0.2 deleted (dry run)")
	d.expectRunning("0.0.2", "Edited and upgraded")
	d.Down().Succeeds("Kept: CustomResourceDefinition doos.cache.example.com and its resources", "Kept: namespace doo-system")
	if left := d.versions(); len(left) != 1 || d.sample().GetDeletionTimestamp() != nil {
		t.Errorf("down should leave the sample and nothing else: %v", left)
	}
	d.Down().Succeeds("not installed")

	d.Up().Succeeds("doo.v0.0.1 is running")
	d.Down("--delete-crds").Succeeds("Doo default/doo-sample deleted", "CustomResourceDefinition doos.cache.example.com deleted")
}

func TestAnyClusterUpNamesTheCauseAndRecovers(t *testing.T) {
	d := newDoo(harness.SharedUser(t), "faulty", "faulty")
	step := func(name string, run func(d doo)) {
		if !t.Run(name, func(t *testing.T) { run(doo{d.For(t), d.name, d.group}) }) {
			t.FailNow()
		}
	}

	step("compile error", func(d doo) {
		d.Edit(dooController, dooTodo, "misspelled()")
		d.Up().Fails("doo_controller.go:", "undefined: misspelled")
		d.Edit(dooController, "misspelled()", dooTodo)
	})

	step("unreachable registry", func(d doo) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		d.Must(err)
		d.Must(listener.Close())
		d.Up("--registry", listener.Addr().String()).Fails("cannot reach the registry", listener.Addr().String())
	})

	step("deployed already", func(d doo) {
		operator := d.Registry() + "/faulty:deployed"
		d.Operon("build", "--push", "--use-http", "--base", "scratch", "--tag", operator)
		// Without its ClusterRole the operator turns ready and leads, and only then is refused.
		const account, subject = "config/rbac/account.yaml", "- kind: ServiceAccount\n  name: "
		d.Edit(account, subject, subject+"other-")
		d.Start("operon", "deploy", "--image", operator).Fails("lacks a permission", "list doos")
		d.Edit(account, subject+"other-", subject)
		d.Operon("deploy", "--image", operator)
		d.Up().Fails("on the cluster already", "operon undeploy")
		d.Operon("undeploy")
	})

	step("crash on the first install", func(d doo) {
		d.Write("cmd/crash.go", "package main\n\nfunc init() { panic(\"no such database\") }\n")
		d.Up().Fails("exited with status 2", "panic: no such database")
		d.Must(os.Remove(d.Path("cmd/crash.go")))
		d.Up().Succeeds()
		d.expectRunning("0.0.2", dooMessage)
	})

	step("Ctrl-C", func(d doo) {
		d.Edit(dooController, dooMessage, "Interrupted twice")
		for _, after := range []string{"✓ Generate", "✓ Subscribe"} {
			d.Up().Prints(after).Interrupt().Fails("Interrupted")
		}
		d.Up().Succeeds()
		d.expectRunning("0.0.3", "Interrupted twice")
	})

	step("removed permission", func(d doo) {
		// With inference off the markers alone make the role, as in an operator-sdk project.
		const watch = "// +kubebuilder:rbac:groups=faulty.example.com,resources=doos,verbs=list;watch\n"
		project := d.Read("PROJECT")
		d.Edit("PROJECT", "  rbac.operon.dev/v1: {}\n", "")
		d.Write("internal/controller/rbac.go", `package controller

// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=create;get;update
// +kubebuilder:rbac:groups="",resources=events,verbs=create;patch
// +kubebuilder:rbac:groups=faulty.example.com,resources=doos/status,verbs=update;patch
`)
		for range 2 {
			d.Up().Fails("lacks a permission", "list doos", "resources=doos,verbs=list")
		}
		d.Write("internal/controller/rbac.go", d.Read("internal/controller/rbac.go")+watch)
		d.Up().Succeeds()
		d.expectRunning("0.0.5", "Interrupted twice")
		d.Write("PROJECT", project)
	})

	step("renamed field", func(d doo) {
		d.Edit("api/v1/doo_types.go", `json:"foo`, `json:"bar`)
		d.Up().Fails("spec.foo", "--allow-field-loss")
		d.Edit("config/samples/faulty_v1_doo.yaml", "foo:", "bar:")
		d.Up().Succeeds()
		if spec := d.sample().Object["spec"].(map[string]any); len(spec) != 1 || spec["bar"] == nil {
			d.T.Errorf("the sample's spec is %v", spec)
		}
		d.Down("--delete-crds").Succeeds()
	})
}

func TestUpRunsTheExampleAndLeavesTheCurrentContextAlone(t *testing.T) {
	var contacts atomic.Int32
	decoy := httptest.NewUnstartedServer(http.NotFoundHandler())
	decoy.Config.ConnState = func(net.Conn, http.ConnState) { contacts.Add(1) }
	decoy.Start()
	defer decoy.Close()

	u := harness.NewUser(t)
	kubeconfig := strings.ReplaceAll(`{"apiVersion": "v1", "kind": "Config", "current-context": "production",
		"clusters": [{"name": "production", "cluster": {"server": "URL"}}],
		"contexts": [{"name": "production", "context": {"cluster": "production"}}]}`, "URL", decoy.URL)
	// The second is where controller-runtime looks when it is given nothing.
	u.Write(u.Kubeconfig, kubeconfig)
	u.Write(strings.TrimSuffix(u.Kubeconfig, "kubeconfig")+".kube/config", kubeconfig)

	u.Dir = testenv.Root()
	u.Start("make", "example").Succeeds("(embedded)", "Memcached default/memcached-sample is reconciled", "Ready=True")
	u.Down("examples/memcached", "--delete-crds").Succeeds("Memcached default/memcached-sample deleted")

	config, err := clientcmd.LoadFromFile(u.Kubeconfig)
	u.Must(err)
	if contacts.Load() > 0 || config.CurrentContext != "production" || len(config.Contexts) != 2 {
		t.Errorf("the decoy had %d connections, and the kubeconfig is now:\n%s", contacts.Load(), u.Read(u.Kubeconfig))
	}
}
