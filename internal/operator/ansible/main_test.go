package ansible

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/cluster/clustertest"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/testenv"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

// space is a test's namespace.
type space struct {
	*testing.T
	cluster *kube.Cluster
	name    string
}

func newSpace(t *testing.T) space {
	t.Helper()
	shared := clustertest.Shared(t)
	kube.Quiet()
	cluster, err := kube.Connect(kube.Options{Kubeconfig: shared.Kubeconfig})
	s := space{t, cluster, shared.Namespace(t)}
	s.must(err)
	return s
}

func (s space) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// object names an object of the namespace. The rest, if any, is YAML for its further fields.
func (s space) object(kind, name, rest string) *unstructured.Unstructured {
	s.Helper()
	apiVersion := cmp.Or(map[string]string{"ConfigMap": "v1", "Secret": "v1", "Event": "v1", "ClusterRole": "rbac.authorization.k8s.io/v1"}[kind], "test.example.com/v1")
	objects, err := manifest.Parse("test", fmt.Appendf(nil, "apiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: %s}\n%s", apiVersion, kind, name, s.name, rest))
	s.must(err)
	return objects[0].Unstructured
}

func (s space) create(kind, name, rest string) *unstructured.Unstructured {
	s.Helper()
	object := s.object(kind, name, rest)
	s.must(s.cluster.Create(s.Context(), object))
	return object
}

func (s space) patch(object *unstructured.Unstructured, patch string) {
	s.Helper()
	s.must(s.cluster.Patch(s.Context(), object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// await reads an object until its JSON has each text, and returns that.
func (s space) await(object *unstructured.Unstructured, texts ...string) (text string) {
	s.Helper()
	testenv.Eventually(s, func() error {
		if err := s.cluster.Get(s.Context(), client.ObjectKeyFromObject(object), object); err != nil {
			return err
		}
		object.SetManagedFields(nil)
		data, err := object.MarshalJSON()
		text = string(data)
		for _, wanted := range texts {
			if !strings.Contains(text, wanted) {
				return fmt.Errorf("no %s in %s", wanted, text)
			}
		}
		return err
	})
	return text
}

// operatorProcess is the operator in testdata, run as a pod runs it.
type operatorProcess struct {
	cmd          *exec.Cmd
	tmp, metrics string
}

func startOperator(t *testing.T) *operatorProcess {
	t.Helper()
	testenv.Tool(t, "ansible-playbook")
	s := newSpace(t)
	for _, kind := range []string{"Echo", "MarkedEcho", "Maker", "Guard", "Reporter"} {
		crds, err := manifest.Parse("test", fmt.Appendf(nil, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]ss.test.example.com}
spec:
  group: test.example.com
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]ss}
  versions:
  - {name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`, kind, strings.ToLower(kind)))
		s.must(err)
		_, err = s.cluster.ApplyAll(t.Context(), crds, false)
		s.must(err)
		s.await(crds[0].Unstructured, `"status":"True","type":"Established"`)
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	s.must(free.Close())
	o := &operatorProcess{tmp: t.TempDir(), metrics: free.Addr().String()}
	link := filepath.Join(t.TempDir(), "ansible-operator")
	s.must(os.Symlink(runtimeProgram(t), link))
	log, err := os.Create(filepath.Join(o.tmp, "log"))
	s.must(err)
	o.cmd = exec.Command(link, "run", "--metrics-bind-address="+o.metrics, "--health-probe-bind-address=0", "--zap-stacktrace-level=panic")
	o.cmd.Dir, o.cmd.Stdout, o.cmd.Stderr = "testdata", log, log
	o.cmd.Env = append(os.Environ(), "KUBECONFIG="+clustertest.Shared(t).Kubeconfig, "TMPDIR="+o.tmp, "ANSIBLE_GATHERING=explicit", "TEST_ORIGIN=environment")
	s.must(o.cmd.Start())
	t.Cleanup(func() {
		_ = o.cmd.Process.Signal(os.Interrupt)
		err := o.cmd.Wait()
		text, _ := os.ReadFile(log.Name())
		if line := regexp.MustCompile(`"reconcileID".*"namespace":.*"job"`).Find(text); line != nil {
			t.Errorf("a line of the log repeats a key: %s", line)
		}
		if err != nil || t.Failed() {
			t.Errorf("the operator ended with %v:\n%s", err, text)
		}
		log.Close()
	})
	return o
}

// runtimeProgram has the race detector if this test has. A race then shows in its exit status.
func runtimeProgram(t *testing.T) string {
	if info, _ := debug.ReadBuildInfo(); !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return testenv.Program(t, "operon-runtime")
	}
	program := filepath.Join(t.TempDir(), "operon-runtime")
	if out, err := exec.Command("go", "build", "-race", "-o", program, "../../../cmd/operon-runtime").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return program
}

// artifacts is the directory with the output of a resource's runs.
func (o *operatorProcess) artifacts(resource *unstructured.Unstructured) string {
	return filepath.Join(o.tmp, "ansible-operator/runner/test.example.com/v1", resource.GetKind(), resource.GetNamespace(), resource.GetName(), "artifacts")
}

// runs counts the runs that have begun for a resource.
func (o *operatorProcess) runs(resource *unstructured.Unstructured) int {
	jobs, _ := filepath.Glob(filepath.Join(o.artifacts(resource), "[0-9]*"))
	return len(jobs)
}
