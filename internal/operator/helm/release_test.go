package helm_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"operon.dev/operon/internal/testenv"
)

const (
	configMap = `
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data: {{ .Values.data | default (dict "a" "1") | toJson }}
`
	randomSecret = `
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
  annotations: {made: {{ now | date "2006-01-02 15:04" | quote }}}
stringData: {password: {{ randAlpha 24 }}}
`
	deployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  replicas: {{ .Values.replicas | default 0 }}
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata: {labels: {app: {{ .Release.Name }}}}
    spec:
      schedulingGates: {{ .Values.gates | default list | toJson }}
      containers: [{name: app, image: example.invalid/app, resources: {limits: {cpu: 0.5}}}]
`
	extraObjects = `{{ range .Values.extra }}
---
{{ tpl (toYaml .) $ }}
{{ end }}`
)

// hook is a Job, which waits for as long as the value "suspend" says so.
func hook(name, events string) string {
	return `
apiVersion: batch/v1
kind: Job
metadata:
  name: ` + name + `
  annotations: {helm.sh/hook: "` + events + `"}
spec:
  suspend: {{ .Values.suspend | default false }}
  template: {spec: {restartPolicy: Never, containers: [{name: hook, image: example.invalid/hook}]}}
`
}

func (w *world) helm(args ...string) string {
	w.Helper()
	cmd := exec.Command(testenv.Tool(w.T, "helm"), append(args, "--namespace", w.home)...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+w.shared.Kubeconfig, "HOME="+w.dir)
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.Fatalf("helm %v: %v\n%s", args, err, out)
	}
	return string(out)
}

// Case 16.
func TestRandomValuesSettle(t *testing.T) {
	w := newWorld(t)
	w.kind("Vault", "", map[string]string{"templates/secret.yaml": randomSecret, "templates/map.yaml": configMap})
	w.start()
	vault, secret, settings := w.create("Vault", "main", "{}"), w.object("v1", "Secret", "main"), w.object("v1", "ConfigMap", "main")
	vault.shows("Deployed=True InstallSuccessful")
	password := secret.field("data", "password")
	// Only a whole pass brings the ConfigMap back.
	forcePass := func() { settings.delete(); settings.becomes("1", "data", "a") }
	for i := range 10 {
		vault.patch(fmt.Sprintf(`{metadata: {annotations: {pass: "%d"}}}`, i))
		forcePass()
	}
	w.start()
	forcePass()
	secret.delete()
	secret.becomes(password, "data", "password")
	w.equal("history", w.history("main"), []string{"deployed"})

	vault.patch(`{spec: {data: {b: "2"}}}`)
	vault.shows("Deployed=True UpgradeSuccessful")
	w.equal("history", w.history("main"), []string{"superseded", "deployed"})
	w.equal("data", settings.field("data"), "map[b:2]")
}

// Case 17.
func TestARejectedUpgradeBacksOffAndShowsItsCause(t *testing.T) {
	w := newWorld(t)
	w.kind("App", "", map[string]string{"templates/deployment.yaml": deployment, "templates/map.yaml": configMap})
	w.start()
	app, settings := w.create("App", "main", "{}"), w.object("v1", "ConfigMap", "main")
	app.shows("Ready=True")
	app.patch(`{spec: {replicas: -1, data: {a: "2"}}}`)
	app.shows("ReleaseFailed=True UpgradeError", "Deployment", "spec.replicas", "greater than or equal to 0")
	app.shows("Deployed=True")
	app.shows("Ready=False UpgradeError")
	w.equal("data", settings.field("data", "a"), "1")

	// Drift is still repaired, and its events do not cut the back-off short.
	const events = 15
	for range events {
		settings.patch(`{data: {a: edited}}`)
		settings.becomes("1", "data", "a")
	}
	if tries := strings.Count(w.log(), "Reconciler error"); tries > events/2 {
		t.Errorf("the upgrade was tried %d times", tries)
	}
	w.equal("history", w.history("main"), []string{"deployed"})

	app.patch(`{spec: {replicas: 1}}`)
	app.shows("Ready=True")
	w.equal("history", w.history("main"), []string{"superseded", "deployed"})
	if conditions := app.field("status", "conditions"); strings.Contains(conditions, "ReleaseFailed") {
		t.Errorf("the failure should be gone: %s", conditions)
	}
}

func TestAnUpgradeThatFailsHalfwayIsRolledBackAndKeepsOneRevision(t *testing.T) {
	w := newWorld(t)
	w.kind("App", "", map[string]string{"templates/map.yaml": configMap, "templates/extra.yaml": extraObjects})
	w.start()
	app := w.create("App", "main", "{}")
	app.shows("Ready=True")
	app.patch(`{spec: {data: {a: "2"}, extra: [{apiVersion: v1, kind: ServiceAccount, metadata: {name: new}},
{apiVersion: v1, kind: ConfigMap, metadata: {name: Not_Valid, annotations: {helm.sh/hook: post-upgrade}}}]}}`)
	app.shows("ReleaseFailed=True UpgradeError", "post-upgrade hook", "Not_Valid")
	testenv.Eventually(t, func() error {
		if tries := strings.Count(w.log(), "Reconciler error"); tries < 3 {
			return fmt.Errorf("%d tries so far", tries)
		}
		return nil
	})
	w.object("v1", "ConfigMap", "main").becomes("1", "data", "a")
	w.object("v1", "ServiceAccount", "new").goes()
	app.patch(`{spec: {data: null, extra: null}}`)
	app.shows("Ready=True")
	w.equal("history", w.history("main"), []string{"deployed", "failed"})
}

// Case 18.
func TestTwoKindsWithOneName(t *testing.T) {
	w := newWorld(t)
	w.kind("Cache", "", map[string]string{"templates/map.yaml": configMap})
	w.kind("Queue", "", map[string]string{"templates/map.yaml": configMap})
	w.start()
	cache := w.create("Cache", "main", "{}")
	cache.shows("Ready=True")
	queue := w.create("Queue", "main", "{}")
	queue.shows("Ready=True")
	w.equal("names", cache.field("status", "deployedRelease", "name")+" "+queue.field("status", "deployedRelease", "name"), "main main-queue")
	uid := w.object("v1", "ConfigMap", "main").field("metadata", "uid")
	queue.delete()
	queue.goes()
	w.object("v1", "ConfigMap", "main-queue").exists(false)
	w.equal("the Cache's object", w.object("v1", "ConfigMap", "main").field("metadata", "uid"), uid)
	w.equal("history", w.history("main"), []string{"deployed"})

	// A release keeps its name when the other becomes free.
	queue = w.create("Queue", "main", "{}")
	queue.shows("Ready=True")
	cache.delete()
	cache.goes()
	queue.patch(`{spec: {data: {a: "2"}}}`)
	w.object("v1", "ConfigMap", "main-queue").becomes("2", "data", "a")
}

func TestDriftIsRepairedAndRestCostsNothing(t *testing.T) {
	w := newWorld(t)
	w.kind("App", "reconcilePeriod: 5ms", map[string]string{"templates/deployment.yaml": deployment, "templates/map.yaml": configMap})
	w.start()
	app, workload := w.create("App", "main", "{replicas: 1, gates: [{name: example.com/wait}]}"), w.object("apps/v1", "Deployment", "main")
	app.shows("Ready=False WorkloadsNotReady", "Deployment main")
	app.patch("{spec: {gates: null}}")
	app.shows("Ready=True")

	workload.patch("{metadata: {labels: {theirs: kept}}, spec: {replicas: 0}}")
	workload.becomes("1", "spec", "replicas")
	w.equal("a label of others", workload.field("metadata", "labels", "theirs"), "kept")
	settings := w.object("v1", "ConfigMap", "main")
	settings.patch("{metadata: {labels: null, annotations: null, ownerReferences: null}, data: null}")
	settings.becomes("1", "data", "a")
	w.awaitEvent("DriftRepaired", "ConfigMap")
	app.shows("Ready=True")

	// A request to the API server takes longer than a period, so these span many.
	testenv.Eventually(t, func() error {
		before := w.requests.Load()
		for range 100 {
			app.read()
		}
		if made := w.requests.Load() - before; made > 0 {
			return fmt.Errorf("%d requests at rest", made)
		}
		return nil
	})
	w.equal("history", w.history("main"), []string{"superseded", "deployed"})
}

func TestListItemsThatShareAKeyAreKeptApart(t *testing.T) {
	w := newWorld(t)
	w.kind("App", "", map[string]string{"templates/t.yaml": `
apiVersion: v1
kind: Service
metadata: {name: main}
spec:
  ports: [{{ range .Values.protocols }}{name: {{ lower . }}, port: 53, protocol: {{ . }}}, {{ end }}]
---
apiVersion: v1
kind: PodTemplate
metadata: {name: main}
template:
  spec:
    containers:
    - name: main
      image: example.com/main
      ports: [{{ range .Values.protocols }}{containerPort: 53, protocol: {{ . }}}, {{ end }}]`})
	w.start()
	app, service, pod := w.create("App", "main", "{protocols: [TCP]}"), w.object("v1", "Service", "main"), w.object("v1", "PodTemplate", "main")
	expect := func(protocols ...string) {
		t.Helper()
		app.shows("Ready=True")
		var outer, inner []string
		for _, protocol := range protocols {
			outer = append(outer, fmt.Sprintf("map[name:%s port:53 protocol:%s targetPort:53]", strings.ToLower(protocol), protocol))
			inner = append(inner, fmt.Sprintf("map[containerPort:53 protocol:%s]", protocol))
		}
		service.becomes(fmt.Sprint(outer), "spec", "ports")
		if got := pod.field("template", "spec", "containers"); !strings.Contains(got, fmt.Sprint(inner)) {
			t.Fatalf("got %s, want the ports %s", got, inner)
		}
	}
	expect("TCP")
	app.patch("{spec: {protocols: [TCP, UDP]}}")
	expect("TCP", "UDP")
	service.patch("{spec: {ports: [{name: tcp, port: 53}]}}")
	expect("TCP", "UDP")
	app.patch("{spec: {protocols: [TCP]}}")
	expect("TCP")
}

func TestHooksSubchartsDefinitionsAndACrash(t *testing.T) {
	w := newWorld(t)
	w.kind("App", `overrideValues: {data.a: '{{ "forced" | upper }}'}`, map[string]string{
		"Chart.yaml":                    "{apiVersion: v2, name: app, version: 1.0.0, dependencies: [{name: sub, version: 1.0.0, condition: sub.enabled}]}",
		"values.yaml":                   "sub: {enabled: false}",
		"charts/sub/Chart.yaml":         "{apiVersion: v2, name: sub, version: 1.0.0}",
		"charts/sub/templates/own.yaml": "{apiVersion: v1, kind: ServiceAccount, metadata: {name: sub}}",
		"crds/gadget.yaml": fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gadgets.%[1]s},
spec: {group: %[1]s, scope: Namespaced, names: {kind: Gadget, plural: gadgets}, versions: [{name: v1, served: true, storage: true,
schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, w.group),
		"templates/gadget.yaml": fmt.Sprintf(`{apiVersion: %[1]s/v1, kind: Gadget, metadata: {name: one}, known: {{ .Capabilities.APIVersions.Has "%[1]s/v1/Gadget" }} }`, w.group),
		"templates/map.yaml":    configMap, "templates/NOTES.txt": "Revision {{ .Release.Revision }} of {{ .Release.Name }}.",
		"templates/before.yaml": hook("before", "pre-install,pre-upgrade"), "templates/test.yaml": hook("test", "test"),
	})
	w.start()
	app, before, settings := w.create("App", "main", "{suspend: true, data: {a: ignored}}"), w.object("batch/v1", "Job", "before"), w.object("v1", "ConfigMap", "main")
	before.becomes("true", "spec", "suspend")
	first := before.field("metadata", "uid")
	settings.exists(false)
	w.stop()
	w.equal("history", w.history("main"), []string{"pending-install"})

	w.start()
	testenv.Eventually(t, func() error {
		if uid := before.field("metadata", "uid"); uid == first || uid == "absent" {
			return fmt.Errorf("the hook has not run again")
		}
		return nil
	})
	before.patch("{spec: {suspend: false}}")
	app.shows("Deployed=True", "Revision 1 of main.")
	w.equal("history", w.history("main"), []string{"deployed"})
	w.equal("the override", settings.field("data", "a"), "FORCED")
	w.awaitEvent("OverrideValuesInUse", `data.a="FORCED"`)
	w.equal("capabilities", w.object(w.group+"/v1", "Gadget", "one").field("known"), "true")
	w.object("batch/v1", "Job", "test").exists(false)
	w.object("v1", "ServiceAccount", "sub").exists(false)

	// An upgrade that was left pending gives way to a newer spec.
	app.patch("{spec: {data: {b: pending}}}")
	before.becomes("true", "spec", "suspend")
	w.stop()
	app.patch("{spec: {suspend: false, data: {b: null}, sub: {enabled: true}}}")
	w.start()
	app.shows("Deployed=True", "Revision 3 of main.")
	w.equal("history", w.history("main"), []string{"superseded", "failed", "deployed"})
	w.object("v1", "ServiceAccount", "sub").exists(true)
	app.patch("{spec: {sub: null}}")
	w.object("v1", "ServiceAccount", "sub").goes()
}

func TestSecretDataIsRedacted(t *testing.T) {
	const password, other = "correct-horse", "battery-staple"
	w := newWorld(t)
	w.kind("App", "overrideValues: {password: "+password+"}", map[string]string{
		"templates/secret.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: own}, data: {password: {{ b64enc .Values.password }} }}",
		"templates/NOTES.txt":   `Use {{ .Values.password }} and {{ (lookup "v1" "Secret" .Release.Namespace "other").data.key | b64dec }}.`,
		"templates/extra.yaml":  extraObjects,
	})
	w.apply("{apiVersion: v1, kind: Secret, metadata: {name: other}, stringData: {key: " + other + "}}")
	w.start()
	app := w.create("App", "main", `{extra: [{apiVersion: v1, kind: ConfigMap, metadata: {name: copy}, data: {url: "db://{{ .Values.password }}@host"}}]}`)
	app.shows("Deployed=True", "Use REDACTED and REDACTED.")
	seen := app.field("status") + w.awaitEvent("OverrideValuesInUse", "password")
	w.start()
	app.patch(`{spec: {extra: [{apiVersion: v1, kind: ConfigMap, metadata: {name: copy, labels: {a: "{{ .Values.password }}!"}}}]}}`)
	app.shows("ReleaseFailed=True", "REDACTED!")
	seen += app.field("status") + w.awaitEvent("UpgradeError", "REDACTED") + w.log()
	for _, secret := range []string{password, other, base64.StdEncoding.EncodeToString([]byte(password))} {
		if strings.Contains(seen, secret) {
			t.Errorf("%s shows in:\n%s", secret, seen)
		}
	}
}

func TestReleasesAreHelmsOwn(t *testing.T) {
	w := newWorld(t)
	w.kind("App", "", map[string]string{"templates/secret.yaml": randomSecret, "templates/deployment.yaml": deployment, "templates/map.yaml": configMap})
	w.helm("install", "main", filepath.Join(w.dir, "app"), "--set-string", "data.a=mine")
	secret, settings := w.object("v1", "Secret", "main"), w.object("v1", "ConfigMap", "main")
	password := secret.field("data", "password")
	w.start()

	app := w.create("App", "main", "{data: {a: mine}}")
	app.shows("Irreconcilable=True", "operon.dev/adopt-release=true")
	app.delete()
	app.goes()
	secret.exists(true)

	app = w.create("App", "main", "{data: {a: mine}}")
	app.patch(`{metadata: {annotations: {operon.dev/adopt-release: "true"}}}`)
	app.shows("Ready=True")
	w.equal("history", w.history("main"), []string{"deployed"})
	w.equal("the password", secret.field("data", "password"), password)

	app.patch("{spec: {data: {a: changed}}}")
	app.shows("Deployed=True UpgradeSuccessful")
	shown := w.helm("list") + w.helm("history", "main") + w.helm("get", "values", "main")
	for _, text := range []string{"app-1.0.0", "superseded", "Upgrade complete", "a: changed"} {
		if !strings.Contains(shown, text) {
			t.Errorf("Helm should show %q:\n%s", text, shown)
		}
	}

	// The spec has the last word.
	w.stop()
	w.helm("rollback", "main", "1")
	w.start()
	app.becomes("4", "status", "deployedRelease", "revision")
	w.equal("data", settings.field("data", "a"), "changed")
}
