package bench_test

import (
	"fmt"
	"testing"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/testenv"
)

// BenchmarkGenerate times `operon generate`, with its inference of the role, beside the two calls of
// controller-gen that `make generate manifests` makes in an operator-sdk project.
func BenchmarkGenerate(b *testing.B) {
	for _, change := range []struct{ name, file, old, new string }{
		{"no-change", "README.md", "# memcached", "# memcached %d"},
		{"controller-edit", "internal/controller/memcached_controller.go", `"The cached data`, `"The cached data %d`},
		{"types-edit", "api/v1alpha1/memcached_types.go", "// Size is", "// Size is %d"},
	} {
		measure := func(b *testing.B, generate func(*harness.User)) {
			u := harness.NewUser(b)
			u.CopyExample("memcached")
			generate(u)
			for i := 0; b.Loop(); i++ {
				u.Edit(change.file, change.old, fmt.Sprintf(change.new, i))
				generate(u)
			}
		}
		b.Run(change.name+"/operon", func(b *testing.B) {
			measure(b, func(u *harness.User) { u.Operon("generate") })
		})
		b.Run(change.name+"/controller-gen", func(b *testing.B) {
			tool := testenv.Tool(b, "controller-gen")
			measure(b, func(u *harness.User) {
				u.Run(tool, "object", "paths=./...")
				u.Run(tool, "rbac:roleName=manager-role", "crd", "webhook", "paths=./...", "output:crd:artifacts:config=config/crd/bases")
			})
		})
	}
}
