//go:build realcluster

package e2e_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/image/gobuild"
	"operon.dev/operon/internal/image/imagetest"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manager/manifests"
	"operon.dev/operon/internal/testenv"
)

// These tests stop the manager that all share, so none of them is parallel.

// stage is one command of an operator's life, with what must hold afterwards.
type stage struct {
	command []string
	check   func()
}

// converting publishes two versions of an operator, of which the second converts Widgets to a new stored version,
// and returns their life. It ends with nothing installed.
func converting(s *shop) []stage {
	program, err := gobuild.Build(s.T.Context(), gobuild.Options{Home: s.Home, Dir: filepath.Join(testenv.Root(), "e2e", "testdata", "converter")})
	operator := s.push("converter:latest", program, err)
	probed := bundletest.Deployment(func(spec *appsv1.DeploymentSpec) {
		spec.Template.Spec.Containers[0].ReadinessProbe = &corev1.Probe{PeriodSeconds: 1, HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(8081)}}
	})
	s.publish(
		bundletest.New(s.T, s.name, "1.0.0", bundletest.Image(operator, gobuild.ManagerPath), probed, bundletest.Owns(s.widgets("v1:size")),
			bundletest.ClusterPermissions(bundletest.Rule("", "nodes", "get")), bundletest.YAML("{apiVersion: v1, kind: ConfigMap, metadata: {name: only-in-1}}")),
		bundletest.New(s.T, s.name, "2.0.0", bundletest.Image(operator, gobuild.ManagerPath, "--convert"), probed, bundletest.Owns(s.widgets("v2:replicas,color", "v1:size")),
			bundletest.Permissions(bundletest.Rule(s.group, "widgets", "list")), bundletest.Webhook(v1alpha1.ConversionWebhook, s.group, "Widget")))
	asV1 := func() {
		s.awaitWidget("v1", "old", "map[size:3]")
		s.awaitWidget("v1", "new", "map[size:5]")
	}
	return []stage{
		{[]string{"install", s.name + "@1.0.0"}, func() { s.putWidget("v1", "old", map[string]any{"size": 3}) }},
		{[]string{"upgrade", s.name, "--unpin"}, func() {
			s.awaitWidget("v2", "old", "map[replicas:3]")
			s.putWidget("v2", "new", map[string]any{"replicas": 5})
			asV1()
		}},
		{[]string{"rollback", s.name}, asV1},
		{[]string{"uninstall", s.name}, asV1},
		{[]string{"uninstall", s.name, "--delete-crds"}, func() {}},
	}
}

func TestRealClusterOperatorLivesTheSameWhenTheManagerIsKilled(t *testing.T) {
	s := openShop(t, "ninelives")
	stages := converting(s)
	s.makeNamespace(s.name)
	states, writes := make([]map[string]string, len(stages)), make([]int64, len(stages))
	for i, stage := range stages {
		counted := s.countWrites(nil)
		s.operon(stage.command...).Succeeds()
		writes[i] = counted()
		stage.check()
		states[i] = s.settledState()
	}
	for key := range states[len(stages)-1] {
		t.Errorf("%s outlives its operator", key)
	}

	seeds := uint64(2)
	if testing.Short() {
		seeds = 1
	}
	for seed := range seeds {
		random := rand.New(rand.NewPCG(seed, 5))
		// The last stage only clears the way, and needs no manager.
		for i, stage := range stages {
			var killed atomic.Bool
			leader, at := s.leader(), 1+random.Int64N(max(writes[i]*3/4, 1))
			counted := s.countWrites(func(count int64) {
				if i < len(stages)-1 && count == at {
					killed.Store(leader.kill())
					leader.replace(s)
				}
			})
			s.operon(stage.command...).Succeeds()
			t.Logf("seed %d, %s: killed at write %d of %d: %t", seed, stage.command, at, counted(), killed.Load())
			if i < len(stages)-1 && !killed.Load() {
				t.Errorf("seed %d, %s: the manager was not killed", seed, stage.command)
			}
			stage.check()
			testenv.Eventually(t, func() error {
				if difference := cmp.Diff(states[i], s.state()); difference != "" {
					return fmt.Errorf("seed %d, %s: a kill at write %d changed the end state:\n%s", seed, stage.command, at, difference)
				}
				return nil
			})
		}
	}
}

