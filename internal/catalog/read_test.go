package catalog_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/catalogtest"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

// embedded returns a catalog whose bundles hold their manifests, which are large enough to stay on disk.
func embedded(t *testing.T) *catalog.Catalog {
	c := catalog.New()
	for _, version := range []string{"1.0.0", "1.1.0"} {
		a, err := catalog.Describe(bundletest.New(t, "red", version, bundletest.CRD("example.com", "Red", "v1")), "")
		must(t, err)
		_, err = c.Add(a)
		must(t, err)
	}
	return c
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	c := embedded(t)
	json, yaml := catalogtest.Text(t, c, catalog.JSON), catalogtest.Text(t, c, catalog.YAML)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(json)
	must(t, err)
	for name, text := range map[string]string{
		"JSON":                   json,
		"JSON with CRLF":         strings.ReplaceAll(json, "\n", "\r\n"),
		"JSON with a BOM":        "\ufeff" + json,
		"JSON in UTF-16":         utf16,
		"JSON on one line":       strings.ReplaceAll(json, "\n", ""),
		"JSON between dashes":    strings.ReplaceAll(json, "}\n{", "}\n---\n{"),
		"keys in other case":     strings.NewReplacer(`"schema"`, `"Schema"`, `"properties"`, `"PROPERTIES"`, `"replaces"`, `"Replaces"`).Replace(json),
		"YAML":                   yaml,
		"YAML with CRLF and BOM": "\ufeff" + strings.ReplaceAll(yaml, "\n", "\r\n"),
		"YAML with comments":     "# mine\n" + strings.ReplaceAll(yaml, "---\n", "--- # next\n# above\n"),
		"empty documents":        "---\n---\n# none\n" + yaml + "---\n...\n",
	} {
		got, err := catalog.Read(fstest.MapFS{"any/Name.TXT": {Data: []byte(text)}, "empty": {}})
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if diff := cmp.Diff(yaml, catalogtest.Text(t, got, catalog.YAML)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestMistakesNameFileAndLine(t *testing.T) {
	const good = "{\n\"schema\": \"mine\"\n}\n"
	for text, want := range map[string]string{
		good + "{\n\"schema\": \"a\"\n\"name\": 1}":          "f:6: invalid JSON",
		good + "{\"schema\": ":                               "f:4: invalid JSON",
		good + "\n{\"name\": \"x\"}":                         "f:5: no schema",
		good + "[]":                                          "f:4: a catalog file holds objects",
		`[{"schema": "mine"}]`:                               "f:1: a catalog file holds objects",
		"Read me.\n":                                         "list it in .indexignore",
		"schema: a\n---\nschema: b\n  name: c\n":             "f:4: invalid YAML",
		"schema: a\n---\nschema: olm.channel\nname: 4.10\n":  "f:2: name must be a string; put it in quotes",
		"schema: olm.channel\nentries: [{skips: a}]\n":       "entries.0.skips must be a list",
		`{"schema": "olm.bundle", "properties": {}}`:         "properties must be a list",
		`{"schema": "a", "name": "b", "Name": "c"}`:          "differ only in letter case",
		`{"schema": "a", "b": ` + strings.Repeat("[", 20000): "f:1: invalid JSON",
	} {
		_, err := catalog.Parse("f", []byte(text))
		wantError(t, err, want)
	}
}

func TestIndexIgnore(t *testing.T) {
	files := fstest.MapFS{
		".indexignore":   {Data: []byte("\ufeff# notes\r\n*.md\r\n/top\r\nobjects/\r\n")},
		"b/.indexignore": {Data: []byte("**/*\n!*.json\n!keep.md\n")},
	}
	for _, name := range []string{"README.md", "top", "a/top", "a/x.md", "a/objects/deep/x", "a/c/objects", "b/x.json", "b/x.yaml", "b/c/keep.md"} {
		files[name] = &fstest.MapFile{Data: []byte("schema: mine")}
	}
	c, err := catalog.Read(files)
	must(t, err)
	var read []string
	for _, blob := range c.Others {
		read = append(read, blob.Source.File)
	}
	if diff := cmp.Diff([]string{"a/c/objects", "a/top", "b/c/keep.md", "b/x.json"}, read); diff != "" {
		t.Error(diff)
	}
}

func TestWriteThenReadLosesNothing(t *testing.T) {
	text := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"yes", "1.10", "null", "2021-01-01", "a\n---\nb", " # ", "<&>", strings.Repeat("long ", 200)}))
	value := rapid.Custom(func(t *rapid.T) catalog.Value {
		return catalog.ValueOf(rapid.SampledFrom([]any{
			text.Draw(t, "string"), rapid.Int32().Draw(t, "number"), nil, true, map[string]any{"key": []string{text.Draw(t, "item")}},
		}).Draw(t, "value"))
	})
	properties := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) catalog.Property {
		return catalog.Property{Type: rapid.SampledFrom([]string{"mine", catalog.TypeCSVMetadata}).Draw(t, "type"), Value: value.Draw(t, "value")}
	}), 0, 3)
	rapid.Check(t, func(t *rapid.T) {
		c := catalog.New()
		for _, name := range rapid.SliceOfN(rapid.SampledFrom([]string{"red", "blue", "green"}), 0, 3).Draw(t, "packages") {
			unknown := catalog.Provenance{Unknown: []catalog.Field{{Name: "extra", Value: value.Draw(t, "extra")}}}
			c.Put(
				&catalog.Package{Name: name, Description: text.Draw(t, "description"), Properties: properties.Draw(t, "properties"), Provenance: unknown},
				&catalog.Channel{Package: name, Name: text.Draw(t, "channel"), Entries: []catalog.Entry{{Name: text.Draw(t, "entry"), Skips: []string{text.Draw(t, "skip")}}}},
				&catalog.Bundle{Package: name, Name: text.Draw(t, "bundle"), Properties: properties.Draw(t, "properties")},
				&catalog.Deprecations{Package: name, Entries: []catalog.Deprecation{{Message: text.Draw(t, "message")}}},
				&catalog.Blob{Schema: "mine", Value: catalog.ValueOf(map[string]any{"schema": "mine", "data": value.Draw(t, "data")})},
			)
		}
		files, err := c.Files(rapid.SampledFrom([]catalog.Format{catalog.JSON, catalog.YAML}).Draw(t, "format"))
		if err != nil {
			t.Fatal(err)
		}
		fsys := fstest.MapFS{}
		for name, data := range files {
			fsys[name] = &fstest.MapFile{Data: data}
		}
		got, err := catalog.Read(fsys)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(catalogtest.Text(t, c, catalog.YAML), catalogtest.Text(t, got, catalog.YAML)); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestAChangedFileIsNoticedUnlessSnapshot(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "catalog")
	must(t, embedded(t).WriteDir(t.Context(), dir, catalog.JSON))
	inPlace := catalogtest.Read(t, dir)
	snapshot, err := catalog.Snapshot(dir)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "red", "catalog.json"), []byte(strings.Repeat(" ", 1<<20)), 0o644))
	_, err = inPlace.Packages[0].Bundles[0].Objects()
	wantError(t, err, "catalog.json has changed")
	_, err = snapshot.Packages[0].Bundles[0].Unpack()
	must(t, err)
}

