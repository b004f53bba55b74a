// Package convert makes bundles of manifests that already have their CSV, as package manifests do.
package convert

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/bundle"
)

// Converted is one version of package manifests, as a bundle.
type Converted struct {
	// Version is the name of the directory that it came from, or else the CSV's version.
	Version string `json:"version"`
	// Dir holds bundle/ and bundle.Dockerfile.
	Dir      string   `json:"dir"`
	Channels []string `json:"channels"`
	// Image is set by whoever builds one.
	Image  string         `json:"image,omitempty"`
	Bundle *bundle.Bundle `json:"-"`
}

// Package writes a bundle for each version of package manifests, as bundle-<version>/ in out, which must not exist.
func Package(dir, out string) (converted []Converted, warnings []string, err error) {
	if _, err := os.Lstat(out); !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("%s exists already; remove it or choose another --output-dir", out)
	}
	p, err := bundle.ReadPackage(os.DirFS(dir), dir)
	if err != nil {
		return nil, nil, err
	}
	if p.DefaultChannel == "" {
		return nil, nil, errors.Join(p.Faults...)
	}
	for _, fault := range p.Faults {
		warnings = append(warnings, fault.Error())
	}
	all := map[string][]byte{}
	for _, b := range p.Bundles {
		if len(b.Channels) == 0 {
			b.Channels = []string{p.DefaultChannel}
			warnings = append(warnings, fmt.Sprintf("%s: no channel leads to %s, so it is put in %s; give it a place in the upgrade graph", b.Origin.Location, b.Name(), p.DefaultChannel))
		}
		warnings = append(warnings, leftOut(b)...)
		version := path.Base(b.Origin.Location)
		if p.Flat {
			version = b.Version().String()
		}
		if slices.ContainsFunc(converted, func(c Converted) bool { return c.Version == version }) {
			return nil, nil, b.RawCSV.Errorf("another CSV has version %s too; change one, or give each a directory", version)
		}
		if err := addFiles(all, "bundle-"+version, b); err != nil {
			return nil, nil, err
		}
		converted = append(converted, Converted{Version: version, Dir: filepath.Join(out, "bundle-"+version), Channels: b.Channels, Bundle: b})
	}
	return converted, warnings, atomicfs.CreateDir(out, func(staging string) error {
		_, err := atomicfs.WriteFiles(staging, all)
		return err
	})
}

func leftOut(b *bundle.Bundle) (warnings []string) {
	for _, file := range b.Origin.Ignored {
		warnings = append(warnings, file+": left out, as it is no manifest")
	}
	return warnings
}

func addFiles(all map[string][]byte, dir string, b *bundle.Bundle) error {
	b.Annotations = map[string]string{}
	for key, inCSV := range map[string]string{bundle.BuilderKey: bundle.CSVBuilderKey, bundle.ProjectLayoutKey: bundle.CSVLayoutKey} {
		if value := b.CSV.Annotations[inCSV]; value != "" {
			b.Annotations[key], b.Annotations[bundle.MetricsMediaTypeKey] = value, bundle.MetricsMediaType
		}
	}
	files, err := b.FilesAsRead()
	if err != nil {
		return err
	}
	for name, data := range files {
		all[path.Join(dir, "bundle", name)] = data
	}
	all[path.Join(dir, bundle.DockerfileName)], err = b.Dockerfile(bundle.Dockerfile{Dir: "bundle"})
	return err
}