func TestRealClusterConversionLosesNoData(t *testing.T) {
	s := openShop(t, "lossy")
	for _, stage := range converting(s)[:2] {
		s.operon(stage.command...).Succeeds()
		stage.check()
	}
	s.putWidget("v2", "colored", map[string]any{"replicas": 1, "color": 7})
	s.operon("rollback", s.name).Fails("colored", "color")
	if status := s.awaitStatus(s.name, "2.0.0", admin.Running); status.Held != "" {
		t.Errorf("a refused rollback left the hold %q", status.Held)
	}

	s.operon("uninstall", s.name).Succeeds("may be unreadable")
	s.operon("install", s.name).Succeeds("lossy.v2.0.0 is running")
	s.awaitWidget("v2", "old", "map[replicas:3]")
	s.awaitWidget("v2", "colored", "map[color:7 replicas:1]")
	s.operon("uninstall", s.name, "--delete-crds").Succeeds("Widget lossy/colored deleted")
}

// The node must look for any image in the tests' registry, as the rules that 'operon mirror' writes would have it.
func TestRealClusterInstallsFromAMirrorWithTheSourceOff(t *testing.T) {
	s := openShop(t, "airgap")
	source, inside := imagetest.Start(t), s.registry
	busybox, err := s.images.Get(t.Context(), inside+"/busybox:latest")
	s.registry = source.Host
	operator := s.push("operator:v1", busybox, err)
	_, digest, _ := strings.Cut(operator, "@")
	b := s.bundle("airgap", "1.0.0", bundletest.Image(operator, "sh", "-c", "trap exit TERM; sleep 3600 & wait"))
	s.list(b, s.pushBundle(b))
	index, err := s.catalog.Image()
	s.Operon("mirror", s.push("catalog:latest", index, err), inside, "--name", s.name, "--use-http")
	source.Server.Close()

	// The node cannot be given the mirror's rules. It looks for any image under its bare path in its own registry.
	copied, err := s.images.Get(t.Context(), regexp.MustCompile(inside+`/[\w.-]+`).FindString(s.Read("mirror/operon-mirrors.yaml"))+"/airgap/operator@"+digest)
	s.registry = inside
	s.push("operator:v1", copied, err)

	applyText(s.User, s.Read("mirror/operon-mirrors.yaml"))
	applyText(s.User, s.Read("mirror/catalogsource.yaml"))
	s.Must(admin.AwaitCatalog(t.Context(), s.cluster, client.ObjectKey{Namespace: "olm", Name: s.name}))
	s.operon("install", s.name).Succeeds(source.Host+"/airgap/operator@", "airgap.v1.0.0 is running in namespace airgap\n")
	s.operon("uninstall", s.name).Succeeds()
}

func TestRealClusterRollbackLeavesAVersionThatCrashes(t *testing.T) {
	s := openShop(t, "crash")
	s.publish(s.bundle("crash", "1.0.0"), s.bundle("crash", "1.1.0", bundletest.Image(s.registry+"/busybox:latest", "sh", "-c", "echo out of coffee; exit 3"),
		bundletest.Deployment(func(spec *appsv1.DeploymentSpec) { spec.MinReadySeconds = 10 })))
	s.operon("install", "crash@1.0.0").Succeeds()
	s.operon("upgrade", "crash", "--unpin").Fails("out of coffee", "operon rollback crash")
	if status := s.awaitStatus("crash", "1.1.0", admin.Stuck); !strings.Contains(status.Why, "exited with status 3") {
		t.Errorf("the status is %+v", status.Health)
	}
	s.operon("rollback", "crash").Succeeds("crash.v1.0.0 is running")
	s.operon("uninstall", "crash").Succeeds()
}

