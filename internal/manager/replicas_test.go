package manager_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager"
	"operon.dev/operon/internal/manager/catalogsource"
	"operon.dev/operon/internal/manager/managertest"
	"operon.dev/operon/internal/manager/manifests"
	"operon.dev/operon/internal/manager/packageserver"
	"operon.dev/operon/internal/testenv"
)

// replica is a manager whose writes are counted.
type replica struct {
	manager.Options
	stop func()

	mu     sync.Mutex
	writes map[string]int
}

func startReplica(n tenant, options manager.Options) *replica {
	metrics, err := managertest.FreeAddress()
	n.Must(err)
	options.LeaderElection, options.MetricsAddress = true, metrics.String()
	r := &replica{Options: options, writes: map[string]int{}}
	config := rest.CopyConfig(n.Embedded.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return counted{r, next} })
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- manager.Run(ctx, config, options) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			n.T.Error(err)
		}
	})
	n.T.Cleanup(r.stop)
	return r
}

type counted struct {
	*replica
	next http.RoundTripper
}

func (c counted) RoundTrip(request *http.Request) (*http.Response, error) {
	if path := request.URL.Path; request.Method != http.MethodGet && !strings.Contains(path, "/leases") && !strings.HasSuffix(path, "reviews") && !strings.Contains(path, "/events") {
		c.mu.Lock()
		c.writes[request.Method+" "+path]++
		c.mu.Unlock()
	}
	return c.next.RoundTrip(request)
}

// wrote returns the replica's writes to a namespace.
func (r *replica) wrote(namespace string) map[string]int {
	r.mu.Lock()
	defer r.mu.Unlock()
	writes := maps.Clone(r.writes)
	maps.DeleteFunc(writes, func(request string, _ int) bool { return !strings.Contains(request, "/namespaces/"+namespace+"/") })
	return writes
}

