package podspec

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Filesystem says where the paths of a container are on this machine.
type Filesystem struct {
	// Root holds the image's files, and a link for each mount.
	Root string
	// podDir holds Root and the volumes. Paths in it are real already.
	podDir string
	// mounts is sorted from the outermost in.
	mounts []mount
}

type mount struct{ path, source string }

// VolumeDir returns where a volume is kept in a pod's directory.
func VolumeDir(podDir, volume string) string { return filepath.Join(podDir, "volumes", volume) }

// NewFilesystem lays a container's files out afresh in its pod's directory. If fill is not nil, it adds those of the image.
func NewFilesystem(podDir string, container *corev1.Container, env map[string]string, fill func(root string) error) (*Filesystem, error) {
	f := &Filesystem{Root: filepath.Join(podDir, "containers", container.Name), podDir: podDir}
	if err := os.RemoveAll(f.Root); err != nil {
		return nil, err
	}
	if fill != nil {
		if err := fill(f.Root); err != nil {
			return nil, err
		}
	}
	for _, m := range container.VolumeMounts {
		subPath := cmp.Or(m.SubPath, Expand(m.SubPathExpr, env), ".")
		if !filepath.IsLocal(subPath) || !filepath.IsLocal(m.Name) {
			return nil, fmt.Errorf("the mount at %s leaves volume %q", m.MountPath, m.Name)
		}
		f.mounts = append(f.mounts, mount{path: path.Join("/", m.MountPath), source: filepath.Join(VolumeDir(podDir, m.Name), subPath)})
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
func (f *Filesystem) link(m mount) error {
	if !exists(m.source) {
		if err := os.MkdirAll(m.source, 0o700); err != nil {
			return err
		}
	}
	at := filepath.Join(f.Root, m.path)
	if err := os.MkdirAll(filepath.Dir(at), 0o700); err != nil {
		return err
	}
	if err := os.RemoveAll(at); err != nil {
		return err
	}
	return os.Symlink(m.source, at)
}

// Path returns where an absolute path of the container really is. One that the container lacks is the machine's own.
func (f *Filesystem) Path(name string) string {
	clean := path.Clean(name)
	if _, own := below(clean, f.podDir); own || !path.IsAbs(clean) || clean == "/" {
		return name
	}
	for _, m := range slices.Backward(f.mounts) {
		if rest, ok := below(clean, m.path); ok {
			return m.source + rest
		}
	}
	if exists(f.Root + clean) {
		return f.Root + clean
	}
	return name
}

// Dir returns a directory of the container, and makes it if it is missing.
func (f *Filesystem) Dir(name string) (string, error) {
	real := filepath.Join(f.Root, path.Join("/", name))
	return real, os.MkdirAll(real, 0o700)
}

// Translate rewrites the paths in a value, a colon-separated list or a --flag=value.
func (f *Filesystem) Translate(text string) string {
	var flag string
	if name, value, ok := strings.Cut(text, "="); ok && strings.HasPrefix(name, "-") {
		flag, text = name+"=", value
	}
	if !path.IsAbs(text) {
		return flag + text
	}
	paths := strings.Split(text, ":")
	for i, name := range paths {
		paths[i] = f.Path(name)
	}
	return flag + strings.Join(paths, ":")
}

func below(name, dir string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(name, dir)
	return rest, ok && (rest == "" || rest[0] == '/')
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}
