package source

import (
	"go/version"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"operon.dev/operon/internal/gomod"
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
	local, err := gomod.Find(dir)
	if err != nil {
		return nil, err
	}
	m := &modules{root: local.Modules[0].Dir, path: local.Modules[0].Path, dirs: map[string]string{}, pins: slices.Clone(local.Workspace)}
	for _, module := range local.Modules {
		m.dirs[module.Path] = module.Dir
		m.pins = append(m.pins, module.Requirements...)
		if language := version.Lang("go" + module.GoVersion); version.Compare(language, m.goVersion) > 0 {
			m.goVersion = language
		}
	}
	return m, nil
}

// dir returns the directory of a package, if one of the modules holds it.
func (m *modules) dir(importPath string) (string, bool) {
	for module := importPath; module != "." && module != "/"; module = path.Dir(module) {
		if root, ok := m.dirs[module]; ok {
			dir := filepath.Join(root, strings.TrimPrefix(importPath, module))
			_, err := os.Stat(dir)
			return dir, err == nil && gomod.Root(dir) == root
		}
	}
	return "", false
}

func (m *modules) importPath(dir string) (string, error) {
	below, err := filepath.Rel(m.root, dir)
	return path.Join(m.path, filepath.ToSlash(below)), err
}
