// Package harness drives Operon's built programs as a user would, for end-to-end tests and benchmarks.
//
// Cluster commands reach the embedded cluster, or a real one when OPERON_TEST_KUBECONFIG names its kubeconfig and
// OPERON_TEST_REGISTRY a plain-HTTP registry that both it and this machine reach.
package harness

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/testenv"
)

// User is someone at a shell who has Go and Operon, and a home directory with nothing in it.
type User struct {
	T testing.TB
	// Dir is the working directory.
	Dir string
	// Env is the whole environment of their commands.
	Env []string
	// Home is their OPERON_HOME.
	Home home.Home
	// Kubeconfig is the file that their KUBECONFIG names. It starts out absent, or as the real cluster's.
	Kubeconfig string
}

// NewUser returns a user with state of their own, in an empty directory. Their embedded cluster stops with the test.
func NewUser(t testing.TB) *User {
	t.Helper()
	user, remove := newUser(t)
	t.Cleanup(remove)
	return user.in(t)
}

func newUser(t testing.TB) (user *User, remove func()) {
	t.Helper()
	for _, program := range []string{"operon", "operon-runtime", "operon-cluster"} {
		testenv.Program(t, program)
	}
	root, err := os.MkdirTemp("", "operon-user-")
	if err != nil {
		t.Fatal(err)
	}
	user = &User{T: t, Dir: root, Home: home.At(filepath.Join(root, "operon")), Kubeconfig: filepath.Join(root, "kubeconfig")}
	user.Env = append(slices.Clone(testenv.GoEnv()),
		"HOME="+root,
		"PATH="+filepath.Join(testenv.Root(), "bin")+string(os.PathListSeparator)+os.Getenv("PATH"),
		"KUBECONFIG="+user.Kubeconfig,
		home.Variable+"="+user.Home.Data,
	)
	if Real() {
		user.Write(user.Kubeconfig, user.Read(os.Getenv(kubeconfigVariable)))
	}
	return user, func() {
		_ = user.command("operon", "cluster", "down").Run()
		_ = os.RemoveAll(root)
	}
}

// in returns the same user in a new empty directory, reporting to t.
func (u *User) in(t testing.TB) *User {
	moved := u.For(t)
	moved.Dir = t.TempDir()
	return moved
}

// For returns the same user in the same directory, reporting to a subtest.
func (u *User) For(t testing.TB) *User {
	copied := *u
	copied.T, copied.Env = t, slices.Clone(u.Env)
	return &copied
}

// Path resolves a name against the working directory.
func (u *User) Path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(u.Dir, name)
}

// Read returns a file's content.
func (u *User) Read(name string) string {
	u.T.Helper()
	data, err := os.ReadFile(u.Path(name))
	u.Must(err)
	return string(data)
}

// Write saves a file.
func (u *User) Write(name, content string) {
	u.T.Helper()
	u.Must(os.MkdirAll(filepath.Dir(u.Path(name)), 0o755))
	u.Must(os.WriteFile(u.Path(name), []byte(content), 0o644))
}

// Edit replaces the first occurrence of a text that the file must hold.
func (u *User) Edit(name, old, replacement string) {
	u.T.Helper()
	content := u.Read(name)
	if !strings.Contains(content, old) {
		u.T.Fatalf("%s does not hold %q:\n%s", name, old, content)
	}
	u.Write(name, strings.Replace(content, old, replacement, 1))
}

// CopyExample copies a project of examples/ into the working directory.
func (u *User) CopyExample(name string) {
	u.T.Helper()
	u.Must(os.CopyFS(u.Dir, os.DirFS(filepath.Join(testenv.Root(), "examples", name))))
}

// Must ends the test on an error.
func (u *User) Must(err error) {
	u.T.Helper()
	if err != nil {
		u.T.Fatal(err)
	}
}
