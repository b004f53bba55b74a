package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Addition is a bundle to be published, and where it wants to be.
type Addition struct {
	Bundle *Bundle
	// Channels default to the package's default channel, or to "stable".
	Channels []string
	// DefaultChannel counts for the package's highest version only.
	DefaultChannel string

	Replaces  string
	Skips     []string
	SkipRange string

	// Description and Icon go to a package that is new.
	Description string
	Icon        Value
}

// Entry returns the bundle's entry, with the edges that it declares.
func (a Addition) Entry() Entry {
	return Entry{Name: a.Bundle.Name, Replaces: a.Replaces, Skips: slices.Clone(a.Skips), SkipRange: a.SkipRange}
}

// Mode is how Add finds a bundle's edges.
type Mode string

const (
	// ModeAuto takes a bundle's own edges if the channel is sound with them,
	// and otherwise links it to its neighbours by version.
	ModeAuto Mode = ""
	// ModeReplaces takes a bundle's own edges or fails. What it replaces must
	// exist, and joins its channels.
	ModeReplaces Mode = "replaces"
	// ModeSemver ignores a bundle's own replaces, and links by version.
	ModeSemver Mode = "semver"
	// ModeSemverSkipPatch is ModeSemver where the highest patch of each minor
	// version skips the others.
	ModeSemverSkipPatch Mode = "semver-skippatch"
)

// AddOptions are the choices of AddWith.
type AddOptions struct {
	Mode Mode
	// Channels, if any, take the place of each bundle's own, and then its
	// default channel counts only for a new package.
	Channels []string
	// DefaultChannel becomes that of each package that is added to.
	DefaultChannel string
	// Overwrite lets a bundle take the place of a different one of its name. Its entries gain the edges that it declares.
	Overwrite bool
	// Unchecked leaves it to the caller to validate the result.
	Unchecked bool
}

// ExistsError is returned for a bundle whose name a different one has.
type ExistsError struct{ Existing *Bundle }

func (e *ExistsError) Error() string {
	return fmt.Sprintf("the catalog already has a different %s (image %q); a published version should not change, so give this one a new version",
		e.Existing.Name, e.Existing.Image)
}

// Add publishes bundles in their channels, making packages and channels as
// needed. Adding a bundle again changes nothing, except that it joins any
// further channels. The notices tell of edges and defaults that differ from
// what was declared. On an error the catalog is unchanged.
func (c *Catalog) Add(additions ...Addition) (notices []string, err error) {
	return c.AddWith(AddOptions{}, additions...)
}

// AddWith is Add with options.
func (c *Catalog) AddWith(options AddOptions, additions ...Addition) (notices []string, err error) {
	byPackage := map[string][]Addition{}
	for _, a := range additions {
		byPackage[a.Bundle.Package] = append(byPackage[a.Bundle.Package], a)
	}
	edited := &Catalog{}
	for _, name := range slices.Sorted(maps.Keys(byPackage)) {
		p := cmp.Or(c.Package(name), &Package{Name: name, Implied: true}).clone()
		told, err := p.add(options, byPackage[name])
		if err != nil {
			return nil, err
		}
		notices, edited.Packages = append(notices, told...), append(edited.Packages, p)
	}
	if !options.Unchecked {
		if err := edited.Validate(); err != nil {
			return nil, err
		}
	}
	for _, p := range edited.Packages {
		*c.imply(p.Name) = *p
	}
	return notices, nil
}

