package survey_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func FuzzChart(f *testing.F) {
	f.Add("kind: Deployment", "apiVersion: apps/v1\nkind: {{ .Values.kind | default `Job` | quote }}\nmetadata:\n  namespace: {{ .Release.Namespace }}")
	f.Add("extra: [{a: '{{ . }}'}]", "kind: List\nitems:\n{{ range $i, $x := .Values.extra }}\n- {{ tpl (toYaml $x) $ | nindent 2 }}\n{{ end }}")
	f.Add("verbs: [get]", role+"rules:\n- apiGroups: ['']\n  resources: [pods]\n  verbs: {{ toJson .Values.verbs }}\nroleRef:\n  kind: Role\n  name: a")
	f.Add("", `{{ define "a" }}{{ include "a" . }}{{ end }}{{ $d := dict "k" (list 1) }}{{ set $d "d" $d }}{{ with index $d "k" 0 }}{{ template "a" . }}{{ end }}`)
	f.Add("", `{{ $s := "v1" }}{{ $s = printf "%s/%s" $s $s }}{{ lookup $s "Secret" "" "" }}{{ .Files.Glob "*" }}{{ required "" nil }}`)
	f.Fuzz(func(t *testing.T, values, template string) {
		first, err := surveyOf(values, template)
		if err != nil {
			return
		}
		// The role is generated from it, and must not change from run to run.
		second, _ := surveyOf(values, template)
		if diff := cmp.Diff(first, second); diff != "" {
			t.Errorf("two surveys differ:\n%s", diff)
		}
	})
}
