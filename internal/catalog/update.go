package catalog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/manifest"
)

// Update lets edit change the catalog in a directory, and saves the result.
// It makes the directory if need be. Blobs stay in their files, and those that
// did not change keep their text and comments; new ones join their package, in
// the given format if that needs a new file. An empty format means the one in
// use, or JSON. The notices are those of edit, and any comment that was lost.
// The Catalog that edit gets must not be used afterwards.
func Update(ctx context.Context, dir string, format Format, edit func(*Catalog) (notices []string, err error)) (notices []string, err error) {
	if _, missing := os.Stat(dir); errors.Is(missing, fs.ErrNotExist) {
		if strings.ContainsAny(filepath.Base(dir), ":@") {
			return nil, fmt.Errorf("%s looks like an image, and only a directory can be edited; 'operon catalog migrate %[1]s DIR' makes one", dir)
		}
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return nil, err
		}
		defer func() {
			if err != nil {
				_ = os.Remove(dir)
			}
		}()
	}
	root := dir
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		root = filepath.Dir(dir)
	}
	// Two edits at once would otherwise lose one.
	lock := flock.New(root, flock.SetFlag(os.O_RDONLY))
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	defer lock.Close()

	// To opm, every file is part of the catalog.
	if err := atomicfs.Sweep(dir); err != nil {
		return nil, err
	}
	before, err := ReadPath(dir)
	if err != nil {
		return nil, err
	}
	after := before.Clone()
	if notices, err = edit(after); err != nil {
		return nil, err
	}
	u := update{root: root, single: root != dir, path: dir, format: format, old: byFile(before.Parts())}
	if err := u.plan(after); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return append(notices, u.notices...), u.apply()
}

// update is the change to a directory's files. Files are named as in Source.
type update struct {
	root, path string
	single     bool
	format     Format
	old        map[string][]Part

	write   map[string][]byte
	remove  []string
	notices []string
}

func byFile(parts []Part) map[string][]Part {
	files := map[string][]Part{}
	for _, part := range parts {
		file := part.provenance().Source.File
		files[file] = append(files[file], part)
	}
	for _, parts := range files {
		slices.SortStableFunc(parts, func(a, b Part) int { return a.provenance().Source.Line - b.provenance().Source.Line })
	}
	return files
}

func (u *update) plan(after *Catalog) error {
	files := map[string][]Part{}
	for _, part := range after.Parts() {
		file := part.provenance().Source.File
		if u.old[file] == nil {
			var err error
			if file, err = u.homeOf(after, packageOf(part)); err != nil {
				return err
			}
		}
		files[file] = append(files[file], part)
	}
	u.write = map[string][]byte{}
	for _, file := range slices.Sorted(maps.Keys(files)) {
		if err := u.rewrite(file, files[file]); err != nil {
			return err
		}
	}
	for file := range u.old {
		if files[file] == nil {
			u.remove = append(u.remove, file)
		}
	}
	return nil
}

// homeOf returns the file for a new blob of a package.
func (u *update) homeOf(c *Catalog, pkg string) (string, error) {
	if p := c.Package(pkg); p != nil && u.old[p.Source.File] != nil {
		return p.Source.File, nil
	}
	if u.single {
		return filepath.Clean(u.path), nil
	}
	format := u.format
	if format == "" {
		format = JSON
		for file := range u.old {
			if formatOf(file) == YAML {
				format = YAML
			}
		}
	}
	name, err := fileOf(pkg, format)
	file := filepath.Join(u.root, name)
	if data, _ := os.ReadFile(file); len(bytes.TrimSpace(data)) > 0 && u.old[file] == nil {
		return "", fmt.Errorf("%s is in the way of package %s, and is no part of the catalog; move it", file, pkg)
	}
	return file, err
}

func formatOf(file string) Format {
	if ext := strings.ToLower(filepath.Ext(file)); ext == ".yaml" || ext == ".yml" {
		return YAML
	}
	return JSON
}

var yamlComment = regexp.MustCompile(`(?m)^\s*#|^[^"'\n]*:[^"'\n]* #`)

