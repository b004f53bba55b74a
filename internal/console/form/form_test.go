package form_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"sigs.k8s.io/yaml"

	"operon.dev/operon/internal/console/form"
)

const schema = `
properties:
  spec:
    type: object
    properties:
      size: {type: integer}
      text: {type: string}
      port: {x-kubernetes-int-or-string: true}
      tls: {type: object, properties: {enabled: {type: boolean}, issuer: {type: string}}}
      hosts: {type: array, items: {type: string}}
      labels: {type: object, additionalProperties: {type: string}}
      free: {x-kubernetes-preserve-unknown-fields: true}
`

func define(t *testing.T, descriptors ...v1alpha1.SpecDescriptor) form.Definition {
	var s form.Schema
	if err := yaml.Unmarshal([]byte(schema), &s); err != nil {
		t.Fatal(err)
	}
	return form.Define(&s, true, v1alpha1.CRDDescription{SpecDescriptors: descriptors})
}

func parse(t *testing.T, text string) form.Document {
	t.Helper()
	d, err := form.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func find(fields []*form.Field, name string) *form.Field {
	for _, field := range fields {
		if field.Name == name {
			return field
		} else if found := find(field.Children, name); found != nil {
			return found
		}
	}
	return nil
}

func TestEnter(t *testing.T) {
	for _, test := range []struct{ name, before, inputs, action, after string }{
		{"comments and order stay", "# top\nspec:\n  text: a # why\n  size: 1\n", "/spec/size=2", "", "# top\nspec:\n  text: a # why\n  size: 2\n"},
		{"untouched text stays as written", "spec: {size: 0x10, text: ''}", "/spec/size=16&/spec/text=", "", "spec: {size: 0x10, text: ''}"},
		{"text stays text", "spec: {}", "/spec/text=yes", "", "spec:\n  text: \"yes\"\n"},
		{"large numbers stay exact", "spec: {}", "/spec/size=9007199254740993", "", "spec:\n  size: 9007199254740993\n"},
		{"a wrong number is kept for the server", "spec: {}", "/spec/size=many", "", "spec:\n  size: many\n"},
		{"a number or a name", "spec: {port: http}", "/spec/port=80", "", "spec:\n  port: 80\n"},
		{"false is a value", "spec: {tls: {enabled: true}}", "/spec/tls/enabled=false", "", "spec:\n  tls:\n    enabled: false\n"},
		{"emptied groups go", "spec: {tls: {enabled: true}}", "/spec/tls/enabled=", "", "spec: {}\n"},
		{"unknown fields stay", "spec: {new: [1]}", "/spec/size=1", "", "spec:\n  new:\n  - 1\n  size: 1\n"},
		{"add an item", "spec: {hosts: [a]}", "/spec/hosts/0=b", "add /spec/hosts", "spec:\n  hosts:\n  - b\n  - \"\"\n"},
		{"remove an item", "spec: {hosts: [a, b]}", "/spec/hosts/1=c", "remove /spec/hosts/0", "spec:\n  hosts:\n  - c\n"},
		{"keys with dots and slashes", "spec: {labels: {a.b/c: d}}", "/spec/labels/a.b%252Fc=e&/spec/labels%23key=f", "", "spec:\n  labels:\n    a.b/c: e\n    f: \"\"\n"},
		{"YAML where the schema is open", "spec: {}", "/spec/free=[1]", "", "spec:\n  free:\n  - 1\n"},
		{"an alias is not changed with its anchor", "spec: {text: &a x, port: *a}", "/spec/text=z", "", "spec:\n  text: z\n  port: x\n"},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := form.Form{Definition: define(t), Document: parse(t, test.before)}
			inputs, _ := url.ParseQuery(test.inputs)
			if f.Enter(inputs, test.action); f.Document.Text != test.after || len(f.Problems) > 0 {
				t.Errorf("got\n%s\nwant\n%s\nproblems: %v", f.Document.Text, test.after, f.Problems)
			}
		})
	}
}

