package e2e_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/rbac"
)

// A permissionGate stands between an operator and the API server. The operator's account starts with no
// permissions. When the server denies a request, the gate grants the part of the operator's roles that was
// lacking and sends the request again. So a denial that gets through is a permission that the roles miss,
// and a permission that is never granted is one that they need not have.
type permissionGate struct {
	user      *harness.User
	cluster   *kube.Cluster
	namespace string
	token     string
	server    http.RoundTripper

	mu sync.Mutex
	// The roles hold what has been granted, out of what the wanted lists allow.
	clusterRole                   *rbacv1.ClusterRole
	role                          *rbacv1.Role
	wantedCluster, wantedInItsOwn []rbacv1.PolicyRule
	denied                        []string
	// failOnce is the end of a path whose next PUT fails.
	failOnce string
}

// newAccount makes a namespace with the account "operator", and binds that to two roles with the given rules.
func newAccount(user *harness.User, namespace string, everywhere, inItsOwn []rbacv1.PolicyRule) (*corev1.ServiceAccount, *rbacv1.ClusterRole, *rbacv1.Role) {
	ctx, cluster := user.T.Context(), user.Cluster()
	global, local := metav1.ObjectMeta{Name: namespace}, metav1.ObjectMeta{Name: "operator", Namespace: namespace}
	account := &corev1.ServiceAccount{ObjectMeta: local}
	clusterRole, role := &rbacv1.ClusterRole{ObjectMeta: global, Rules: everywhere}, &rbacv1.Role{ObjectMeta: local, Rules: inItsOwn}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: account.Name, Namespace: namespace}}
	for _, object := range []client.Object{
		&corev1.Namespace{ObjectMeta: global}, account, clusterRole, role,
		&rbacv1.ClusterRoleBinding{ObjectMeta: global, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: global.Name}},
		&rbacv1.RoleBinding{ObjectMeta: local, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: local.Name}},
	} {
		user.Must(cluster.Create(ctx, object))
		user.T.Cleanup(func() { _ = cluster.Delete(context.WithoutCancel(ctx), object) })
	}
	return account, clusterRole, role
}

// newPermissionGate makes a namespace and an account, and returns the gate and a user whose cluster lies behind it.
func newPermissionGate(user *harness.User, namespace string, everywhere, inItsOwn []rbacv1.PolicyRule) (*permissionGate, *harness.User) {
	ctx := user.T.Context()
	account, clusterRole, role := newAccount(user, namespace, nil, nil)
	g := &permissionGate{
		user: user, cluster: user.Cluster(), namespace: namespace, wantedCluster: everywhere, wantedInItsOwn: inItsOwn,
		clusterRole: clusterRole, role: role,
	}
	request := &authenticationv1.TokenRequest{}
	user.Must(g.cluster.SubResource("token").Create(ctx, account, request))
	g.token = request.Status.Token

	config := rest.AnonymousClientConfig(g.cluster.Config)
	config.BearerToken = g.token
	target, err := url.Parse(config.Host)
	user.Must(err)
	g.server, err = rest.TransportFor(config)
	user.Must(err)
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: g, FlushInterval: -1,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusConflict) },
	})
	user.T.Cleanup(proxy.Close)

	operator := user.For(user.T)
	operator.Kubeconfig = user.Path("gate.kubeconfig")
	operator.Write(operator.Kubeconfig, fmt.Sprintf(
		"{clusters: [{name: gate, cluster: {server: %q}}], contexts: [{name: gate, context: {cluster: gate}}], current-context: gate}", proxy.URL))
	// Informers list only where the server cannot stream their first objects, as older ones cannot.
	operator.Env = append(operator.Env, "KUBECONFIG="+operator.Kubeconfig, "KUBE_FEATURE_WatchListClient=false",
		"POD_NAMESPACE="+namespace, "WATCH_NAMESPACE="+namespace)
	return g, operator
}

func (g *permissionGate) RoundTrip(request *http.Request) (*http.Response, error) {
	var body []byte
	if request.Body != nil {
		body, _ = io.ReadAll(request.Body)
	}
	if g.mustFail(request) {
		return nil, io.ErrUnexpectedEOF
	}
	for {
		again := request.Clone(request.Context())
		again.Body = io.NopCloser(bytes.NewReader(body))
		response, err := g.server.RoundTrip(again)
		if err != nil || response.StatusCode != http.StatusForbidden {
			return response, err
		}
		refusal, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if !g.grant(request.Context(), string(refusal)) {
			response.Body = io.NopCloser(bytes.NewReader(refusal))
			return response, nil
		}
		time.Sleep(20 * time.Millisecond) // for the authorizer to see the change; if it has not, the loop goes on
	}
}

func (g *permissionGate) mustFail(request *http.Request) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	fail := g.failOnce != "" && request.Method == http.MethodPut && strings.HasSuffix(request.URL.Path, g.failOnce)
	if fail {
		g.failOnce = ""
	}
	return fail
}

// grant reports whether the operator's roles answer a refusal.
func (g *permissionGate) grant(ctx context.Context, refusal string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	denial, _ := rbac.ParseDenial(refusal)
	lacking := denial.Rules
	// These two messages do not name the permission that the roles use.
	if denial.Cause == rbac.OwnerFinalizers || denial.Cause == rbac.Escalation && !rbac.Covers(g.wantedCluster, lacking...) {
		lacking = slices.DeleteFunc(rbac.Split(g.wantedCluster...), func(rule rbacv1.PolicyRule) bool {
			if denial.Cause == rbac.Escalation {
				return rule.Verbs[0] != "bind"
			}
			return !strings.HasSuffix(rule.Resources[0], "/finalizers")
		})
	}
	var err error
	switch {
	case len(lacking) > 0 && rbac.Covers(g.wantedCluster, lacking...):
		g.clusterRole.Rules = rbac.Merge(append(g.clusterRole.Rules, lacking...))
		err = g.cluster.Update(context.WithoutCancel(ctx), g.clusterRole)
	case len(lacking) > 0 && rbac.Covers(g.wantedInItsOwn, lacking...) && denial.Namespace == g.namespace:
		g.role.Rules = rbac.Merge(append(g.role.Rules, lacking...))
		err = g.cluster.Update(context.WithoutCancel(ctx), g.role)
	default:
		err = fmt.Errorf("%q", refusal)
	}
	if err != nil {
		g.denied = append(g.denied, err.Error())
	}
	return err == nil
}

// verdict is nil once every permission has been needed, and ends the test if a request was denied.
func (g *permissionGate) verdict() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.denied) > 0 {
		g.user.T.Fatalf("denied:\n%s", strings.Join(g.denied, "\n"))
	}
	var unneeded []string
	for _, rule := range slices.Concat(rbac.Missing(g.clusterRole.Rules, g.wantedCluster), rbac.Missing(g.role.Rules, g.wantedInItsOwn)) {
		unneeded = append(unneeded, rbac.Explain(rule))
	}
	if unneeded != nil {
		return fmt.Errorf("never needed: %s", strings.Join(unneeded, "; "))
	}
	return nil
}