func TestImageRoundTrip(t *testing.T) {
	for name, tmp := range map[string]string{"spool on disk": t.TempDir(), "no temporary directory": filepath.Join(t.TempDir(), "absent")} {
		t.Setenv("TMPDIR", tmp)
		for _, c := range []*catalog.Catalog{embedded(t), catalog.New()} {
			img, err := c.Image()
			must(t, err)
			got, err := catalog.FromImage(img)
			must(t, err)
			if diff := cmp.Diff(catalogtest.Text(t, c, catalog.JSON), catalogtest.Text(t, got, catalog.JSON)); diff != "" {
				t.Errorf("%s: %s", name, diff)
			}
		}
		if left, _ := os.ReadDir(tmp); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	}
}

func TestAPackageNameCannotLeaveTheDirectory(t *testing.T) {
	_, err := catalog.New(&catalog.Package{Name: "../red"}).Files(catalog.JSON)
	wantError(t, err, "cannot be the name of a directory")
}

func TestRenderTurnsDependenciesIntoRequirements(t *testing.T) {
	record, err := catalog.Render(bundletest.New(t, "red", "1.0.0",
		bundletest.RequiresPackage("blue", ">=1.0.0"), bundletest.RequiresCRD("example.com", "Blue", "v1"),
		bundletest.Dependency("olm.gvk", map[string]string{"group": "example.com", "kind": "Blue", "version": "v1"}),
		bundletest.Dependency("olm.label", catalog.Label{Label: "needed"}), bundletest.Property("olm.label", catalog.Label{Label: "given"}),
		bundletest.Annotation("olm.properties", `[{"type": "olm.package", "value": {"packageName": "other", "version": "9.0.0"}}]`),
	), "registry.example/red-bundle:v1")
	must(t, err)
	facts, err := record.Facts()
	must(t, err)
	got := fmt.Sprint(facts.Package, facts.Version, facts.RequiredPackages, facts.RequiredAPIs, facts.RequiredLabels, facts.Labels)
	if want := "red1.0.0 [{blue >=1.0.0}] [example.com/v1 Blue] [{needed}] [{given}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func add(t *testing.T, dir, pkg, version string) []string {
	notices, err := catalog.Update(t.Context(), dir, "", func(c *catalog.Catalog) ([]string, error) { return c.Add(catalogtest.Addition(pkg, version)) })
	if err != nil {
		t.Error(err)
	}
	return notices
}

