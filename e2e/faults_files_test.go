package e2e_test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/bundle/bundletest"
)

// filesOf returns the content of a user's directory, less what a killed write leaves.
func filesOf(u *harness.User) map[string]string {
	files := map[string]string{}
	u.Must(fs.WalkDir(os.DirFS(u.Dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !atomicfs.IsStaged(name) {
			files[name] = u.Read(name)
		}
		return err
	}))
	return files
}

// copyOf returns the same user in a copy of their directory.
func copyOf(u *harness.User) *harness.User {
	moved := u.For(u.T)
	moved.Dir = filepath.Join(u.T.TempDir(), filepath.Base(u.Dir))
	u.Must(os.CopyFS(moved.Dir, os.DirFS(u.Dir)))
	return moved
}

// eachWriter runs a test for commands that write files, as a user who is ready to give that command.
func eachWriter(t *testing.T, test func(t *testing.T, u *harness.User, args []string)) {
	site := func(u *harness.User) { u.CopyExample("site") }
	withCatalog := func(u *harness.User) {
		for i, version := range []string{"1.0.0", "1.1.0"} {
			padding := bundletest.Annotation("description", strings.Repeat("padding ", 200_000))
			bundletest.Write(u.T, bundletest.New(u.T, "red", version, padding), u.Path(fmt.Sprint("bundle", i)))
		}
		u.Operon("catalog", "add", "catalog", "bundle0")
	}
	for command, prepare := range map[string]func(*harness.User){
		"catalog add catalog bundle1":                                 withCatalog,
		"catalog filter catalog red --output-dir filtered":            withCatalog,
		"generate bundle --version 1.0.0 --image example.com/site:v1": site,
		"generate chart --version 1.0.0 --image example.com/site:v1":  site,
		"generate installer --image example.com/site:v1":              site,
		"olm chart --version 1.0.0 --image example.com/manager:v1":    func(*harness.User) {},
	} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			u := harness.NewUser(t)
			prepare(u)
			test(t, u, strings.Fields(command))
		})
	}
}

func TestAKilledCommandLeavesWholeFilesAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	eachWriter(t, func(t *testing.T, u *harness.User, args []string) {
		before, undisturbed, started := filesOf(u), copyOf(u), time.Now()
		undisturbed.Operon(args...)
		took, after := time.Since(started), filesOf(undisturbed)
		random := rand.New(rand.NewPCG(8, 1))
		for range 4 {
			u := copyOf(u)
			process := u.Start("operon", args...)
			// Writing comes last.
			time.Sleep(took/2 + time.Duration(random.Int64N(int64(took/2))))
			process.Kill()
			now := filesOf(u)
			for name, content := range now {
				if content != before[name] && content != after[name] {
					t.Errorf("%s is neither as before nor as after", name)
				}
			}
			if !cmp.Equal(now, after) {
				u.Operon(args...)
			}
			if diff := cmp.Diff(after, filesOf(u)); diff != "" {
				t.Errorf("the second run gives another result: %.2000s", diff)
			}
		}
	})
}

func TestAWriteThatTheDiskRefusesChangesNothing(t *testing.T) {
	t.Parallel()
	eachWriter(t, func(t *testing.T, u *harness.User, args []string) {
		before := filesOf(u)
		u.Start("sh", append([]string{"-c", `ulimit -f 1 && exec operon "$@"`, "-"}, args...)...).Fails("file too large")
		if diff := cmp.Diff(before, filesOf(u)); diff != "" {
			t.Errorf("files changed: %.2000s", diff)
		}
		u.Operon(args...)
	})
}

func TestAWriteThatTheDiskRefusesLeavesTheKubeconfigWhole(t *testing.T) {
	t.Parallel()
	u := harness.SharedUser(t)
	theirs := "{kind: Config, apiVersion: v1, users: [{name: me, user: {token: mine}}]}"
	u.Write("kubeconfig", theirs)
	u.Env = append(u.Env, "KUBECONFIG="+u.Path("kubeconfig"))
	u.Start("sh", "-c", "ulimit -f 1 && exec operon cluster up").Fails("update your kubeconfig", "file too large")
	if diff := cmp.Diff(map[string]string{"kubeconfig": theirs}, filesOf(u)); diff != "" {
		t.Error(diff)
	}
}

func TestAClusterThatCannotWriteSaysSo(t *testing.T) {
	t.Parallel()
	harness.NewUser(t).Start("sh", "-c", "ulimit -f 0 && exec operon cluster up").Fails("cluster.log: file too large")
}

func TestWhatAKilledEditLeavesIsNoPartOfACatalog(t *testing.T) {
	t.Parallel()
	u := harness.NewUser(t)
	u.Operon("catalog", "add", "catalog", bundletest.Dir(t, bundletest.New(t, "red", "1.0.0")))
	const leftover = "catalog/red/.catalog.json.operon-tmp-1"
	u.Write(leftover, `{"schema": "olm.pack`)
	u.Operon("catalog", "validate", "catalog")
	u.Operon("catalog", "add", "catalog", bundletest.Dir(t, bundletest.New(t, "red", "1.1.0")))
	if _, err := os.Stat(u.Path(leftover)); err == nil {
		t.Error("the next edit left it there")
	}
}
