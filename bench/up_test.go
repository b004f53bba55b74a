package bench_test

import (
	"fmt"
	"testing"
	"time"

	"operon.dev/operon/e2e/harness"
)

// BenchmarkUp times `operon up` on a scaffolded project that is already running, on the cluster under test.
func BenchmarkUp(b *testing.B) {
	user := harness.NewUser(b)
	user.Operon("init", "--domain", "example.com", "--repo", "example.com/timed", "--project-name", "timed")
	user.Operon("create", "api", "--group", "timed", "--version", "v1", "--kind", "Doo", "--resource", "--controller")
	user.Up().Succeeds()
	defer func() { user.Down("--delete-crds").Succeeds() }()

	message := "The spec is in effect"
	b.Run("edit", func(b *testing.B) {
		for u := user.For(b); b.Loop(); {
			// The time keeps an earlier run's edit in the build cache from helping.
			next := fmt.Sprint("Edited at ", time.Now().UnixNano())
			u.Edit("internal/controller/doo_controller.go", message, next)
			message = next
			u.Up().Succeeds("is running", message)
		}
	})
	b.Run("no-edit", func(b *testing.B) {
		for u := user.For(b); b.Loop(); {
			u.Up().Succeeds("is up to date")
		}
	})
}
