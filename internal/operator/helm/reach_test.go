package helm_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const clusterRole = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Namespace }}
rules:
- apiGroups: [""]
  resources: [nodes]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Namespace }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .Release.Namespace }}
`

const rbacVersion = "rbac.authorization.k8s.io/v1"

func TestDeletionNeedsNoRecordAndKeepsData(t *testing.T) {
	w := newWorld(t)
	elsewhere := w.shared.Namespace(t)
	w.kind("App", "", map[string]string{"templates/role.yaml": clusterRole, "templates/map.yaml": configMap, "templates/more.yaml": `
apiVersion: v1
kind: ConfigMap
metadata:
  name: far
  namespace: ` + elsewhere + `
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace }}-made
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: precious, annotations: {helm.sh/resource-policy: keep}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: example.invalid/db}]}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
`})
	w.start()
	app := w.create("App", "main", "{}")
	app.shows("Ready=True")
	app.delete()
	app.goes()
	events := w.awaitEvent("ObjectsKept", "precious")
	for _, name := range []string{"Namespace " + w.home + "-made", "data-db-0"} {
		if !strings.Contains(events, name) {
			t.Errorf("an event should name %s: %s", name, events)
		}
	}

	// A resource of the same name gets back what was kept.
	app = w.create("App", "main", "{}")
	app.shows("Ready=True")
	w.stop()
	w.must(w.DeleteAllOf(w.ctx(), &corev1.Secret{}, client.InNamespace(w.home)))
	live := app.read()
	delete(live.Object, "status")
	w.must(w.Status().Update(w.ctx(), live))
	app.delete()
	w.start()
	app.goes()
	w.object(rbacVersion, "ClusterRole", w.home).exists(false)
	w.object(rbacVersion, "ClusterRoleBinding", w.home).exists(false)
	w.object("v1", "ConfigMap", "far").in(elsewhere).exists(false)
	w.object("v1", "ConfigMap", "main").goes()
	w.object("apps/v1", "StatefulSet", "db").goes()
	for _, kept := range []ref{w.object("v1", "ConfigMap", "precious"), w.object("v1", "Namespace", w.home+"-made"), w.object("v1", "PersistentVolumeClaim", "data-db-0")} {
		kept.exists(true)
		w.equal(kept.GetName(), kept.field("metadata", "deletionTimestamp")+kept.field("metadata", "ownerReferences"), "absentabsent")
	}
}

func TestObjectsOfOthersAreLeftAlone(t *testing.T) {
	w := newWorld(t)
	w.kind("App", "", map[string]string{"templates/role.yaml": clusterRole, "templates/map.yaml": configMap})
	w.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: taken}, data: {a: theirs}}")
	w.start()
	first := w.create("App", "first", "{}")
	first.shows("Ready=True")
	second, third := w.create("App", "second", "{}"), w.create("App", "taken", "{}")
	second.shows("ReleaseFailed=True InstallError", "ClusterRole "+w.home+" belongs to App", "first")
	third.shows("ReleaseFailed=True InstallError", "ConfigMap", "was not made by this App")
	for _, app := range []ref{second, third} {
		app.delete()
		app.goes()
	}
	w.object("v1", "ConfigMap", "second").exists(false)
	w.object(rbacVersion, "ClusterRole", w.home).exists(true)
	w.equal("their data", w.object("v1", "ConfigMap", "taken").field("data", "a"), "theirs")
}

func TestValuesCannotReachOutOfTheNamespace(t *testing.T) {
	w := newWorld(t)
	closed, open := w.shared.Namespace(t), w.shared.Namespace(t)
	files := map[string]string{"templates/role.yaml": clusterRole, "templates/extra.yaml": extraObjects}
	w.kind("App", "", files)
	w.kind("Trusted", fmt.Sprintf("allow: {objects: [{kind: ConfigMap, namespaces: [%[1]s]}], lookups: [{kind: Namespace}]}", open), map[string]string{"templates/extra.yaml": extraObjects})
	w.kind("ClusterApp", "releaseNamespace: "+w.home, map[string]string{"templates/extra.yaml": extraObjects})
	w.start()
	app := w.create("App", "main", "{}")
	app.shows("Ready=True")
	far := func(namespace, more string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: far, namespace: %s%s}}", namespace, more)
	}
	looking := func(args string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: seen}, data: {a: 'x{{ lookup " + args + " | len }}'}}"
	}
	rbac := "{apiVersion: " + rbacVersion + ", metadata: {name: " + w.home + "-more}, "
	for extra, refusal := range map[string]string{
		far(closed, ""): "allow.objects",
		far(closed, ", annotations: {helm.sh/hook: post-upgrade}"):                                  "allow.objects",
		"{apiVersion: v1, kind: List, items: [" + far(closed, "") + "]}":                            "allow.objects",
		"{apiVersion: v1, kind: Namespace, metadata: {name: more, namespace: " + w.home + "}}":      "lacks {kind: Namespace}",
		looking(`"v1" "Secret" "` + closed + `" "x"`):                                               "allow.lookups",
		looking(`"v1" "Secret" "" ""`):                                                              `namespaces: ["*"]`,
		looking(`"v1" "Node" .Release.Namespace ""`):                                                "lacks {kind: Node}",
		rbac + `kind: ClusterRole, rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}]}`: "would allow to get secrets",
		rbac + "kind: ClusterRoleBinding, roleRef: {kind: ClusterRole, name: view}}":                "allow.roles",
	} {
		app.patch("{spec: {extra: [" + extra + "]}}")
		app.shows("ReleaseFailed=True", refusal)
	}
	w.equal("history", w.history("main"), []string{"deployed"})
	w.object("v1", "ConfigMap", "far").in(closed).exists(false)

	trusted := w.create("Trusted", "trusted", "{extra: ["+far(open, "")+", "+looking(`"v1" "Namespace" "" "default"`)+"]}")
	trusted.shows("Ready=True")
	w.equal("what the lookup found", w.object("v1", "ConfigMap", "seen").field("data", "a"), "x5")
	abroad := w.object("v1", "ConfigMap", "far").in(open)
	abroad.delete()
	abroad.becomes("far", "metadata", "name")

	// Whoever may edit a cluster-scoped resource is trusted with the whole cluster.
	everywhere := w.create("ClusterApp", "all", "{extra: ["+far(closed, "")+"]}")
	everywhere.shows("Ready=True")
	everywhere.delete()
	w.object("v1", "ConfigMap", "far").in(closed).goes()
}
