package gomod_test

import (
	"path/filepath"
	"strings"
	"testing"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/gomod"
)

func TestFind(t *testing.T) {
	dir := t.TempDir()
	if _, err := gomod.Find(dir); err == nil || !strings.Contains(err.Error(), "go mod init") {
		t.Errorf("without a module: %v", err)
	}
	if _, err := atomicfs.WriteFiles(dir, map[string][]byte{
		"go.work":       []byte("use ./app\nuse ./api\nreplace x.example/lib => ./fork\n"),
		"app/go.mod":    []byte("module x.example/app\nreplace x.example/lib => ../lib\nreplace x.example/gone => ../gone\nreplace x.example/far => y.example/far v1.0.0\n"),
		"app/cmd/a.go":  nil,
		"api/go.mod":    []byte("module x.example/api\r\nreplace x.example/util => ../util\r\n"),
		"lib/go.mod":    []byte("module x.example/lib\nreplace x.example/unused => ../unused\n"),
		"fork/go.mod":   []byte("module y.example/fork\n"),
		"util/go.mod":   []byte("module x.example/util\n"),
		"unused/go.mod": []byte("module x.example/unused\n"),
	}); err != nil {
		t.Fatal(err)
	}
	for workspace, want := range map[string]string{"": "app:app api:api lib:fork util:util", "off": "app:app lib:lib"} {
		t.Setenv("GOWORK", workspace)
		local, err := gomod.Find(filepath.Join(dir, "app", "cmd"))
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, module := range local.Modules {
			got = append(got, strings.TrimPrefix(module.Path, "x.example/")+":"+filepath.Base(module.Dir))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("GOWORK=%s: got %s, want %s", workspace, got, want)
		}
	}
}
