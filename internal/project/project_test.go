package project_test

import (
	"errors"
	"strings"
	"testing"

	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/projecttest"
)

func TestLoad(t *testing.T) {
	files := projecttest.At(t, t.TempDir())
	if _, err := project.Load(files.Dir); !errors.Is(err, project.ErrNotFound) {
		t.Errorf("in an empty directory: %v", err)
	}

	files.Write("PROJECT", "\ufeff# c\r\n---\r\n---\r\nlayout: helm.sdk.operatorframework.io/v1\r\nprojectName: a\r\nversion: 3\r\nresources:\r\n- {group: core, version: v1, kind: Endpoints, future: 1}\r\n")
	files.Write("deep/main.go", "")
	p, err := project.Load(files.Path("deep"))
	if err != nil {
		t.Fatal(err)
	}
	if r := p.Resources[0]; p.Dir != files.Dir || p.Language() != "helm" || p.Native() || r.APIGroup() != "" || r.ResourceName() != "endpoints" {
		t.Errorf("loaded %+v", p)
	}
	if data, err := p.Marshal(); err != nil || !strings.Contains(string(data), "future: 1") {
		t.Errorf("a key of another tool is lost: %v\n%s", err, data)
	}

	if chart := (project.Project{Layout: project.Layout{project.LayoutGo, "helm.kubebuilder.io/v2-alpha"}}); chart.Language() != "go" {
		t.Error("a Go operator with a chart is taken for a Helm operator")
	}

	for content, want := range map[string]string{"version: 4\n": `version is "4"`, "version: 3\nresources: 1\n": "line 2"} {
		files.Write("PROJECT", content)
		if _, err := project.Load(files.Dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
}

func TestMainPackage(t *testing.T) {
	for layout, want := range map[string]string{"go/v3": ".", "go/v4": "./cmd"} {
		if got := projecttest.Existing(t, layout).MainPackage(); got != want {
			t.Errorf("%s: got %s, want %s", layout, got, want)
		}
	}
}
