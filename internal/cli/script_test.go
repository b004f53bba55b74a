package cli_test

import (
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/rogpeppe/go-internal/testscript"

	"operon.dev/operon/internal/cli"
	"operon.dev/operon/internal/home"
)

func TestMain(m *testing.M) {
	run := func() { os.Exit(cli.Main(os.Args)) }
	testscript.Main(m, map[string]func(){"operon": run, "opm": run})
}

func TestScripts(t *testing.T) {
	// Scripts have no home directory, so they are told where Go's caches are.
	goVariables := []string{"GOCACHE", "GOMODCACHE", "GOFLAGS", "CGO_ENABLED"}
	out, err := exec.Command("go", append([]string{"env"}, goVariables...)...).Output()
	if err != nil {
		t.Fatal(err)
	}
	goValues := strings.Split(string(out), "\n")

	testscript.Run(t, testscript.Params{
		Dir:                 filepath.Join("testdata", "script"),
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
			env.Defer(server.Close)
			env.Setenv("REGISTRY", server.Listener.Addr().String())
			env.Setenv(home.Variable, filepath.Join(env.WorkDir, ".operon"))
			env.Setenv("GOPROXY", "off")
			for i, name := range goVariables {
				env.Setenv(name, goValues[i])
			}
			return nil
		},
	})
}
