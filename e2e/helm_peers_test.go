//go:build peers

package e2e_test

import (
	"testing"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/testenv"
)

func TestAReleaseOfHelmOperatorIsTakenOver(t *testing.T) {
	peer, u := testenv.Tool(t, "helm-operator"), harness.NewUser(t)
	u.Operon("cluster", "up")
	u.CopyExample("site")
	u.Operon("deploy", "--crds-only")
	named := func(apiVersion, kind string) chartObject { return chartObject{u, apiVersion, kind, "old"} }
	site, server := named("web.example.com/v1", "Site"), named("apps/v1", "Deployment")
	const reason = `{.status.conditions[?(@.type=="Deployed")].reason}`

	old := u.Start(peer, "run", "--metrics-bind-address=0", "--health-probe-bind-address=0")
	resource := site.empty()
	resource.Object["spec"] = map[string]any{"greeting": "First"}
	u.Must(u.Cluster().Create(t.Context(), resource))
	site.await(reason, "InstallSuccessful")
	site.patch(`{"spec": {"greeting": "Second"}}`)
	site.await(reason, "UpgradeSuccessful")
	server.await("{.status.observedGeneration} {.status.replicas} {.status.availableReplicas}", "2 1 1")
	old.Interrupt().Succeeds()
	const identity = "{.metadata.uid} {.metadata.generation} {.metadata.ownerReferences}"
	before := server.show(identity)

	u.Start("operon", "run")
	site.await("{.status.deployedRelease.name} "+revisionAndReady, "old 2 True")
	if after := server.show(identity); after != before {
		t.Errorf("the Deployment has changed from %s to %s", before, after)
	}
	site.patch(`{"spec": {"greeting": "Third"}}`)
	site.await(revisionAndReady, "3 True")
	site.delete()
	server.await("{.kind}", "absent")
	site.await("{.kind}", "absent")
}
