package install_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/install"
)

// crd stores the first version. Each is NAME=SCHEMA, with the schema of its spec.
func crd(t *testing.T, versions ...string) *install.CRD {
	var names []string
	for _, version := range versions {
		names = append(names, strings.Split(version, "=")[0])
	}
	crd := bundletest.NewCRD(group, "Red", names...)
	for i, version := range versions {
		_, spec, _ := strings.Cut(version, "=")
		crd.Spec.Versions[i].Schema.OpenAPIV3Schema = fromYAML[*apiextensionsv1.JSONSchemaProps](t, "{type: object, properties: {spec: {type: object, "+spec+"}}}")
	}
	return crd
}

func resource(t *testing.T, spec string) *unstructured.Unstructured {
	resource := &unstructured.Unstructured{}
	data, _ := yaml.YAMLToJSON([]byte("{apiVersion: example.com/v1, kind: Red, metadata: {name: mine}, spec: " + spec + "}"))
	if err := resource.UnmarshalJSON(data); err != nil {
		t.Fatal(err)
	}
	return resource
}

// expect compares findings with "SEVERITY: PART OF THE REASON", in order.
func expect(t *testing.T, findings []install.Finding, want ...string) {
	t.Helper()
	if !slices.EqualFunc(findings, want, func(f install.Finding, want string) bool {
		severity, text, _ := strings.Cut(want, ": ")
		return string(f.Severity) == severity && strings.Contains(f.Reason, text)
	}) {
		t.Errorf("got %#v\nwant %q", findings, want)
	}
}

func TestSchemaChanges(t *testing.T) {
	for _, c := range [][]string{
		{"{type: string}", "{type: string, description: text}"},
		{"{type: integer, maximum: 5}", "{type: number, maximum: 6}"},
		{"{type: string, enum: [a]}", "{type: string, enum: [a, b]}"},
		{"{type: string}", "{x-kubernetes-int-or-string: true}"},
		{"{type: string}", "{type: integer}", "Breaking: spec.x: its type changes from string to integer"},
		{"{type: integer, maximum: 5}", "{type: integer, maximum: 4}", "Breaking: maximum tightens from 5 to 4"},
		{"{type: string, enum: [a, b]}", "{type: string, enum: [a]}", `Breaking: no longer takes "b"`},
		{"{type: string}", "{type: string, default: ''}"},
		{"{type: string, default: a}", "{type: string, default: ''}", "Warning: its default changes"},
		{"{type: string}", "{type: string, default: a}", "Warning: its default changes"},
		{"{type: string}", "{type: string, x-kubernetes-validations: [{rule: self != 'a'}]}", "Breaking: the new rule"},
		{"{type: array, items: {type: object, properties: {a: {type: string}}}}", "{type: array, items: {type: object}}", "Breaking: spec.x[*].a: the field is removed"},
		{"{type: object, properties: {a: {type: string}}}", "{type: object, required: [a], properties: {a: {type: string}}}", "Breaking: spec.x.a: it becomes required"},
	} {
		t.Run(c[1], func(t *testing.T) {
			with := func(field string) bundletest.Option { return bundletest.Owns(crd(t, "v1=properties: {x: "+field+"}")) }
			expect(t, install.Judge(red(t, "1.0.0", with(c[0])), red(t, "2.0.0", with(c[1])), install.Live{}), c[2:]...)
		})
	}
}

