package gotest

import (
	"strings"
	"testing"

	"operon.dev/operon/internal/project/projecttest"
)

func TestSelectPackages(t *testing.T) {
	p := projecttest.At(t, t.TempDir())
	p.Unpack(`-- go.mod --
module example.com/e2e-tools
-- api/a.go --
package api
-- test/e2e/e2e_test.go --
package e2e
-- test/e2e/upgrade/upgrade_test.go --
package upgrade
-- test/slow/slow_test.go --
//go:build slow

package slow
`)
	t.Chdir(p.Dir)
	p.Repo = "example.com/e2e-tools"
	for args, want := range map[string]string{
		"":                             "./api",
		"-v -run Ready":                "./api -v -run Ready",
		"-coverprofile ./cover.out":    "./api -coverprofile ./cover.out",
		"-coverpkg ./... ./...":        "./api -coverpkg ./...",
		"-tags slow":                   "./api ./test/slow -tags slow",
		"./api -args ./x":              "./api -args ./x",
		"./test/e2e":                   "./test/e2e",
		"./test/e2e/... -ginkgo.v":     "./test/e2e/... -ginkgo.v",
		"example.com/e2e-tools/... -v": "./api -v",
		"./test/...":                   "no package to test in ./test/...",
	} {
		selected, err := selectPackages(t.Context(), p.Project, strings.Fields(args), nil)
		got := strings.ReplaceAll(strings.Join(selected, " "), p.Repo, ".")
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("go test %s: got %q, want %q", args, got, want)
		}
	}
}
