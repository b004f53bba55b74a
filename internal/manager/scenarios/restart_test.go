package scenarios

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/managertest"
	"operon.dev/operon/internal/testenv"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (r roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return r(request) }

// restart starts the manager anew, and has it send its writes through onWrite until the test ends.
func (n space) restart(onWrite func(*http.Request, http.RoundTripper) (*http.Response, error)) {
	n.Must(n.StopManager())
	n.Wrap = func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if request.Method == http.MethodGet || onWrite == nil || n.T.Context().Err() != nil {
				return next.RoundTrip(request)
			}
			return onWrite(request, next)
		})
	}
	n.StartManager()
}

// everything is an operator with all the kinds of objects.
func (n space) everything(version string, options ...bundletest.Option) *bundle.Bundle {
	return n.red(version, append(options, n.ownsRed(), reads("pods"), readsEverywhere("nodes"), configMap("settings", version), n.webhook(validating))...)
}

func TestAnIdleManagerWritesNothing(t *testing.T) {
	n := alone(t)
	watched := n.another()
	n.addGroup(targeting(n, watched))
	var mu sync.Mutex
	var writes []string
	n.restart(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		mu.Lock()
		writes = append(writes, request.Method+" "+request.URL.Path)
		mu.Unlock()
		return next.RoundTrip(request)
	})
	n.install(n.everything("1.0.0"))
	watched.succeeded(v1)
	// Operators that wait, each for another reason.
	n.Publish(bundletest.New(t, "manual", "1.0.0"), bundletest.New(t, "needy", "1.0.0", bundletest.RequiresPackage("absent", "1.0.0")),
		bundletest.New(t, "refused", "1.0.0", bundletest.YAML("{apiVersion: v1, kind: Pod, metadata: {name: pod}}")), bundletest.New(t, "crashing", "1.0.0", neverStarts))
	n.Subscribe("manual", managertest.Manual)
	for _, pkg := range []string{"needy", "refused", "crashing"} {
		n.Subscribe(pkg)
	}
	n.apply(bundletest.New(t, "pending", "1.0.0", bundletest.RequiresCRD(n.apiGroup(), "Absent", "v1")))
	n.AwaitCSV("crashing.v1.0.0", v1alpha1.CSVPhaseFailed)

	// Each round wakes every controller for no reason. The install's last writes may fall into the first ones.
	const round = 2 * time.Second
	testenv.Eventually(t, func() error {
		now := fmt.Sprint(time.Now().UnixNano())
		annotate[corev1.Namespace](n, n.Name, "woken", now)
		annotate[operatorsv1.OperatorGroup](n, managertest.GroupName, "woken", now)
		annotate[v1alpha1.Subscription](n, "red", "woken", now)
		annotate[v1alpha1.CatalogSource](n, managertest.CatalogName, "woken", now)
		<-time.After(round)
		mu.Lock()
		defer mu.Unlock()
		if made := writes; len(made) > 0 {
			writes = nil
			return fmt.Errorf("the manager wrote: %v", made)
		}
		return nil
	})
	n.Must(n.Client.DeleteAllOf(t.Context(), &v1alpha1.Subscription{}, client.InNamespace(n.Name)))
	n.Must(n.Client.DeleteAllOf(t.Context(), &csv{}, client.InNamespace(n.Name)))
}

func TestAnInstallWritesItsPlanAndCSVNoMoreThanItMust(t *testing.T) {
	n := alone(t)
	n.addGroup(targeting(n))
	var plans, csvs atomic.Int32
	n.restart(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		response, err := next.RoundTrip(request)
		if err == nil && response.StatusCode < http.StatusMultipleChoices {
			if strings.Contains(request.URL.Path, n.Name+"/installplans") {
				plans.Add(1)
			} else if strings.Contains(request.URL.Path, n.Name+"/clusterserviceversions") {
				csvs.Add(1)
			}
		}
		return response, err
	})
	n.install(n.red("1.0.0", n.ownsRed()))
	get[operatorsv1.Operator](n, install.OperatorName("red", n.Name))
	n.eventually("writes of the plan (made, filled in, complete)", func() any { return plans.Load() }, "3")
	n.eventually("writes of the CSV (made, Installing, Succeeded)", func() any { return csvs.Load() }, "3")
}

