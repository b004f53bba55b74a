package gobuild

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/version"
)

// The cache has a slot for each way of building, and in it an entry for each program that came out.
// Older entries are kept because the embedded cluster may still run them.
const (
	maxSlots   = 16
	maxEntries = 5
)

// slot is held by one build at a time.
type slot struct {
	dir  string
	lock *flock.Flock
}

// entry is a directory with a program and its compressed layers. It is complete, or it does not exist.
type entry struct {
	dir    string
	layers []image.Layer
}

func (e entry) program() string    { return filepath.Join(e.dir, "program") }
func (e entry) index() string      { return filepath.Join(e.dir, "layers.json") }
func (e entry) layer(i int) string { return filepath.Join(e.dir, fmt.Sprintf("%d.tar.gz", i)) }

func lockOf(slotDir string) *flock.Flock { return flock.New(slotDir + ".lock") }

// openSlot waits for the slot that key, which must marshal to JSON, selects.
func openSlot(ctx context.Context, h home.Home, key ...any) (*slot, error) {
	if h.Cache == "" {
		return nil, errors.New("building needs a home for its cache")
	}
	encoded, err := json.Marshal(append(key, version.Operon()))
	if err != nil {
		return nil, err
	}
	root := filepath.Join(h.Cache, "programs")
	if err := os.MkdirAll(root, 0o755); err != nil {
		return nil, err
	}
	s := &slot{dir: filepath.Join(root, fmt.Sprintf("%.8x", sha256.Sum256(encoded)))}
	s.lock = lockOf(s.dir)
	if _, err := s.lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return nil, err
	}
	if err := errors.Join(os.RemoveAll(s.scratch()), os.MkdirAll(s.scratch(), 0o755)); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *slot) scratch() string { return filepath.Join(s.dir, "scratch") }

func (s *slot) close() {
	_ = os.RemoveAll(s.scratch())
	_ = s.lock.Close()
}

func (s *slot) entryDir(name string) string { return filepath.Join(s.dir, "entries", name) }

// entryOf finds the entry whose program is this very file. The entry's hard link keeps the inode from being reused.
func (s *slot) entryOf(file string) (entry, bool) {
	info, err := os.Stat(file)
	if err != nil {
		return entry{}, false
	}
	for _, dir := range newestFirst(s.entryDir("")) {
		if other, err := os.Stat(entry{dir: dir}.program()); err == nil && os.SameFile(info, other) {
			return s.load(filepath.Base(dir))
		}
	}
	return entry{}, false
}

func (s *slot) load(name string) (entry, bool) {
	e := entry{dir: s.entryDir(name)}
	data, err := os.ReadFile(e.index())
	if err != nil || json.Unmarshal(data, &e.layers) != nil {
		return entry{}, false
	}
	for i := range e.layers {
		if info, err := os.Stat(e.layer(i)); err != nil || info.Size() != e.layers[i].Size {
			return entry{}, false
		}
		e.layers[i].Open = func() (io.ReadCloser, error) { return os.Open(e.layer(i)) }
	}
	_ = os.Chtimes(e.dir, time.Time{}, time.Now())
	return e, true
}

// add makes an entry of the program that place puts at the path it is given.
func (s *slot) add(name string, contents contents, place func(program string) error) (entry, error) {
	staged := entry{dir: filepath.Join(s.scratch(), "entry")}
	if err := errors.Join(os.Mkdir(staged.dir, 0o755), os.MkdirAll(s.entryDir(""), 0o755), os.RemoveAll(s.entryDir(name))); err != nil {
		return entry{}, err
	}
	if err := place(staged.program()); err != nil {
		return entry{}, err
	}
	layers, err := contents.layers(staged.program())
	if err != nil {
		return entry{}, err
	}
	for i, files := range layers {
		layer, err := writeLayer(staged.layer(i), files)
		if err != nil {
			return entry{}, err
		}
		staged.layers = append(staged.layers, layer)
	}
	index, err := json.Marshal(staged.layers)
	if err != nil {
		return entry{}, err
	}
	if err := os.WriteFile(staged.index(), index, 0o644); err != nil {
		return entry{}, err
	}
	if err := os.Rename(staged.dir, s.entryDir(name)); err != nil {
		return entry{}, err
	}
	added, ok := s.load(name)
	if !ok {
		return entry{}, fmt.Errorf("%s was removed during the build", s.entryDir(name))
	}
	s.evict()
	return added, nil
}

func writeLayer(path string, files []image.File) (image.Layer, error) {
	out, err := os.Create(path)
	if err != nil {
		return image.Layer{}, err
	}
	layer, err := image.WriteLayer(out, files)
	return layer, errors.Join(err, out.Close())
}

// evict removes what was used longest ago. It does what it can and reports nothing.
func (s *slot) evict() {
	entries := newestFirst(s.entryDir(""))
	for _, dir := range entries[min(maxEntries, len(entries)):] {
		_ = os.RemoveAll(dir)
	}
	slots := newestFirst(filepath.Dir(s.dir))
	for _, dir := range slots[min(maxSlots, len(slots)):] {
		lock := lockOf(dir)
		if free, _ := lock.TryLock(); free {
			_ = os.RemoveAll(dir)
			_ = os.Remove(lock.Path())
			_ = lock.Close()
		}
	}
}

// newestFirst lists the directories in parent by the time of their last use.
func newestFirst(parent string) []string {
	children, _ := os.ReadDir(parent) // One that is missing has none.
	var dirs []string
	used := map[string]time.Time{}
	for _, child := range children {
		if info, err := child.Info(); err == nil && info.IsDir() {
			dir := filepath.Join(parent, child.Name())
			dirs, used[dir] = append(dirs, dir), info.ModTime()
		}
	}
	slices.SortFunc(dirs, func(a, b string) int { return used[b].Compare(used[a]) })
	return dirs
}
