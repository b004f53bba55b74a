package console_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/console"
	"operon.dev/operon/internal/console/browsertest"
	"operon.dev/operon/internal/manager/managertest"
)

// journey is one user's way through the life of an operator.
type journey struct {
	*managertest.Namespace
	b     *browsertest.Browser
	group string
}

func TestFromSearchToUninstall(t *testing.T) {
	t.Parallel()
	env := managertest.Shared(t)
	ns := env.BareNamespace(t)
	j := journey{Namespace: ns, group: ns.Name + ".example"}
	needsVault := bundletest.RequiresPackage("vault", ">=1.0.0")
	ns.Publish(cacheBundle(t, "cache", j.group, "1.0.0", needsVault), bundletest.New(t, "vault", "1.0.0"))
	env.Packages(t)
	cluster := *env.Client
	cluster.Context = "operon"
	j.b = browsertest.Open(t, start(t, console.Options{Cluster: &cluster}).URL())

	j.install()
	j.create()
	j.observe()
	j.editBesideAnother()
	ns.Publish(cacheBundle(t, "cache", j.group, "1.1.0", needsVault, bundletest.Replaces("1.0.0"), bundletest.ClusterPermissions(bundletest.Rule("", "nodes", "list"))))
	j.approveAndRollBack()
	j.uninstall()
}

func (j journey) page(rest string) string { return "operators/" + j.Name + "/cache" + rest }

func (j journey) cache() *unstructured.Unstructured {
	cache := &unstructured.Unstructured{}
	cache.SetGroupVersionKind(schema.GroupVersionKind{Group: j.group, Version: "v1", Kind: "Cache"})
	j.Must(j.Client.Get(j.T.Context(), j.Key("sessions"), cache))
	return cache
}

func (j journey) hasSpec(want map[string]any) {
	j.T.Helper()
	if got := j.cache().Object["spec"]; !reflect.DeepEqual(got, want) {
		j.T.Fatalf("the spec is %v, want %v", got, want)
	}
}

func (j journey) patch(text string) {
	j.Must(j.Client.Patch(j.T.Context(), j.cache(), client.RawPatch(types.MergePatchType, []byte(text))))
}

func (j journey) install() {
	b := j.b
	b.Sees("vault")
	b.Set("facet-catalog", j.Name+"/"+managertest.CatalogName)
	b.Sees("2 of ")
	b.Press("/")
	b.Finds(".search:focus-within")
	b.Type("q", "cach")
	b.Sees("1 of ")
	b.Click("Cache Operator")
	b.Sees("Upgrades with no downtime", "A pool of cache servers.")
	b.Click("Install")
	b.Set("scope", "OwnNamespace")
	b.Set("approval", "Manual")
	b.Sees("vault 1.0.0", "Dependency", "In namespace "+j.Name+", it may", "deployments (apps)",
		"operon install cache -n "+j.Name, "--approval manual --context operon")
	inspect(b, "install")
	var subscriptions v1alpha1.SubscriptionList
	if j.Must(j.Client.List(j.T.Context(), &subscriptions, client.InNamespace(j.Name))); len(subscriptions.Items) > 0 {
		j.T.Fatal("showing the plan made a Subscription")
	}
	b.Click("Install")
	b.Sees("cache.v1.0.0 is running", "Simulated")
	inspect(b, "progress")
	j.AwaitCSV("vault.v1.0.0", v1alpha1.CSVPhaseSucceeded)
	b.Click("Open the operator")
	b.Sees("Running", "Simulated", "Manual")
}

func (j journey) create() {
	b := j.b
	b.Go(j.page("/apis/caches.v1." + j.group))
	b.Sees("No Cache yet")
	inspect(b, "instances-empty")
	b.Click("Create Cache")
	b.Sees("Servers", "How many servers to run.")
	b.Type("/spec/size", "9\t")
	b.Type("/spec/password", "open-sesame\t")
	b.Click("Ports")
	b.Click("Add item to Ports")
	b.Type("/spec/ports/0/port", "11211\t")
	b.Click("Create")
	b.Finds(`[id="field/spec/size"] .problem`)
	b.Sees("less than or equal to 5")
	inspect(b, "form")
	j.hides("open-sesame")
	b.Type("/spec/size", "3\t")

	b.Click("YAML")
	b.Finds("textarea#document")
	written := "# Ours.\n" + b.Value("document") + "  motd: |\n    \n    two\n    lines\n  tipo: 1\n"
	b.Set("document", written)
	b.Click("Form")
	b.Finds(`[id="/spec/motd"]`)
	b.Click("YAML")
	if b.Finds("textarea#document"); b.Value("document") != written {
		j.T.Fatalf("switching views turned\n%s\ninto\n%s", written, b.Value("document"))
	}
	b.Click("Create")
	b.Sees("spec.tipo: The API has no such field.", "Line ")
	inspect(b, "yaml")
	b.Click("Form")
	b.Click("Remove tipo")
	b.Click("Create")
	b.Sees("Objects that it owns")
	j.hasSpec(map[string]any{
		"size": int64(3), "tier": "memory", "persistent": false, "password": "open-sesame", "motd": "\ntwo\nlines\n",
		"ports": []any{map[string]any{"port": int64(11211)}},
	})
}

