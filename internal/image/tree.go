package image

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
)

const maxLinks = 40

// node is a file, link or directory of an unpacked image. The root is an [fs.FS] in which links never lead outside.
type node struct {
	name     string
	mode     fs.FileMode
	layer    int // the last one that wrote it
	uid, gid int
	content  io.ReaderAt
	size     int64
	link     string
	children map[string]*node
}

func newDirectory(name string) *node {
	return &node{name: name, mode: fs.ModeDir | 0o755, children: map[string]*node{}}
}

func (n *node) makeDirectories(dir string, layer int) (last *node, created int) {
	for part := range strings.FieldsFuncSeq(dir, func(r rune) bool { return r == '/' }) {
		child := n.children[part]
		if child == nil || !child.IsDir() {
			child = newDirectory(part)
			n.children[part] = child
			created++
		}
		child.layer = layer
		n = child
	}
	return n, created
}

func (n *node) hideOlderThan(layer int) {
	for name, child := range n.children {
		if child.layer < layer {
			delete(n.children, name)
		} else {
			child.hideOlderThan(layer)
		}
	}
}

// lookup finds a clean path under the root n, following links.
func (n *node) lookup(name string) (*node, error) {
	found, _, err := n.resolve(name)
	if found == nil && err == nil {
		err = fs.ErrNotExist
	}
	return found, err
}

// resolve returns the path without links that name leads to, and what lies there, if anything.
func (n *node) resolve(name string) (found *node, resolved string, err error) {
	for range maxLinks {
		found, next := n.descend(name)
		if found == nil || found.mode&fs.ModeSymlink == 0 {
			return found, name, nil
		}
		name = next
	}
	return nil, "", errors.New("too many levels of symbolic links")
}

// descend stops at the first link on the way to name, and returns the path that it leads to.
func (n *node) descend(name string) (found *node, next string) {
	for rest := name; rest != ""; {
		dir := name[:len(name)-len(rest)]
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		if n = n.children[part]; n == nil {
			return nil, ""
		}
		if n.mode&fs.ModeSymlink != 0 {
			if path.IsAbs(n.link) {
				dir = ""
			}
			return n, rooted(path.Join(dir, n.link, rest))
		}
	}
	return n, ""
}

func (n *node) Open(name string) (fs.File, error) {
	if !fs.ValidPath(name) {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	}
	found, err := n.follow(name)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	if !found.IsDir() {
		return &openFile{SectionReader: io.NewSectionReader(found.content, 0, found.size), node: found}, nil
	}
	dir := &openDirectory{node: found}
	for _, childName := range slices.Sorted(maps.Keys(found.children)) {
		child := found.children[childName]
		// A link to a file is listed as that file. One to a directory stays a link, or a walk might not end.
		if child.mode&fs.ModeSymlink != 0 {
			if target, err := n.follow(path.Join(name, childName)); err == nil && !target.IsDir() {
				child = target
			}
		}
		dir.unread = append(dir.unread, fs.FileInfoToDirEntry(child))
	}
	return dir, nil
}

// follow returns what name leads to, under that name.
func (n *node) follow(name string) (*node, error) {
	target, err := n.lookup(rooted(name))
	if err != nil {
		return nil, err
	}
	renamed := *target
	renamed.name = path.Base(name)
	return &renamed, nil
}

func (n *node) Name() string      { return n.name }
func (n *node) Size() int64       { return n.size }
func (n *node) Mode() fs.FileMode { return n.mode }
func (n *node) IsDir() bool       { return n.mode.IsDir() }
func (*node) ModTime() time.Time  { return time.Time{} }
func (*node) Sys() any            { return nil }

type openFile struct {
	*io.SectionReader
	node *node
}

func (f *openFile) Stat() (fs.FileInfo, error) { return f.node, nil }
func (*openFile) Close() error                 { return nil }

type openDirectory struct {
	node   *node
	unread []fs.DirEntry
}

func (d *openDirectory) Stat() (fs.FileInfo, error) { return d.node, nil }
func (*openDirectory) Close() error                 { return nil }

func (d *openDirectory) Read([]byte) (int, error) {
	return 0, &fs.PathError{Op: "read", Path: d.node.name, Err: errors.New("is a directory")}
}

func (d *openDirectory) ReadDir(count int) ([]fs.DirEntry, error) {
	if count > 0 && len(d.unread) == 0 {
		return nil, io.EOF
	}
	if count <= 0 || count > len(d.unread) {
		count = len(d.unread)
	}
	entries := d.unread[:count:count]
	d.unread = d.unread[count:]
	return entries, nil
}
