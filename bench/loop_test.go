package bench_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/testenv"
)

// BenchmarkSaveToReconciling times `operon run` from saving a controller to the new code's first Reconcile,
// beside the compiler alone with the same flags.
func BenchmarkSaveToReconciling(b *testing.B) {
	reconciled := make(chan string, 1000)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		edition, _ := io.ReadAll(r.Body)
		reconciled <- string(edition)
	}))
	defer server.Close()
	u := harness.SharedUser(b)
	u.Operon("init", "--domain", "loop.example.com", "--repo", "example.com/loop", "--project-name", "loop")
	u.Operon("create", "api", "--group", "cache", "--version", "v1", "--kind", "Doo")
	const controller = "internal/controller/doo_controller.go"
	u.Edit(controller, `"context"`, "\"context\"\n\t\"net/http\"\n\t\"strings\"")
	u.Edit(controller, "// TODO: create or update what the spec asks for.", fmt.Sprintf(`http.Post(%q, "", strings.NewReader(edition))`, server.URL))
	original := u.Read(controller)
	// The time keeps an earlier run's edit in the build cache from helping.
	save := func() string {
		edition := time.Now().String()
		u.Write(controller, fmt.Sprintf("%s\nconst edition = %q\n", original, edition))
		return edition
	}
	await := func(b *testing.B, edition string) {
		for timeout := time.After(testenv.Patience); ; {
			select {
			case got := <-reconciled:
				if got == edition {
					return
				}
			case <-timeout:
				b.Fatal("the operator does not reconcile")
			}
		}
	}

	b.Run("go-build", func(b *testing.B) {
		compile := func() {
			save()
			u.For(b).Run("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", "bin/manager", "./cmd")
		}
		compile()
		for b.Loop() {
			compile()
		}
	})
	b.Run("operon-run", func(b *testing.B) {
		u, edition := u.For(b), save()
		u.Start("operon", "run").Prints("as service account")
		sample, err := manifest.Parse("sample", []byte(u.Read("config/samples/cache_v1_doo.yaml")))
		u.Must(err)
		_, err = u.Cluster().ApplyAll(b.Context(), sample, false)
		u.Must(err)
		await(b, edition)
		for b.Loop() {
			await(b, save())
		}
	})
}

// BenchmarkClusterUp times `operon cluster up` until a pod can be created, which takes a service account
// that the controllers make. The first start has no data; a restart has that of the last.
func BenchmarkClusterUp(b *testing.B) {
	for _, start := range []struct {
		name string
		down []string
	}{{"first-start", []string{"cluster", "down", "--delete"}}, {"restart", []string{"cluster", "down"}}} {
		b.Run(start.name, func(b *testing.B) {
			u := harness.NewUser(b)
			u.Operon("cluster", "up")
			for b.Loop() {
				b.StopTimer()
				u.Operon(start.down...)
				b.StartTimer()
				u.Operon("cluster", "up")
				u.Must(u.Cluster().Create(b.Context(), &corev1.Pod{
					Namespace: "default", GenerateName: "first-",
					Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "example.com/simulated"}}},
				}))
			}
		})
	}
}
