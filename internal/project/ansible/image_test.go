package ansible

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/project/plugin"
	"operon.dev/operon/internal/testenv"
)

func TestARequirementsPasswordIsNotShown(t *testing.T) {
	testenv.Tool(t, "ansible-galaxy")
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	place := strings.Replace(server.URL, "://", "://me:sesame@", 1) + "/a.tar.gz"
	_, err := install(t.Context(), newProject(t, map[string]string{"a": ""}), home.At(t.TempDir()), requirements{Collections: []any{map[string]any{"name": place, "type": "url", "token": "sesame"}}})
	if err == nil || strings.Contains(err.Error(), "sesame") || !strings.Contains(err.Error(), server.URL+"/a.tar.gz") {
		t.Errorf("got %v", err)
	}
	if !unneeded.MatchString("collections/ansible_collections/acme.a-1.0.0.info") {
		t.Error("the record of where a collection came from would go into the image")
	}
}

func TestImageHoldsTheRequiredCollections(t *testing.T) {
	testenv.Tool(t, "ansible-playbook")
	p := newProject(t, map[string]string{
		"watches.yaml": "- {version: v1, kind: App, playbook: /opt/ansible/site.yml}",
		"requirements.yml": `collections:
- {name: operator_sdk.util, version: 0.5.0}
- {name: acme.installed, version: ">=1.0.0,<2.0.0"}
- {source: ./source, type: dir}`,
		"ansible.cfg":                   "[defaults]\ncollections_path = ./machine",
		"source/galaxy.yml":             "{namespace: acme, name: built, version: 1.0.0, readme: README.md, authors: [a]}",
		"source/roles/a/tasks/main.yml": "[]",
		"machine/ansible_collections/acme/installed/MANIFEST.json": `{"collection_info": {"version": "1.2.0", "dependencies": {"acme.needed": "*"}}}`,
		"machine/ansible_collections/acme/needed/MANIFEST.json":    `{"collection_info": {"version": "3.0.0"}}`,
		"machine/ansible_collections/acme/needed/tests/large":      "",
		"machine/ansible_collections/acme/other/MANIFEST.json":     `{"collection_info": {"version": "1.0.0"}}`,
	})
	contents, err := Plugin{}.Image(t.Context(), p, plugin.ImageOptions{Home: home.At(t.TempDir())})
	if err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string]bool{
		"installed/MANIFEST.json": true, "needed/MANIFEST.json": true, "built/roles/a/tasks/main.yml": true, "needed/tests/large": false, "other/MANIFEST.json": false,
	} {
		at := "/opt/ansible/.ansible/collections/ansible_collections/acme/" + file
		if slices.ContainsFunc(contents.Files, func(f image.File) bool { return f.Path == at }) != want {
			t.Errorf("%s should be there: %t", at, want)
		}
	}
	if !slices.Contains(contents.Sources, "site.yml") {
		t.Errorf("the playbook is not among %v", contents.Sources)
	}
	if _, err := contents.Base(""); err == nil || !strings.Contains(err.Error(), "--base") {
		t.Errorf("an image without Ansible: %v", err)
	}
	galaxy := "ansible-galaxy collection install -r ${HOME}/requirements.yml  && chmod -R ug+rwx ${HOME}/.ansible"
	if !contents.Replaces(galaxy) || contents.Replaces(galaxy+" && pip install jmespath") {
		t.Error("only the line that installs requirements.yml may be left out")
	}
}
