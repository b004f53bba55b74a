package atomicfs_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"operon.dev/operon/internal/atomicfs"
)

func expectTree(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		got[name] = string(data)
		return err
	})
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Fatalf("error %v, tree (-want +got):\n%s", err, diff)
	}
}

func seed(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	if _, err := atomicfs.WriteFiles(dir, map[string][]byte{"sub/a": []byte("old")}); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestFailureChangesNothing(t *testing.T) {
	full := errors.New("disk full")
	for name, write := range map[string]func(dir string) error{
		"file": func(dir string) error {
			return atomicfs.Write(filepath.Join(dir, "sub/a"), 0o644, func(w io.Writer) error {
				_, _ = w.Write([]byte("half"))
				return full
			})
		},
		"files, one of them outside": func(dir string) error {
			_, err := atomicfs.WriteFiles(dir, map[string][]byte{"sub/a": []byte("new"), "z/../../b": nil})
			return err
		},
		"directory that is not empty": func(dir string) error {
			return atomicfs.CreateDir(filepath.Join(dir, "sub"), func(string) error { return nil })
		},
		"directory": func(dir string) error {
			return atomicfs.CreateDir(filepath.Join(dir, "new"), func(staging string) error {
				return errors.Join(os.WriteFile(filepath.Join(staging, "b"), nil, 0o644), full)
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := seed(t)
			if write(dir) == nil {
				t.Fatal("no error")
			}
			expectTree(t, dir, map[string]string{"sub/a": "old"})
		})
	}
}

func TestWriteFilesReportsOnlyChanges(t *testing.T) {
	dir := seed(t)
	changed, err := atomicfs.WriteFiles(dir, map[string][]byte{"sub/a": []byte("old"), "b": []byte("new")})
	if err != nil || !cmp.Equal(changed, []string{"b"}) {
		t.Fatalf("changed %v, error %v", changed, err)
	}
	expectTree(t, dir, map[string]string{"sub/a": "old", "b": "new"})
}

func TestWriteFollowsLinks(t *testing.T) {
	dir := seed(t)
	link := filepath.Join(dir, "link")
	if err := errors.Join(os.Symlink("sub/a", link), atomicfs.WriteFile(link, []byte("new"), 0o644)); err != nil {
		t.Fatal(err)
	}
	expectTree(t, dir, map[string]string{"sub/a": "new", "link": "new"})
}

func TestCreateDirFillsANewOrAnEmptyDirectory(t *testing.T) {
	for _, name := range []string{"new/deep", "."} {
		t.Chdir(t.TempDir())
		err := atomicfs.CreateDir(name, func(staging string) error {
			return os.WriteFile(filepath.Join(staging, "b"), []byte("new"), 0o644)
		})
		if err != nil {
			t.Fatal(err)
		}
		expectTree(t, name, map[string]string{"b": "new"})
	}
}
