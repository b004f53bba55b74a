// Package catalog is the one model of an operator catalog: packages, their
// channels and their bundles. It reads and writes file-based catalogs, as
// directories and as images, and validates and edits them. Other formats are
// readers and writers in the subpackages.
//
// A Catalog holds whatever was read, valid or not; Validate judges it. Large
// values stay on disk until they are asked for (see Value), so even a big
// catalog takes a few megabytes. A Catalog is safe for concurrent use while
// nothing edits it.
package catalog

import (
	"iter"
	"slices"
	"strings"

	"operon.dev/operon/internal/manifest"
)

// The schemas that have a meaning in a file-based catalog.
const (
	SchemaPackage      = "olm.package"
	SchemaChannel      = "olm.channel"
	SchemaBundle       = "olm.bundle"
	SchemaDeprecations = "olm.deprecations"
)

// Catalog is a set of packages. The zero value is an empty catalog.
type Catalog struct {
	// Packages are sorted by name. Put keeps them so.
	Packages []*Package
	// Others are the blobs of custom schemas, in the order read.
	Others []*Blob
}

// Package is an olm.package blob together with the blobs that belong to it.
type Package struct {
	Name           string
	DefaultChannel string
	Description    string
	// Icon is an Icon, or zero.
	Icon       Value
	Properties []Property

	// Channels and Bundles are sorted by name. Catalog.Put keeps them so.
	Channels []*Channel
	Bundles  []*Bundle
	// Deprecations has at most one element in a valid catalog.
	Deprecations []*Deprecations

	// Implied is set when other blobs name the package but it has no
	// olm.package blob, as after rendering one bundle.
	Implied bool
	Provenance
}

// Channel is an upgrade graph over some of a package's bundles.
type Channel struct {
	Name       string
	Package    string
	Entries    []Entry
	Properties []Property
	Provenance
}

// Entry is a bundle's place in one channel: the versions that it upgrades.
type Entry struct {
	Name      string   `json:"name"`
	Replaces  string   `json:"replaces,omitempty"`
	Skips     []string `json:"skips,omitempty"`
	SkipRange string   `json:"skipRange,omitempty"`
}

// Bundle is an olm.bundle blob: the record of one version of a package.
type Bundle struct {
	Name    string
	Package string
	// Image is empty for a bundle that is installed from its Objects.
	Image         string
	Properties    []Property
	RelatedImages []RelatedImage
	Provenance
}

// RelatedImage is an image that a bundle needs at run time.
type RelatedImage struct {
	Name  string `json:"name"`
	Image string `json:"image"`
}

// Deprecations is an olm.deprecations blob.
type Deprecations struct {
	Package string
	Entries []Deprecation
	Provenance
}

// Deprecation tells the users of a package, channel or bundle to move on.
type Deprecation struct {
	Reference Reference `json:"reference"`
	Message   string    `json:"message"`
}

// Reference names a channel or bundle of a package or, without a name, the
// package itself.
type Reference struct {
	Schema string `json:"schema"`
	Name   string `json:"name,omitempty"`
}

// Blob is a document of a custom schema, kept as it was read.
type Blob struct {
	Schema  string
	Package string
	Name    string
	// Value is the whole document.
	Value Value
	Provenance
}

// Provenance is what a blob brings along from its file. It is zero for one
// made in memory.
type Provenance struct {
	Source manifest.Source
	// Unknown are the fields that the blob's schema does not have. They are
	// written back as they were.
	Unknown []Field
}

// Field is a member of a JSON object.
type Field struct {
	Name  string
	Value Value
}

func (p *Provenance) provenance() *Provenance { return p }

// Part is a *Package, *Channel, *Bundle, *Deprecations or *Blob.
type Part interface {
	putIn(*Catalog)
	provenance() *Provenance
	encode(*encoder)
}

// New returns a catalog of the given parts.
func New(parts ...Part) *Catalog {
	c := &Catalog{}
	c.Put(parts...)
	return c
}

// Put files each part under its package. It overrides nothing and connects
// nothing: a duplicate stays for Validate to report. To publish a bundle in
// its channels, use Add.
func (c *Catalog) Put(parts ...Part) {
	for _, part := range parts {
		part.putIn(c)
	}
}

// PutEntry appends an entry, as it is, to a channel that it makes if need be.
func (c *Catalog) PutEntry(pkg, channel string, e Entry) {
	ch := c.Package(pkg).Channel(channel)
	if ch == nil {
		ch = &Channel{Name: channel, Package: pkg}
		c.Put(ch)
	}
	ch.Entries = append(ch.Entries, e)
}

// SortEntries orders each channel's entries by name, for a source that has no order of its own.
func (c *Catalog) SortEntries() {
	for _, p := range c.Packages {
		for _, ch := range p.Channels {
			slices.SortFunc(ch.Entries, byName)
		}
	}
}

func byName(a, b Entry) int { return strings.Compare(a.Name, b.Name) }

// Merge puts all of other into c. The two then share their parts.
func (c *Catalog) Merge(other *Catalog) {
	for _, p := range other.Packages {
		c.Put(p)
	}
	c.Others = append(c.Others, other.Others...)
}