func TestJudgeWithoutACluster(t *testing.T) {
	type options = []bundletest.Option
	reads := func(resource string) rbacv1.PolicyRule { return bundletest.Rule("", resource, "get") }
	clusterScoped := crd(t, "v1=")
	clusterScoped.Spec.Scope = apiextensionsv1.ClusterScoped
	for title, c := range map[string]struct {
		old, next options
		want      []string
	}{
		"nothing changes": {},
		"permissions": {options{bundletest.Permissions(reads("pods"))}, options{bundletest.ClusterPermissions(reads("secrets"))},
			[]string{"Warning: new permission in the whole cluster", "Notice: permission dropped"}},
		"a binding to a role from outside": {nil, options{bundletest.YAML("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: x}, roleRef: {kind: ClusterRole, name: cluster-admin}}")},
			[]string{"Warning: all of ClusterRole cluster-admin"}},
		"an install mode goes": {options{bundletest.InstallModes(v1alpha1.InstallModeTypeOwnNamespace)}, options{bundletest.InstallModes(v1alpha1.InstallModeTypeAllNamespaces)},
			[]string{"Breaking: OwnNamespace is no longer supported"}},
		"a webhook comes": {nil, options{bundletest.Webhook(v1alpha1.MutatingAdmissionWebhook, group, "Red")}, []string{"Warning: intercepts create, update of reds"}},
		"the scope":       {options{bundletest.Owns(crd(t, "v1="))}, options{bundletest.Owns(clusterScoped)}, []string{"Blocker: its scope changes"}},
		"a CRD goes":      {options{bundletest.Owns(crd(t, "v1="))}, nil, []string{"Breaking: no longer ships it"}},
		"a version goes": {options{bundletest.Owns(crd(t, "v2=", "v1="))}, options{bundletest.Owns(crd(t, "v2="))},
			[]string{"Breaking: v1 is no longer served", "Warning: v1 is dropped"}},
	} {
		t.Run(title, func(t *testing.T) {
			expect(t, install.Judge(red(t, "1.0.0", c.old...), red(t, "2.0.0", c.next...), install.Live{}), c.want...)
		})
	}
}

func TestJudgeStored(t *testing.T) {
	const a, ab = "properties: {a: {type: string}}", "properties: {a: {type: string}, b: {type: string}}"
	for title, c := range map[string]struct {
		current, next []string
		spec          string
		want          []string
	}{
		"an unused field goes":     {[]string{"v1=" + ab}, []string{"v1=" + a}, "{a: x}", nil},
		"a field in use goes":      {[]string{"v1=" + ab}, []string{"v1=" + a}, "{b: x}", []string{"Blocker: would lose spec.b"}},
		"only a default goes":      {[]string{"v1=properties: {b: {type: string, default: x}}"}, []string{"v1=" + a}, "{b: x}", nil},
		"a field becomes required": {[]string{"v1=" + a}, []string{"v1=required: [a], " + a}, "{}", []string{"Blocker: spec.a is required"}},
		"but has a default":        {[]string{"v1=" + a}, []string{"v1=required: [a], properties: {a: {type: string, default: x}}"}, "{}", nil},
		"it was invalid before":    {[]string{"v1=required: [a], " + a}, []string{"v1=required: [a], " + ab}, "{}", nil},
		"storage moves at a loss":  {[]string{"v1=" + ab}, []string{"v2=" + a, "v1=" + ab}, "{b: x}", []string{"Blocker: as v2 it would lose spec.b"}},
		"a lossless migration":     {[]string{"v1=" + a}, []string{"v2=" + a}, "{a: x}", []string{"Warning: rollback ends here"}},
	} {
		t.Run(title, func(t *testing.T) {
			live := install.LiveCRD{CRD: crd(t, c.current...), Resources: map[string][]*unstructured.Unstructured{"v1": {resource(t, c.spec)}}}
			expect(t, install.JudgeStored(live, crd(t, c.next...)), c.want...)
		})
	}
}

func TestRoundTrip(t *testing.T) {
	definition := crd(t, "v2=x-kubernetes-preserve-unknown-fields: true", "v1=properties: {kept: {type: array, items: {type: integer}}}")
	relabel := func(resources []*unstructured.Unstructured, _ string) ([]*unstructured.Unstructured, error) {
		return []*unstructured.Unstructured{resources[0].DeepCopy()}, nil
	}
	lost, err := install.RoundTrip(definition, []*unstructured.Unstructured{resource(t, "{kept: [1], zero: 0, more: {a: x}}")}, "v2", "v1", relabel)
	if got := fmt.Sprint(lost, err); got != "map[Red mine:[spec.more.a]] <nil>" {
		t.Error(got)
	}
}
