package ansible

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/plugin"
	"operon.dev/operon/internal/rbac"
	"operon.dev/operon/internal/rbac/infer"
)

const watchesFile = "- {group: example.com, version: v1, kind: App, role: app}\n"

func newProject(t *testing.T, files map[string]string) *project.Project {
	t.Helper()
	p := &project.Project{Dir: filepath.Join(t.TempDir(), "my app [old]")}
	for name, content := range files {
		if err := os.MkdirAll(filepath.Dir(p.Path(name)), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(p.Path(name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return p
}

func TestNeeds(t *testing.T) {
	const keep = "get, list, watch, create and patch "
	for _, c := range []struct {
		name, tasks string
		files       map[string]string
		want        []string
		unknown     string
	}{
		{name: "a definition, in a block, saved with CRLF", tasks: "\ufeff- block:\r\n  - k8s: {force: yes, definition: {apiVersion: apps/v1, kind: Deployment}}\r\n",
			want: []string{"get, list, watch, create, update and patch deployments (apps)"}},
		{name: "reading, deleting and free-form arguments", tasks: `
- kubernetes.core.k8s_info: {kind: Pod}
- k8s_info: kind=Secret name={{ x }}
- k8s: {state: absent, api_version: batch/v1, kind: Job, name: x}
- debug: {msg: "{{ lookup('kubernetes.core.k8s', api_version='apps/v1', kind='DaemonSet', resource_name=x) }}"}`,
			want: []string{"list pods", "get secrets", "get daemonsets (apps)", "get and delete jobs (batch)"}},
		{name: "templates named by a loop, with branches", tasks: `
- k8s: {definition: "{{ lookup('template', item + '.j2') }}"}
  loop: "{{ parts }}"`,
			files: map[string]string{
				"defaults/main.yml":  "parts: [web]\nroute_version: route.openshift.io/v1",
				"templates/web.j2":   "{% if a %}\napiVersion: v1\nkind: Service\nspec:\n  {{ b | to_yaml }}\n  c: d\n{% endif %}\n---\napiVersion: {{ route_version }}\nkind: Route\n",
				"templates/other.j2": "apiVersion: v1\nkind: Secret",
			},
			want: []string{keep + "services", keep + "routes (route.openshift.io)"}},
		{name: "a role's rules and a bound role", tasks: "- k8s: {template: rbac.j2, state: patched}",
			files: map[string]string{"templates/rbac.j2": `
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "{{ x }}"}
rules: [{apiGroups: [""], resources: [pods], verbs: [delete]}]
---
kind: List
items:
- {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {kind: Role, name: "{{ x }}"}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {kind: ClusterRole, name: view}}`},
			want: []string{"delete pods", "bind clusterroles (rbac.authorization.k8s.io) named view", "get and patch rolebindings and roles (rbac.authorization.k8s.io)"}},
		{name: "a kind from the resource", tasks: "- name: A\n  k8s: {definition: '{{ extra }}'}", unknown: "roles/app/tasks/main.yml:2: the kind"},
		{name: "a default group that lacks the kind", tasks: "- k8s_info: {api_version: '{{ api }}', kind: '{{ item }}'}\n  loop: [ingresses, Tunnel]",
			files: map[string]string{"defaults/main.yml": "api: networking.k8s.io/v1"}, want: []string{"list ingresses (networking.k8s.io)"}, unknown: "the API group of the Tunnel"},
		{name: "kubectl", tasks: "- command: kubectl get nodes\n- command: ls", unknown: "roles/app/tasks/main.yml:1: the task runs kubectl"},
		{name: "a covered task", tasks: "- name: A # " + infer.CoveredMarker + "\n  command: kubectl get nodes"},
		{name: "blocks that hold each other", tasks: "- &a {block: [{block: [*a]}, {k8s_info: {kind: Pod}}]}", want: []string{"list pods"}},
		{name: "a block that is used twice", tasks: "- vars: {k: Pod}\n  block: &b\n  - k8s_info: {kind: '{{ k }}'}\n- vars: {k: Node}\n  block: *b", want: []string{"list nodes and pods"}},
		{name: "a variable that refers to itself", tasks: "- k8s: {kind: '{{ a }}'}", files: map[string]string{"vars/main.yml": "a: x{{ a }}"}, unknown: "the kind"},
	} {
		t.Run(c.name, func(t *testing.T) {
			files := map[string]string{"watches.yaml": watchesFile, "roles/app/tasks/main.yml": c.tasks}
			for name, content := range c.files {
				files["roles/app/"+name] = content
			}
			result, err := Plugin{}.Needs(t.Context(), newProject(t, files))
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, rule := range result.Rules(infer.Cluster) {
				got = append(got, words(rbac.Explain(rule)))
			}
			for i := range c.want {
				c.want[i] = words(c.want[i])
			}
			if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(c.want))) {
				t.Errorf("got  %q\nwant %q", got, c.want)
			}
			if c.unknown == "" && result.Unknown != nil || c.unknown != "" && (len(result.Unknown) != 1 || !strings.Contains(result.Unknown[0].String(), c.unknown)) {
				t.Errorf("unknown: %v, want %q", result.Unknown, c.unknown)
			}
		})
	}
}

func TestPluralsComeFromTheProjectsDefinitions(t *testing.T) {
	const definition = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a}, spec: {group: example.com, names: %s}}"
	result, err := Plugin{}.Needs(t.Context(), newProject(t, map[string]string{
		"watches.yaml":               watchesFile,
		"roles/app/tasks/main.yml":   "- k8s_info: {api_version: example.com/v1, kind: '{{ item }}'}\n  loop: [box, Index]",
		"config/crd/bases/a.yaml":    fmt.Sprintf(definition, "{kind: Box, plural: boxs}"),
		"config/crd/external/b.yaml": fmt.Sprintf(definition, "{kind: Index, plural: indexs}"),
	}))
	if err != nil {
		t.Fatal(err)
	}
	if rules := result.Rules(infer.Cluster); len(rules) != 1 || !slices.Equal(rules[0].Resources, []string{"boxs", "indexs"}) {
		t.Errorf("got %v", rules)
	}
}

