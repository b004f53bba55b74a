package survey_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"operon.dev/operon/internal/project/helm/survey"
	"operon.dev/operon/internal/rbac"
)

const role = "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\n"

func surveyOf(values, template string) (*survey.Survey, error) {
	chart, err := loader.LoadFiles([]*archive.BufferedFile{
		{Name: "Chart.yaml", Data: []byte("{apiVersion: v2, name: c, version: 1.0.0}")},
		{Name: "values.yaml", Data: []byte(values)}, {Name: "templates/t.yaml", Data: []byte(template)},
	})
	if err != nil {
		return nil, err
	}
	return survey.Chart(chart)
}

func TestSurveyFollowsEveryBranch(t *testing.T) {
	for name, c := range map[string]struct {
		values, template string
		want             []string
	}{
		"branches keep their group and kind together": {"", `{{- if .Values.old }}
apiVersion: v1
kind: ReplicationController
{{- else }}
apiVersion: apps/v1
kind: {{ ternary "Deployment" "StatefulSet" .Values.stateless }}
{{- end }}
spec:
  kind: NotThis`, []string{"makes Deployment.apps", "makes ReplicationController", "makes StatefulSet.apps"}},
		"helpers, variables and line ends": {"", `{{ define "version" }}{{ if . }}policy/v1{{ else }}{{ print "policy/v1beta1" }}{{ end }}{{ end }}
{{- $kind := "Secret" }}{{ if .Values.x }}{{ $kind = "ConfigMap" }}{{ end }}` + "\r\napiVersion: v1\r\nkind: {{ $kind | quote }} # note\r\n---\r\n" +
			`kind: PodDisruptionBudget
apiVersion: {{ include "version" . }}`, []string{"makes ConfigMap", "makes PodDisruptionBudget.policy", "makes Secret"}},
		"a kind from values": {"kind: Deployment", `apiVersion: apps/v1
kind: {{ .Values.kind }}
{{ if eq .Values.kind "DaemonSet" }}{{ end }}`, []string{"makes DaemonSet.apps", "makes Deployment.apps", "unknown at line 2"}},
		"extra objects": {"extra: []", "{{ range .Values.extra }}\n---\n{{ tpl (toYaml .) $ }}\n{{ end }}", []string{"unknown at line 3"}},
		"what a helper is given is named at its call": {"", `{{ define "render" }}
{{ if . }}{{ tpl . $ }}{{ else }}
{{ toYaml . }}{{ end }}{{ end }}
{{ include "render" .Values.extra }}`, []string{"unknown at line 4"}},
		"a list": {"", "apiVersion: v1\nkind: List\nitems:\n{{- range until 3 }}\n  - apiVersion: v1\n    kind: Service\n    spec:\n      ports:\n      - kind: Not\n{{- end }}",
			[]string{"makes Service"}},
		"an item that starts on its own line": {"", "apiVersion: v1\nkind: List\nitems:\n-\n  apiVersion: v1\n  kind: Service\n- {{ toYaml .Values.x | nindent 2 }}",
			[]string{"makes Service", "unknown at line 7"}},
		"required as a way to fail": {"", `{{ if .Values.a }}{{ required "not a" (index (dict) ".") }}{{ end }}
{{ if .Values.b }}{{ required "not b" nil }}{{ end }}
---
{{ required "an object" .Values.c }}`, []string{"unknown at line 4"}},
		"a variable that many branches add to": {"", `{{ $a := "" }}` + strings.Repeat(`{{ if .Values.x }}{{ $a = printf "%s -x" $a }}{{ end }}`, 60) +
			"\napiVersion: v1\nkind: ConfigMap\ndata: {args: {{ $a }} }", []string{"makes ConfigMap"}},
		"objects in flow style": {"", "{apiVersion: v1, kind: Secret}", []string{"unknown at line 1"}},
		"namespaces": {"other: monitoring", `apiVersion: v1
kind: Secret
metadata:
  labels:
    namespace: label
  namespace: {{ .Values.override | default .Release.Namespace }}
---
apiVersion: v1
kind: Service
metadata:
  namespace: {{ .Values.other }}`, []string{"makes Secret", "makes Service in monitoring"}},
		"lookups": {"", `{{ $a := lookup "v1" "Secret" .Values.anywhere "x" }}{{ $b := lookup "v1" "Service" "" "" }}
{{ $c := lookup "v1" .Values.kind "" "" }}`, []string{"looks up Secret", "looks up Service in *", "unknown at line 2"}},
		"rules of branches are not mixed": {"", role + `rules:
{{- if .Values.a }}
- apiGroups: [""]
  resources:
  - pods
  {{- if .Values.b }}
  - services
  {{- end }}
  verbs: ["get",
    "list"]
{{- else }}
- {apiGroups: [apps], resources: [deployments], verbs: [delete]}
{{- end }}`, []string{"grants  pods get", "grants  pods list", "grants  services get", "grants  services list", "grants apps deployments delete", "makes Role.rbac.authorization.k8s.io"}},
		"rules from values": {"rules: [{apiGroups: [batch], resources: [jobs], verbs: [get]}]", role + `rules:
  {{- toYaml .Values.rules | nindent 2 }}
  {{- toYaml .Values.more | nindent 2 }}`, []string{"grants batch jobs get", "makes Role.rbac.authorization.k8s.io", "unknown at line 5"}},
		"a role of the cluster is bound": {"", "apiVersion: rbac.authorization.k8s.io/v1\nkind: RoleBinding\nroleRef:\n  kind: ClusterRole\n  name: system:auth-delegator",
			[]string{"binds ClusterRole system:auth-delegator", "makes RoleBinding.rbac.authorization.k8s.io"}},
		"a helper that calls itself": {"", `{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}`, []string{"unknown at line 1"}},
	} {
		t.Run(name, func(t *testing.T) {
			s, err := surveyOf(c.values, c.template)
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for verb, uses := range map[string][]survey.Use{"makes": s.Objects, "looks up": s.Lookups} {
				for _, use := range uses {
					got = append(got, strings.TrimSuffix(fmt.Sprintf("%s %s in %s", verb, use.GroupKind, use.Namespace), " in "))
				}
			}
			for _, grant := range s.Grants {
				for _, rule := range rbac.Split(grant.Rule) {
					got = append(got, fmt.Sprint("grants ", rule.APIGroups[0], " ", rule.Resources[0], " ", rule.Verbs[0]))
				}
			}
			for _, binding := range s.Bindings {
				got = append(got, "binds "+binding.Kind+" "+binding.Name)
			}
			for _, unknown := range s.Unknown {
				got = append(got, fmt.Sprint("unknown at line ", unknown.Source.Line))
			}
			if diff := cmp.Diff(c.want, slices.Compact(slices.Sorted(slices.Values(got)))); diff != "" {
				t.Error(diff)
			}
		})
	}
}
