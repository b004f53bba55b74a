package e2e_test

import (
	"strings"
	"testing"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	appsv1 "k8s.io/api/apps/v1"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/manager/manifests"
	"operon.dev/operon/internal/testenv"
)

func TestTheManagersChartInstallsItAndLeavesOperatorsRunning(t *testing.T) {
	t.Parallel()
	helm, u := testenv.Tool(t, "helm"), harness.NewUser(t)
	u.Operon("cluster", "up")
	u.Operon("olm", "chart", "--registry", u.Registry(), "--version", "v1.2.3")
	u.Start(helm, "lint", "--strict", manifests.Name).Succeeds("0 chart(s) failed")
	install := func() {
		u.Run(helm, "install", "manager", manifests.Name, "-n", "platform", "--create-namespace", "--set", "replicas=1")
		if status := u.Operon("olm", "status"); strings.Count(status, "platform") != 2 {
			t.Fatalf("the manager and its catalogs are not in the release's namespace:\n%s", status)
		}
	}
	install()

	s := shopOf(u, manifests.OperatorsNamespace)
	s.catalogNamespace = "platform"
	s.publish(s.bundle("charted", "1.0.0"))
	s.operon("install", "charted").Succeeds()
	var group operatorsv1.OperatorGroup
	if !s.has(&group, s.name, manifests.GlobalGroup) {
		t.Fatal("the chart made no global OperatorGroup")
	}

	u.Run(helm, "uninstall", "manager", "-n", "platform")
	if s.has(&appsv1.Deployment{}, "platform", manifests.Name) || !s.has(&appsv1.Deployment{}, s.name, "charted-operator") {
		t.Fatal("the manager is left, or the operator is gone")
	}
	install()
	if made := group.UID; !s.has(&group, s.name, manifests.GlobalGroup) || group.UID != made {
		t.Error("the second install replaced the OperatorGroup")
	}
	s.publish(s.bundle("charted", "2.0.0"))
	s.awaitStatus("charted", "2.0.0", admin.Running)
}