func TestAKindThatCannotBeListedHoldsUpNobodyElse(t *testing.T) {
	n := alone(t)
	n.addGroup(targeting(n))
	var mended atomic.Bool
	defer mended.Store(true)
	n.Must(n.StopManager())
	n.Wrap = func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if strings.HasSuffix(request.URL.Path, "/networkpolicies") && !mended.Load() {
				return nil, errors.New("its server is down")
			}
			return next.RoundTrip(request)
		})
	}
	n.StartManager()
	n.Publish(n.red("1.0.0", bundletest.YAML("{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: policy}, spec: {podSelector: {}}}")))
	n.Subscribe("red")
	await(n, "red", func(s *v1alpha1.Subscription) bool {
		return strings.Contains(s.Status.GetCondition(v1alpha1.SubscriptionInstallPlanPending).Message, "the cluster does not list NetworkPolicy")
	})
	n.install(bundletest.New(t, "blue", "1.0.0"))
	mended.Store(true)
	n.succeeded(v1)
}

func TestAPlanThatIsOvertakenWhileItRunsIsFollowedNotRivalled(t *testing.T) {
	n := alone(t)
	n.addGroup(targeting(n))
	n.install(n.red("1.0.0", n.ownsRed()))
	var once sync.Once
	reached, proceed := make(chan struct{}), make(chan struct{})
	n.restart(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(request.URL.Path, n.Name+"/clusterserviceversions") && !request.URL.Query().Has("dryRun") {
			first := false
			if once.Do(func() { first = true }); first {
				close(reached)
				select {
				case <-proceed:
				case <-t.Context().Done():
				}
			}
		}
		return next.RoundTrip(request)
	})
	n.Publish(n.red("2.0.0", after1, n.ownsRed()))
	<-reached
	n.Publish(n.red("3.0.0", after2, bundletest.SkipRange("<3.0.0"), n.ownsRed()))
	await(n, "red", func(s *v1alpha1.Subscription) bool { return s.Status.CurrentCSV == v3 })
	<-time.After(time.Second) // Time for the new plan to go ahead, if it would.
	absent[csv](n, v3)
	close(proceed)
	equal(t, "replaces", n.succeeded(v3).Spec.Replaces, v2)
	gone[csv](n, v1)
	gone[csv](n, v2)
}

// killer cuts the manager off after a seeded number of writes, the last of which is made but not answered.
type killer struct {
	sync.Mutex
	random *rand.Rand
	// A write that repeats an earlier one does not count, or a new manager would never get past them.
	seen        map[string]bool
	left, kills int
	died        chan struct{}
}

func (k *killer) write(request *http.Request, next http.RoundTripper) (*http.Response, error) {
	var body []byte
	if request.GetBody != nil {
		reader, _ := request.GetBody()
		body, _ = io.ReadAll(reader)
	}
	k.Lock()
	defer k.Unlock()
	if k.left == 0 {
		return nil, errors.New("killed")
	}
	response, err := next.RoundTrip(request)
	if write := request.Method + request.URL.Path + string(body); err == nil && !k.seen[write] && !strings.Contains(write, "/events") && !request.URL.Query().Has("dryRun") {
		k.seen[write] = true
		if k.left--; k.left == 0 {
			k.died <- struct{}{}
			return nil, errors.Join(errors.New("killed"), response.Body.Close())
		}
	}
	return response, err
}

func (k *killer) revive() {
	k.Lock()
	defer k.Unlock()
	k.left, k.kills = 2+k.random.IntN(10), k.kills+1
}

