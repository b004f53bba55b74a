package node

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// filesystem says where the paths of a container are on this machine.
type filesystem struct {
	// root holds the image's files, and a link for each mount.
	root string
	// mounts is sorted from the outermost in.
	mounts []mount
	// own is the pod's directory, whose paths are real already.
	own string
}

type mount struct{ path, source string }

// makeFilesystem lays the container's files out afresh.
func (c *container) makeFilesystem(env map[string]string) (*filesystem, error) {
	f := &filesystem{root: filepath.Join(c.pod.dir, "containers", c.spec.Name), own: c.pod.dir}
	content, err := c.program.Files()
	if err != nil {
		return nil, fmt.Errorf("read the files of %s: %w", c.spec.Image, err)
	}
	if err := os.RemoveAll(f.root); err != nil {
		return nil, err
	}
	if err := os.CopyFS(f.root, content); err != nil {
		return nil, fmt.Errorf("unpack %s: %w", c.spec.Image, err)
	}
	for _, m := range c.spec.VolumeMounts {
		subPath := cmp.Or(m.SubPath, expand(m.SubPathExpr, env), ".")
		if !filepath.IsLocal(subPath) {
			return nil, fmt.Errorf("the subPath %q leaves volume %q", subPath, m.Name)
		}
		f.mounts = append(f.mounts, mount{path: filepath.Join("/", m.MountPath), source: filepath.Join(c.pod.volumeDir(m.Name), subPath)})
	}
	slices.SortFunc(f.mounts, func(a, b mount) int { return cmp.Compare(len(a.path), len(b.path)) })
	for _, m := range f.mounts {
		if err := f.link(m); err != nil {
			return nil, fmt.Errorf("mount %s: %w", m.path, err)
		}
	}
	return f, nil
}

// link makes a mount reachable by relative paths, and through HOME and TMPDIR.
func (f *filesystem) link(m mount) error {
	if !exists(m.source) {
		if err := os.MkdirAll(m.source, 0o700); err != nil {
			return err
		}
	}
	at := filepath.Join(f.root, m.path)
	if err := os.MkdirAll(filepath.Dir(at), 0o700); err != nil {
		return err
	}
	if err := os.RemoveAll(at); err != nil {
		return err
	}
	return os.Symlink(m.source, at)
}

// Path returns where an absolute path of the container really is. One that the container lacks is the machine's own.
func (f *filesystem) Path(path string) string {
	clean := filepath.Clean(path)
	if _, own := below(clean, f.own); own || !filepath.IsAbs(clean) || clean == "/" {
		return path
	}
	for _, m := range slices.Backward(f.mounts) {
		if rest, ok := below(clean, m.path); ok {
			return m.source + rest
		}
	}
	if exists(f.root + clean) {
		return f.root + clean
	}
	return path
}

// dir returns a directory of the container, and makes it if it is missing.
func (f *filesystem) dir(path string) (string, error) {
	real := filepath.Join(f.root, filepath.Join("/", path))
	return real, os.MkdirAll(real, 0o700)
}

// translate rewrites the paths in a value, a colon-separated list or a --flag=value.
func (f *filesystem) translate(text string) string {
	var flag string
	if name, value, ok := strings.Cut(text, "="); ok && strings.HasPrefix(name, "-") {
		flag, text = name+"=", value
	}
	if !filepath.IsAbs(text) {
		return flag + text
	}
	paths := filepath.SplitList(text)
	for i, path := range paths {
		paths[i] = f.Path(path)
	}
	return flag + strings.Join(paths, string(filepath.ListSeparator))
}

func below(path, dir string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(path, dir)
	return rest, ok && (rest == "" || rest[0] == '/')
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
