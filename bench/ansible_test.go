package bench_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/testenv"
)

// BenchmarkAnsibleReconcile times a reconcile of the scaffolded role, from the edit of a resource to its status, beside
// ansible-playbook running the same role against the same cluster. The two take turns, so that load falls on both.
// The operator's CPU time includes its runs and its start.
func BenchmarkAnsibleReconcile(b *testing.B) {
	playbook := testenv.Tool(b, "ansible-playbook")
	u := harness.SharedUser(b)
	u.Env = append(u.Env, "ANSIBLE_GATHERING=explicit", "TMPDIR="+b.TempDir())
	u.Operon("init", "--plugins", "ansible", "--project-name", "bench", "--domain", "example.com", "--group", "ansible", "--version", "v1", "--kind", "Doo")
	u.Operon("deploy", "--crds-only")
	u.Write("hosts", "localhost ansible_connection=local ansible_python_interpreter='{{ ansible_playbook_python }}'\n")
	u.Write("alone.yml", "[{hosts: localhost, roles: [doo]}]")
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Env = u.Dir, u.Env
		return cmd
	}
	cpu := func(state *os.ProcessState) time.Duration { return state.UserTime() + state.SystemTime() }

	operator := command(filepath.Join(testenv.Root(), "bin", "operon-runtime"), "ansible-operator", "run", "--metrics-bind-address=0", "--health-probe-bind-address=0")
	u.Must(operator.Start())
	defer operator.Process.Kill() //nolint:errcheck // It has ended unless the benchmark fails.
	samples, err := manifest.Parse("sample", []byte(u.Read("config/samples/ansible_v1_doo.yaml")))
	u.Must(err)
	doos := dynamic.NewForConfigOrDie(u.Cluster().Config).Resource(schema.GroupVersionResource{Group: "ansible.example.com", Version: "v1", Resource: "doos"}).Namespace("default")
	doo, err := doos.Create(b.Context(), samples[0].Unstructured, metav1.CreateOptions{})
	u.Must(err)
	defer doos.Delete(b.Context(), doo.GetName(), metav1.DeleteOptions{}) //nolint:errcheck // The next round would say so.
	changes, err := doos.Watch(b.Context(), metav1.ListOptions{TimeoutSeconds: new(int64(time.Hour.Seconds()))})
	u.Must(err)
	defer changes.Stop()
	await := func(generation int64) {
		for change := range changes.ResultChan() {
			status, _ := change.Object.(*unstructured.Unstructured).Object["status"].(map[string]any)
			if status["observedGeneration"] == generation {
				if conditions := status["conditions"].([]any); conditions[0].(map[string]any)["reason"] != "Successful" {
					b.Fatalf("the run failed: %v", conditions)
				}
				return
			}
		}
		b.Fatal("the watch has ended")
	}
	var reconciles, alone, aloneCPU time.Duration
	runAlone := func(i int) {
		cmd := command(playbook, "-vv", "-i", "hosts", "alone.yml", "-e", fmt.Sprintf(`{"greeting": "n%d", "ansible_operator_meta": {"name": "alone", "namespace": "default"}}`, i))
		if out, err := cmd.CombinedOutput(); err != nil {
			b.Fatalf("%v\n%s", err, out)
		}
		aloneCPU += cpu(cmd.ProcessState)
	}
	// The first run of each reads the cluster's discovery documents.
	await(1)
	runAlone(-1)
	for i := 0; b.Loop(); i++ {
		began := time.Now()
		doo, err = doos.Patch(b.Context(), doo.GetName(), types.MergePatchType, fmt.Appendf(nil, `{"spec":{"greeting":"n%d"}}`, i), metav1.PatchOptions{})
		u.Must(err)
		await(doo.GetGeneration())
		reconciles += time.Since(began)
		began = time.Now()
		runAlone(i)
		alone += time.Since(began)
	}
	u.Must(operator.Process.Signal(os.Interrupt))
	u.Must(operator.Wait())
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(reconciles.Seconds()/float64(b.N), "s/reconcile")
	b.ReportMetric(alone.Seconds()/float64(b.N), "s/playbook")
	b.ReportMetric(float64(reconciles)/float64(alone), "time-ratio")
	b.ReportMetric(float64(cpu(operator.ProcessState))/float64(aloneCPU), "cpu-ratio")
}