func TestAKillAtAnyStepLosesNothing(t *testing.T) {
	life := func(n space) (states []string) {
		note := func(name string) {
			var kinds []string
			for _, object := range n.owned(name, allKinds...) {
				kinds = append(kinds, strings.Fields(object)[0])
			}
			var plans v1alpha1.InstallPlanList
			n.Must(n.Client.List(t.Context(), &plans, client.InNamespace(n.Name)))
			states = append(states, fmt.Sprint(name, kinds, len(plans.Items), get[corev1.ConfigMap](n, "settings").Data, n.specOf("v1", "mine")))
		}
		n.addGroup(everywhere)
		unanswered := bundletest.Webhook(mutating, n.apiGroup(), "Other")
		n.install(n.red("1.0.0", n.ownsRed(), reads("secrets"), configMap("settings", "first"), configMap("dropped", "first"), unanswered))
		n.createResource("v1", "mine", map[string]any{"size": "large"})
		note(v1)
		n.upgrade(n.everything("2.0.0", after1))
		n.nothingLeft(v1)
		note(v2)
		n.uninstall(v2)
		n.nothingLeft(v2)
		await(n, n.crdName(), func(crd *install.CRD) bool { return len(install.Alongside(crd)) == 0 })
		return states
	}
	n := alone(t)
	want := life(n.another())

	k := &killer{random: rand.New(rand.NewPCG(5, 5)), seen: map[string]bool{}, died: make(chan struct{}, 1)}
	k.revive()
	n.restart(k.write)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			select {
			case <-t.Context().Done():
				return
			case <-k.died:
				_ = n.StopManager() // It may have been cut off while it started.
				k.revive()
				n.StartManager()
			}
		}
	}()
	t.Cleanup(func() {
		<-done
		t.Logf("the manager was killed %d times", k.kills-1)
		equal(t, "killed often", k.kills > 5, "true")
	})
	equal(t, "states", life(n), fmt.Sprint(want))
}

func TestAfterARestartARegistryThatHangsHoldsUpNobody(t *testing.T) {
	n := alone(t)
	n.addGroup(targeting(n))
	var hangs atomic.Bool
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: n.Registry})
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for hangs.Load() && r.Context().Err() == nil {
			<-time.After(50 * time.Millisecond)
		}
		proxy.ServeHTTP(w, r)
	}))
	defer registry.Close()
	defer hangs.Store(false)

	// There are more of them than the controller has workers.
	c := n.Catalog(managertest.CatalogName).Add(n.red("1.0.0"))
	packages := strings.Split("abcdefghi", "")
	for _, pkg := range packages {
		b := bundletest.New(t, pkg, "1.0.0", configMap(pkg, "one"))
		c.List(b, strings.Replace(n.PushBundle(b), n.Registry, registry.Listener.Addr().String(), 1))
	}
	c.Serve()
	for _, pkg := range packages {
		n.Subscribe(pkg)
	}
	for _, pkg := range packages {
		n.succeeded(pkg + ".v1.0.0")
	}
	before := get[appsv1.Deployment](n, "a-operator")

	n.Must(n.StopManager())
	hangs.Store(true)
	n.Delete(get[corev1.ConfigMap](n, "a"))
	n.restart(nil)
	n.Subscribe("red")
	n.succeeded(v1)
	returns[appsv1.Deployment](n, "b-operator")
	n.awaitMetric("csv_succeeded", 1, n.Name, "a.v1.0.0")
	equal(t, "generation", get[appsv1.Deployment](n, "a-operator").Generation, fmt.Sprint(before.Generation))

	hangs.Store(false)
	get[corev1.ConfigMap](n, "a")
	n.Must(n.Client.DeleteAllOf(t.Context(), &v1alpha1.Subscription{}, client.InNamespace(n.Name)))
	n.Must(n.Client.DeleteAllOf(t.Context(), &csv{}, client.InNamespace(n.Name)))
}
