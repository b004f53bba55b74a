package e2e_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/cluster"
	"operon.dev/operon/internal/image/imagetest"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/testenv"
)

// weather spoils a seeded share of the requests to a server while it is bad.
type weather struct {
	bad    atomic.Bool
	spoilt atomic.Int32
	mu     sync.Mutex
	random *rand.Rand
}

func newWeather() *weather { return &weather{random: rand.New(rand.NewPCG(8, 2))} }

func (f *weather) over(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		fault := f.random.IntN(24)
		f.mu.Unlock()
		if !f.bad.Load() || fault > 3 || r.URL.Query().Has("watch") {
			next.ServeHTTP(w, r)
			return
		}
		f.spoilt.Add(1)
		switch fault {
		case 0: // Lost on the way there.
			panic(http.ErrAbortHandler)
		case 1: // Carried out, and the answer lost.
			next.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		case 2:
			w.Header().Set("Retry-After", "0")
			http.Error(w, "slow down", http.StatusTooManyRequests)
		default:
			time.Sleep(200 * time.Millisecond)
			next.ServeHTTP(w, r)
		}
	})
}

// endure runs a command in bad weather. If it fails it must say why, and succeed once the weather clears.
func (f *weather) endure(t *testing.T, start func() *harness.Process) {
	t.Helper()
	f.bad.Store(true)
	process := start()
	err := process.Wait()
	if f.bad.Store(false); err == nil {
		return
	}
	if output := process.Output(); !strings.Contains(output, "Error: ") || strings.Contains(output, "goroutine ") {
		t.Errorf("the failure is not explained:\n%s", output)
	}
	start().Succeeds()
}

func TestReleaseAndMirrorOutlastABadRegistry(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "git")
	f, u := newWeather(), harness.NewUser(t)
	registry := imagetest.Start(t, f.over)
	host := registry.Host
	u.CopyExample("site")
	// A release looks up the images that samples name.
	u.Edit("config/samples/web_v1_site.yaml", "docker.io/library/busybox:1.37", registry.Push(t, "server:v1", empty.Image))
	u.Run("sh", "-c", "git init -q && git add . && git -c user.name=Me -c user.email=me@example.com commit -qm Start")
	for _, command := range []string{
		"release --version 1.0.0 --registry HOST/team",
		"release --version 1.1.0 --registry HOST/team",
		"mirror HOST/team/site-catalog:latest HOST/copy",
	} {
		f.endure(t, func() *harness.Process {
			return u.Start("operon", strings.Fields(strings.ReplaceAll(command, "HOST", host))...)
		})
	}
	u.Start("operon", "catalog", "list", host+"/team/site-catalog:latest", "site").Succeeds("1.0.0", "1.1.0")
	u.Start("operon", "catalog", "validate", "catalog").Succeeds()
	if f.spoilt.Load() == 0 {
		t.Error("no request was spoilt")
	}
}

// relay returns a kubeconfig that leads to the shop's API server through the weather.
func (f *weather) relay(t *testing.T, s *shop) string {
	target, err := url.Parse(s.cluster.Config.Host)
	s.Must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(s.cluster.Config)
	s.Must(err)
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	server := httptest.NewServer(f.over(proxy))
	t.Cleanup(server.Close)
	s.Write("relay", fmt.Sprintf(`{kind: Config, apiVersion: v1, current-context: relay,
		clusters: [{name: relay, cluster: {server: %q}}], contexts: [{name: relay, context: {cluster: relay}}]}`, server.URL))
	return s.Path("relay")
}

func TestOperatorCommandsOutlastABadAPIServerAndBeingKilled(t *testing.T) {
	t.Parallel()
	s, f := openShop(t, "stormy"), newWeather()
	owns := bundletest.Owns(s.widgets("v1:size"))
	s.publish(s.bundle("stormy", "1.0.0", owns), s.bundle("stormy", "2.0.0", owns))
	relay, random := f.relay(t, s), rand.New(rand.NewPCG(8, 3))
	for round := range 2 {
		for _, step := range []struct{ command, version string }{
			{"install stormy@1.0.0 --approval manual", "1.0.0"}, {"upgrade stormy@2.0.0", "2.0.0"}, {"rollback stormy", "1.0.0"}, {"cleanup stormy", ""},
		} {
			start := func() *harness.Process {
				return s.operon(append(strings.Fields(step.command), "--kubeconfig", relay)...)
			}
			if round == 0 {
				f.endure(t, start)
			} else {
				process := start()
				time.Sleep(time.Duration(100+random.IntN(400)) * time.Millisecond)
				process.Kill()
				start().Succeeds()
			}
			if step.version != "" {
				s.awaitStatus("stormy", step.version, admin.Running)
			}
			if round == 0 && strings.HasPrefix(step.command, "install") {
				s.putWidget("v1", "kept", map[string]any{"size": 1})
			}
			s.awaitWidget("v1", "kept", "map[size:1]")
		}
	}
	if f.spoilt.Load() == 0 {
		t.Error("no request was spoilt")
	}
}

