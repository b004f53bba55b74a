package ansible

import (
	"testing"

	"operon.dev/operon/internal/rbac/infer"
)

func FuzzNeeds(f *testing.F) {
	f.Add("- k8s: {template: '{{ item }}.j2', state: '{{ state }}'}\n  loop: [a]", "state: present", "{% if a %}\napiVersion: apps/v1\nkind: {{ kind }}\n{% endif %}\n---\n- b")
	f.Add("- &a {block: [*a], rescue: [{k8s_info: kind=Pod name=x, <<: *a}]}", "a: '{{ a }}{{ a }}'", "{{ q('k8s', kind=a) }}")
	f.Add("- k8s: {definition: \"{{ lookup('template', 'a' + '.j2') }}\"}\r\n- shell: oc get x # "+infer.CoveredMarker, "",
		"kind: List\nitems:\n- {kind: Role, rules: [{verbs: [get]}]}\n- {kind: RoleBinding, roleRef: {kind: Role, name: b}}")
	f.Fuzz(func(t *testing.T, tasks, defaults, template string) {
		result, err := Plugin{}.Needs(t.Context(), newProject(t, map[string]string{
			"watches.yaml": watchesFile, "roles/app/tasks/main.yml": tasks, "roles/app/defaults/main.yml": defaults, "roles/app/templates/a.j2": template,
		}))
		if err != nil {
			return
		}
		for _, need := range result.Needs {
			if need.File == "" || need.Line < 1 || len(need.Rule.Verbs) == 0 {
				t.Errorf("a need lacks its line or its verbs: %+v", need)
			}
		}
	})
}
