package e2e_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/testenv"
)

// scaffoldDoo starts a project with the kind Doo in the group cache.NAME.example.com.
func scaffoldDoo(u *harness.User, name string) {
	u.Operon("init", "--domain", name+".example.com", "--repo", "example.com/doo", "--project-name", name)
	u.Operon("create", "api", "--group", "cache", "--version", "v1", "--kind", "Doo", "--resource", "--controller")
}

// applyText applies the objects of a YAML text, and returns the last.
func applyText(u *harness.User, text string) manifest.Object {
	u.T.Helper()
	objects, err := manifest.Parse("test", []byte(text))
	u.Must(err)
	_, err = u.Cluster().ApplyAll(u.T.Context(), objects, false)
	u.Must(err)
	return objects[len(objects)-1]
}

// awaitText waits until an object in the cluster has each text in its YAML.
func awaitText(u *harness.User, object manifest.Object, texts ...string) {
	u.T.Helper()
	cluster := u.Cluster()
	testenv.Eventually(u.T, func() error {
		live := &unstructured.Unstructured{}
		live.SetGroupVersionKind(object.GroupVersionKind())
		if err := cluster.Get(u.T.Context(), client.ObjectKeyFromObject(object), live); err != nil {
			return err
		}
		live.SetManagedFields(nil)
		data, err := manifest.Marshal(manifest.Object{Unstructured: live})
		for _, text := range texts {
			if !strings.Contains(string(data), text) {
				return fmt.Errorf("no %q in:\n%s", text, data)
			}
		}
		return err
	})
}

func TestScaffoldedOperatorAsAProcess(t *testing.T) {
	t.Parallel()
	u := harness.SharedUser(t)
	scaffoldDoo(u, "process")
	u.Run("go", "build", "-ldflags=-s -w", "-o", "bin/manager", "./cmd")
	applyText(u, u.Read("config/crd/bases/cache.process.example.com_doos.yaml"))
	doo := func(namespace string) manifest.Object {
		return applyText(u, fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}\n---\n"+
			"{apiVersion: cache.process.example.com/v1, kind: Doo, metadata: {name: a, namespace: %[1]s}}", namespace))
	}
	unwatched, first, second := doo("process-c"), doo("process-a"), doo("process-b")

	metrics := unusedAddress(u)
	u.Env = append(u.Env, "POD_NAMESPACE=process-a", "WATCH_NAMESPACE=process-a,process-b")
	operator := u.Start(u.Path("bin/manager"), "--leader-elect", "--health-probe-bind-address=0", "--metrics-bind-address="+metrics)
	awaitText(u, first, "type: Ready", `status: "True"`, "observedGeneration: 1")
	awaitText(u, second, "type: Ready")

	cluster := u.Cluster()
	token := func(name string) string {
		account, request := &corev1.ServiceAccount{Name: name, Namespace: "process-a"}, &authenticationv1.TokenRequest{}
		u.Must(cluster.Create(t.Context(), account))
		u.Must(cluster.SubResource("token").Create(t.Context(), account, request))
		return request.Status.Token
	}
	name := metav1.ObjectMeta{Name: "process-metrics"}
	u.Must(cluster.Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: name, Rules: []rbacv1.PolicyRule{{NonResourceURLs: []string{"/metrics"}, Verbs: []string{"get"}}}}))
	u.Must(cluster.Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name.Name},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Name: "scraper", Namespace: "process-a"}},
	}))
	scraper := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	for token, want := range map[string]int{
		"": http.StatusUnauthorized, "wrong": http.StatusUnauthorized, token("other"): http.StatusForbidden, token("scraper"): http.StatusOK,
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+metrics+"/metrics", nil)
		u.Must(err)
		if token != "" {
			request.Header.Set("Authorization", "Bearer "+token)
		}
		testenv.Eventually(t, func() error {
			response, err := scraper.Do(request)
			if err == nil && response.Body.Close() == nil && response.StatusCode != want {
				err = fmt.Errorf("metrics answered %s, want %d", response.Status, want)
			}
			return err
		})
	}

	lease, key := &coordinationv1.Lease{}, client.ObjectKey{Namespace: "process-a", Name: "process.process.example.com"}
	u.Must(cluster.Get(t.Context(), key, lease))
	if *lease.Spec.HolderIdentity == "" || *lease.Spec.LeaseDurationSeconds != 15 {
		t.Errorf("while it runs, the lease is %v", lease.Spec.String())
	}
	operator.Interrupt().Succeeds()
	u.Must(cluster.Get(t.Context(), key, lease))
	if *lease.Spec.HolderIdentity != "" {
		t.Errorf("once it has stopped, the lease is %v", lease.Spec.String())
	}
	u.Must(cluster.Get(t.Context(), client.ObjectKeyFromObject(unwatched), unwatched.Unstructured))
	if status := unwatched.Object["status"]; status != nil {
		t.Errorf("a Doo outside WATCH_NAMESPACE has the status %v", status)
	}
}
