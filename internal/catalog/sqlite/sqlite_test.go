package sqlite_test

import (
	"bytes"
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/catalogtest"
	"operon.dev/operon/internal/catalog/sqlite"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCorpusIndexRendersAsOpmDid(t *testing.T) {
	c, err := sqlite.Read(t.Context(), testenv.Corpus(t, "reference", "sqlite", "index.db"))
	must(t, err)
	must(t, c.Validate())
	want, err := os.ReadFile(testenv.Corpus(t, "reference", "sqlite", "index.rendered.json"))
	must(t, err)
	if got := catalogtest.Text(t, c, catalog.JSON); got != string(want) {
		t.Errorf("%.3000s", cmp.Diff(strings.Split(string(want), "\n"), strings.Split(got, "\n")))
	}
}

func database(t *testing.T, statements string) string {
	name := filepath.Join(t.TempDir(), "index 100%.db")
	db, err := sql.Open("sqlite", name)
	must(t, err)
	defer db.Close()
	_, err = db.Exec(statements)
	must(t, err)
	return name
}

const graph = `
CREATE TABLE package (name, default_channel);
INSERT INTO package VALUES ('red', 'stable');
CREATE TABLE channel_entry (entry_id, channel_name, package_name, operatorbundle_name, replaces, depth);
INSERT INTO channel_entry VALUES
	(1, 'stable', 'red', 'red.v1.1.0', 2, 0), (2, 'stable', 'red', 'red.v1.0.0', 5, 1),
	(3, 'stable', 'red', 'red.v1.0.1', NULL, 2), (4, 'stable', 'red', 'red.v1.1.0', 3, 2), (5, 'stable', 'red', 'red.v0.9.0', NULL, 2);
`

func TestLatestSchemaInAnImage(t *testing.T) {
	data, err := os.ReadFile(database(t, graph+`
CREATE TABLE operatorbundle (name, csv, bundle, bundlepath, version, skiprange, replaces);
INSERT INTO operatorbundle VALUES ('red.v1.1.0', NULL, NULL, 'registry.example/red:v1.1.0', '1.1.0', '<1.1.0', 'disregarded'),
	('red.v1.0.0', NULL, NULL, 'registry.example/red:v1.0.0', '1.0.0', '', ''), ('red.v0.9.0', NULL, NULL, 'registry.example/red:v0.9.0', '0.9.0', '', '');
CREATE TABLE properties (type, value, operatorbundle_name);
INSERT INTO properties VALUES ('olm.deprecated', '{}', 'red.v0.9.0');
CREATE TABLE dependencies (type, value, operatorbundle_name);
INSERT INTO dependencies VALUES ('olm.package', '{"packageName":"blue","version":">1.0.0"}', 'red.v1.1.0'), ('olm.label', '{"label":"a"}', 'red.v1.1.0');`))
	must(t, err)
	img, err := image.FromFiles(map[string][]byte{"database/index.db": data}, nil)
	must(t, err)
	c, err := sqlite.FromImage(t.Context(), img, "/database/index.db")
	must(t, err)
	must(t, c.Validate())
	p := c.Package("red")
	if diff := cmp.Diff([]string{"stable: 1.0.0 replaces=0.9.0; 1.1.0 replaces=1.0.0 skips=1.0.1 range=<1.1.0"}, catalogtest.Channels(p)); diff != "" {
		t.Error(diff)
	}
	if facts, _ := p.DefaultHead().Facts(); len(facts.RequiredPackages) != 1 || len(facts.RequiredLabels) != 1 {
		t.Errorf("requirements are lost: %+v", facts)
	}
}

func TestFirstSchemaIsReadAndLeftAlone(t *testing.T) {
	const csv = `'{"kind":"ClusterServiceVersion","spec":{"version":"1.1.0"}}'`
	name := database(t, graph+`
CREATE TABLE operatorbundle (name, csv, bundle);
INSERT INTO operatorbundle VALUES ('red.v1.1.0', `+csv+`, `+csv+`);
CREATE TABLE api_provider (group_name, version, kind, channel_entry_id);
INSERT INTO api_provider VALUES ('example.com', 'v1', 'Red', 1);`)
	before, _ := os.ReadFile(name)
	c, err := sqlite.Read(t.Context(), name)
	must(t, err)
	must(t, c.Validate())
	if facts, _ := c.Package("red").DefaultHead().Facts(); facts.String() != "1.1.0" || len(facts.Provides) != 1 {
		t.Errorf("facts are %+v", facts)
	}
	if after, _ := os.ReadFile(name); !bytes.Equal(before, after) {
		t.Error("reading changed the file")
	}
}

func TestAnotherDatabaseIsRefused(t *testing.T) {
	if _, err := sqlite.Read(t.Context(), database(t, "CREATE TABLE notes (text)")); err == nil || !strings.Contains(err.Error(), "not an operator index") {
		t.Errorf("error is %v", err)
	}
}
