package template_test

import (
	"context"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/catalogtest"
	"operon.dev/operon/internal/catalog/template"
)

// records takes each image's tag for its version.
func records(_ context.Context, images ...string) (bundles []*catalog.Bundle, _ error) {
	for _, image := range images {
		bundles = append(bundles, catalogtest.Addition("red", image[strings.LastIndex(image, "v")+1:]).Bundle)
	}
	return bundles, nil
}

func render(t *testing.T, text string) *catalog.Catalog {
	t.Helper()
	c, err := template.Render(t.Context(), "", "template.yaml", []byte(text), records)
	if err != nil || c.Validate() != nil {
		t.Fatal(err, c.Validate())
	}
	return c
}

func TestSemver(t *testing.T) {
	c := render(t, `
Schema: olm.semver
GenerateMajorChannels: true
GenerateMinorChannels: true
DefaultChannelTypePreference: major
Candidate: {Bundles: [{Image: v2.0.0}, {Image: v1.1.1}]}
stable: {bundles: [{image: v1.1.1}, {image: v1.0.0}, {image: v1.1.0}, {image: v1.0.1}]}`)
	want := []string{
		"candidate-v1: 1.1.1", "candidate-v1.1: 1.1.1", "candidate-v2: 2.0.0", "candidate-v2.0: 2.0.0",
		"stable-v1: 1.0.0; 1.0.1 skips=1.0.0; 1.1.0; 1.1.1 replaces=1.0.1 skips=1.0.0,1.1.0",
		"stable-v1.0: 1.0.0; 1.0.1 skips=1.0.0",
		"stable-v1.1: 1.1.0; 1.1.1 replaces=1.0.1 skips=1.0.0,1.1.0",
	}
	if diff := cmp.Diff(want, catalogtest.Channels(c.Packages[0])); diff != "" || c.Packages[0].DefaultChannel != "stable-v1" {
		t.Errorf("default %s; %s", c.Packages[0].DefaultChannel, diff)
	}
}

func TestSemverRendersTheSameEveryTime(t *testing.T) {
	outputs := map[string]string{}
	for range 20 {
		c := render(t, "{schema: olm.semver, generateMajorChannels: true, generateMinorChannels: true, stable: {bundles: [{image: v3.0.0}, {image: v3.0.1}]}}")
		outputs[catalogtest.Text(t, c, catalog.JSON)] = c.Packages[0].DefaultChannel
	}
	for _, defaultChannel := range outputs {
		if len(outputs) != 1 || defaultChannel != "stable-v3.0" {
			t.Errorf("%d outputs, one with the default %s", len(outputs), defaultChannel)
		}
	}
}

func convert(t *testing.T, c *catalog.Catalog, kind template.Kind) string {
	text, err := template.Convert(c, kind)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestConvertThenRenderGivesTheCatalog(t *testing.T) {
	c := catalogtest.Package("red", "stable: 1.0.0; 1.1.0 replaces=1.0.0")
	for _, kind := range []template.Kind{template.Basic, template.Substitutes} {
		if diff := cmp.Diff(catalogtest.Text(t, c, catalog.YAML), catalogtest.Text(t, render(t, convert(t, c, kind)), catalog.YAML)); diff != "" {
			t.Errorf("%s: %s", kind, diff)
		}
	}
}

func substituted(t *testing.T, substitutions string) string {
	c := catalogtest.Package("red", "stable: 1.0.0; 1.1.0 replaces=1.0.0; 1.2.0 replaces=1.1.0", "fast: 1.1.0; 1.2.0 skips=1.1.0")
	return strings.Replace(convert(t, c, template.Substitutes), `"substitutions":[]`, `"substitutions":`+substitutions, 1)
}

func TestSubstitutes(t *testing.T) {
	c := render(t, substituted(t, `[{"name": "v1.1.1", "base": "red.v1.1.0"}]`))
	want := []string{
		"fast: 1.1.0; 1.1.1 skips=1.1.0; 1.2.0 skips=1.1.1",
		"stable: 1.0.0; 1.1.0; 1.1.1 replaces=1.0.0 skips=1.1.0; 1.2.0 replaces=1.1.1 skips=1.1.0",
	}
	if diff := cmp.Diff(want, catalogtest.Channels(c.Packages[0])); diff != "" {
		t.Error(diff)
	}
}

func TestMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"":                                 `the schema is ""`,
		"{schema: olm.semver, stabel: {}}": `unknown field "stabel"`,
		"{schema: olm.semver}":             "names no bundle",
		"{schema: olm.semver, defaultChannelTypePreference: major}":                           "name one of those",
		"{schema: olm.semver, stable: {bundles: [{image: v1.0.0}, {image: v1.0.0+b}]}}":       "the same version",
		"{schema: olm.template.basic, entries: [{schema: olm.bundle, package: a, image: b}]}": "entries[0]: in a basic template",
		substituted(t, `[{"name": "v1.0.5", "base": "red.v1.1.0"}]`):                          "must have a higher version",
		substituted(t, `[{"name": "v1.0.5", "base": "blue"}]`):                                `no bundle "blue"`,
	} {
		if _, err := template.Render(t.Context(), "", "t.yaml", []byte(text), records); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error is %v, want one with %q", err, want)
		}
	}
}