// hides looks at all of the page's text, shown or folded away.
func (j journey) hides(secret string) {
	j.T.Helper()
	if text, err := browsertest.Evaluate[string](j.b, "document.body.textContent"); err != nil || strings.Contains(text, secret) {
		j.T.Fatalf("the page shows %q (%v)", secret, err)
	}
}

// observe plays the operator, whose pod is simulated. The page follows with no reload.
func (j journey) observe() {
	b, cache := j.b, j.cache()
	owned := metav1.ObjectMeta{Name: "sessions-login", OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(cache, cache.GroupVersionKind())}}
	j.Create(&corev1.Secret{ObjectMeta: owned, StringData: map[string]string{"key": "hunter2"}})
	owned.Name = "sessions-0"
	j.Create(&corev1.Pod{ObjectMeta: owned, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "cache", Image: "registry.example/cache:1"}}}})
	j.patch(`{"status":{"endpoint":"sessions:11211","conditions":[{"type":"Ready","status":"True","reason":"Serving","message":"All 3 servers answer."}]}}`)
	b.Sees("Secret sessions-login", "Pod sessions-0", "Simulated", "All 3 servers answer.", "sessions:11211")
	inspect(b, "instance")
	j.hides("hunter2")
	j.hides("open-sesame")
	b.Click("Reveal secret values")
	b.Sees("Hide secret values")
	if text, _ := browsertest.Evaluate[string](b, "document.body.textContent"); !strings.Contains(text, "password: open-sesame") {
		j.T.Error("the password is not shown when asked for")
	}
	b.Click("Cache")
	b.Sees("sessions", "Ready")
	inspect(b, "instances")
	b.Click("Events")
	b.Sees("ScalingReplicaSet")
	inspect(b, "events")
	b.Click("Logs")
	b.Sees("This pod is simulated", "kubectl logs")
	inspect(b, "logs")
}

func (j journey) editBesideAnother() {
	b := j.b
	b.Go(j.page(fmt.Sprintf("/apis/caches.v1.%s/%s/sessions/edit", j.group, j.Name)))
	b.Type("/spec/size", "4\t")
	j.patch(`{"spec":{"size":2,"tier":"disk"}}`)
	b.Click("Save")
	b.Sees("Someone else changed the same fields", "someone changed this to 2")
	if size, _, _ := unstructured.NestedInt64(j.cache().Object, "spec", "size"); size != 2 {
		j.T.Fatalf("their size was overwritten with %d", size)
	}
	j.patch(`{"spec":{"persistent":true}}`)
	b.Click("Save")
	b.Sees("All 3 servers answer.")
	j.hasSpec(map[string]any{
		"size": int64(4), "tier": "disk", "persistent": true, "password": "open-sesame", "motd": "\ntwo\nlines\n",
		"ports": []any{map[string]any{"port": int64(11211)}},
	})
}

func (j journey) approveAndRollBack() {
	b := j.b
	b.Go("operators")
	b.Sees("Needs approval", "waiting for you")
	inspect(b, "operators")
	b.Go(j.page(""))
	b.Sees("cache.v1.1.0 waits for your approval")
	inspect(b, "operator")
	b.Click("Review")
	b.Sees("list nodes", "registry.example/cache:v1.1.0", "operon upgrade cache")
	inspect(b, "upgrade")
	b.Click("Approve")
	b.Sees("cache.v1.1.0 is running")
	j.AwaitCSV("cache.v1.1.0", v1alpha1.CSVPhaseSucceeded)

	b.Click("Open the operator")
	b.Click("Pin")
	b.Click("Save")
	b.Sees("The settings are saved")
	b.Click("Open the operator")
	b.Sees("Pinned to")
	b.Click("Roll back")
	b.Sees("operon rollback cache@1.0.0")
	inspect(b, "rollback")
	b.Click("Roll back")
	b.Sees("cache.v1.0.0 is running")
	j.AwaitCSV("cache.v1.0.0", v1alpha1.CSVPhaseSucceeded)
}

func (j journey) uninstall() {
	b := j.b
	spare := j.cache()
	spare.Object["metadata"] = map[string]any{"name": "spare"}
	j.Create(spare)
	b.Go(j.page(fmt.Sprintf("/apis/caches.v1.%s/%s/spare/delete", j.group, j.Name)))
	inspect(b, "delete")
	b.Click("Cancel")
	b.Sees("Objects that it owns")
	b.Click("Delete")
	b.Sees("What is deleted")
	b.Click("Delete")
	b.Sees("Create Cache")
	if found, err := j.Client.Find(j.T.Context(), j.Key("spare"), spare); found || err != nil {
		j.T.Fatalf("the resource was not deleted (%v)", err)
	}

	b.Click("Uninstall")
	b.Sees("What stays", "caches."+j.group+" and its resources")
	inspect(b, "uninstall")
	b.Click("Uninstall")
	b.Sees("cache is uninstalled")
	managertest.AwaitGone[v1alpha1.ClusterServiceVersion](j.Namespace, "cache.v1.0.0")
	j.cache()
}
