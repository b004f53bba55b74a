package live

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"regexp"
	"time"

	"github.com/fsnotify/fsnotify"
)

// settle is how long a save, which may touch several files, has to be over.
const settle = 30 * time.Millisecond

var (
	// Any other file may be embedded in the program, or be one of its manifests.
	ignoredFile = regexp.MustCompile(`^[.#]|~$|_test\.go$|\.(md|log|out|swp|tmp)$`)
	ignoredDir  = regexp.MustCompile(`^[._]|^(bin|dist|node_modules|testdata|vendor)$`)
)

// watch signals changes to the files below root until ctx ends.
func watch(ctx context.Context, root string) (<-chan struct{}, error) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	addTree := func(dir string) error {
		return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil || !entry.IsDir():
				return nil
			case path != root && ignoredDir.MatchString(entry.Name()):
				return filepath.SkipDir
			}
			return watcher.Add(path)
		})
	}
	// A trailing separator has a root that is a symbolic link followed.
	root += string(filepath.Separator)
	if err := addTree(root); err != nil {
		return nil, errors.Join(err, watcher.Close())
	}
	saved := make(chan struct{}, 1)
	go func() {
		defer watcher.Close()
		var settled <-chan time.Time
		for {
			select {
			case <-ctx.Done():
				return
			case event := <-watcher.Events:
				if event.Has(fsnotify.Create) {
					_ = addTree(event.Name) // It may be gone again.
				}
				if event.Op != fsnotify.Chmod && !ignoredFile.MatchString(filepath.Base(event.Name)) {
					settled = time.After(settle)
				}
			case <-watcher.Errors: //nolint:errcheck // Whatever the error, events were lost.
				settled = time.After(settle)
			case <-settled:
				select {
				case saved <- struct{}{}:
				default:
				}
			}
		}
	}()
	return saved, nil
}
