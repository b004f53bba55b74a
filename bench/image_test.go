package bench_test

import (
	"fmt"
	"testing"
	"time"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/image/imagetest"
)

// BenchmarkEditToPushedImage sets all of `operon build --push` against only the compile in operator-sdk's Dockerfile.
func BenchmarkEditToPushedImage(b *testing.B) {
	user := harness.NewUser(b)
	user.CopyExample("memcached")
	const controller = "internal/controller/memcached_controller.go"
	original := user.Read(controller)
	// The time keeps an earlier run's edit in the build cache from helping.
	edit := func() {
		user.Write(controller, fmt.Sprintf("%s\nfunc init() { print(%d) }\n", original, time.Now().UnixNano()))
	}
	build := []string{"build", "--push", "--tag", imagetest.Start(b).Host + "/memcached:dev"}
	user.Operon(build...)

	b.Run("operon", func(b *testing.B) {
		for b.Loop() {
			edit()
			user.For(b).Operon(build...)
		}
	})
	b.Run("operon-no-edit", func(b *testing.B) {
		for b.Loop() {
			user.For(b).Operon(build...)
		}
	})
	b.Run("go-build-a", func(b *testing.B) {
		for b.Loop() {
			edit()
			user.For(b).Run("env", "CGO_ENABLED=0", "GOOS=linux", "go", "build", "-a", "-o", "manager", "cmd/main.go")
		}
	})
}
