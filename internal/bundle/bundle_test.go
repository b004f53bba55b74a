package bundle_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/manifest"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func asFS(files map[string][]byte) fstest.MapFS {
	fsys := fstest.MapFS{}
	for name, data := range files {
		fsys[name] = &fstest.MapFile{Data: data}
	}
	return fsys
}

// content is all of a bundle that must survive a trip through its files.
func content(b *bundle.Bundle) any {
	objects := map[string]any{}
	for _, object := range b.Manifests() {
		objects[object.String()] = object.Object
	}
	var properties []string
	for _, property := range slices.Concat(b.Dependencies, b.Properties) {
		properties = append(properties, property.Type+string(must(yaml.JSONToYAML(property.Value))))
	}
	return []any{b.Package, b.Channels, b.DefaultChannel, b.Labels(), objects, properties, b.Extras}
}

func sample(t testing.TB) *bundle.Bundle {
	b := bundletest.New(t, "red", "1.1.0", bundletest.Replaces("1.0.0"), bundletest.CRD("example.com", "Red", "v1"),
		bundletest.RequiresPackage("blue", ">=1.0.0"), bundletest.Property("example.tier", 3),
		bundletest.YAML("{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {text: \"one\\ntwo\\n\"}}"))
	b.Annotations = map[string]string{"example.com/key": "value"}
	return b
}

func TestWritingAndReadingLosesNothing(t *testing.T) {
	tricky := rapid.SampledFrom([]string{"", "yes", "1.0", "010", "null", "2020-01-02", "a\n---\nb\n", "a\r\nb", " x ", "#", "...", "%YAML 1.1", "é\u2028"})
	text := rapid.OneOf(tricky, rapid.StringMatching(`[ -~\n\t]{0,200}`))
	word := rapid.StringMatching(`[a-z][a-z0-9]{0,5}`)
	rapid.Check(t, func(r *rapid.T) {
		options := []bundletest.Option{
			bundletest.Channels(rapid.SliceOfNDistinct(rapid.OneOf(word, rapid.Just("4.10")), 1, 3, rapid.ID).Draw(r, "channels")...),
			bundletest.Annotation("note", text.Draw(r, "note")),
			bundletest.Property("any", rapid.MapOf(word, text).Draw(r, "property")),
		}
		for _, name := range rapid.SliceOfNDistinct(rapid.StringMatching(`[aA./:]{1,3}`), 0, 5, rapid.ID).Draw(r, "names") {
			options = append(options, bundletest.Object(&corev1.ConfigMap{
				APIVersion: "v1", Kind: "ConfigMap", Name: name,
				Data: rapid.MapOf(word, text).Draw(r, "data"),
			}))
		}
		b := bundletest.New(t, word.Draw(r, "package"), "1.0.0", options...)
		b.Annotations = rapid.MapOf(word, text).Draw(r, "annotations")
		b.SetExtra(bundle.ScorecardFile, []byte(text.Draw(r, "scorecard")))
		fromFiles := must(bundle.Read(asFS(must(b.Files()))))
		asRead := must(bundle.Read(asFS(must(fromFiles.FilesAsRead()))))
		for _, read := range []*bundle.Bundle{fromFiles, asRead, must(bundle.FromImage(must(b.Image())))} {
			if diff := cmp.Diff(content(b), content(read), cmpopts.EquateEmpty()); diff != "" {
				r.Fatal(diff)
			}
		}
	})
}

