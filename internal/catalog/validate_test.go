package catalog_test

import (
	"fmt"
	"strings"
	"testing"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/catalogtest"
)

func TestAHeadLinkedOnlyBySkipRange(t *testing.T) {
	c := catalogtest.Package("red", "stable: 2.0.0; 2.1.0 replaces=2.0.0; 2.2.0 range=>=2.0.0_<2.2.0")
	wantError(t, c.Validate(), "a skipRange does not count in finding the head, so make red.v2.2.0 replace red.v2.1.0")
}

func TestInvalidGraphs(t *testing.T) {
	for channel, want := range map[string]string{
		"1.0.0 replaces=1.1.0; 1.1.0 replaces=1.0.0":                       "no channel head found",
		"1.0.0 replaces=1.1.0; 1.1.0 replaces=1.0.0; 2.0.0 replaces=1.1.0": "detected cycle",
		"1.0.0; 1.1.0 replaces=1.0.0; 1.2.0 replaces=1.1.0 skips=1.1.0":    "stranded bundles: red.v1.0.0",
		"1.0.0; 1.0.0":       "duplicate entry",
		"1.0.0 range=latest": "invalid skipRange",
		"1.0":                "not of the form 1.2.3",
	} {
		wantError(t, catalogtest.Package("red", "stable: "+channel).Validate(), want)
	}
}

// edited returns a valid catalog with one piece of its text replaced, or with more text.
func edited(t *testing.T, old, replacement string) *catalog.Catalog {
	t.Helper()
	text := catalogtest.Text(t, catalogtest.Package("red", "stable: 1.0.0; 1.1.0 replaces=1.0.0"), catalog.YAML)
	if old == "" {
		text += "---\n" + replacement
	} else if !strings.Contains(text, old) {
		t.Fatalf("no %q in:\n%s", old, text)
	} else {
		text = strings.Replace(text, old, replacement, 1)
	}
	c, err := catalog.Parse("catalog.yaml", []byte(text))
	must(t, err)
	return c
}

func TestInvalidBlobs(t *testing.T) {
	const image, properties = "image: registry.example/red-bundle:v1.0.0", "properties:\n"
	deprecation := func(entry string) string { return "{schema: olm.deprecations, package: red, entries: [" + entry + "]}" }
	for _, test := range [][3]string{
		{"defaultChannel: stable", "defaultChannel: fast", `catalog.yaml:1: package "red": defaultChannel is "fast"; set it to one of: stable`},
		{"defaultChannel: stable", "defaultChannel: stable\nicon: {base64data: '!'}", "icon.base64data"},
		{"", "{schema: olm.package, name: red}", "duplicate package, first seen at catalog.yaml:1"},
		{"", "{schema: olm.package, name: Blue}", "lower-case letters"},
		{"", "{schema: olm.channel, name: a, package: blue}", "unknown package"},
		{"", "{schema: olm.channel, name: a}", "package name must be set"},
		{"", "{schema: olm.channel, name: stable, package: red}", "duplicate channel"},
		{"", "{schema: olm.channel, name: a, package: red}", "at least one bundle"},
		{"", "{schema: olm.channel, name: a, package: red, entries: [{name: x}]}", `entry "x" has no olm.bundle blob`},
		{"", "{schema: olm.channel, name: a, package: red, entries: [{name: red.v1.0.0, skips: ['']}]}", "empty item in skips"},
		{"", "{schema: olm.bundle, name: red.v1.0.0, package: red}", "duplicate bundle"},
		{"", "{schema: olm.bundle, name: x, package: red}", "not found in any channel"},
		{"", "{schema: olm.bundle, name: x, package: red}", "exactly one olm.package"},
		{image, "image: ''", "image must be set"},
		{image, "image: registry.example/Red:v1", "invalid image pull spec"},
		{image, "image: registry.example/red:v1:v2", "invalid image pull spec"},
		{image, "image: registry.example/red@sha256:abc", "invalid image pull spec"},
		{"version: 1.0.0", "version: 1.1.0", "has the same version, 1.1.0, as red.v1.0.0"},
		{"version: 1.0.0", "version: 1.0.0\n    release: '2'", `its name must be "red-v1.0.0-2"`},
		{"packageName: red", "packageName: blue", `names package "blue"`},
		{properties, properties + "- {type: olm.gvk, value: {kind: 1}}\n", "value.kind must be a string"},
		{properties, properties + "- {type: olm.bundle.object, value: {data: '%'}}\n", "properties[0] (olm.bundle.object)"},
		{properties, properties + "- {type: mine}\n", "has no value"},
		{"displayName: RED", "keywords: red", "value.keywords must be a list"},
		{"", deprecation("{reference: {schema: olm.channel, name: fast}, message: m}"), "cannot deprecate"},
		{"", deprecation("{reference: {schema: olm.package, name: red}, message: m}"), "takes no name"},
		{"", deprecation("{reference: {schema: olm.package}}"), "needs a message"},
	} {
		wantError(t, edited(t, test[0], test[1]).Validate(), test[2])
	}
}

func TestWarnings(t *testing.T) {
	const repository = "registry.example/red-bundle"
	for want, c := range map[string]*catalog.Catalog{
		"":                                   edited(t, "", "{schema: mine, package: blue}"),
		"no upgrade leads from red.v1.0.0":   catalogtest.Package("red", "stable: 1.0.0; 1.1.0 skips=1.0.0; 1.2.0 skips=1.1.0"),
		"following the channel is a downgra": catalogtest.Package("red", "stable: 2.0.0; 1.0.0 replaces=2.0.0"),
		"names no registry":                  edited(t, repository, "red-bundle"),
		"loopback":                           edited(t, repository, "localhost:5000/red"),
		"placeholder":                        edited(t, repository, "example.com/red"),
		"cannot be installed":                edited(t, "properties:\n", "properties:\n- {type: olm.package.required, value: {packageName: a, versionRange: ^1}}\n"),
		"opm will not serve that":            edited(t, "properties:\n", "properties:\n- {type: olm.csv.metadata, value: {}}\n"),
		"opm will not serve a blob":          edited(t, "", "{schema: my/own}"),
	} {
		warnings, err := c.Check()
		must(t, err)
		if got := fmt.Sprint(warnings); !strings.Contains(got, want) || len(warnings) != min(len(want), 1) {
			t.Errorf("warnings are %s, want one with %q", got, want)
		}
	}
}
