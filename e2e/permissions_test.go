package e2e_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/rbac/infer"
	"operon.dev/operon/internal/testenv"
)

func TestAnyClusterInferredRoleFitsEveryCallForm(t *testing.T) {
	t.Parallel()
	user := harness.SharedUser(t)
	inferred := inferEveryCall(user)
	user.Run("go", "build", "-C", everyCallDir(), "-ldflags=-s", "-o", user.Path("operator"))

	gate, operator := newPermissionGate(user, "every-call", inferred.Rules(infer.Cluster), inferred.Rules(infer.OwnNamespace))
	user.Must(gate.cluster.Create(t.Context(), &corev1.ConfigMap{Name: "start", Namespace: gate.namespace}))
	metrics := unusedAddress(user)
	process := operator.Start(user.Path("operator"), metrics)
	scrapeAsOperator(gate, metrics)
	testenv.Eventually(t, func() error { return withOutput(gate.verdict(), process) })
	process.Prints("made every call")
}

func TestAnyClusterInferredRoleFitsTheExample(t *testing.T) {
	t.Parallel()
	user, ctx := harness.SharedUser(t), t.Context()
	copyUnmarkedExample(user, "least.example.com")
	user.Operon("generate")
	user.Operon("check", "--strict")
	user.Run("go", "build", "-ldflags=-s", "-o", "operator", "./cmd")

	parse := func(file string) []manifest.Object {
		objects, err := manifest.Parse(file, []byte(user.Read(file)))
		user.Must(err)
		return objects
	}
	rules := map[string][]rbacv1.PolicyRule{}
	for _, object := range parse("config/rbac/role.yaml") {
		var role rbacv1.ClusterRole
		user.Must(object.Decode(&role))
		rules[role.Kind] = role.Rules
	}
	gate, operator := newPermissionGate(user, "least-memcached", rules["ClusterRole"], rules["Role"])
	_, err := gate.cluster.ApplyAll(ctx, parse("config/crd/bases/least.example.com_memcacheds.yaml"), false)
	user.Must(err)
	sample := &unstructured.Unstructured{Object: parse("config/samples/cache_v1alpha1_memcached.yaml")[0].Object}
	sample.SetNamespace(gate.namespace)
	user.Must(unstructured.SetNestedField(sample.Object, "localhost/none", "spec", "image"))
	testenv.Eventually(t, func() error { return gate.cluster.Create(ctx, sample) })

	metrics := unusedAddress(user)
	process := operator.Start(user.Path("operator"), "--leader-elect", "--health-probe-bind-address=0", "--metrics-bind-address="+metrics)
	scrapeAsOperator(gate, metrics)
	patch := func(object client.Object, text string) {
		testenv.Eventually(t, func() error {
			return withOutput(gate.cluster.Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(text))), process)
		})
	}
	service := &corev1.Service{Name: sample.GetName(), Namespace: gate.namespace}
	patch(service, `{"spec": {"selector": {"drift": "yes"}}}`)
	patch(sample, `{"spec": {"size": 1}}`)
	testenv.Eventually(t, func() error {
		// All that is left is the patch of an event that repeats.
		if err := gate.verdict(); err != nil && err.Error() != "never needed: patch events (events.k8s.io)" {
			return withOutput(err, process)
		}
		return nil
	})
	gate.mu.Lock()
	gate.failOnce = "/memcacheds/" + sample.GetName()
	gate.mu.Unlock()
	user.Must(gate.cluster.Delete(ctx, sample))
	user.Must(gate.cluster.AwaitGone(ctx, sample))
	testenv.Eventually(t, func() error { return withOutput(gate.verdict(), process) })
}

func everyCallDir() string { return filepath.Join(testenv.Root(), "e2e", "testdata", "everycall") }

func inferEveryCall(user *harness.User) *infer.Result {
	inferred, err := infer.Infer(user.T.Context(), infer.Options{Dir: everyCallDir()})
	user.Must(err)
	if len(inferred.Unknown) > 0 {
		user.T.Fatalf("unknown calls: %v", inferred.Unknown)
	}
	return inferred
}

// copyUnmarkedExample copies the example without its role. A group of its own keeps other tests' operators away from its resource.
func copyUnmarkedExample(user *harness.User, group string) {
	user.CopyExample("memcached")
	user.Must(filepath.WalkDir(user.Dir, func(file string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			text := user.Read(file)
			if strings.HasSuffix(file, ".go") && strings.Contains(text, "+kubebuilder:rbac") {
				user.T.Errorf("%s has a marker", file)
			}
			user.Write(file, strings.ReplaceAll(text, "cache.example.com", group))
		}
		return err
	}))
	user.Write("config/rbac/role.yaml", "")
}

func withOutput(err error, process *harness.Process) error {
	if err != nil {
		return fmt.Errorf("%w\n%s", err, process.Output())
	}
	return nil
}

func unusedAddress(user *harness.User) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	user.Must(err)
	defer listener.Close()
	return listener.Addr().String()
}

// scrapeAsOperator asks for metrics with a token that is valid, but may not read them.
func scrapeAsOperator(gate *permissionGate, address string) {
	selfSigned := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	defer selfSigned.CloseIdleConnections()
	request, err := http.NewRequestWithContext(gate.user.T.Context(), http.MethodGet, "https://"+address+"/metrics", nil)
	gate.user.Must(err)
	request.Header.Set("Authorization", "Bearer "+gate.token)
	testenv.Eventually(gate.user.T, func() error {
		response, err := selfSigned.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusForbidden {
			return errors.New(response.Status)
		}
		return nil
	})
}
