package bench_test

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/cluster/process"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/testenv"
)

var helmRest = flag.Duration("helm.rest", time.Minute, "how long BenchmarkHelm watches an operator at rest; the default is one period of helm-operator")

// BenchmarkHelm starts an operator on a cluster that has resources of Helm's starter chart with no replicas, and times
// it until all have status.deployedRelease. "floor" makes the same objects directly. Run it with -benchtime 1x.
func BenchmarkHelm(b *testing.B) {
	for _, size := range []int{10, 200, 2000} {
		b.Run(fmt.Sprint(size, "/operon"), func(b *testing.B) {
			h := newHelmLoad(b, "operon", size)
			h.operate(testenv.Program(b, "operon-runtime"), "helm-operator")
			b.ReportMetric(h.drift().Seconds(), "drift-s")
		})
		b.Run(fmt.Sprint(size, "/helm-operator"), func(b *testing.B) {
			newHelmLoad(b, "peer", size).operate(testenv.Tool(b, "helm-operator"))
		})
		b.Run(fmt.Sprint(size, "/floor"), func(b *testing.B) { newHelmLoad(b, "floor", size).floor() })
	}
}

type helmLoad struct {
	*harness.User
	b         *testing.B
	cluster   *kube.Cluster
	kind      schema.GroupVersionKind
	namespace string
	size      int
}

func newHelmLoad(b *testing.B, side string, size int) *helmLoad {
	if b.StopTimer(); b.N > 1 {
		b.Fatal("a run leaves its objects behind: use -benchtime 1x")
	}
	u, name := harness.NewUser(b), fmt.Sprint("helm-", side, "-", size)
	if !harness.Real() {
		u.Operon("cluster", "up")
	}
	u.Operon("init", "--plugins", "helm", "--project-name", name, "--domain", "example.com", "--group", name, "--version", "v1", "--kind", "Nginx")
	u.Operon("deploy", "--crds-only")
	h := &helmLoad{u, b, u.Cluster(), schema.GroupVersionKind{Group: name + ".example.com", Version: "v1", Kind: "Nginx"}, name, size}
	u.Must(h.cluster.Create(b.Context(), &corev1.Namespace{Name: name}))
	return h
}

func (h *helmLoad) createAll(objectsOf func(name string) []manifest.Object) {
	var group errgroup.Group
	group.SetLimit(16)
	for i := range h.size {
		objects := objectsOf(fmt.Sprint("r", i))
		group.Go(func() error {
			for _, o := range objects {
				o.SetNamespace(h.namespace)
				if err := h.cluster.Create(h.b.Context(), o.Unstructured); err != nil {
					return err
				}
			}
			return nil
		})
	}
	h.Must(group.Wait())
}

func (h *helmLoad) floor() {
	text := h.Run(testenv.Tool(h.b, "helm"), "template", "placeholder", "helm-charts/nginx", "--no-hooks", "--set", "replicaCount=0")
	h.b.StartTimer()
	h.createAll(func(name string) []manifest.Object {
		objects, err := manifest.Parse("", []byte(strings.ReplaceAll(text, "placeholder", name)))
		h.Must(err)
		return objects
	})
	h.b.StopTimer()
}

func (h *helmLoad) operate(program string, args ...string) {
	h.createAll(func(name string) []manifest.Object {
		resource := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"replicaCount": int64(0)}}}
		resource.SetGroupVersionKind(h.kind)
		resource.SetName(name)
		return []manifest.Object{{Unstructured: resource}}
	})
	port, err := process.FreePort()
	h.Must(err)
	address := fmt.Sprint("127.0.0.1:", port)
	cmd := exec.CommandContext(h.b.Context(), program, append(args, "run", "--metrics-bind-address="+address, "--health-probe-bind-address=0")...)
	cmd.Dir, cmd.Env = h.Dir, []string{"KUBECONFIG=" + h.Kubeconfig, "HOME=" + h.Dir}

	h.b.StartTimer()
	h.Must(cmd.Start())
	h.b.Cleanup(func() { _ = cmd.Wait() })
	for deployed := map[string]bool{}; len(deployed) < h.size; {
		events, err := h.cluster.Watch(h.b.Context(), kube.ListOf(h.kind))
		h.Must(err)
		for event := range events.ResultChan() {
			if o, ok := event.Object.(*unstructured.Unstructured); ok {
				if _, found, _ := unstructured.NestedFieldNoCopy(o.Object, "status", "deployedRelease"); found {
					deployed[o.GetName()] = true
				}
			}
			if len(deployed) == h.size {
				events.Stop()
			}
		}
	}
	h.b.StopTimer()
	cpu, requests, peak := h.usage(cmd.Process.Pid, address)
	h.b.ReportMetric(cpu, "cpu-s")
	h.b.ReportMetric(requests, "requests")
	h.b.ReportMetric(peak, "peak-MB")
	time.Sleep(*helmRest)
	laterCPU, laterRequests, _ := h.usage(cmd.Process.Pid, address)
	h.b.ReportMetric(laterCPU-cpu, "rest-cpu-s")
	h.b.ReportMetric(laterRequests-requests, "rest-requests")
}

// usage returns a process's CPU seconds, API requests and most resident megabytes so far.
func (h *helmLoad) usage(pid int, metricsAddress string) (cpu, requests, peak float64) {
	sum := func(text []byte, pattern string) (total float64) {
		for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
			value, err := strconv.ParseFloat(string(match[1]), 64)
			h.Must(err)
			total += value
		}
		return total
	}
	response, err := http.Get("http://" + metricsAddress + "/metrics")
	h.Must(err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	h.Must(err)
	return sum(metrics, `(?m)^process_cpu_seconds_total (\S+)`), sum(metrics, `(?m)^rest_client_requests_total\S* (\S+)`), statusMegabytes(pid, "VmHWM")
}

// drift times the return of a deleted Service.
func (h *helmLoad) drift() time.Duration {
	service := &corev1.Service{Namespace: h.namespace, Name: "r0-nginx"}
	started := time.Now()
	h.Must(h.cluster.Delete(h.b.Context(), service))
	testenv.Eventually(h.b, func() error { return h.cluster.Get(h.b.Context(), client.ObjectKeyFromObject(service), service) })
	return time.Since(started)
}
