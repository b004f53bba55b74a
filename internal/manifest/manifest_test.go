package manifest_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/testenv"
)

const clean = "kind: A\ndata:\n  text: |\n    one\n    two\n  when: 2020-01-02T03:04:05Z\n  size: 3\n---\nkind: B\n"

func contents(t *testing.T, text string) (all []map[string]any) {
	t.Helper()
	objects, err := manifest.Parse("f.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	for _, object := range objects {
		all = append(all, object.Object)
	}
	return all
}

func TestFilesReadTheSameHoweverSaved(t *testing.T) {
	want := []map[string]any{
		{"kind": "A", "data": map[string]any{"text": "one\ntwo\n", "when": "2020-01-02T03:04:05Z", "size": int64(3)}},
		{"kind": "B"},
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	const first = `{"kind": "A", "data": {"text": "one\ntwo\n", "when": "2020-01-02T03:04:05Z", "size": 3}}`
	for name, text := range map[string]string{
		"clean":           clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":             "\ufeff" + clean,
		"UTF-16":          utf16,
		"comments":        "# one\n" + strings.Replace(clean, "---", "--- # two", 1) + "# three",
		"empty documents": "---\n---\n# nothing\n---\n" + clean + "...\n---\n",
		"directive":       "%YAML 1.1\n---\n" + clean,
		"JSON":            first + "\n\t{\"kind\": \"B\"}",
		"List":            `{"kind": "List", "items": [` + first + `, {"kind": "B"}]}`,
	} {
		if diff := cmp.Diff(want, contents(t, text)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestOneDocumentKeepsItsLines(t *testing.T) {
	text, err := manifest.OneDocument("f.yaml", []byte("\ufeff# one\r\n---\r\n---\r\nb: 1 # two\r\na: 2\r\n---\r\n"))
	if want := "\n\n\nb: 1 # two\na: 2\n"; err != nil || string(text) != want {
		t.Errorf("got %q and error %v, want %q", text, err, want)
	}
	if _, err := manifest.OneDocument("f.yaml", []byte(clean)); err == nil || !strings.Contains(err.Error(), "f.yaml:8: a second document") {
		t.Errorf("got error %v for two documents", err)
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	for name, test := range map[string]struct {
		text string
		line int
	}{
		"indented too far":       {"kind: A\nspec:\n  a: 1\n    b: 2\n", 4},
		"indented too little":    {"kind: A\nspec:\n  a:\n    b: 1\n   c: 2\n", 5},
		"left of the first line": {"  kind: A\n  a: 1\nb: 2\n", 3},
		"tab":                    {"kind: A\nspec:\n\ta: 1\n", 3},
		"in a later document":    {"kind: A\n---\nkind: B\nspec:\n  a: 1\n    b: 2\n---\n[", 6},
		"after a JSON object":    {"{\"kind\": \"A\"}\n{\"kind\": \n", 2},
		"hidden document":        {"kind: A\u2028---\u2028kind: B\n", 1},
		"no kind":                {"kind: A\n---\na: 1\n", 2},
		"not a JSON number":      {"kind: A\n---\nkind: B\na: .inf\n", 2},
	} {
		_, err := manifest.Parse("f.yaml", []byte(test.text))
		var placed *manifest.Error
		if !errors.As(err, &placed) || placed.Source != (manifest.Source{File: "f.yaml", Line: test.line}) {
			t.Errorf("%s: got %v, want an error at line %d", name, err, test.line)
		}
	}
}

func TestRunawayInputIsRefused(t *testing.T) {
	aliases := "kind: A\na: &a [x, x, x, x, x, x, x, x, x]\n"
	for name := 'b'; name <= 'k'; name++ {
		aliases += string(name) + ": &" + string(name) + " [" + strings.Repeat("*"+string(name-1)+",", 9) + "]\n"
	}
	for _, text := range []string{aliases, "kind: A\na: " + strings.Repeat("[", 1e5)} {
		if _, err := manifest.Parse("f.yaml", []byte(text)); err == nil {
			t.Errorf("%.40q was accepted", text)
		}
	}
}

// agreesWithKubernetes compares the readers and the writer with the library that kubectl uses.
func agreesWithKubernetes(t *testing.T, file string, data []byte) {
	t.Helper()
	var want, asJSON map[string]any
	converted, err := yaml.YAMLToJSON(data)
	if err := errors.Join(err, kubejson.Unmarshal(converted, &want)); err != nil {
		t.Fatal(err)
	}
	var raw json.RawMessage
	if err := errors.Join(manifest.Unmarshal(file, data, &raw), kubejson.Unmarshal(raw, &asJSON)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]map[string]any{want, want}, append(contents(t, string(data)), asJSON)); diff != "" {
		t.Errorf("%s: %s", file, diff)
	}
	ours, _ := manifest.Marshal(manifest.Object{Unstructured: &unstructured.Unstructured{Object: want}})
	theirs, _ := yaml.Marshal(want)
	if diff := cmp.Diff(string(theirs), string(ours)); diff != "" {
		t.Errorf("%s is written otherwise: %s", file, diff)
	}
}

func TestValuesAreThoseOfKubernetes(t *testing.T) {
	agreesWithKubernetes(t, "f.yaml", []byte(`
kind: A
scalars: [yes, No, on, ~, 1.0, 1.5, 1e3, 0o17, 017, 0x1f, 1_000, 9223372036854775807, 18446744073709551615, 1e30, 2020-01-02, "<&>", 1.10.0]
keys: {1: a, true: b, 1.5: c}
base: &base {a: 1}
merged: {<<: *base, b: 2}
twice: 1
twice: 2
`))
}

func TestCorpusValuesAreThoseOfKubernetes(t *testing.T) {
	files, _ := filepath.Glob(testenv.Corpus(t, "recent", "cryostat-operator", "*", "manifests", "*"))
	if len(files) == 0 {
		t.Fatal("no files")
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		agreesWithKubernetes(t, file, data)
	}
}

const deployment = `kind: Other
---
# A comment.
kind: Deployment
metadata:
  annotations:
    a.b/c: true
spec:
  Replicas: 2
  template:
    spec:
      containers:
      - name: one
      - name: two
        imagePullPolcy: Always
        resources: {limits: {cpu: 1}}
`

func TestDecodeIsLenientAndNamesUnknownFields(t *testing.T) {
	objects, err := manifest.Parse("f.yaml", []byte(deployment))
	var typed appsv1.Deployment
	if err != nil || objects[1].Decode(&typed) != nil || typed.Annotations["a.b/c"] != "true" || *typed.Spec.Replicas != 2 {
		t.Fatalf("got %+v, %v", typed, err)
	}
	const typo = "spec.template.spec.containers[1].imagePullPolcy"
	if diff := cmp.Diff([]string{typo}, objects[1].UnknownFields(&typed)); diff != "" {
		t.Error(diff)
	}
	locator := manifest.NewLocator([]byte(deployment))
	for path, line := range map[string]int{typo: 15, "metadata.annotations[a.b/c]": 7, "spec.absent.field": 8, "absent": 4} {
		if got := locator.Find(objects[1].Source, path); got.Line != line {
			t.Errorf("%s is at %s, want line %d", path, got, line)
		}
	}
}