func (p *Package) add(options AddOptions, additions []Addition) (notices []string, _ error) {
	slices.SortStableFunc(additions, func(a, b Addition) int { return CompareBundles(a.Bundle, b.Bundle) })
	newest := additions[len(additions)-1]
	isNew := p.Bundle(newest.Bundle.Name) == nil
	wanted := map[string][]Entry{}
	for _, a := range additions {
		if err := p.addBundle(a.Bundle, options.Overwrite); err != nil {
			return nil, err
		}
		if len(options.Channels) > 0 {
			a.Channels = options.Channels
		} else if len(a.Channels) == 0 {
			a.Channels = []string{cmp.Or(a.DefaultChannel, p.DefaultChannel, "stable")}
		}
		for _, name := range a.Channels {
			wanted[name] = append(wanted[name], a.Entry())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if p.Channel(name) == nil {
			p.Channels = insert(p.Channels, &Channel{Name: name, Package: p.Name})
		}
		told, err := newLinker(p, p.Channel(name)).add(options, wanted[name], additions)
		if err != nil {
			return nil, fmt.Errorf("package %q: channel %q: %w", p.Name, name, err)
		}
		notices = append(notices, told...)
	}
	if p.Implied {
		p.Implied, p.Description, p.Icon = false, newest.Description, newest.Icon
	}
	previous := p.DefaultChannel
	leads := isNew && len(options.Channels) == 0 && slices.MaxFunc(p.Bundles, CompareBundles).Name == newest.Bundle.Name
	if p.Channel(previous) == nil || leads {
		for _, a := range additions {
			if p.Channel(a.DefaultChannel) != nil {
				p.DefaultChannel = a.DefaultChannel
			}
		}
	}
	if options.DefaultChannel != "" {
		if p.Channel(options.DefaultChannel) == nil {
			return nil, fmt.Errorf("package %q has no channel %q to be its default, only: %s", p.Name, options.DefaultChannel, strings.Join(names(p.Channels), ", "))
		}
		p.DefaultChannel = options.DefaultChannel
	}
	return append(notices, p.settleDefault(previous)...), nil
}

func (p *Package) addBundle(b *Bundle, overwrite bool) error {
	switch existing := p.Bundle(b.Name); {
	case existing == nil:
		p.Bundles = insert(p.Bundles, b)
	case existing.sameAs(b):
	case overwrite:
		provenance := existing.Provenance
		*existing = *b
		existing.Provenance = provenance
	default:
		return &ExistsError{existing}
	}
	return nil
}

// sameAs compares content only where both hold it in the same form.
func (b *Bundle) sameAs(other *Bundle) bool {
	comparable := func(of, with *Bundle) []Property {
		return slices.DeleteFunc(slices.Clone(of.Properties), func(p Property) bool { return p.IsContent() && !with.has(p.Type) })
	}
	return b.Image == other.Image && slices.EqualFunc(comparable(b, other), comparable(other, b), func(p, q Property) bool {
		return p.Type == q.Type && p.Value.Equal(q.Value)
	})
}

// add gives the channel the wanted entries, which ascend by version.
func (l linker) add(options AddOptions, wanted []Entry, additions []Addition) (notices []string, _ error) {
	var entries []Entry
	present, seen := l.ch.ByName(), map[string]bool{}
	for _, e := range wanted {
		switch {
		case seen[e.Name]:
		case present[e.Name] == nil:
			entries = append(entries, e)
		case options.Overwrite:
			notices = append(notices, l.redeclare(options.Mode, present[e.Name], e)...)
		}
		seen[e.Name] = true
	}
	if len(entries) == 0 {
		return notices, nil
	}
	declared := cloneEntries(slices.Concat(l.ch.Entries, entries))
	err := l.link(options.Mode, entries, additions)
	if options.Mode == ModeAuto {
		notices = append(notices, edgeChanges(l.ch, declared)...)
	}
	return notices, err
}

// redeclare gives an entry the edges of the bundle that overwrites its own. It keeps those that
// the bundle is silent on, as they may have been worked out.
func (l linker) redeclare(mode Mode, e *Entry, declared Entry) (notices []string) {
	old := *e
	if mode == ModeAuto || mode == ModeReplaces {
		e.Replaces = cmp.Or(declared.Replaces, e.Replaces)
	}
	e.SkipRange = cmp.Or(declared.SkipRange, e.SkipRange)
	if e.skip(declared.Skips...); !l.valid() {
		*e = old
		return []string{fmt.Sprintf("in channel %s, %s keeps its edges, as the channel is not sound with those that it declares", l.ch.Name, e.Name)}
	}
	return edgeChanges(l.ch, []Entry{old})
}

func (l linker) link(mode Mode, entries []Entry, additions []Addition) error {
	if mode == ModeReplaces {
		return l.linkAsDeclared(entries, additions)
	}
	if mode == ModeAuto && l.try(entries...) {
		return nil
	}
	if !l.valid() {
		return l.p.checkGraph(l.ch)
	}
	for len(entries) > 0 {
		switch e := entries[0]; mode {
		case ModeAuto:
			l.place(e)
		case ModeSemverSkipPatch:
			l.skipPatches(&e)
			fallthrough
		case ModeSemver:
			e.Replaces = ""
			l.splice(e)
		default:
			return fmt.Errorf("unknown mode %q", mode)
		}
		entries = l.extend(mode, entries[1:])
	}
	return nil
}

// extend appends entries for as long as each need only replace the head, and returns the rest.
// That spares a long history a look at the whole graph for each version.
func (l linker) extend(mode Mode, entries []Entry) []Entry {
	head, _ := l.ch.Head()
	named := l.ch.named()
	for i, e := range entries {
		if len(e.Skips) > 0 || named[e.Name] || l.compare(e, head) <= 0 || mode == ModeSemverSkipPatch ||
			mode == ModeAuto && e.Replaces != "" && e.Replaces != head.Name {
			return entries[i:]
		}
		e.Replaces = head.Name
		l.ch.Entries, head = append(l.ch.Entries, e), e
	}
	return nil
}

func (l linker) skipPatches(e *Entry) {
	version := l.identity(e.Name).Version
	var patches []Entry
	for _, other := range l.ch.Entries {
		if v := l.identity(other.Name).Version; v.Major == version.Major && v.Minor == version.Minor {
			patches = append(patches, other)
		}
	}
	if highest := slices.MaxFunc(append(patches, *e), l.compare); highest.Name != e.Name {
		l.ch.Entry(highest.Name).skip(e.Name)
	} else {
		e.skip(entryNames(patches)...)
	}
}

func (l linker) linkAsDeclared(entries []Entry, additions []Addition) error {
	known := map[string]Entry{}
	for _, ch := range l.p.Channels {
		for _, e := range ch.Entries {
			known[e.Name] = e
		}
	}
	for _, a := range additions {
		known[a.Bundle.Name] = a.Entry()
	}
	l.ch.Entries = append(l.ch.Entries, entries...)
	present := l.ch.ByName()
	var ancestors []Entry
	for _, e := range entries {
		if _, ok := known[e.Replaces]; e.Replaces != "" && !ok {
			return fmt.Errorf("%s replaces %s, which the catalog does not have; add that bundle too, or use the semver mode", e.Name, e.Replaces)
		}
		for older, ok := known[e.Replaces]; ok && present[older.Name] == nil; older, ok = known[older.Replaces] {
			ancestors, present[older.Name] = append(ancestors, older), &older
		}
	}
	slices.Reverse(ancestors)
	l.ch.Entries = append(ancestors, l.ch.Entries...)
	return nil
}

// settleDefault makes sure that the default channel exists, by choosing the
// one with the highest head, and tells if it is no longer the previous one.
func (p *Package) settleDefault(previous string) (notices []string) {
	if p.Channel(p.DefaultChannel) == nil && len(p.Channels) > 0 {
		p.DefaultChannel = slices.MaxFunc(p.Channels, func(a, b *Channel) int {
			headA, _ := a.Head()
			headB, _ := b.Head()
			return p.CompareEntries(headA, headB)
		}).Name
	}
	if previous != "" && previous != p.DefaultChannel {
		notices = append(notices, fmt.Sprintf("the default channel of %s is now %s instead of %s", p.Name, p.DefaultChannel, previous))
	}
	return notices
}
