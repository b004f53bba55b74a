package source

import (
	"errors"
	"fmt"
	"go/version"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/mod/modfile"
)

// modules are those whose source is the user's to edit: the main module, the
// other members of its workspace, and local replacements.
type modules struct {
	root, path string
	dirs       map[string]string // by module path
	goVersion  string
	// pins is the text of everything that selects the versions of dependencies.
	pins []byte
}

func findModules(dir string) (*modules, error) {
	goMod := findUpward(dir, "go.mod")
	if goMod == "" {
		return nil, fmt.Errorf("%s is not in a Go module: there is no go.mod in it or above it", dir)
	}
	m := &modules{root: filepath.Dir(goMod), dirs: map[string]string{}}
	file, err := m.add(m.root)
	if err != nil {
		return nil, err
	}
	m.path = file.Module.Mod.Path
	if err := m.addReplacements(m.root, file.Replace); err != nil {
		return nil, err
	}
	goWork := os.Getenv("GOWORK")
	if goWork == "" {
		goWork = findUpward(dir, "go.work")
	}
	if goWork == "" || goWork == "off" {
		return m, nil
	}
	return m, m.addWorkspace(goWork)
}

func (m *modules) add(dir string) (*modfile.File, error) {
	name := filepath.Join(dir, "go.mod")
	text, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	file, err := modfile.Parse(name, text, nil)
	if err != nil {
		return nil, err
	}
	if file.Module == nil {
		return nil, errors.New(name + " has no module line")
	}
	m.dirs[file.Module.Mod.Path] = dir
	if file.Go != nil && version.Compare("go"+file.Go.Version, m.goVersion) > 0 {
		m.goVersion = version.Lang("go" + file.Go.Version)
	}
	// Without its name, so that projects with the same dependencies share a cache.
	m.pins = append(m.pins, text[file.Module.Syntax.End.Byte:]...)
	m.pins = append(m.pins, text[:file.Module.Syntax.Start.Byte]...)
	return file, nil
}

func (m *modules) addReplacements(base string, replacements []*modfile.Replace) error {
	for _, replacement := range replacements {
		dir := resolve(base, replacement.New.Path)
		// Go minds a missing replacement only if something imports it.
		if replacement.New.Version != "" || !exists(filepath.Join(dir, "go.mod")) {
			continue
		}
		if _, err := m.add(dir); err != nil {
			return err
		}
		m.dirs[replacement.Old.Path] = dir
	}
	return nil
}

func (m *modules) addWorkspace(name string) error {
	text, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	work, err := modfile.ParseWork(name, text, nil)
	if err != nil {
		return err
	}
	m.pins = append(m.pins, text...)
	for _, use := range work.Use {
		if _, err := m.add(resolve(filepath.Dir(name), use.Path)); err != nil {
			return err
		}
	}
	return m.addReplacements(filepath.Dir(name), work.Replace)
}

// dir returns the directory of a package, if one of the modules holds it.
func (m *modules) dir(importPath string) (string, bool) {
	for module := importPath; module != "." && module != "/"; module = path.Dir(module) {
		if root, ok := m.dirs[module]; ok {
			dir := filepath.Join(root, strings.TrimPrefix(importPath, module))
			return dir, exists(dir) && findUpward(dir, "go.mod") == filepath.Join(root, "go.mod")
		}
	}
	return "", false
}

func (m *modules) importPath(dir string) (string, error) {
	below, err := filepath.Rel(m.root, dir)
	return path.Join(m.path, filepath.ToSlash(below)), err
}

func findUpward(dir, name string) string {
	for ; !exists(filepath.Join(dir, name)); dir = filepath.Dir(dir) {
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
	return filepath.Join(dir, name)
}

func resolve(base, dir string) string {
	if filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join(base, dir)
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}