func TestFilesReadTheSameHoweverSaved(t *testing.T) {
	clean := must(sample(t).Files())
	for name, save := range map[string]func(name, text string) (string, string){
		"CRLF":            func(name, text string) (string, string) { return name, strings.ReplaceAll(text, "\n", "\r\n") },
		"BOM":             func(name, text string) (string, string) { return name, "\ufeff" + text },
		"comments":        func(name, text string) (string, string) { return name, "# Ours.\n" + text + "# The end." },
		"empty documents": func(name, text string) (string, string) { return name, "---\n---\n" + text + "---\n" },
		"other names":     func(name, text string) (string, string) { return strings.Replace(name, ".yaml", "-1.YML", 1), text },
		"JSON": func(name, text string) (string, string) {
			return strings.Replace(name, ".yaml", ".json", 1), string(must(yaml.YAMLToJSON([]byte(text))))
		},
		"one file": func(name, text string) (string, string) {
			if strings.HasPrefix(name, bundle.ManifestsDir) {
				name = "manifests/all.yaml"
			}
			return name, "---\n" + text
		},
	} {
		saved := map[string][]byte{}
		for file, data := range clean {
			file, text := save(file, string(data))
			saved[file] = append(saved[file], text...)
		}
		b, err := bundle.Read(asFS(saved))
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if diff := cmp.Diff(clean, must(b.Files())); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestWhatCannotBeReadIsNamed(t *testing.T) {
	const csv = "manifests/red.clusterserviceversion.yaml"
	clean := must(sample(t).Files())
	for _, test := range []struct{ file, text, want string }{
		{csv, "", "manifests: the manifests hold no ClusterServiceVersion"},
		{csv, "kind: ClusterServiceVersion\nspec:\n  version: [1]\n", csv + ":1: ClusterServiceVersion"},
		{"manifests/second.yaml", string(clean[csv]), "manifests/second.yaml:1: ClusterServiceVersion red.v1.1.0: a bundle holds one"},
		{"manifests/values.yaml", "a: 1", "manifests/values.yaml:1: this is not a Kubernetes object"},
		{bundle.AnnotationsFile, "", "metadata/annotations.yaml: this file is missing or has no annotations"},
		{bundle.AnnotationsFile, "annotations: {a: b}", "the package is not named"},
		{bundle.DependenciesFile, "dependencies:\n- type: a\n    value: b", "metadata/dependencies.yaml:3: invalid YAML"},
	} {
		files := maps.Clone(clean)
		files[test.file] = []byte(test.text)
		if _, err := bundle.Read(asFS(files)); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %s", err, test.want)
		}
	}
}

func TestEditCSVKeepsWhatItDoesNotTouch(t *testing.T) {
	b := must(bundle.FromObjects("red", must(manifest.Parse("", []byte(`
kind: ClusterServiceVersion
metadata: {name: red.v1, annotations: {certified: false, gone: x}}
spec: {version: 1.0.0, future: {a: 1}}`)))))
	if err := b.EditCSV(func(csv *v1alpha1.ClusterServiceVersion) {
		csv.Spec.Replaces = "red.v0"
		delete(csv.Annotations, "gone")
	}); err != nil {
		t.Fatal(err)
	}
	want := must(manifest.Parse("", []byte(`
kind: ClusterServiceVersion
metadata: {name: red.v1, annotations: {certified: false}}
spec: {version: 1.0.0, future: {a: 1}, replaces: red.v0}`)))[0].Object
	if diff := cmp.Diff(want, b.RawCSV.Object); diff != "" || b.CSV.Spec.Replaces != "red.v0" {
		t.Errorf("replaces %q; %s", b.CSV.Spec.Replaces, diff)
	}
}

func TestDockerfileKeepsValuesAsText(t *testing.T) {
	b := sample(t)
	b.Annotations["quoted"] = `a "b" $HOME \`
	text := string(must(b.Dockerfile(bundle.Dockerfile{Dir: "my bundle"})))
	for _, want := range []string{`LABEL quoted="a \"b\" \$HOME \\"`, `COPY ["my bundle/manifests","/manifests/"]`} {
		if !strings.Contains(text, want+"\n") {
			t.Errorf("%s lacks %s", text, want)
		}
	}
	b.Annotations["quoted"] = "a\nRUN b"
	if _, err := b.Dockerfile(bundle.Dockerfile{}); err == nil {
		t.Error("a value of two lines was written")
	}
}

func TestPackageChannelsFollowReplacesAndSkips(t *testing.T) {
	fsys := fstest.MapFS{"p.yaml": {Data: []byte(`
packageName: red
defaultChannel: stable
channels: [{name: stable, currentCSV: red.v2}, {name: fast, currentCSV: red.v4}, {name: loop, currentCSV: red.v6}, {name: lost, currentCSV: red.v9}]`)}}
	for number, edges := range map[int]string{1: "", 2: "replaces: red.v1", 3: "", 4: "replaces: red.v2, skips: [red.v3, red.v0]", 5: "", 6: "replaces: red.v6"} {
		fsys[fmt.Sprintf("%d/csv.yaml", number)] = &fstest.MapFile{
			Data: fmt.Appendf(nil, "{kind: ClusterServiceVersion, metadata: {name: red.v%d}, spec: {%s}}", number, edges),
		}
	}
	p := must(bundle.ReadPackage(fsys, "red"))
	var channels []string
	for _, b := range p.Bundles {
		channels = append(channels, strings.Join(b.Channels, ","))
	}
	if diff := cmp.Diff([]string{"stable,fast", "stable,fast", "fast", "fast", "", "loop"}, channels); diff != "" {
		t.Error(diff)
	}
	if faults := fmt.Sprint(p.Faults); len(p.Faults) != 2 || !strings.Contains(faults, "in a circle") || !strings.Contains(faults, `"red.v9"`) {
		t.Errorf("faults: %s", faults)
	}
}
