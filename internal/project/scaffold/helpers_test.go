package scaffold_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/scaffold"
)

var sharedHome home.Home

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "operon-test-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	sharedHome = home.At(dir)
	m.Run()
}

func newProject(t *testing.T) *project.Project {
	t.Helper()
	p, _, err := scaffold.Init(t.TempDir(), scaffold.InitOptions{Domain: "example.com", Repo: "example.com/doo"})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func kind(group, version, kind string) scaffold.KindOptions {
	return scaffold.KindOptions{Group: group, Version: version, Kind: kind}
}

func createAPI(t *testing.T, p *project.Project, group, version, name string) scaffold.Result {
	t.Helper()
	result, err := scaffold.CreateAPI(t.Context(), p, scaffold.APIOptions{KindOptions: kind(group, version, name), Controller: true, Namespaced: true})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func read(t *testing.T, dir, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func write(t *testing.T, dir, name, content string) {
	t.Helper()
	if err := atomicfs.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

// runGo runs the go command without the network.
func runGo(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOPROXY=off")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("go %v: %v\n%s", args, err, out)
	}
	return string(out)
}