func TestRealClusterDeletesNamespacesWithoutItsLeaderOrManager(t *testing.T) {
	s := openShop(t, "doomed")
	t.Cleanup(s.InstallManager)
	s.Operon("olm", "install", "--registry", s.registry, "--use-http", "--replicas", "2")
	s.publish(s.bundle("doomed", "1.0.0", bundletest.CRD(s.group, "Doom", "v1")))
	for _, namespace := range []string{"doomed-first", "doomed-second", s.name} {
		s.Operon("install", "doomed", "-n", namespace, "--install-mode", "OwnNamespace")
	}
	deleteNamespace := func(name string) {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
		defer cancel()
		namespace := &corev1.Namespace{Name: name}
		s.Must(s.cluster.Delete(ctx, namespace))
		s.Must(s.cluster.AwaitGone(ctx, namespace))
	}

	testenv.Eventually(t, func() error {
		if manager, err := admin.FindManager(t.Context(), s.cluster); err != nil || manager.ReadyReplicas != 2 {
			return fmt.Errorf("the manager is %+v: %w", manager, err)
		}
		return nil
	})
	leader := s.leader()
	// A node that is cordoned takes no new pod, so the other replica is all there is.
	uncordon := s.cordon()
	if !leader.kill() {
		t.Fatal("the leader was not killed")
	}
	s.Must(s.cluster.Delete(t.Context(), leader.pod, client.GracePeriodSeconds(0)))
	deleteNamespace("doomed-first")
	if next := s.leader(); next.pod.UID == leader.pod.UID {
		t.Error("no other replica leads")
	}
	uncordon()

	before := s.awaitStatus("doomed", "1.0.0", admin.Running)
	s.Operon("olm", "uninstall")
	deleteNamespace("doomed-second")
	s.operon("status").Succeeds("no lifecycle manager runs")
	s.operon("install", "doomed").Fails("operon olm install")
	s.InstallManager()
	s.operon("install", "doomed").Succeeds("doomed.v1.0.0 stays")
	if after := s.awaitStatus("doomed", "1.0.0", admin.Running); !slices.Equal(before.Pods, after.Pods) {
		t.Errorf("the operator's pods were %v, and are %v", before.Pods, after.Pods)
	}
	s.operon("uninstall", "doomed", "--delete-crds").Succeeds()
}

func (s *shop) cordon() (uncordon func()) {
	set := func(unschedulable bool) {
		var nodes corev1.NodeList
		s.Must(s.cluster.List(context.Background(), &nodes))
		for _, node := range nodes.Items {
			patch := client.MergeFrom(node.DeepCopy())
			node.Spec.Unschedulable = unschedulable
			s.Must(s.cluster.Patch(context.Background(), &node, patch))
		}
	}
	set(true)
	uncordon = sync.OnceFunc(func() { set(false) })
	s.T.Cleanup(uncordon)
	return uncordon
}

// replica is a running pod of the manager.
type replica struct {
	pod     *corev1.Pod
	process *os.Process
}

var managerLease = metav1.ObjectMeta{Namespace: manifests.Namespace, Name: manifests.Name}

// leader waits for a replica that holds the lease. The node must be this machine.
func (s *shop) leader() (leader replica) {
	s.T.Helper()
	testenv.Eventually(s.T, func() error {
		var pods corev1.PodList
		s.Must(s.cluster.List(s.T.Context(), &pods, client.InNamespace(manifests.Namespace), client.MatchingLabels(manifests.Labels())))
		lease := &coordinationv1.Lease{}
		s.has(lease, managerLease.Namespace, managerLease.Name)
		for _, pod := range pods.Items {
			holder, ids := lease.Spec.HolderIdentity, harness.Processes(&pod)
			if holder != nil && strings.Contains(*holder, string(pod.UID)) && kube.PodReady(&pod) && len(ids) == 1 {
				process, err := os.FindProcess(ids[0])
				leader = replica{&pod, process}
				return err
			}
		}
		return fmt.Errorf("none of %d pods leads from this machine", len(pods.Items))
	})
	return leader
}

// kill ends the process outright, so that it finishes nothing and keeps the lease.
func (r replica) kill() bool { return r.process.Kill() == nil }

// replace spares the test the kubelet's back-off and the lease's expiry. The new pod starts with empty caches.
func (r replica) replace(s *shop) {
	for _, object := range []client.Object{r.pod, &coordinationv1.Lease{ObjectMeta: managerLease}} {
		if err := s.cluster.Delete(s.T.Context(), object, client.GracePeriodSeconds(0)); err != nil {
			s.T.Error(err)
		}
	}
}

