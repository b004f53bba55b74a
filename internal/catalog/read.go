package catalog

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"operon.dev/operon/internal/atomicfs"
)

// Read reads a file-based catalog: every file in fsys that no .indexignore
// excludes. It does not validate. Large values stay in the files, so getting
// at one fails once its file has changed.
func Read(fsys fs.FS) (*Catalog, error) { return tree{fsys: fsys}.read() }

// ReadPath is Read for a directory, or a single file, on disk.
func ReadPath(name string) (*Catalog, error) { return readPath(name, false) }

// Snapshot is ReadPath for a catalog that is kept for long: it works on a
// private copy of the files, if there is a temporary directory to hold one.
func Snapshot(name string) (*Catalog, error) { return readPath(name, true) }

// Parse reads a catalog from one stream of JSON or YAML documents. The file
// name only serves messages.
func Parse(file string, data []byte) (*Catalog, error) {
	parts, err := new(decoder).file(catalogFile{name: file, data: bytes.NewReader(data), size: int64(len(data))}, new(Spool))
	if err != nil {
		return nil, err
	}
	return New(parts...), nil
}

func readPath(name string, snapshot bool) (*Catalog, error) {
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	abs, err := filepath.Abs(name)
	if err != nil {
		return nil, err
	}
	switch {
	case info.IsDir():
		return tree{fsys: os.DirFS(abs), prefix: name, snapshot: snapshot}.read()
	case info.Mode().IsRegular():
		t := tree{fsys: os.DirFS(filepath.Dir(abs)), prefix: filepath.Dir(name), snapshot: snapshot}
		return t.readFiles([]string{filepath.Base(abs)})
	}
	pipe, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer pipe.Close()
	return ReadStream(name, pipe)
}

// ReadStream is Parse for what can be read only once, such as standard input.
func ReadStream(file string, r io.Reader) (*Catalog, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxInMemory+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxInMemory {
		return nil, fmt.Errorf("%s: longer than %d MiB; save it as a JSON file and name that", file, maxInMemory>>20)
	}
	return Parse(file, data)
}

// tree is a directory of catalog files.
type tree struct {
	fsys fs.FS
	// prefix goes before file names in messages.
	prefix   string
	snapshot bool
}

// catalogFile is one file of a catalog.
type catalogFile struct {
	name string
	data io.ReaderAt
	size int64
	// lasting gives the same bytes as data for as long as the Catalog lives.
	// Nil means data itself.
	lasting io.ReaderAt
}

func (t tree) read() (*Catalog, error) {
	var names []string
	err := fs.WalkDir(t.fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !atomicfs.IsStaged(name) {
			names = append(names, name)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read catalog %s: %w", t.prefix, err)
	}
	names, err = withoutIgnored(names, func(name string) ([]byte, error) { return fs.ReadFile(t.fsys, name) })
	if err != nil {
		return nil, err
	}
	return t.readFiles(names)
}

func (t tree) readFiles(names []string) (*Catalog, error) {
	spool := new(Spool)
	return assemble(len(names), func(d *decoder, i int) ([]Part, error) {
		file := catalogFile{name: path.Join(filepath.ToSlash(t.prefix), names[i])}
		info, err := fs.Stat(t.fsys, names[i])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.name, err)
		}
		if !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%s is not a regular file; move it, or list it in %s", file.name, IgnoreFile)
		}
		opened, err := t.fsys.Open(names[i])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.name, err)
		}
		defer opened.Close()
		file.size = info.Size()
		if data, ok := opened.(io.ReaderAt); ok && (!t.snapshot || !spool.onDisk()) {
			file.data, file.lasting = data, &reopened{t.fsys, names[i], file.name}
		} else if file.data, err = spool.Copy(opened, file.size); err != nil {
			return nil, fmt.Errorf("%s: %w", file.name, err)
		}
		return d.file(file, spool)
	})
}

// assemble decodes n files side by side, and files their parts in order.
func assemble(n int, decode func(d *decoder, i int) ([]Part, error)) (*Catalog, error) {
	parts := make([][]Part, n)
	err := inParallel(n, func(d *decoder, i int) (err error) {
		parts[i], err = decode(d, i)
		return err
	})
	if err != nil {
		return nil, err
	}
	return New(slices.Concat(parts...)...), nil
}

// reopened reads a file without holding it open, as a catalog may have
// thousands.
type reopened struct {
	fsys        fs.FS
	name, label string
}

func (r *reopened) ReadAt(p []byte, offset int64) (int, error) {
	file, err := r.fsys.Open(r.name)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	data, ok := file.(io.ReaderAt)
	if !ok {
		return 0, io.EOF
	}
	return data.ReadAt(p, offset)
}

func (r *reopened) String() string { return r.label }