func (r *replica) metrics(token string) (string, error) {
	request, err := http.NewRequest(http.MethodGet, "https://"+r.MetricsAddress+"/metrics", nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := (&http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.Status + "\n" + string(text), err
}

func (n tenant) token() string {
	request := &authenticationv1.TokenRequest{}
	n.Must(n.Client.SubResource("token").Create(n.T.Context(), &corev1.ServiceAccount{Namespace: n.Name, Name: "default"}, request))
	return request.Status.Token
}

func TestReplicas(t *testing.T) {
	t.Parallel()
	env := managertest.Start(t)
	n, home := tenant{env.Namespace(t)}, env.In(t, manifests.Namespace)
	n.Must(env.StopManager())
	leads := func(r *replica) {
		managertest.Await(home, manifests.Name, func(lease *coordinationv1.Lease) bool { return *lease.Spec.HolderIdentity == r.Identity })
	}

	// The cluster reaches only the follower's package API.
	first := startReplica(n, manager.Options{Identity: n.Name + "-first"})
	leads(first)
	second := startReplica(n, manager.Options{Identity: n.Name + "-second", PackageAddress: env.Options.PackageAddress, MaxCatalogBytes: 1 << 20})
	n.Publish(n.bundle("red", "1.0.0"), n.bundle("blue", "1.0.0"))
	n.Subscribe("red")
	n.runs("red", "red.v1.0.0")
	n.Subscribe("blue", managertest.Manual)
	plan := n.AwaitPlan("blue", "blue.v1.0.0", v1alpha1.InstallPlanPhaseRequiresApproval)
	n.reports("blue", v1alpha1.SubscriptionInstallPlanPending, "RequiresApproval")
	serves := func() {
		api := env.Packages(t)
		testenv.Eventually(t, func() error {
			if found, err := api.PackageManifests(t.Context(), n.Name, ""); err != nil || len(found) != 2 {
				return fmt.Errorf("%d packages, error %w", len(found), err)
			}
			return nil
		})
	}
	serves()
	if writes := second.wrote(n.Name); len(writes) > 0 {
		t.Errorf("the follower wrote: %v", writes)
	}

	authority := managertest.Await[corev1.Secret](home, packageserver.SecretName, nil)
	home.Delete(authority)
	managertest.Await(home, packageserver.SecretName, func(s *corev1.Secret) bool { return s.UID != authority.UID })
	serves()

	// The new leader finds every status and label as it would write it.
	for _, pkg := range []string{"red", "blue"} {
		label := install.ComponentLabel(install.OperatorName(pkg, n.Name))
		sub := managertest.Await(n.Namespace, pkg, func(sub *v1alpha1.Subscription) bool { return metav1.HasLabel(sub.ObjectMeta, label) })
		plan = managertest.Await(n.Namespace, sub.Status.InstallPlanRef.Name, func(plan *v1alpha1.InstallPlan) bool { return metav1.HasLabel(plan.ObjectMeta, label) })
	}
	first.stop()
	leads(second)
	busy := tenant{env.Namespace(t)}
	busy.Publish(busy.bundle("green", "1.0.0"))
	busy.Subscribe("green")
	busy.runs("green", "green.v1.0.0")
	for request := range second.wrote(n.Name) {
		if strings.Contains(request, "/v1alpha1/") {
			t.Errorf("nothing had changed, yet the new leader made the request %s", request)
		}
	}

	// A manager that is killed between its two writes leaves a plan without lookups.
	plan.Status = v1alpha1.InstallPlanStatus{CatalogSources: []string{}}
	n.Must(n.Client.Status().Update(t.Context(), plan))
	n.Approve(plan)
	n.runs("blue", "blue.v1.0.0")

	huge, err := busy.Catalog("huge").List(busy.bundle("red", "1.0.0", bundletest.Annotation("pad", strings.Repeat("x", 2<<20))), "registry.example/red").ImageFiles()
	n.Must(err)
	img, err := image.FromFiles(huge, map[string]string{"operators.operatorframework.io.index.configs.v1": "/configs"})
	n.Must(err)
	busy.source("huge", v1alpha1.CatalogSourceSpec{Image: busy.Push(busy.Catalog("huge").Tag(), img)})
	busy.fails("huge", "too large", "1 MiB", "operon catalog filter")
	serves()

	checkMetrics(n, busy, second)
}

func checkMetrics(n, busy tenant, r *replica) {
	shows := func(token string, present, absent []string) {
		testenv.Eventually(n.T, func() error {
			text, err := r.metrics(token)
			for _, line := range present {
				if !strings.Contains(text, line) {
					return fmt.Errorf("no %q in %.200q: %w", line, text, err)
				}
			}
			for _, line := range absent {
				if strings.Contains(text, line) {
					return fmt.Errorf("%q is still there", line)
				}
			}
			return nil
		})
	}
	shows(busy.token(), []string{"403 Forbidden"}, nil)
	n.Create(&rbacv1.ClusterRole{Name: n.Name, Rules: []rbacv1.PolicyRule{{NonResourceURLs: []string{"/metrics"}, Verbs: []string{"get"}}}})
	n.Create(&rbacv1.ClusterRoleBinding{
		Name: n.Name, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: n.Name},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: n.Name, Name: "default"}},
	})
	series := []string{
		fmt.Sprintf(`catalogsource_ready{name="catalog",namespace=%q} 1`, busy.Name),
		fmt.Sprintf(`catalog_source_snapshots_total{name="catalog",namespace=%q} 1`, busy.Name),
		`subscription_sync_total{approval="Automatic",channel="",installed="green.v1.0.0",name="green",package="green"}`,
	}
	shows(n.token(), append([]string{
		fmt.Sprintf(`catalogsource_ready{name="huge",namespace=%q} 0`, busy.Name),
		"\nsubscription_count ", "\ncatalog_source_count ", `olm_resolution_duration_seconds_count{outcome="succeeded"}`,
	}, series...), nil)
	busy.Delete(busy.runs("green", "green.v1.0.0"))
	busy.Delete(busy.AwaitCatalog(mainCatalog, catalogsource.Ready))
	shows(n.token(), []string{"200 OK"}, series)
}
