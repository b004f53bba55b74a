// Package gomod finds the Go modules whose source is on disk for the user to edit, without running the go command.
package gomod

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/mod/modfile"
)

// ErrNoModuleLine means that a go.mod does not name its module.
var ErrNoModuleLine = errors.New("there is no module line")

// Module is a directory with a go.mod.
type Module struct {
	Dir string
	// Path is what the module is imported as, which for a replacement is the path that it replaces.
	Path string
	// GoVersion is like "1.24.0", or empty.
	GoVersion string
	// Requirements is the go.mod less its module line, and so the same for modules with the same dependencies.
	Requirements []byte

	replacements []*modfile.Replace
}

// Local is what the go command builds from source directories.
type Local struct {
	// Modules has the main module first, then the other members of its workspace, then local replacements.
	Modules []Module
	// Workspace is the content of the go.work, if one applies.
	Workspace []byte
}

// Find returns the local modules of a build in the absolute directory dir.
func Find(dir string) (*Local, error) {
	root := Root(dir)
	if root == "" {
		return nil, fmt.Errorf("no go.mod in %s or above it: run `go mod init` there", dir)
	}
	local := &Local{}
	if err := local.add(root, ""); err != nil {
		return nil, err
	}
	work, workDir, err := local.addWorkspace(dir)
	if err != nil {
		return nil, err
	}
	members := slices.Clone(local.Modules)
	// A workspace's replacements come first, as they override those of its members.
	if err := local.addReplacements(workDir, work); err != nil {
		return nil, err
	}
	for _, member := range members {
		if err := local.addReplacements(member.Dir, member.replacements); err != nil {
			return nil, err
		}
	}
	return local, nil
}

// Root returns the directory of the module that dir is in, or "".
func Root(dir string) string { return nearest(dir, "go.mod") }

func nearest(dir, name string) string {
	for ; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
}

// add reads the module in dir, unless one of its path is known.
func (l *Local) add(dir, path string) error {
	name := filepath.Join(dir, "go.mod")
	text, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	file, err := modfile.Parse(name, text, nil)
	if err != nil {
		return err
	}
	module := Module{Dir: dir, Path: path, Requirements: text, replacements: file.Replace}
	if line := file.Module; line != nil {
		module.Requirements = slices.Concat(text[:line.Syntax.Start.Byte], text[line.Syntax.End.Byte:])
		if path == "" {
			module.Path = line.Mod.Path
		}
	}
	if module.Path == "" {
		return fmt.Errorf("%s: %w", name, ErrNoModuleLine)
	}
	if file.Go != nil {
		module.GoVersion = file.Go.Version
	}
	if !slices.ContainsFunc(l.Modules, func(known Module) bool { return known.Path == module.Path }) {
		l.Modules = append(l.Modules, module)
	}
	return nil
}

// addWorkspace adds the members of the workspace, and returns its replacements with the directory that they start at.
func (l *Local) addWorkspace(dir string) (_ []*modfile.Replace, workDir string, err error) {
	name := os.Getenv("GOWORK")
	if found := nearest(dir, "go.work"); found != "" && (name == "" || name == "auto") {
		name = filepath.Join(found, "go.work")
	}
	if !filepath.IsAbs(name) {
		return nil, "", nil
	}
	if l.Workspace, err = os.ReadFile(name); err != nil {
		return nil, "", err
	}
	work, err := modfile.ParseWork(name, l.Workspace, nil)
	if err != nil {
		return nil, "", err
	}
	for _, use := range work.Use {
		if err := l.add(Resolve(filepath.Dir(name), use.Path), ""); err != nil {
			return nil, "", fmt.Errorf("%s:%d: %w", name, use.Syntax.Start.Line, err)
		}
	}
	return work.Replace, filepath.Dir(name), nil
}

func (l *Local) addReplacements(dir string, replacements []*modfile.Replace) error {
	for _, replacement := range replacements {
		if replacement.New.Version != "" {
			continue
		}
		// Go minds a missing replacement only if something imports it.
		if err := l.add(Resolve(dir, replacement.New.Path), replacement.Old.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// Resolve returns the absolute form of a path that, if relative, starts at dir.
func Resolve(dir, file string) string {
	if filepath.IsAbs(file) {
		return filepath.Clean(file)
	}
	return filepath.Join(dir, file)
}
