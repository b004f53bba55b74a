package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Selector picks a package, or part of one. Empty fields pick everything.
type Selector struct {
	Package  string
	Channels []string
	// Versions is a range, such as ">=1.0.0 <2.0.0", or one version.
	Versions string
	// Bundles are names.
	Bundles []string
	// HeadsOnly narrows the choice to the newest picked entry of each channel.
	HeadsOnly bool
}

// ParseSelector parses PACKAGE[/CHANNEL[,CHANNEL...]][@VERSIONS].
func ParseSelector(text string) (Selector, error) {
	rest, versions, hasVersions := strings.Cut(text, "@")
	pkg, channels, hasChannels := strings.Cut(rest, "/")
	s := Selector{Package: pkg, Versions: versions}
	if hasChannels {
		s.Channels = strings.Split(channels, ",")
	}
	if pkg == "" || hasVersions && versions == "" || slices.Contains(s.Channels, "") {
		return s, fmt.Errorf("%q is not of the form PACKAGE[/CHANNEL][@VERSIONS]", text)
	}
	return s, nil
}

// Selectors is ParseSelector for several texts, of which each may also be the
// name of a bundle in the catalog.
func (c *Catalog) Selectors(texts ...string) (selectors []Selector, _ error) {
	for _, text := range texts {
		s, err := ParseSelector(text)
		if err != nil {
			return nil, err
		}
		var owners []string
		for _, p := range c.Packages {
			if c.Package(text) == nil && p.Bundle(text) != nil {
				s, owners = Selector{Package: p.Name, Bundles: []string{text}}, append(owners, p.Name)
			}
		}
		if len(owners) > 1 {
			return nil, fmt.Errorf("%s is a bundle of %s; name it as PACKAGE@VERSION", text, strings.Join(owners, " and of "))
		}
		selectors = append(selectors, s)
	}
	return selectors, nil
}

type entryKey struct{ pkg, channel, bundle string }

// Filter keeps only what the selectors pick. Edges over dropped entries are
// bridged and a dropped default channel is replaced, as the notices tell, so a
// valid catalog stays valid. On an error the catalog is unchanged.
func (c *Catalog) Filter(selectors ...Selector) (notices []string, err error) {
	return c.prune(selectors, true)
}

// Remove is Filter for all that the selectors do not pick.
func (c *Catalog) Remove(selectors ...Selector) (notices []string, err error) {
	return c.prune(selectors, false)
}

func (c *Catalog) prune(selectors []Selector, keepPicked bool) (notices []string, _ error) {
	picked, touched := map[entryKey]bool{}, map[string]bool{}
	for _, s := range selectors {
		if err := s.pick(c, picked); err != nil {
			return nil, err
		}
		touched[s.Package] = true
	}
	result, edited := &Catalog{}, &Catalog{}
	for _, p := range c.Packages {
		if touched[p.Name] {
			p = p.clone()
			told := p.keep(func(channel, bundle string) bool { return picked[entryKey{p.Name, channel, bundle}] == keepPicked })
			if len(p.Channels) == 0 {
				continue
			}
			notices, edited.Packages = append(notices, told...), append(edited.Packages, p)
		} else if keepPicked {
			continue
		}
		result.Packages = append(result.Packages, p)
	}
	if err := edited.Validate(); err != nil {
		return nil, err
	}
	result.Others = slices.DeleteFunc(slices.Clone(c.Others), func(b *Blob) bool {
		return c.Package(b.Package) != nil && result.Package(b.Package) == nil
	})
	*c = *result
	return notices, nil
}

func (s Selector) pick(c *Catalog, picked map[entryKey]bool) error {
	p := c.Package(s.Package)
	if p == nil {
		return fmt.Errorf("the catalog has no package %q; 'operon catalog list' shows what it has", s.Package)
	}
	for _, name := range s.Channels {
		if p.Channel(name) == nil {
			return fmt.Errorf("package %q has no channel %q, only: %s", p.Name, name, strings.Join(names(p.Channels), ", "))
		}
	}
	for _, name := range s.Bundles {
		if p.Bundle(name) == nil {
			return fmt.Errorf("package %q has no bundle %q; 'operon catalog list' shows what it has", p.Name, name)
		}
	}
	inRange, err := ParseRange(s.Versions)
	if s.Versions != "" && err != nil {
		return fmt.Errorf("versions %q: %w; write one version, or a range such as \">=1.0.0 <2.0.0\"", s.Versions, err)
	}
	found := s.Versions == "" && len(s.Bundles) == 0
	for _, ch := range p.Channels {
		if len(s.Channels) > 0 && !slices.Contains(s.Channels, ch.Name) {
			continue
		}
		entries := slices.DeleteFunc(slices.Clone(ch.Entries), func(e Entry) bool {
			return len(s.Bundles) > 0 && !slices.Contains(s.Bundles, e.Name) || s.Versions != "" && !inRange(p.Bundle(e.Name).Version())
		})
		if s.HeadsOnly && len(entries) > 0 {
			entries = []Entry{slices.MaxFunc((&Channel{Entries: entries}).headsOrAll(), p.CompareEntries)}
		}
		for _, e := range entries {
			picked[entryKey{p.Name, ch.Name, e.Name}], found = true, true
		}
	}
	if !found {
		return errors.New("no version of " + s.String() + " is in the catalog; 'operon catalog list' shows what it has")
	}
	return nil
}

func (ch *Channel) headsOrAll() []Entry {
	if heads := ch.Heads(); len(heads) > 0 {
		return heads
	}
	return ch.Entries
}

func (s Selector) String() string {
	text := s.Package
	if len(s.Channels) > 0 {
		text += "/" + strings.Join(s.Channels, ",")
	}
	if s.Versions != "" {
		text += "@" + s.Versions
	}
	return strings.Join(append([]string{text}, s.Bundles...), " ")
}

// keep drops the entries that are not wanted, and all that hung on them.
func (p *Package) keep(wanted func(channel, bundle string) bool) (notices []string) {
	wasListed := p.listed()
	for _, ch := range p.Channels {
		before := cloneEntries(ch.Entries)
		newLinker(p, ch).keep(func(name string) bool { return wanted(ch.Name, name) })
		notices = append(notices, edgeChanges(ch, before)...)
	}
	p.Channels = slices.DeleteFunc(p.Channels, func(ch *Channel) bool { return len(ch.Entries) == 0 })
	listed := p.listed()
	p.Bundles = slices.DeleteFunc(p.Bundles, func(b *Bundle) bool { return wasListed[b.Name] && !listed[b.Name] })
	p.Deprecations = slices.DeleteFunc(p.Deprecations, func(d *Deprecations) bool {
		had := len(d.Entries)
		d.Entries = slices.DeleteFunc(d.Entries, func(e Deprecation) bool { return !p.Has(e.Reference) })
		return had > 0 && len(d.Entries) == 0
	})
	return append(notices, p.settleDefault(p.DefaultChannel)...)
}
