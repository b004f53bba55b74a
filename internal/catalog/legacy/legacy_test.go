package legacy_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"operon.dev/operon/internal/catalog/catalogtest"
	"operon.dev/operon/internal/catalog/legacy"
	"operon.dev/operon/internal/catalog/sqlite"
	"operon.dev/operon/internal/testenv"
)

func TestCorpusPackageManifestsGiveTheGraphsOfTheIndex(t *testing.T) {
	index, err := sqlite.Read(t.Context(), testenv.Corpus(t, "reference", "sqlite", "index.db"))
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range index.Packages {
		c, _, err := legacy.ReadTree(testenv.Corpus(t, "operatorhub", want.Name))
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(catalogtest.Channels(want), catalogtest.Channels(c.Package(want.Name))); diff != "" || c.Validate() != nil {
			t.Errorf("%s: %s %v", want.Name, diff, c.Validate())
		}
	}
}

func TestCorpusTreeOfBundlesIsLinked(t *testing.T) {
	c, notices, err := legacy.ReadTree(testenv.Corpus(t, "operatorhub", "cloud-native-postgresql"))
	if err != nil || c.Validate() != nil || len(c.Packages[0].Bundles) < 2 {
		t.Fatal(notices, err, c.Validate())
	}
}

func configMap() map[string]string {
	return map[string]string{
		legacy.PackagesKey: `
- {packageName: red, channels: [{name: stable, currentCSV: red.v1.1.0}]}
- {packageName: blue, channels: [{name: alpha, currentCSV: blue.v1.0.0}]}`,
		legacy.CSVsKey: `
- {metadata: {name: red.v1.0.0}, spec: {version: 1.0.0}}
- {metadata: {name: blue.v1.0.0}, spec: {version: 1.0.0}}
- metadata: {name: red.v1.1.0}
  spec: {version: 1.1.0, replaces: red.v1.0.0, customresourcedefinitions: {owned: [{name: reds.example.com, version: v1, kind: Red}]}}`,
		legacy.CRDsKey: `[{metadata: {name: reds.example.com}, spec: {group: example.com, version: v1, names: {kind: Red}}}]`,
	}
}

func TestConfigMap(t *testing.T) {
	c, err := legacy.FromConfigMap(configMap())
	if err != nil || c.Validate() != nil {
		t.Fatal(err, c.Validate())
	}
	got := append(catalogtest.Channels(c.Package("red")), catalogtest.Channels(c.Package("blue"))...)
	if diff := cmp.Diff([]string{"stable: 1.0.0; 1.1.0 replaces=1.0.0", "alpha: 1.0.0"}, got); diff != "" {
		t.Error(diff)
	}
	if b, err := c.Package("red").DefaultHead().Unpack(); err != nil || len(b.Objects) != 1 {
		t.Errorf("the head does not hold its CRD: %v", err)
	}
}

func TestConfigMapMistakes(t *testing.T) {
	for key, want := range map[string]string{legacy.CRDsKey: "it owns reds.example.com", legacy.CSVsKey: `"red.v1.1.0"`} {
		data := configMap()
		data[key] = ""
		if _, err := legacy.FromConfigMap(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with no %s: %v", key, err)
		}
	}
}
