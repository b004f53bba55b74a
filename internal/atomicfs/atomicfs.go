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

// ReplaceDir lets fill populate an empty directory, which then takes the place of dir and all that it held.
func ReplaceDir(dir string, fill func(staging string) error) error {
	dir = followLinks(filepath.Clean(dir))
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(filepath.Dir(dir), tempPattern(dir))
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	next, previous := filepath.Join(scratch, "next"), filepath.Join(scratch, "previous")
	if err := os.Mkdir(next, 0o755); err != nil {
		return err
	}
	if err := fill(next); err != nil {
		return err
	}
	if err := os.Rename(dir, previous); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Rename(next, dir); err != nil {
		return errors.Join(err, os.Rename(previous, dir))
	}
	return nil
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
		if err != nil || !entry.Type().IsRegular() || !IsStaged(entry.Name()) {
			return err
		}
		return os.Remove(path)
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