func TestUpdateKeepsLayoutAndComments(t *testing.T) {
	parts := catalogtest.Package("red", "stable: 1.0.0").Parts()
	bundle, err := catalog.AppendPart(nil, parts[2], catalog.JSON)
	must(t, err)
	const pkg = "# Owned by us.\r\n{schema: olm.package, name: red, defaultChannel: stable} # why\r\n"
	dir := t.TempDir()
	_, err = atomicfs.WriteFiles(dir, map[string][]byte{
		"p.yaml": []byte(pkg), "bundles/one.json": bundle,
		"channels.yml": []byte("# Above.\nschema: olm.channel\npackage: red\nname: stable\nowner: me\nentries:\n- name: red.v1.0.0 # within\n"),
	})
	must(t, err)
	wantNotice(t, add(t, dir, "red", "1.1.0"), "channels.yml:1: this blob changed, and the comments within it were not kept")
	add(t, dir, "blue", "1.0.0")
	must(t, catalogtest.Read(t, dir).Validate())
	for name, start := range map[string]string{
		"p.yaml": pkg + "---\r\nimage: ", "bundles/one.json": string(bundle), "blue/catalog.yaml": "---\n",
		"channels.yml": "# Above.\nentries:\n- name: red.v1.0.0\n- name: red.v1.1.0\n  replaces: red.v1.0.0\nname: stable\nowner: me\n",
	} {
		if data, _ := os.ReadFile(filepath.Join(dir, name)); !strings.HasPrefix(string(data), start) {
			t.Errorf("%s is:\n%s", name, data)
		}
	}

	_, err = catalog.Update(t.Context(), dir, "", func(c *catalog.Catalog) ([]string, error) { return c.Remove(catalog.Selector{Package: "red"}) })
	must(t, err)
	if left, _ := filepath.Glob(filepath.Join(dir, "*")); !slices.Equal(left, []string{filepath.Join(dir, "blue")}) {
		t.Errorf("left: %v", left)
	}
}

func TestUpdatesAtOnceLoseNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	var group sync.WaitGroup
	for i := range 6 {
		group.Go(func() { add(t, dir, "red", fmt.Sprintf("1.%d.0", i)) })
	}
	group.Wait()
	if order, err := catalogtest.Read(t, dir).Package("red").Channel("stable").Order(); len(order) != 6 {
		t.Errorf("%v, %v", order, err)
	}
}