// managedKinds are those that an operator's install writes.
var managedKinds = []schema.GroupVersionKind{
	v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.SubscriptionKind), v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.InstallPlanKind), install.CSVKind,
	install.CRDKind, install.DeploymentKind, install.ServiceAccountKind, install.RoleKind, install.RoleBindingKind, install.ClusterRoleKind, install.ClusterRoleBindingKind,
	corev1.SchemeGroupVersion.WithKind("Service"), corev1.SchemeGroupVersion.WithKind("Secret"), corev1.SchemeGroupVersion.WithKind("ConfigMap"),
}

// concerns tells whether an object is there for the shop's operator, and not for its namespace or OperatorGroup.
func (s *shop) concerns(object *unstructured.Unstructured) bool {
	name, labels := object.GetName(), object.GetLabels()
	if name == "default" || name == "kube-root-ca.crt" || labels[install.OwnerKindLabel] == "OperatorGroup" {
		return false
	}
	return object.GetNamespace() == s.name || labels[install.OwnerNamespaceLabel] == s.name || strings.Contains(name, s.name)
}

// countWrites counts the changes to the shop's objects until the result is called. It tells each count to seen, if any.
func (s *shop) countWrites(seen func(count int64)) (stop func() int64) {
	ctx, cancel := context.WithCancel(s.T.Context())
	var count atomic.Int64
	var watching sync.WaitGroup
	for _, kind := range managedKinds {
		list := kube.ListOf(kind)
		s.Must(s.cluster.List(ctx, list, client.Limit(1)))
		watcher, err := s.cluster.Watch(ctx, list, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.GetResourceVersion()}})
		s.Must(err)
		watching.Go(func() {
			for event := range watcher.ResultChan() {
				if object, ok := event.Object.(*unstructured.Unstructured); ok && s.concerns(object) {
					if now := count.Add(1); seen != nil {
						seen(now)
					}
				}
			}
		})
	}
	return func() int64 {
		cancel()
		watching.Wait()
		return count.Load()
	}
}

// state describes the shop's objects, without what differs by chance: IDs, times, addresses and certificates.
func (s *shop) state() map[string]string {
	state := map[string]string{}
	for _, kind := range managedKinds {
		list := kube.ListOf(kind)
		s.Must(s.cluster.List(s.T.Context(), list))
		for _, object := range list.Items {
			if !s.concerns(&object) {
				continue
			}
			key := kind.Kind + " " + object.GetName()
			if kind.Kind == v1alpha1.InstallPlanKind {
				key = fmt.Sprint(kind.Kind, field(object, "spec.clusterServiceVersionNames"), field(object, "spec.generation"))
			}
			state[key] += fmt.Sprint(slices.Sorted(maps.Keys(object.GetLabels())), object.GetAnnotations()[install.PreviousVersionAnnotation])
			for _, owner := range object.GetOwnerReferences() {
				state[key] += " owner " + owner.Name
			}
			for _, path := range []string{
				"rules", "roleRef", "subjects", "spec.replaces", "spec.template.spec", "spec.ports", "spec.versions", "spec.conversion.strategy", "spec.conversion.webhook.clientConfig.service",
				"status.phase", "status.state", "status.installedCSV", "status.storedVersions", "status.availableReplicas",
			} {
				if value := field(object, path); value != nil {
					state[key] += fmt.Sprintf("\n%s: %v", path, value)
				}
			}
		}
	}
	return state
}

func field(object unstructured.Unstructured, path string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, strings.Split(path, ".")...)
	return value
}

// settledState returns the state once it has stood for a while.
func (s *shop) settledState() (state map[string]string) {
	const calm = 1500 * time.Millisecond
	var since time.Time
	testenv.Eventually(s.T, func() error {
		if now := s.state(); state == nil || !maps.Equal(now, state) {
			state, since = now, time.Now()
		}
		if time.Since(since) < calm {
			return fmt.Errorf("the cluster keeps changing: %v", state)
		}
		return nil
	})
	return state
}
