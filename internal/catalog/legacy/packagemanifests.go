// Package legacy reads the catalogs that are plain manifests: package
// manifests, trees such as OperatorHub's, and OLM's ConfigMaps.
package legacy

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/catalog"
)

// FromPackage returns package manifests as a catalog whose bundles are
// embedded. It does not validate. The notices name what had to be left out.
func FromPackage(m *bundle.PackageManifests) (_ *catalog.Catalog, notices []string, _ error) {
	for _, fault := range m.Faults {
		notices = append(notices, fault.Error())
	}
	c := catalog.New(&catalog.Package{Name: m.Name, DefaultChannel: m.DefaultChannel, Source: m.Source})
	p := c.Package(m.Name)
	for _, b := range m.Bundles {
		if len(b.Channels) == 0 {
			notices = append(notices, fmt.Sprintf("%s: %s is left out, as no channel's currentCSV leads to it", b.RawCSV.Source, b.Name()))
			continue
		}
		a, err := catalog.Describe(b, "")
		if err != nil {
			return nil, nil, err
		}
		a.Bundle.Source = b.RawCSV.Source
		c.Put(a.Bundle)
		for _, channel := range b.Channels {
			c.PutEntry(m.Name, channel, a.Entry())
		}
		if slices.Contains(m.Channels, bundle.PackageChannel{Name: m.DefaultChannel, Head: b.Name()}) {
			p.Description, p.Icon = a.Description, a.Icon
		}
	}
	for _, ch := range p.Channels {
		ch.Source = m.Source
	}
	return c, notices, nil
}

// IsTree reports whether ReadTree would find anything in dir.
func IsTree(dir string) bool {
	return isOperator(dir) || slices.ContainsFunc(subdirectories(dir), isOperator)
}

// ReadTree reads one operator's directory, or a directory of them. Each holds
// package manifests or a bundle for each version. Bundles are linked by Add.
func ReadTree(dir string) (_ *catalog.Catalog, notices []string, _ error) {
	dirs := []string{dir}
	if !isOperator(dir) {
		dirs = subdirectories(dir)
	}
	catalogs, told := make([]*catalog.Catalog, len(dirs)), make([][]string, len(dirs))
	var spool catalog.Spool
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, dir := range dirs {
		group.Go(func() (err error) {
			if catalogs[i], told[i], err = readOperator(dir); err != nil {
				return err
			}
			for b := range catalogs[i].Bundles() {
				if err := spool.Keep(b.Properties); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, nil, err
	}
	all := catalog.New()
	for _, c := range catalogs {
		all.Merge(c)
	}
	return all, slices.Concat(told...), nil
}

func readOperator(dir string) (_ *catalog.Catalog, notices []string, _ error) {
	if bundle.IsPackage(os.DirFS(dir)) {
		m, err := bundle.ReadPackage(os.DirFS(dir), dir)
		if err != nil {
			return nil, nil, err
		}
		return FromPackage(m)
	}
	var additions []catalog.Addition
	for _, version := range subdirectories(dir) {
		if !IsBundle(version) {
			notices = append(notices, version+" is left out, as it is not a bundle")
			continue
		}
		b, err := bundle.ReadDir(version)
		if err != nil {
			return nil, nil, err
		}
		a, err := catalog.Describe(b, "")
		if err != nil {
			return nil, nil, err
		}
		a.Bundle.Source = b.RawCSV.Source
		additions = append(additions, a)
	}
	c := catalog.New()
	linked, err := c.AddWith(catalog.AddOptions{Unchecked: true}, additions...)
	return c, append(notices, linked...), err
}

// IsBundle reports whether dir is laid out as a bundle.
func IsBundle(dir string) bool {
	return isDir(filepath.Join(dir, bundle.ManifestsDir)) && isDir(filepath.Join(dir, bundle.MetadataDir))
}

func isOperator(dir string) bool {
	return bundle.IsPackage(os.DirFS(dir)) || slices.ContainsFunc(subdirectories(dir), IsBundle)
}

func subdirectories(dir string) (dirs []string) {
	entries, _ := fs.ReadDir(os.DirFS(dir), ".")
	for _, entry := range entries {
		if name := filepath.Join(dir, entry.Name()); !strings.HasPrefix(entry.Name(), ".") && isDir(name) {
			dirs = append(dirs, name)
		}
	}
	return dirs
}

func isDir(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}