func (u *update) rewrite(file string, parts []Part) error {
	old := u.old[file]
	current := map[int]Part{}
	for _, part := range parts {
		if source := part.provenance().Source; source.File == file {
			current[source.Line] = part
		}
	}
	if len(parts) == len(old) && !slices.ContainsFunc(old, func(p Part) bool { return !sameBlob(p, current[p.provenance().Source.Line]) }) {
		return nil
	}
	layout, err := readLayout(file, old)
	if err != nil {
		return err
	}
	out := layout.preamble
	write := func(part Part) {
		if err == nil {
			out, err = AppendPart(out, part, layout.format)
		}
	}
	written := map[Part]bool{}
	for i, text := range layout.blobs {
		part := current[old[i].provenance().Source.Line]
		if written[part] = true; sameBlob(old[i], part) {
			out = append(out, text...)
		} else if part != nil {
			// Comments above a blob are kept; those within have no place to go.
			above := commentsAbove.Find(text)
			start := len(out)
			if write(part); layout.format == YAML && err == nil && len(above) > 0 {
				out = slices.Replace(out, start, start+len("---\n"), above...)
			}
			if layout.format == YAML && yamlComment.Match(text[len(above):]) {
				u.notices = append(u.notices, fmt.Sprintf("%s: this blob changed, and the comments within it were not kept", part.provenance().Source))
			}
		}
	}
	for _, part := range parts {
		if !written[part] {
			write(part)
		}
	}
	if layout.crlf {
		out = bytes.ReplaceAll(out, []byte("\n"), []byte("\r\n"))
	}
	name, relErr := filepath.Rel(u.root, file)
	u.write[filepath.ToSlash(name)] = out
	return errors.Join(err, relErr)
}

var commentsAbove = regexp.MustCompile(`^(---( +#.*)?\n)?([ \t]*(#.*)?\n)*`)

// sameBlob compares what two parts would write. The second may be nil.
func sameBlob(a, b Part) bool {
	p, isPackage := a.(*Package)
	q, _ := b.(*Package)
	if !isPackage || q == nil {
		return reflect.DeepEqual(a, b)
	}
	head := *q
	head.Channels, head.Bundles, head.Deprecations = p.Channels, p.Bundles, p.Deprecations
	return reflect.DeepEqual(p, &head)
}

// layout is the text of a file, cut where its blobs start.
type layout struct {
	format   Format
	crlf     bool
	preamble []byte
	// blobs is nil if they do not each start on a line of their own.
	blobs [][]byte
}

func readLayout(file string, parts []Part) (layout, error) {
	l := layout{format: formatOf(file)}
	if len(parts) == 0 {
		return l, nil
	}
	text, err := os.ReadFile(file)
	if err == nil {
		text, err = manifest.Text(text)
	}
	if err != nil {
		return l, err
	}
	l.crlf = bytes.Contains(text, []byte("\r\n"))
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n')
	}
	_, notJSON := new(decoder).jsonFile(catalogFile{data: bytes.NewReader(text), size: int64(len(text))})
	if l.format = JSON; notJSON != nil {
		l.format = YAML
	}
	if l.format == JSON && bytes.Contains(text, []byte("\r")) {
		return l, nil
	}
	lines := bytes.SplitAfter(bytes.ReplaceAll(text, []byte("\r"), []byte("\n")), []byte("\n"))
	end := len(lines)
	blobs := make([][]byte, len(parts))
	for i, part := range slices.Backward(parts) {
		start := part.provenance().Source.Line - 1
		if start >= end || l.format == JSON && !bytes.HasPrefix(lines[start], []byte("{")) {
			return l, nil
		}
		blobs[i], end = bytes.Join(lines[start:end], nil), start
	}
	l.preamble, l.blobs = bytes.Join(lines[:end], nil), blobs
	return l, nil
}

func (u *update) apply() error {
	if _, err := atomicfs.WriteFiles(u.root, u.write); err != nil {
		return err
	}
	for _, file := range u.remove {
		if u.single {
			return atomicfs.WriteFile(file, nil, 0o644)
		}
		if err := os.Remove(file); err != nil {
			return err
		}
		// A package's directory goes with its last file.
		for dir := filepath.Dir(file); dir != filepath.Clean(u.root) && os.Remove(dir) == nil; {
			dir = filepath.Dir(dir)
		}
	}
	return nil
}
