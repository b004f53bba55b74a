package source

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"go/build"
	"go/token"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/tools/go/gcexportdata"

	"operon.dev/operon/internal/atomicfs"
)

const (
	// cacheFormat changes whenever an entry would be read or made differently.
	cacheFormat = 1
	cacheLife   = 30 * 24 * time.Hour
)

// dependencies loads the packages that a program imports from other modules.
type dependencies struct {
	modules  *modules
	build    build.Context
	cacheDir string
}

// An entry describes one package and all that its declarations refer to.
type entry struct {
	facts  map[string]*Facts
	export []byte
}

// load returns the packages at paths and adds their facts to facts.
func (d dependencies) load(ctx context.Context, fset *token.FileSet, paths []string, facts map[string]*Facts) (map[string]*types.Package, error) {
	packages := map[string]*types.Package{}
	entries := map[string]entry{}
	var missing []string
	for _, path := range paths {
		if path == "unsafe" {
			packages[path] = types.Unsafe
		} else if cached, ok := d.read(path); ok {
			entries[path] = cached
		} else {
			missing = append(missing, path)
		}
	}
	if len(missing) > 0 {
		fresh, err := d.describe(ctx, missing)
		if err != nil {
			return nil, err
		}
		if err := d.write(fresh); err != nil {
			return nil, fmt.Errorf("caching dependencies: %w", err)
		}
		maps.Copy(entries, fresh)
	}
	shared := map[string]*types.Package{}
	for _, path := range paths {
		entry, ok := entries[path]
		if !ok {
			continue
		}
		pkg, err := gcexportdata.Read(bytes.NewReader(entry.export), fset, shared, path)
		if err != nil {
			return nil, fmt.Errorf("%w; delete %s and try again", err, d.dir())
		}
		packages[path] = pkg
		for path, found := range entry.facts {
			if facts[path] == nil {
				facts[path] = found
			}
		}
	}
	return packages, nil
}

// dir holds the entries for one set of dependency versions.
func (d dependencies) dir() string {
	return filepath.Join(d.cacheDir, digest(fmt.Appendln(nil, cacheFormat, runtime.Version(), d.build.GOARCH, d.build.BuildTags, string(d.modules.pins))))
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:12])
}

// read returns a cached entry: a line of JSON facts, then export data.
func (d dependencies) read(path string) (entry, bool) {
	if d.cacheDir == "" {
		return entry{}, false
	}
	data, err := os.ReadFile(filepath.Join(d.dir(), digest([]byte(path))))
	if err != nil {
		return entry{}, false
	}
	facts, export, _ := bytes.Cut(data, []byte("\n"))
	cached := entry{export: export}
	err = json.Unmarshal(facts, &cached.facts)
	return cached, err == nil
}

func (d dependencies) write(entries map[string]entry) error {
	if d.cacheDir == "" {
		return nil
	}
	files := map[string][]byte{}
	for path, entry := range entries {
		facts, err := json.Marshal(entry.facts)
		if err != nil {
			return err
		}
		files[digest([]byte(path))] = bytes.Join([][]byte{facts, entry.export}, []byte("\n"))
	}
	if _, err := atomicfs.WriteFiles(d.dir(), files); err != nil {
		return err
	}
	return d.prune()
}

// prune removes the sets that have not grown for a long time.
func (d dependencies) prune() error {
	sets, err := os.ReadDir(d.cacheDir)
	if err != nil {
		return err
	}
	for _, set := range sets {
		info, err := set.Info()
		if err != nil || len(set.Name()) != len(digest(nil)) || time.Since(info.ModTime()) < cacheLife {
			continue
		}
		if err := os.RemoveAll(filepath.Join(d.cacheDir, set.Name())); err != nil {
			return err
		}
	}
	return nil
}
