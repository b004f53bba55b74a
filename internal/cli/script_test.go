package cli_test

import (
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/rogpeppe/go-internal/testscript"

	"operon.dev/operon/internal/cli"
	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/testenv"
)

func TestMain(m *testing.M) {
	run := func() { os.Exit(cli.Main(os.Args)) }
	testscript.Main(m, map[string]func(){"operon": run, "opm": run})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 filepath.Join("testdata", "script"),
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
			env.Defer(server.Close)
			env.Setenv("REGISTRY", server.Listener.Addr().String())
			env.Setenv(home.Variable, filepath.Join(env.WorkDir, ".operon"))
			env.Vars = append(env.Vars, testenv.GoEnv()...)
			return nil
		},
	})
}
