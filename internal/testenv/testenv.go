// Package testenv gives tests what lies outside their package: Operon's programs, outside tools and the corpus.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gofrs/flock"
)

// Patience bounds every wait in tests. It is long because it must hold on a loaded machine.
const Patience = 2 * time.Minute

// startDir is taken before any test changes directory.
var startDir, _ = os.Getwd()

// Root returns the repository's directory.
var Root = sync.OnceValue(func() string {
	cmd := exec.Command("go", "list", "-m", "-f", "{{.Dir}}")
	cmd.Dir = startDir
	out, err := cmd.Output()
	if err != nil {
		panic(fmt.Sprintf("tests must run inside the repository: %v", err))
	}
	return strings.TrimSpace(string(out))
})

var builds sync.Map

// Build brings a program under cmd/ up to date in the repository's bin/, once per test process, and returns its path.
func Build(program string) (string, error) {
	build, _ := builds.LoadOrStore(program, sync.OnceValues(func() (string, error) {
		bin := filepath.Join(Root(), "bin")
		if err := os.MkdirAll(bin, 0o755); err != nil {
			return "", err
		}
		// Test packages run side by side, and would otherwise each link the same program.
		lock := flock.New(filepath.Join(bin, "."+program+".lock"))
		if err := lock.Lock(); err != nil {
			return "", err
		}
		defer lock.Close()
		path := filepath.Join(bin, program)
		cmd := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w", "-o", path, "./cmd/"+program)
		cmd.Dir, cmd.Env = Root(), append(os.Environ(), "CGO_ENABLED=0")
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("build %s: %w\n%s", program, err, out)
		}
		return path, nil
	}))
	return build.(func() (string, error))()
}

// Program is Build for a test.
func Program(t testing.TB, program string) string {
	t.Helper()
	path, err := Build(program)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Tool returns the path of an outside program, and skips the test if it is not on PATH.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		t.Skipf("needs %s on PATH", name)
	}
	return path
}

// Corpus returns a path in the unpacked corpus of real bundles and catalogs, and skips the test if there is none.
func Corpus(t testing.TB, elements ...string) string {
	t.Helper()
	dir := os.Getenv("OPERON_TEST_CORPUS")
	if dir == "" {
		t.Skip("needs the corpus: set OPERON_TEST_CORPUS")
	}
	return filepath.Join(append([]string{dir}, elements...)...)
}

// Eventually repeats check until it returns nil, and fails the test with its last error once Patience runs out.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; ; pause = min(pause*2, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still so after %v: %v", Patience, err)
		}
		time.Sleep(pause)
	}
}

// GoEnv returns the variables that let the go command work offline, with this machine's caches, under another HOME.
var GoEnv = sync.OnceValue(func() []string {
	names := []string{"GOCACHE", "GOMODCACHE", "GOFLAGS", "CGO_ENABLED", "GOTOOLCHAIN"}
	out, err := exec.Command("go", append([]string{"env"}, names...)...).Output()
	if err != nil {
		panic(fmt.Sprintf("go env: %v", err))
	}
	env := []string{"GOPROXY=off"}
	for i, value := range strings.Split(string(out), "\n")[:len(names)] {
		env = append(env, names[i]+"="+value)
	}
	return env
})
