package helm_test

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/cluster/clustertest"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/operator/helm"
	"operon.dev/operon/internal/testenv"
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	clustertest.Main(m)
}

// world is one test's operator, with an API group and a namespace of its own.
type world struct {
	*testing.T
	*kube.Cluster
	shared           *clustertest.Cluster
	dir, group, home string
	watches          string
	stop             func()

	requests atomic.Int64
	mu       sync.Mutex
	logged   strings.Builder
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	shared := clustertest.Shared(t)
	w := &world{T: t, shared: shared, dir: t.TempDir(), home: shared.Namespace(t), stop: func() {}}
	var err error
	w.Cluster, err = kube.New(shared.Config)
	w.must(err)
	w.Namespace, w.group = w.home, w.home+".example.com"
	t.Cleanup(func() {
		if w.stop(); t.Failed() {
			t.Log(w.log())
		}
	})
	return w
}

func (w *world) must(err error) {
	if w.Helper(); err != nil {
		w.Fatal(err)
	}
}

func (w *world) equal(what string, got, want any) {
	if w.Helper(); !cmp.Equal(got, want) {
		w.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// ctx is the test's, whose name the cluster has a field of.
func (w *world) ctx() context.Context { return w.T.Context() }

// kind defines a kind, with more lines for its watch and the files of its chart.
func (w *world) kind(kind, watch string, files map[string]string) {
	name := strings.ToLower(kind)
	scope := map[bool]string{true: "Cluster", false: "Namespaced"}[strings.HasPrefix(kind, "Cluster")]
	w.apply(fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]ss.%[2]s},
spec: {group: %[2]s, scope: %[4]s, names: {kind: %[3]s, plural: %[1]ss}, versions: [{name: v1, served: true, storage: true, subresources: {status: {}},
schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, name, w.group, kind, scope))
	w.watches += fmt.Sprintf("- group: %s\n  version: v1\n  kind: %s\n  chart: %s\n  %s\n", w.group, kind, filepath.Join(w.dir, name), watch)
	w.write(map[string]string{name + "/Chart.yaml": "{apiVersion: v2, name: " + name + ", version: 1.0.0}", "watches.yaml": w.watches})
	for file, text := range files {
		w.write(map[string]string{name + "/" + file: text})
	}
}

func (w *world) write(files map[string]string) {
	for name, text := range files {
		w.must(atomicfs.WriteFile(filepath.Join(w.dir, name), []byte(text), 0o644))
	}
}

type counted struct {
	http.RoundTripper
	count *atomic.Int64
}

func (c counted) RoundTrip(r *http.Request) (*http.Response, error) {
	c.count.Add(1)
	return c.RoundTripper.RoundTrip(r)
}

// start starts the operator, or starts it again.
func (w *world) start() {
	w.stop()
	config := rest.CopyConfig(w.shared.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return counted{next, &w.requests} })
	logger := funcr.New(func(_, line string) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.logged.WriteString(line + "\n")
	}, funcr.Options{Verbosity: 1})
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() {
		ended <- helm.Run(ctx, config, helm.Options{WatchesFile: filepath.Join(w.dir, "watches.yaml"), Workers: 2, Logger: logger})
	}()
	w.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			w.Error(err)
		}
	})
}

func (w *world) log() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.logged.String()
}

func (w *world) apply(text string) {
	w.Helper()
	objects, err := manifest.Parse("", []byte(text))
	w.must(err)
	_, err = w.ApplyAll(w.ctx(), objects, false)
	w.must(err)
}

// ref names an object, in the test's namespace unless it says otherwise.
type ref struct {
	w *world
	*unstructured.Unstructured
}

func (w *world) object(apiVersion, kind, name string) ref {
	o := &unstructured.Unstructured{}
	o.SetGroupVersionKind(schema.FromAPIVersionAndKind(apiVersion, kind))
	o.SetNamespace(w.home)
	o.SetName(name)
	return ref{w, o}
}

