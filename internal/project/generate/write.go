package generate

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/kustomization"
)

// stale returns the files that a stage made earlier and no longer does. A file that was edited since is the user's.
func (g *generator) stale(stage stage, previous record, files map[string][]byte) []string {
	var stale []string
	for file := range previous.Digests {
		if previous.holds(file) {
			stale = append(stale, file)
		}
	}
	// A fresh clone has no record. In Operon's layout, though, other people's CRDs have a directory of their own.
	if g.project.Native() && g.project.Domain != "" && len(jobsNamed(stage.jobs, "crd")) > 0 {
		dir := filepath.Join(g.tree.Dir, project.CRDDir)
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			file := filepath.Join(dir, entry.Name())
			if _, recorded := previous.Digests[file]; recorded || !strings.Contains("."+entry.Name(), "."+g.project.Domain+"_") {
				continue
			}
			if data, err := os.ReadFile(file); err == nil && versionAnnotation.Match(data) {
				stale = append(stale, file)
			}
		}
	}
	slices.Sort(stale)
	return slices.DeleteFunc(stale, func(file string) bool { return files[file] != nil })
}

// write puts files on disk and removes stale ones, and keeps the kustomizations that list them in step.
func (g *generator) write(generated map[string][]byte, stale []string, result *Result) error {
	files := maps.Clone(generated)
	for _, file := range slices.Sorted(maps.Keys(generated)) {
		if _, err := os.Stat(file); err != nil && g.project.Native() {
			err := g.editKustomization(files, file, func(name string, data []byte, item string) ([]byte, error) {
				return kustomization.Add(name, data, "resources", item)
			})
			if err != nil {
				return err
			}
		}
	}
	for _, file := range stale {
		if err := g.editKustomization(files, file, kustomization.Remove); err != nil {
			return err
		}
	}
	// A Makefile may send output outside the project, so paths start at the root of the disk.
	root, fromRoot := filepath.VolumeName(g.tree.Dir)+string(filepath.Separator), map[string][]byte{}
	for file, data := range files {
		fromRoot[filepath.ToSlash(strings.TrimPrefix(file, root))] = data
	}
	changed, err := atomicfs.WriteFiles(root, fromRoot)
	if err != nil {
		return err
	}
	for _, file := range changed {
		result.Written = append(result.Written, g.tree.Relative(filepath.Join(root, file)))
	}
	for _, file := range stale {
		if err := os.Remove(file); err != nil {
			return err
		}
		result.Removed = append(result.Removed, g.tree.Relative(file))
	}
	return nil
}

// editKustomization edits, in files, the kustomization that should list a manifest: its directory's, or the parent's for bases/.
func (g *generator) editKustomization(files map[string][]byte, manifest string, edit func(name string, data []byte, item string) ([]byte, error)) (err error) {
	dir, item := filepath.Split(manifest)
	if filepath.Base(dir) == "bases" {
		dir, item = filepath.Join(dir, ".."), "bases/"+item
	}
	file := filepath.Join(dir, kustomization.FileName)
	data, pending := files[file]
	if !pending {
		if data, err = os.ReadFile(file); os.IsNotExist(err) {
			return nil
		} else if err != nil {
			return err
		}
	}
	files[file], err = edit(g.tree.Relative(file), data, item)
	return err
}
