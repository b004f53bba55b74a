package image

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"
)

// Limits bound what unpacking an image may cost.
type Limits struct {
	Bytes   int64 // of the files kept
	Scanned int64 // of all layers, uncompressed
	Entries int   // of all layers
}

// DefaultLimits are those of [Files].
var DefaultLimits = Limits{Bytes: 2 << 30, Scanned: 8 << 30, Entries: 1_000_000}

const (
	maxPathLength  = 4096
	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
)

// ErrTooLarge means that an image is past a stated limit.
var ErrTooLarge = errors.New("the image is too large")

// Files flattens the image's layers in memory, keeping what lies at or under dirs, or everything if none
// is given. Names in the result start at the image's root: "configs/catalog.json". Nothing touches the disk.
func Files(img v1.Image, dirs ...string) (fs.FS, error) {
	return DefaultLimits.Files(img, dirs...)
}

// Files is the package's [Files] under other limits.
func (l Limits) Files(img v1.Image, dirs ...string) (fs.FS, error) {
	return l.FilesIn(img, inMemory, dirs...)
}

// Keeper takes in a file's content, of the size given, and returns where to read it again.
type Keeper func(content io.Reader, size int64) (io.ReaderAt, error)

func inMemory(content io.Reader, size int64) (io.ReaderAt, error) {
	data := make([]byte, size)
	_, err := io.ReadFull(content, data)
	return bytes.NewReader(data), err
}

// FilesIn is [Limits.Files] with the content wherever keep puts it. Opened files are [io.ReaderAt]s.
func (l Limits) FilesIn(img v1.Image, keep Keeper, dirs ...string) (fs.FS, error) {
	root, err := l.unpack(img, keep, dirs)
	if err != nil {
		return nil, err
	}
	return root, nil
}

func (l Limits) unpack(img v1.Image, keep Keeper, dirs []string) (*node, error) {
	layers, err := img.Layers()
	if err != nil {
		return nil, err
	}
	config, err := img.ConfigFile()
	if err != nil {
		return nil, err
	}
	u := unpacker{limits: l, keep: keep, root: newDirectory(".")}
	for _, dir := range dirs {
		u.dirs = append(u.dirs, rooted(dir))
	}
	history := slices.DeleteFunc(slices.Clone(config.History), func(h v1.History) bool { return h.EmptyLayer })
	for i, layer := range layers {
		if len(history) == len(layers) && u.irrelevant(history[i]) {
			continue
		}
		u.layer = i
		if err := u.apply(layer); err != nil {
			return nil, fmt.Errorf("read layer %d of the image: %w", i+1, err)
		}
	}
	return u.root, nil
}

// rooted cleans name as the kernel would from the root, where ".." leads nowhere, and drops the first slash.
func rooted(name string) string {
	return path.Clean("/" + name)[1:]
}

type unpacker struct {
	limits, used Limits
	keep         Keeper
	dirs         []string
	root         *node
	layer        int
}

// wanted reports whether name lies at, under or above a directory that was asked for.
func (u *unpacker) wanted(name string) bool {
	within := func(name, dir string) bool { return dir == "" || strings.HasPrefix(name+"/", dir+"/") }
	return len(u.dirs) == 0 || slices.ContainsFunc(u.dirs, func(dir string) bool { return within(name, dir) || within(dir, name) })
}

func (u *unpacker) irrelevant(history v1.History) bool {
	roots, ours := strings.CutPrefix(history.CreatedBy, historyPrefix+"/")
	return ours && !slices.ContainsFunc(strings.Split(roots, " /"), func(root string) bool {
		return u.wanted(root) || strings.HasPrefix(root, whiteoutPrefix)
	})
}

func (u *unpacker) apply(layer v1.Layer) error {
	source, content, err := openLayer(layer)
	if err != nil {
		return err
	}
	defer source.Close()
	limited := &io.LimitedReader{R: content, N: u.limits.Scanned - u.used.Scanned + 1}
	err = u.readArchive(tar.NewReader(limited))
	if err == nil {
		// The layer's digest is checked when its end is read.
		_, err = io.Copy(io.Discard, limited)
	}
	if u.used.Scanned = u.limits.Scanned - limited.N + 1; limited.N == 0 {
		return fmt.Errorf("%w: its layers unpack to more than %d MiB", ErrTooLarge, u.limits.Scanned>>20)
	}
	return err
}