func (w *world) create(kind, name, spec string) ref {
	w.Helper()
	w.apply(fmt.Sprintf("{apiVersion: %s/v1, kind: %s, metadata: {name: %s}, spec: %s}", w.group, kind, name, spec))
	return w.object(w.group+"/v1", kind, name)
}

func (r ref) in(namespace string) ref {
	r.Unstructured = r.DeepCopy()
	r.SetNamespace(namespace)
	return r
}

// read returns the object, or nil.
func (r ref) read() *unstructured.Unstructured {
	r.w.Helper()
	live := r.DeepCopy()
	found, err := r.w.Find(r.w.ctx(), client.ObjectKeyFromObject(live), live)
	if r.w.must(err); !found {
		return nil
	}
	return live
}

// field returns a field as text, or "absent".
func (r ref) field(path ...string) string {
	r.w.Helper()
	if live := r.read(); live != nil {
		if value, found, _ := unstructured.NestedFieldNoCopy(live.Object, path...); found {
			return fmt.Sprint(value)
		}
	}
	return "absent"
}

func (r ref) becomes(want string, path ...string) {
	r.w.Helper()
	testenv.Eventually(r.w.T, func() error {
		if got := r.field(path...); got != want {
			return fmt.Errorf("%s %s: %s is %s, want %s", r.GetKind(), r.GetName(), strings.Join(path, "."), got, want)
		}
		return nil
	})
}

func (r ref) patch(text string) {
	r.w.Helper()
	documents, err := manifest.Documents("", []byte(text))
	r.w.must(err)
	r.w.must(r.w.Patch(r.w.ctx(), r.DeepCopy(), client.RawPatch(types.MergePatchType, documents[0].JSON)))
}

func (r ref) delete() { r.w.Helper(); r.w.must(r.w.Delete(r.w.ctx(), r.DeepCopy())) }
func (r ref) goes()   { r.w.Helper(); r.becomes("absent", "kind") }

func (r ref) exists(want bool) {
	r.w.Helper()
	r.w.equal(r.GetKind()+" "+r.GetName()+" exists", r.read() != nil, want)
}

// shows waits for a condition, about the present spec, that holds each text in "TYPE=STATUS REASON: MESSAGE".
func (r ref) shows(texts ...string) {
	r.w.Helper()
	testenv.Eventually(r.w.T, func() error {
		live := r.read()
		observed, _, _ := unstructured.NestedInt64(live.Object, "status", "observedGeneration")
		conditions, _, _ := unstructured.NestedSlice(live.Object, "status", "conditions")
		for _, condition := range conditions {
			c := condition.(map[string]any)
			line, all := fmt.Sprintf("%v=%v %v: %v", c["type"], c["status"], c["reason"], c["message"]), observed == live.GetGeneration()
			for _, text := range texts {
				all = all && strings.Contains(line, text)
			}
			if all {
				return nil
			}
		}
		return fmt.Errorf("%s should show %q for generation %d: %d, %v", r.GetName(), texts, live.GetGeneration(), observed, conditions)
	})
}

// history returns the status of each revision of a release.
func (w *world) history(name string) (statuses []string) {
	var secrets corev1.SecretList
	w.must(w.List(w.ctx(), &secrets, client.InNamespace(w.home), client.MatchingLabels{"owner": "helm", "name": name}))
	for _, secret := range secrets.Items {
		statuses = append(statuses, secret.Labels["status"])
	}
	return statuses
}

// awaitEvent returns the messages of all events of a reason, once one has the text.
func (w *world) awaitEvent(reason, text string) (all string) {
	w.Helper()
	testenv.Eventually(w.T, func() error {
		events, err := w.Core.Events(w.home).List(w.ctx(), metav1.ListOptions{FieldSelector: "reason=" + reason})
		w.must(err)
		all = ""
		for _, event := range events.Items {
			all += event.Message + "\n"
		}
		if !strings.Contains(all, text) {
			return fmt.Errorf("no event %s has %q: %s", reason, text, all)
		}
		return nil
	})
	return all
}
