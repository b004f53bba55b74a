package check

import (
	"slices"
	"testing"

	"operon.dev/operon/internal/project/projecttest"
)

func TestAnAccountOfTheSameNameElsewhereIsAnother(t *testing.T) {
	p := projecttest.At(t, t.TempDir())
	p.Unpack(`
-- config/default/kustomization.yaml --
resources: [all.yaml]
-- config/default/all.yaml --
apiVersion: apps/v1
kind: Deployment
metadata: {name: op, namespace: here}
spec: {template: {spec: {serviceAccountName: op, containers: [{name: manager}]}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: ours}
roleRef: {kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: op, namespace: here}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: theirs}
roleRef: {kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: op, namespace: there}]
`)
	grants, unread, err := readGrants(p.Project)
	if err != nil || len(grants) > 0 || !slices.Equal(unread, []string{"ClusterRole view"}) {
		t.Errorf("granted %v, bound %v, %v", grants, unread, err)
	}
}