// openLayer uses a faster gzip reader than the library's for the common media types.
func openLayer(layer v1.Layer) (io.Closer, io.Reader, error) {
	mediaType, err := layer.MediaType()
	if err != nil {
		return nil, nil, err
	}
	if mediaType != types.OCILayer && mediaType != types.DockerLayer {
		content, err := layer.Uncompressed()
		return content, content, err
	}
	compressed, err := layer.Compressed()
	if err != nil {
		return nil, nil, err
	}
	content, err := gzip.NewReader(compressed)
	if err != nil {
		return nil, nil, errors.Join(err, compressed.Close())
	}
	return compressed, content, nil
}

func (u *unpacker) readArchive(archive *tar.Reader) error {
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := u.count(1); err != nil {
			return err
		}
		if len(header.Name) > maxPathLength || len(header.Linkname) > maxPathLength {
			return fmt.Errorf("%w: a path is longer than %d bytes", ErrTooLarge, maxPathLength)
		}
		if err := u.add(header, archive); err != nil {
			return err
		}
	}
}

func (u *unpacker) count(entries int) error {
	if u.used.Entries += entries; u.used.Entries > u.limits.Entries {
		return fmt.Errorf("%w: it has more than %d files", ErrTooLarge, u.limits.Entries)
	}
	return nil
}

func (u *unpacker) add(header *tar.Header, content io.Reader) error {
	name := rooted(header.Name)
	dir, base := path.Split(name)
	hidden, whiteout := strings.CutPrefix(base, whiteoutPrefix)
	if base == opaqueWhiteout {
		hidden = ""
	}
	if name == "" || !u.wanted(rooted(dir+hidden)) {
		return nil
	}
	parent, created := u.root.makeDirectories(dir, u.layer)
	if err := u.count(created); err != nil {
		return err
	}
	entry := &node{name: base, layer: u.layer, mode: header.FileInfo().Mode().Perm()}
	switch {
	case base == opaqueWhiteout:
		parent.hideOlderThan(u.layer)
		return nil
	case whiteout:
		if old := parent.children[hidden]; old != nil && old.layer < u.layer {
			delete(parent.children, hidden)
		}
		return nil
	case header.Typeflag == tar.TypeDir:
		made, _ := parent.makeDirectories(base, u.layer)
		made.mode, made.uid, made.gid = header.FileInfo().Mode(), header.Uid, header.Gid
		return nil
	case header.Typeflag == tar.TypeSymlink:
		entry.mode, entry.link = fs.ModeSymlink, header.Linkname
	case header.Typeflag == tar.TypeLink:
		if target, err := u.root.lookup(rooted(header.Linkname)); err == nil && !target.IsDir() {
			entry.content, entry.size = target.content, target.size
		} else {
			entry.mode, entry.link = fs.ModeSymlink, "/"+header.Linkname
		}
		// A hard link counts as a copy, since a reader will take it for one.
		if err := u.reserve(name, entry.size); err != nil {
			return err
		}
	case header.FileInfo().Mode().IsRegular():
		if err := u.reserve(name, header.Size); err != nil {
			return err
		}
		kept, err := u.keep(content, header.Size)
		if err != nil {
			return fmt.Errorf("/%s: %w", name, err)
		}
		entry.content, entry.size = kept, header.Size
	default:
		return nil // Devices and pipes have no content.
	}
	parent.children[base] = entry
	return nil
}

func (u *unpacker) reserve(name string, size int64) error {
	if size > u.limits.Bytes-u.used.Bytes {
		return fmt.Errorf("%w: with /%s its files take more than %d MiB", ErrTooLarge, name, u.limits.Bytes>>20)
	}
	u.used.Bytes += size
	return nil
}