// Clone returns a copy that can be edited without changing c.
func (c *Catalog) Clone() *Catalog {
	return &Catalog{
		Packages: cloneEach(c.Packages, func(p *Package) { *p = *p.clone() }),
		Others:   cloneEach(c.Others, func(*Blob) {}),
	}
}

func (p *Package) clone() *Package {
	q := *p
	q.Channels = cloneEach(p.Channels, func(ch *Channel) { ch.Entries = cloneEntries(ch.Entries) })
	q.Bundles = cloneEach(p.Bundles, func(b *Bundle) {
		b.Properties, b.RelatedImages = slices.Clone(b.Properties), slices.Clone(b.RelatedImages)
	})
	q.Deprecations = cloneEach(p.Deprecations, func(d *Deprecations) { d.Entries = slices.Clone(d.Entries) })
	return &q
}

func cloneEntries(entries []Entry) []Entry {
	entries = slices.Clone(entries)
	for i := range entries {
		entries[i].Skips = slices.Clone(entries[i].Skips)
	}
	return entries
}

func cloneEach[T any](list []*T, deepen func(*T)) []*T {
	list = slices.Clone(list)
	for i, t := range list {
		list[i] = new(*t)
		deepen(list[i])
	}
	return list
}

func (p *Package) putIn(c *Catalog) {
	head := *p
	head.Channels, head.Bundles, head.Deprecations = nil, nil, nil
	switch known := c.Package(p.Name); {
	case p.Implied:
	case known != nil && known.Implied:
		head.Channels, head.Bundles, head.Deprecations = known.Channels, known.Bundles, known.Deprecations
		*known = head
	default:
		c.Packages = insert(c.Packages, &head)
	}
	for _, ch := range p.Channels {
		ch.putIn(c)
	}
	for _, b := range p.Bundles {
		b.putIn(c)
	}
	for _, d := range p.Deprecations {
		d.putIn(c)
	}
}

func (ch *Channel) putIn(c *Catalog) {
	p := c.imply(ch.Package)
	p.Channels = insert(p.Channels, ch)
}

func (b *Bundle) putIn(c *Catalog) {
	p := c.imply(b.Package)
	p.Bundles = insert(p.Bundles, b)
}

func (d *Deprecations) putIn(c *Catalog) {
	p := c.imply(d.Package)
	p.Deprecations = append(p.Deprecations, d)
}

func (b *Blob) putIn(c *Catalog) { c.Others = append(c.Others, b) }

func (c *Catalog) imply(name string) *Package {
	p := c.Package(name)
	if p == nil {
		p = &Package{Name: name, Implied: true}
		c.Packages = insert(c.Packages, p)
	}
	return p
}

// Package returns the package of that name, or nil.
func (c *Catalog) Package(name string) *Package { return find(c.Packages, name) }

// Bundles yields the bundles of all packages.
func (c *Catalog) Bundles() iter.Seq[*Bundle] {
	return func(yield func(*Bundle) bool) {
		for _, p := range c.Packages {
			for _, b := range p.Bundles {
				if !yield(b) {
					return
				}
			}
		}
	}
}

// Channel returns the channel of that name, or nil. The package may be nil.
func (p *Package) Channel(name string) *Channel {
	if p == nil {
		return nil
	}
	return find(p.Channels, name)
}

// Bundle returns the bundle of that name, or nil. The package may be nil.
func (p *Package) Bundle(name string) *Bundle {
	if p == nil {
		return nil
	}
	return find(p.Bundles, name)
}

// Deprecation returns the message for a channel or bundle of the package, or
// for the package itself (SchemaPackage and no name). It is empty if that is
// not deprecated.
func (p *Package) Deprecation(schema, name string) string {
	for _, d := range p.Deprecations {
		for _, e := range d.Entries {
			if e.Reference == (Reference{Schema: schema, Name: name}) {
				return e.Message
			}
		}
	}
	return ""
}

// Deprecated is Deprecation for many look-ups. The package may be nil.
func (p *Package) Deprecated() map[Reference]string {
	if p == nil {
		return nil
	}
	messages := map[Reference]string{}
	for _, d := range p.Deprecations {
		for _, e := range d.Entries {
			messages[e.Reference] = e.Message
		}
	}
	return messages
}

// Images returns the bundle's own image and its related images, once each.
func (b *Bundle) Images() []string {
	images := []string{b.Image}
	for _, r := range b.RelatedImages {
		images = append(images, r.Image)
	}
	slices.Sort(images)
	return slices.DeleteFunc(slices.Compact(images), func(s string) bool { return s == "" })
}

type named interface{ name() string }

func (p *Package) name() string  { return p.Name }
func (ch *Channel) name() string { return ch.Name }
func (b *Bundle) name() string   { return b.Name }

func search[T named](sorted []T, name string) (int, bool) {
	return slices.BinarySearchFunc(sorted, name, func(t T, name string) int { return strings.Compare(t.name(), name) })
}

func find[T named](sorted []T, name string) (found T) {
	if i, ok := search(sorted, name); ok {
		found = sorted[i]
	}
	return found
}

// insert puts t after any of the same name, so that find returns the first read.
func insert[T named](sorted []T, t T) []T {
	i, _ := search(sorted, t.name()+"\x00")
	return slices.Insert(sorted, i, t)
}
