package image

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"operon.dev/operon/internal/home"
)

// placement is what a base image means for files that go on top of it.
type placement struct {
	// Resolved maps a directory to where the base's links lead it.
	Resolved map[string]string
	// Existing are the base's directories on the way there, with their modes and owners.
	Existing map[string]File
}

// Place fits files to base, as a Dockerfile's COPY would. It returns them in order, with the base's links in their
// paths followed, and then the base's own directories above them. A layer written without this would replace a link
// such as /bin with a directory, and reset the mode and owner of one such as /tmp.
func Place(h home.Home, base v1.Image, files []File) ([]File, error) {
	dirOf := func(file File) string {
		if file.Mode.IsDir() {
			return rooted(file.Path)
		}
		return rooted(path.Dir(file.Path))
	}
	dirs := map[string]bool{}
	for _, file := range files {
		dirs[dirOf(file)] = true
	}
	if delete(dirs, ""); len(dirs) == 0 {
		return files, nil
	}
	found, err := cachedPlacement(h, base, slices.Sorted(maps.Keys(dirs)))
	if err != nil {
		return nil, err
	}
	placed := slices.Clone(files)
	for i, file := range files {
		placed[i].Path = "/" + found.Resolved[dirOf(file)]
		if !file.Mode.IsDir() {
			placed[i].Path = path.Join(placed[i].Path, path.Base(file.Path))
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(found.Existing)) {
		placed = append(placed, found.Existing[dir])
	}
	return placed, nil
}

// cachedPlacement spares each build the download of its base.
func cachedPlacement(h home.Home, base v1.Image, dirs []string) (placement, error) {
	digest, err := base.Digest()
	if err != nil {
		return placement{}, err
	}
	cache := filepath.Join(h.Cache, "bases")
	file := filepath.Join(cache, fmt.Sprintf("%x.json", sha256.Sum256(fmt.Appendf(nil, "%s %q", digest, dirs))))
	var found placement
	if readJSON(file, &found) == nil {
		return found, touch(file)
	}
	limits := DefaultLimits
	limits.Bytes = limits.Scanned
	root, err := limits.unpack(base, func(io.Reader, int64) (io.ReaderAt, error) { return nil, nil }, nil)
	if err != nil {
		return placement{}, err
	}
	found = placement{Resolved: map[string]string{}, Existing: map[string]File{}}
	for _, dir := range dirs {
		_, resolved, err := root.resolve(dir)
		if err != nil {
			return placement{}, fmt.Errorf("/%s in the base image: %w", dir, err)
		}
		found.Resolved[dir] = resolved
		for ; resolved != ""; resolved = rooted(path.Dir(resolved)) {
			if existing, _ := root.descend(resolved); existing != nil && existing.IsDir() {
				found.Existing[resolved] = File{Path: "/" + resolved, Mode: existing.mode | fs.ModeDir, UID: existing.uid, GID: existing.gid}
			}
		}
	}
	removeOldExcept(cache, keepBuilt, nil)
	return found, writeJSON(file, found)
}
