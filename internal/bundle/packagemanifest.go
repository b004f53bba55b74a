package bundle

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"operon.dev/operon/internal/manifest"
)

// PackageManifests is an operator in the format that came before bundles: a package file, and either a
// directory for each version or, as operator-courier first had it, the manifests of all versions beside it.
type PackageManifests struct {
	Name string `json:"packageName"`
	// DefaultChannel is the only channel if the file names none.
	DefaultChannel string           `json:"defaultChannel"`
	Channels       []PackageChannel `json:"channels"`

	Source manifest.Source `json:"-"`
	// Flat is set if the versions have no directories of their own.
	Flat bool `json:"-"`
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
		if err := p.readVersion(fsys, location, entry.Name()); err != nil {
			errs = append(errs, err)
		}
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	if p.Flat = len(p.Bundles) == 0; p.Flat {
		if err := p.readFlat(newReader(fsys, location)); err != nil {
			return nil, err
		}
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

func (p *PackageManifests) readVersion(fsys fs.FS, location, dir string) error {
	version, err := fs.Sub(fsys, dir)
	if err != nil {
		return err
	}
	r := newReader(version, path.Join(location, dir))
	b, err := r.readManifests(".")
	if err != nil {
		return err
	}
	return p.add(b, r.origin)
}

// hubSettings is the file by which OperatorHub's pipeline is told about a package.
const hubSettings = "ci.yaml"

// readFlat gives each CSV the CRDs that it owns, and every object that no CSV owns.
func (p *PackageManifests) readFlat(r *reader) error {
	objects, err := r.readObjects(".", path.Base(p.Source.File), hubSettings)
	if err != nil {
		return err
	}
	var versions []*Bundle
	var others []manifest.Object
	for _, object := range objects {
		if object.GetKind() != CSVKind {
			others = append(others, object)
			continue
		}
		b := &Bundle{}
		if err := b.SetCSV(object); err != nil {
			return err
		}
		versions = append(versions, b)
	}
	for _, b := range versions {
		for _, object := range others {
			if b.owns(object) || !slices.ContainsFunc(versions, func(other *Bundle) bool { return other.owns(object) }) {
				b.Objects = append(b.Objects, object)
			}
		}
		origin := Origin{Location: r.origin.Location, Files: map[string][]byte{}}
		for _, object := range b.Manifests() {
			origin.Files[object.Source.File] = r.origin.Files[object.Source.File]
		}
		if err := p.add(b, origin); err != nil {
			return err
		}
	}
	return nil
}

func (b *Bundle) owns(object manifest.Object) bool {
	return object.GetKind() == CRDKind && slices.ContainsFunc(b.CSV.Spec.CustomResourceDefinitions.Owned, func(owned v1alpha1.CRDDescription) bool {
		return slices.Contains(DefinedAPIs(object), DescribedAPI(owned))
	})
}

func (p *PackageManifests) add(b *Bundle, origin Origin) error {
	b.Package, b.DefaultChannel, b.Origin = p.Name, p.DefaultChannel, origin
	if i := slices.IndexFunc(b.Objects, IsScorecardConfig); i >= 0 {
		data, err := manifest.Marshal(b.Objects[i])
		if err != nil {
			return err
		}
		b.SetExtra(ScorecardFile, data)
		b.Objects = slices.Delete(b.Objects, i, i+1)
	}
	p.Bundles = append(p.Bundles, b)
	return nil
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
			fault("%s is in both %s and %s; remove or rename one", b.Name(), first.RawCSV.Source, b.RawCSV.Source)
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
				fault("channel %s: no CSV is named %q, which is %s; add that version or correct the name", channel.Name, name, namedBy)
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

func readOnlyVersion(dir string) (*Bundle, error) {
	p, err := ReadPackage(os.DirFS(dir), dir)
	if err != nil {
		return nil, err
	}
	if len(p.Bundles) != 1 {
		return nil, fmt.Errorf("%s holds package manifests of %d versions; name one version's directory, or convert them with `operon pkgman-to-bundle`", dir, len(p.Bundles))
	}
	return p.Bundles[0], nil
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
