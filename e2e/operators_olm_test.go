//go:build peers && realcluster

package e2e_test

import (
	"errors"
	"testing"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/catalog/registry"
	"operon.dev/operon/internal/testenv"
)

// This test needs a cluster of its own, because OLM and Operon's manager cannot share one.
func TestRealClusterCommandsDriveOLM(t *testing.T) {
	u := harness.NewUser(t)
	u.Run("env", "REGISTRY="+u.Registry(), testenv.Tool(t, "install-olm"))
	s := shopOf(u, "over-olm")
	s.overOLM = true
	needsRope := bundletest.RequiresPackage("rope", ">=1.0.0")
	s.publish(s.bundle("rope", "1.0.0"), s.bundle("swing", "1.0.0", needsRope), s.bundle("swing", "1.2.0", needsRope),
		s.bundle("swing", "1.1.0", needsRope, bundletest.ClusterPermissions(bundletest.Rule("", "nodes", "get"))))

	t.Run("run bundle", func(t *testing.T) {
		t.Parallel()
		trial := shopOf(u.For(t), "trial")
		trial.overOLM = true
		runBundleThrough(trial, "--use-http", "--index-image", u.Registry()+"/opm:v1.73.0")
	})
	t.Run("from a catalog", func(t *testing.T) {
		t.Parallel()
		s.User = u.For(t)
		s.Start("operon", "olm", "install", "--image", "registry.example/unused:1").Fails("already runs OLM")
		_, address := startServing(s.User, "operon", "catalog", "serve", "--source", "olm/over-olm")
		served, err := registry.ReadAddress(t.Context(), address)
		if s.Must(err); len(served.Packages) != 2 {
			t.Errorf("the server has %v", served.Packages)
		}
		testenv.Eventually(t, func() error {
			if s.Operon("search", "swing") == "" {
				return errors.New("OLM lists no package swing")
			}
			return nil
		})
		s.operon("install", "swing@1.0.0", "--use-http").Succeeds("rope.v1.0.0 (a dependency", "OLM cannot hold a version", "swing.v1.0.0 is")
		s.awaitStatus("swing", "1.0.0", admin.NeedsApproval)
		s.operon("upgrade", "swing", "--use-http").Succeeds("swing.v1.0.0 stays", "lies outside 1.0.0")
		s.operon("upgrade", "swing@1.2.0", "--use-http").Succeeds("new permission in the whole cluster: get nodes", "swing.v1.2.0 is running")
		s.operon("rollback", "swing").Fails("OLM cannot roll back")
		s.operon("uninstall", "swing").Succeeds("Kept: package rope")
	})
}