func TestUnreadableInputStaysInItsField(t *testing.T) {
	f := form.Form{Definition: define(t), Document: parse(t, "spec: {}")}
	f.Enter(url.Values{"/spec/free": {"[1"}}, "")
	if field := find(f.Fields(), "/spec/free"); field.Value != "[1" || len(field.Problems) != 1 {
		t.Errorf("the field is %+v", field)
	}
}

func TestParseRefusesWhatItWouldDrop(t *testing.T) {
	for text, want := range map[string]string{"a: 1\n---\nb: 2": "2 documents", "a: 1\na: 2": "already set", "- a": "not a resource", "a: [": "invalid YAML"} {
		if _, err := form.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", text, err, want)
		}
	}
}

func TestDescriptorsAndProblemsShapeTheForm(t *testing.T) {
	const ui = "urn:alm:descriptor:com.tectonic.ui:"
	f := form.Form{
		Document: parse(t, "spec: {}"),
		Problems: []form.Problem{{Field: "spec.tls.enabled", Message: "no"}},
		Definition: define(t,
			v1alpha1.SpecDescriptor{Path: "text", DisplayName: "Login", XDescriptors: []string{ui + "password"}},
			v1alpha1.SpecDescriptor{Path: "size", XDescriptors: []string{ui + "advanced"}},
			v1alpha1.SpecDescriptor{Path: "port", XDescriptors: []string{ui + "select:80", ui + "select:443"}},
			v1alpha1.SpecDescriptor{Path: "hosts", XDescriptors: []string{ui + "hidden"}},
			v1alpha1.SpecDescriptor{Path: "tls.issuer", XDescriptors: []string{ui + "fieldDependency:tls.enabled:true"}}),
	}
	fields := f.Fields()
	if text := find(fields, "/spec/text"); text.Label != "Login" || text.Widget != form.Password || find(fields, "/spec/port").Widget != form.Choice {
		t.Errorf("descriptors are not followed: %+v", text)
	}
	for _, name := range []string{"/spec/size", "/spec/hosts", "/spec/tls/issuer"} {
		if find(fields, name) != nil {
			t.Errorf("%s is shown", name)
		}
	}
	if enabled := find(fields, "/spec/tls/enabled"); enabled == nil || len(enabled.Problems) != 1 {
		t.Fatal("the problem is not shown at its field")
	}
	if f.Enter(url.Values{"/spec/tls/enabled": {"true"}}, ""); find(f.Fields(), "/spec/tls/issuer") == nil {
		t.Error("a dependent field does not appear")
	}
}

func TestMerge(t *testing.T) {
	merged, conflicts := define(t).Merge(
		parse(t, "spec: {a: 1, b: 1, c: 1, d: 1, password: x}").Object,
		parse(t, "spec: {a: 2, b: 1, d: 2, password: mine}").Object,
		parse(t, "spec: {a: 1, b: 3, c: 1, d: 3, e: null, password: theirs}").Object)
	if got := form.NewDocument(merged).Text; got != "spec:\n  a: 2\n  b: 3\n  d: 2\n  e: null\n  password: mine\n" {
		t.Errorf("merged:\n%s", got)
	}
	if len(conflicts) != 2 || conflicts[0].Field != "spec.d" || !strings.HasSuffix(conflicts[0].Message, "to 3") || strings.Contains(conflicts[1].Message, "theirs") {
		t.Errorf("conflicts: %v", conflicts)
	}
}

func TestLabel(t *testing.T) {
	for key, want := range map[string]string{"imagePullPolicy": "Image pull policy", "clusterIPs": "Cluster IPs", "TLSConfig": "TLS config", "api_url": "API URL", "größe": "Größe"} {
		if got := form.Label(key); got != want {
			t.Errorf("%s gives %q, want %q", key, got, want)
		}
	}
}
