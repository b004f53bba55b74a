// Package atomicfs writes files and directories so that a failure or an interrupt leaves nothing half-written.
package atomicfs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Write replaces path with what fill writes, making its directory if needed.
// A file that exists keeps its mode, and a symbolic link keeps pointing at it.
func Write(path string, perm fs.FileMode, fill func(io.Writer) error) error {
	file, err := stage(path, perm, fill)
	if err != nil {
		return err
	}
	defer file.discard()
	return file.commit()
}

// WriteFile is Write for data in memory. It leaves a file that already holds data untouched.
func WriteFile(path string, data []byte, perm fs.FileMode) error {
	if holds(path, data) {
		return nil
	}
	return Write(path, perm, from(data))
}

// WriteFiles writes files, keyed by slash-separated paths below root, and returns the paths that changed, sorted.
// No file is replaced until all are staged, so a full disk changes none.
func WriteFiles(root string, files map[string][]byte) (changed []string, err error) {
	var staged []stagedFile
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if !filepath.IsLocal(filepath.FromSlash(name)) {
			return nil, fmt.Errorf("cannot write %q: it lies outside %s", name, root)
		}
		path := filepath.Join(root, name)
		if holds(path, files[name]) {
			continue
		}
		file, err := stage(path, 0o644, from(files[name]))
		if err != nil {
			return nil, err
		}
		defer file.discard()
		staged, changed = append(staged, file), append(changed, name)
	}
	for _, file := range staged {
		if err := file.commit(); err != nil {
			return nil, err
		}
	}
	return changed, nil
}

// CreateDir lets fill populate a staging directory, whose content then appears as dir. That must be absent or empty.
func CreateDir(dir string, fill func(staging string) error) error {
	dir = filepath.Clean(dir)
	entries, err := os.ReadDir(dir)
	exists := err == nil
	if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return !IsStaged(entry.Name()) }) {
		return fmt.Errorf("%s is not empty; name a new directory", dir)
	} else if !exists && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// A directory that exists is kept, as it may be a mount point or a shell's working directory.
	parent := dir
	if !exists {
		parent = filepath.Dir(dir)
	}
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return err
	}
	staging, err := os.MkdirTemp(parent, tempPattern(dir))
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	if err := errors.Join(fill(staging), os.Chmod(staging, 0o755)); err != nil {
		return err
	}
	if !exists {
		return os.Rename(staging, dir)
	}
	entries, err = os.ReadDir(staging)
	for _, entry := range entries {
		err = errors.Join(err, os.Rename(filepath.Join(staging, entry.Name()), filepath.Join(dir, entry.Name())))
	}
	return err
}

type stagedFile struct{ temp, path string }

func (f stagedFile) commit() error { return os.Rename(f.temp, f.path) }

func (f stagedFile) discard() { _ = os.Remove(f.temp) }

func stage(path string, perm fs.FileMode, fill func(io.Writer) error) (stagedFile, error) {
	path = followLinks(path)
	if info, err := os.Stat(path); err == nil {
		perm = info.Mode().Perm()
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return stagedFile{}, err
	}
	temp, err := os.CreateTemp(filepath.Dir(path), tempPattern(path))
	if err != nil {
		return stagedFile{}, err
	}
	file := stagedFile{temp: temp.Name(), path: path}
	if err := errors.Join(fill(temp), temp.Chmod(perm), temp.Close()); err != nil {
		file.discard()
		if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == file.temp {
			err = failed.Err
		}
		return stagedFile{}, fmt.Errorf("write %s: %w", path, err)
	}
	return file, nil
}

const tempMark = ".operon-tmp-"

func tempPattern(path string) string { return "." + filepath.Base(path) + tempMark + "*" }

// IsStaged tells whether a file's name is that of a write under way, or of one whose process was killed.
func IsStaged(name string) bool { return strings.Contains(name, tempMark) }

// Sweep removes what killed writers left below root. Nobody else may be writing there.
func Sweep(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !IsStaged(entry.Name()) {
			return err
		}
		if err := os.RemoveAll(path); err != nil || !entry.IsDir() {
			return err
		}
		return fs.SkipDir
	})
}

func followLinks(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

func holds(path string, data []byte) bool {
	current, err := os.ReadFile(path)
	return err == nil && bytes.Equal(current, data)
}

func from(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}