func TestAnOperatorThatWatchesItsOwnNamespaceNeedsNoOther(t *testing.T) {
	for variable, want := range map[string]string{
		"valueFrom: {fieldRef: {fieldPath: metadata.namespace}}": "[nodes]", "value: own": "[nodes]", "value: other": "[nodes pods]",
	} {
		p := newProject(t, map[string]string{
			"watches.yaml": watchesFile, "roles/app/tasks/main.yml": "- k8s_info: {kind: Pod}\n- k8s_info: {kind: Node}",
			"config/default/kustomization.yaml": "resources: [manager.yaml]",
			"config/default/manager.yaml": `{apiVersion: apps/v1, kind: Deployment, metadata: {name: a, namespace: own},
spec: {template: {spec: {containers: [{name: manager, env: [{name: WATCH_NAMESPACE, ` + variable + `}]}]}}}}`,
		})
		result, err := plugin.Needs(t.Context(), p, Plugin{})
		if err != nil {
			t.Fatal(err)
		}
		if rules := result.Rules(infer.Cluster); fmt.Sprint(rules[0].Resources) != want {
			t.Errorf("%s: got %v everywhere, want %s", variable, rules, want)
		}
	}
}

// words makes the order of a phrase's words not matter.
func words(phrase string) string {
	return strings.Join(slices.Sorted(slices.Values(strings.Fields(strings.NewReplacer(",", "", `"`, "").Replace(phrase)))), " ")
}

func TestFaultsNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"- {version: v1, kind: A}":                                    "watches.yaml:2: A needs a role or a playbook",
		"- {version: v1, kind: A, role: app, finalizer: {role: app}}": "watches.yaml:2: the finalizer of A needs a name",
		"- {version: v1, kind: A, role: absent}":                      "watches.yaml:2: the role absent is in none of",
		"- {version: v1, kind: A, playbook: absent.yml}":              "absent.yml does not exist",
	} {
		p := newProject(t, map[string]string{"watches.yaml": watchesFile + text, "roles/app/tasks/main.yml": ""})
		entries, err := ReadWatches(p.Path("watches.yaml"))
		if err == nil {
			err = entries[1].Locate(SearchPath{Dir: p.Dir, Roles: []string{"roles"}})
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}
