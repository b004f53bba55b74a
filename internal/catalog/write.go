package catalog

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"operon.dev/operon/internal/atomicfs"
)

// Parts returns the catalog's blobs in the order in which they are written:
// by package, and in each the package, channels, bundles, custom blobs and
// deprecations. Blobs of no package come last.
func (c *Catalog) Parts() []Part {
	var parts []Part
	for _, p := range c.Packages {
		if !p.Implied {
			parts = append(parts, p)
		}
		parts = appendParts(appendParts(parts, p.Channels), p.Bundles)
	}
	others := slices.Clone(c.Others)
	slices.SortStableFunc(others, func(a, b *Blob) int { return strings.Compare(a.Schema, b.Schema) })
	parts = appendParts(parts, others)
	for _, p := range c.Packages {
		parts = appendParts(parts, p.Deprecations)
	}
	slices.SortStableFunc(parts, func(a, b Part) int {
		const last = "\xff"
		return strings.Compare(cmp.Or(packageOf(a), last), cmp.Or(packageOf(b), last))
	})
	return parts
}

func appendParts[T Part](parts []Part, list []T) []Part {
	for _, t := range list {
		parts = append(parts, t)
	}
	return parts
}

func packageOf(part Part) string {
	switch p := part.(type) {
	case *Package:
		return p.Name
	case *Channel:
		return p.Package
	case *Bundle:
		return p.Package
	case *Deprecations:
		return p.Package
	default:
		return part.(*Blob).Package
	}
}

// Write writes the catalog as one stream of documents.
func (c *Catalog) Write(w io.Writer, format Format) error { return writeParts(w, c.Parts(), format) }

// Files returns the catalog as a directory, with a file for each package.
func (c *Catalog) Files(format Format) (map[string][]byte, error) {
	files := map[string][]byte{}
	err := c.eachFile(format, func(name string, write func(io.Writer) error) error {
		var buf bytes.Buffer
		err := write(&buf)
		files[name] = buf.Bytes()
		return err
	})
	return files, err
}

// WriteDir writes Files to a directory that is empty or does not exist.
func (c *Catalog) WriteDir(ctx context.Context, dir string, format Format) (err error) {
	return atomicfs.CreateDir(dir, func(staging string) error {
		return c.eachFile(format, func(name string, write func(io.Writer) error) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return atomicfs.Write(filepath.Join(staging, name), 0o644, write)
		})
	})
}

func (c *Catalog) eachFile(format Format, visit func(name string, write func(io.Writer) error) error) error {
	for parts := c.Parts(); len(parts) > 0; {
		pkg, n := packageOf(parts[0]), 1
		for n < len(parts) && packageOf(parts[n]) == pkg {
			n++
		}
		name, err := fileOf(pkg, format)
		if err != nil {
			return err
		}
		if err := visit(name, func(w io.Writer) error { return writeParts(w, parts[:n], format) }); err != nil {
			return err
		}
		parts = parts[n:]
	}
	return nil
}

func fileOf(pkg string, format Format) (string, error) {
	if pkg != "" && (!filepath.IsLocal(pkg) || strings.ContainsAny(pkg, `/\`) || pkg == ".") {
		return "", fmt.Errorf("package name %q cannot be the name of a directory; rename the package", pkg)
	}
	return path.Join(pkg, "catalog."+string(format)), nil
}

// encodeJob is a part on its way to being written.
type encodeJob struct {
	encoder encoder
	out     []byte
	err     error
	done    sync.WaitGroup
}

var encodeJobs = sync.Pool{New: func() any { return new(encodeJob) }}

// writeParts encodes a few parts ahead of the one that it is writing.
func writeParts(w io.Writer, parts []Part, format Format) error {
	ahead := min(runtime.GOMAXPROCS(0)+1, 16)
	var queue []*encodeJob
	for len(parts) > 0 || len(queue) > 0 {
		for ; len(parts) > 0 && len(queue) < ahead; parts = parts[1:] {
			job, part := encodeJobs.Get().(*encodeJob), parts[0]
			job.done.Go(func() { job.out, job.err = job.encoder.document(part.encode, format) })
			queue = append(queue, job)
		}
		job := queue[0]
		if job.done.Wait(); job.err != nil {
			return job.err
		}
		if _, err := w.Write(job.out); err != nil {
			return err
		}
		encodeJobs.Put(job)
		queue = queue[1:]
	}
	return nil
}
