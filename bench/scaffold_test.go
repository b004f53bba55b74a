package bench_test

import (
	"net"
	"net/http"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/testenv"
)

// BenchmarkScaffoldStart times a scaffolded operator from its start until it is ready and leads. Each one follows
// another that has just stopped, so a lease that was not released would cost 15 s.
func BenchmarkScaffoldStart(b *testing.B) {
	u := harness.NewUser(b)
	if !harness.Real() {
		u.Operon("cluster", "up")
	}
	u.Operon("init", "--domain", "example.com", "--repo", "example.com/doo", "--project-name", "doo")
	u.Operon("create", "api", "--group", "cache", "--version", "v1", "--kind", "Doo")
	u.Run("go", "build", "-ldflags=-s -w", "-o", "manager", "./cmd")
	crd, err := manifest.Parse("CRD", []byte(u.Read("config/crd/bases/cache.example.com_doos.yaml")))
	u.Must(err)
	cluster := u.Cluster()
	_, err = cluster.ApplyAll(b.Context(), crd, false)
	u.Must(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	u.Must(err)
	u.Must(listener.Close())
	u.Env = append(u.Env, "POD_NAMESPACE=default")

	var lease coordinationv1.Lease
	var previous string
	leads := func() bool {
		err := cluster.Get(b.Context(), client.ObjectKey{Namespace: "default", Name: "doo.example.com"}, &lease)
		return err == nil && *lease.Spec.HolderIdentity != "" && *lease.Spec.HolderIdentity != previous
	}
	ready := func() bool {
		response, err := http.Get("http://" + listener.Addr().String() + "/readyz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}
	for b.Loop() {
		operator := u.Start(u.Path("manager"), "--leader-elect", "--health-probe-bind-address="+listener.Addr().String())
		for start := time.Now(); !ready() || !leads(); time.Sleep(5 * time.Millisecond) {
			if time.Since(start) > testenv.Patience {
				b.Fatalf("the operator is not ready and leading:\n%s", operator.Output())
			}
		}
		b.StopTimer()
		previous = *lease.Spec.HolderIdentity
		operator.Interrupt().Succeeds()
		b.StartTimer()
	}
}