func TestUpOutlastsBeingKilledAndItsClusterBeingKilled(t *testing.T) {
	t.Parallel()
	u, random := harness.NewUser(t), rand.New(rand.NewPCG(8, 4))
	u.CopyExample("site")
	pause := func() { time.Sleep(time.Duration(random.IntN(4000)) * time.Millisecond) }
	for round := range 4 {
		edition := fmt.Sprint("edition-", round)
		u.Write("helm-charts/site/templates/edition.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: edition}\ndata: {is: "+edition+"}\n")
		up := u.Up()
		if pause(); round%2 == 0 {
			up.Kill()
		} else {
			info, err := cluster.Status(u.Home)
			u.Must(err)
			server, err := os.FindProcess(info.PID)
			u.Must(err)
			u.Must(server.Kill())
			if up.Wait() != nil && !strings.Contains(up.Output(), "Error: ") {
				t.Errorf("the failure is not explained:\n%s", up.Output())
			}
		}
		u.Up().Succeeds()
		chartObject{u, "v1", "ConfigMap", "edition"}.await("{.data.is}", edition)
	}
}

func TestRuntimesOutlastBeingKilled(t *testing.T) {
	t.Parallel()
	for plugin, each := range map[string]struct {
		resources int
		longest   time.Duration
		done      string
	}{
		"helm":    {12, 700 * time.Millisecond, `{.status.conditions[?(@.type=="Deployed")].status}`},
		"ansible": {2, 3 * time.Second, `{.status.conditions[?(@.type=="Successful")].status}`},
	} {
		t.Run(plugin, func(t *testing.T) {
			t.Parallel()
			if plugin == "ansible" {
				testenv.Tool(t, "ansible-playbook")
			}
			name, u, random := "killed-"+plugin, harness.SharedUser(t), rand.New(rand.NewPCG(8, 5))
			u.Operon("init", "--plugins", plugin, "--project-name", name, "--domain", "example.com", "--group", name, "--version", "v1", "--kind", "Doo")
			u.Operon("deploy", "--crds-only")
			u.Env = append(u.Env, "TMPDIR="+t.TempDir())
			// The operator runs until the work is done, but is killed three times on the way.
			work := func(await func()) {
				start := func() *harness.Process {
					return u.Start(testenv.Program(t, "operon-runtime"), plugin+"-operator", "run", "--metrics-bind-address=0", "--health-probe-bind-address=0")
				}
				for range 3 {
					operator := start()
					time.Sleep(time.Duration(random.Int64N(int64(each.longest))) + 200*time.Millisecond)
					if !operator.Kill() {
						t.Fatalf("the operator ended by itself:\n%s", operator.Output())
					}
				}
				operator := start()
				await()
				operator.Kill()
			}
			var resources []chartObject
			for i := range each.resources {
				resource := chartObject{u, name + ".example.com/v1", "Doo", fmt.Sprint(name, "-", i)}
				object := resource.empty()
				object.Object["spec"] = map[string]any{"replicaCount": int64(0)}
				u.Must(u.Cluster().Create(t.Context(), object))
				resources = append(resources, resource)
			}
			made := func() (names []string) {
				for _, kind := range []string{"ConfigMap", "Secret", "Service", "ServiceAccount"} {
					list := kube.ListOf(corev1.SchemeGroupVersion.WithKind(kind))
					u.Must(u.Cluster().List(t.Context(), list, client.InNamespace("default")))
					for _, item := range list.Items {
						if strings.Contains(item.GetName(), name) {
							names = append(names, kind+"/"+item.GetName())
						}
					}
				}
				return names
			}
			work(func() {
				for _, resource := range resources {
					resource.await(each.done, "True")
				}
			})
			if got := made(); len(got) == 0 || len(got)%each.resources != 0 {
				t.Errorf("the resources do not each have the same objects: %v", got)
			}
			for _, resource := range resources {
				resource.delete()
			}
			work(func() {
				testenv.Eventually(t, func() error {
					if left := made(); len(left) > 0 {
						return fmt.Errorf("these are left: %v", left)
					}
					return nil
				})
			})
		})
	}
}
