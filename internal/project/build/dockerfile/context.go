package dockerfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"operon.dev/operon/internal/image"
)

// buildContext is the project's directory, less what .dockerignore leaves out.
type buildContext struct {
	dir    string
	fs     fs.FS
	ignore *patternmatcher.PatternMatcher
}

func openContext(dir, dockerfile string) (*buildContext, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	c := &buildContext{dir: dir, fs: os.DirFS(dir)}
	var patterns []string
	for _, name := range []string{filepath.Base(dockerfile) + ".dockerignore", ".containerignore", ".dockerignore"} {
		data, err := fs.ReadFile(c.fs, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			patterns, err = ignorefile.ReadAll(bytes.NewReader(data))
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		break
	}
	if c.ignore, err = patternmatcher.New(patterns); err != nil {
		return nil, fmt.Errorf(".dockerignore: %w", err)
	}
	return c, nil
}

func (c *buildContext) ignores(name string) bool {
	ignored, err := c.ignore.MatchesOrParentMatches(name)
	return name != "." && (ignored || err != nil)
}

func (c *buildContext) isDirectory(name string) bool {
	info, err := fs.Stat(c.fs, name)
	return err == nil && info.IsDir()
}

// skips is false of an ignored directory if a pattern may bring back something in it.
func (c *buildContext) skips(name string) bool {
	return c.ignores(name) && (!c.ignore.Exclusions() || !c.isDirectory(name))
}

func (c *buildContext) has(name string) bool {
	_, err := fs.Stat(c.fs, name)
	return err == nil && !c.skips(name)
}

func (c *buildContext) glob(pattern string) ([]string, error) {
	names, err := fs.Glob(c.fs, cmp.Or(path.Clean("/" + pattern)[1:], "."))
	return slices.DeleteFunc(names, c.skips), err
}

// files lists what a copy brings. Modes are as git keeps them, so that the umask leaves no trace.
func (c *buildContext) files(item copied) ([]image.File, error) {
	target, err := filepath.EvalSymlinks(filepath.Join(c.dir, item.source))
	if err != nil {
		return nil, err
	}
	if relative, err := filepath.Rel(c.dir, target); err != nil || !filepath.IsLocal(relative) {
		return nil, fmt.Errorf("%s is a link that leads out of the project", item.source)
	}
	var files []image.File
	err = fs.WalkDir(c.fs, item.source, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && c.skips(name) {
			return fs.SkipDir
		}
		file := item.attributes
		if file.Path = path.Join(item.dest, name); item.source != "." {
			file.Path = path.Join(item.dest, strings.TrimPrefix(name, item.source))
		}
		if c.ignores(name) || file.Path == "/" {
			return nil
		}
		info, err := entry.Info()
		switch {
		case err != nil:
		case info.IsDir():
			file.Mode |= fs.ModeDir
		case info.Mode()&fs.ModeSymlink != 0:
			file.Link, err = fs.ReadLink(c.fs, name)
		case !info.Mode().IsRegular():
			err = fmt.Errorf("%s is not a regular file", name)
		case file.Mode == 0 && info.Mode()&0o100 != 0:
			file.Mode = 0o755
			fallthrough
		default:
			file.Source = filepath.Join(c.dir, name)
		}
		files = append(files, file)
		return err
	})
	return files, err
}
