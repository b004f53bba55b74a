package bundle

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"operon.dev/operon/internal/manifest"
)

// PackageManifests is an operator in the format that came before bundles: a package file, and a flat directory
// for each version.
type PackageManifests struct {
	Name string `json:"packageName"`
	// DefaultChannel is the only channel if the file names none.
	DefaultChannel string           `json:"defaultChannel"`
	Channels       []PackageChannel `json:"channels"`

	Source manifest.Source `json:"-"`
	// Bundles are in the order of their directories. Each lists the channels whose head reaches it, which may be none.
	Bundles []*Bundle `json:"-"`
	// Faults are what is wrong with the channels: a missing head or replaced version, a cycle, a bad default.
	// A channel holds the versions reached before its fault.
	Faults []error `json:"-"`
}

// PackageChannel is a channel of package manifests.
type PackageChannel struct {
	Name string `json:"name"`
	Head string `json:"currentCSV"`
}

// IsPackage reports whether the root of fsys holds a package file.
func IsPackage(fsys fs.FS) bool { return len(packageFiles(fsys)) > 0 }

// packageFiles goes by content, since the names of files carry no meaning.
func packageFiles(fsys fs.FS) []string {
	const maxPackageFile = 1 << 20
	entries, _ := fs.ReadDir(fsys, ".")
	var names []string
	for _, entry := range entries {
		name := entry.Name()
		if entry.IsDir() || isHidden(name) || !manifest.HasExtension(name) {
			continue
		}
		if info, err := fs.Stat(fsys, name); err != nil || !info.Mode().IsRegular() || info.Size() > maxPackageFile {
			continue
		}
		data, _ := fs.ReadFile(fsys, name)
		text, _ := manifest.Text(data)
		if !bytes.Contains(text, []byte("packageName")) || !bytes.Contains(text, []byte("currentCSV")) {
			continue
		}
		// One that does not parse counts, so that its mistake is reported.
		documents, err := manifest.Documents(name, text)
		var p PackageManifests
		if err != nil || len(documents) == 1 && (manifest.Unmarshal(name, text, &p) != nil || p.Name != "") {
			names = append(names, name)
		}
	}
	return names
}

// ReadPackage reads the package manifests at the root of fsys, whose files messages name as lying below location.
func ReadPackage(fsys fs.FS, location string) (*PackageManifests, error) {
	p, err := readPackageFile(newReader(fsys, location))
	if err != nil {
		return nil, err
	}
	entries, err := fs.ReadDir(fsys, ".")
	if err != nil {
		return nil, err
	}
	var errs []error
	for _, entry := range entries {
		if isHidden(entry.Name()) || !isDir(fsys, entry.Name()) {
			continue
		}
		b, err := p.readVersion(fsys, location, entry.Name())
		if err != nil {
			errs = append(errs, err)
			continue
		}
		p.Bundles = append(p.Bundles, b)
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	p.WalkChannels()
	return p, nil
}

func readPackageFile(r *reader) (*PackageManifests, error) {
	names := packageFiles(r.fsys)
	if len(names) == 0 {
		return nil, r.source(".").Errorf("no package file is here; package manifests have one, with packageName and channels")
	}
	if len(names) > 1 {
		return nil, r.source(names[1]).Errorf("this is a second package file, after %s; keep one", names[0])
	}
	data, err := r.readFile(names[0])
	if err != nil {
		return nil, err
	}
	p := &PackageManifests{Source: r.source(names[0])}
	if err := manifest.Unmarshal(p.Source.File, data, p); err != nil {
		return nil, err
	}
	if p.DefaultChannel == "" && len(p.Channels) == 1 {
		p.DefaultChannel = p.Channels[0].Name
	}
	return p, nil
}

func (p *PackageManifests) readVersion(fsys fs.FS, location, dir string) (*Bundle, error) {
	version, err := fs.Sub(fsys, dir)
	if err != nil {
		return nil, err
	}
	r := newReader(version, path.Join(location, dir))
	b, err := r.readManifests(".")
	if err != nil {
		return nil, err
	}
	b.Package, b.DefaultChannel, b.Origin = p.Name, p.DefaultChannel, r.origin
	if i := slices.IndexFunc(b.Objects, IsScorecardConfig); i >= 0 {
		data, err := manifest.Marshal(b.Objects[i])
		if err != nil {
			return nil, err
		}
		b.SetExtra(ScorecardFile, data)
		b.Objects = slices.Delete(b.Objects, i, i+1)
	}
	return b, nil
}

// IsScorecardConfig reports whether an object configures scorecard tests.
func IsScorecardConfig(object manifest.Object) bool {
	gvk := object.GroupVersionKind()
	return gvk.Group == "scorecard.operatorframework.io" && gvk.Kind == "Configuration"
}

// WalkChannels puts in each channel its head, all that the head replaces in turn, and all that those skip.
func (p *PackageManifests) WalkChannels() {
	fault := func(format string, args ...any) { p.Faults = append(p.Faults, p.Source.Errorf(format, args...)) }
	byName := map[string]*Bundle{}
	for _, b := range p.Bundles {
		if first, twice := byName[b.Name()]; twice {
			fault("%s is in both %s and %s; remove or rename one", b.Name(), first.Origin.Location, b.Origin.Location)
		}
		byName[b.Name()] = b
	}
	if !slices.ContainsFunc(p.Channels, func(c PackageChannel) bool { return c.Name == p.DefaultChannel }) {
		fault("defaultChannel %q is none of the channels; set it to one of them", p.DefaultChannel)
	}
	for _, channel := range p.Channels {
		join := func(b *Bundle) {
			if b != nil && !slices.Contains(b.Channels, channel.Name) {
				b.Channels = append(b.Channels, channel.Name)
			}
		}
		seen := map[string]bool{}
		name, namedBy := channel.Head, "its currentCSV"
		for name != "" || len(seen) == 0 {
			b := byName[name]
			if b == nil {
				fault("channel %s: no directory holds %q, which is %s; add that version or correct the name", channel.Name, name, namedBy)
				break
			}
			if seen[name] {
				fault("channel %s: spec.replaces leads in a circle back to %s; remove one link", channel.Name, name)
				break
			}
			seen[name] = true
			join(b)
			for _, skipped := range b.CSV.Spec.Skips {
				join(byName[skipped])
			}
			name, namedBy = b.CSV.Spec.Replaces, "replaced by "+name
		}
	}
}

// readVersionDir reads the whole package, since a version's channels follow from the versions after it.
func readVersionDir(parent, dir string) (*Bundle, error) {
	p, err := ReadPackage(os.DirFS(parent), parent)
	if err != nil {
		return nil, err
	}
	wanted, err := os.Stat(dir)
	if err != nil {
		return nil, err
	}
	for _, b := range p.Bundles {
		if info, err := os.Stat(b.Origin.Location); err == nil && os.SameFile(info, wanted) {
			return b, nil
		}
	}
	return nil, fmt.Errorf("%s is no version of package %s; name a directory that holds a ClusterServiceVersion", dir, p.Name)
}
