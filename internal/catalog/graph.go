package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
)

// EdgeKind is the field by which an entry upgrades another version.
type EdgeKind string

// The kinds of edge, named as their fields are.
const (
	Replaces  EdgeKind = "replaces"
	Skips     EdgeKind = "skips"
	SkipRange EdgeKind = "skipRange"
)

// Edge is an upgrade from one bundle to another.
type Edge struct {
	From string   `json:"from"`
	To   string   `json:"to"`
	Kind EdgeKind `json:"kind"`
}

// Names reports whether the entry replaces or skips that bundle.
func (e Entry) Names(bundle string) bool {
	return bundle != "" && (e.Replaces == bundle || slices.Contains(e.Skips, bundle))
}

// Upgrades reports whether the entry may take the place of the bundle with
// that name and version. Like OLM, it ignores a skipRange that does not parse.
func (e Entry) Upgrades(name string, version semver.Version) bool {
	return e.Name != name && (e.Names(name) || e.skipRange()(version))
}

func (e Entry) skipRange() semver.Range {
	if e.SkipRange != "" {
		if r, err := ParseRange(e.SkipRange); err == nil {
			return r
		}
	}
	return func(semver.Version) bool { return false }
}

// ParseRange parses a version range as OLM does: ">=1.0.0 <2.0.0 || 3.x".
func ParseRange(text string) (semver.Range, error) {
	// The library drops words of one character. It accepts an alternative that is then empty, and panics on evaluating it.
	if strings.Contains(text, "||") {
		for alternative := range strings.SplitSeq(text, "||") {
			if _, err := semver.ParseRange(alternative); err != nil {
				return nil, fmt.Errorf("%q names no version", strings.TrimSpace(alternative))
			}
		}
	} else if !strings.Contains(text, ".") {
		return nil, fmt.Errorf("%q names no version", text)
	}
	return semver.ParseRange(text)
}

// Entry returns the entry of that bundle, or nil. The channel may be nil.
func (ch *Channel) Entry(bundle string) *Entry {
	if ch != nil {
		for i := range ch.Entries {
			if ch.Entries[i].Name == bundle {
				return &ch.Entries[i]
			}
		}
	}
	return nil
}

// ByName is Entry for many look-ups. It holds until entries are added, dropped or moved.
func (ch *Channel) ByName() map[string]*Entry {
	if ch == nil {
		return nil
	}
	entries := make(map[string]*Entry, len(ch.Entries))
	for i, e := range slices.Backward(ch.Entries) {
		entries[e.Name] = &ch.Entries[i]
	}
	return entries
}

// Heads returns the entries that no entry replaces or skips, sorted by name.
// Versions and skipRange play no part. A valid channel has exactly one.
func (ch *Channel) Heads() []Entry {
	taken := ch.named()
	var heads []Entry
	for _, e := range ch.Entries {
		if !taken[e.Name] {
			heads = append(heads, e)
		}
	}
	slices.SortFunc(heads, byName)
	return heads
}

// Head returns the entry at which every upgrade in the channel ends.
func (ch *Channel) Head() (Entry, error) {
	switch heads := ch.Heads(); len(heads) {
	case 0:
		return Entry{}, errors.New("no channel head found in graph")
	case 1:
		return heads[0], nil
	default:
		return Entry{}, fmt.Errorf("multiple channel heads found in graph: %s", strings.Join(entryNames(heads), ", "))
	}
}

// DefaultHead returns the head of the default channel, or nil if that has none.
func (p *Package) DefaultHead() *Bundle {
	if ch := p.Channel(p.DefaultChannel); ch != nil {
		if head, err := ch.Head(); err == nil {
			return p.Bundle(head.Name)
		}
	}
	return nil
}

// Order returns the entries that may be installed, best first: the head, then
// along replaces, without those that any entry skips.
func (ch *Channel) Order() ([]Entry, error) {
	chain, err := ch.chain()
	if err != nil {
		return nil, err
	}
	skipped := ch.Skipped()
	return slices.DeleteFunc(chain, func(e Entry) bool { return skipped[e.Name] }), nil
}

// Upgrades returns the entries to which an installed bundle may move in one
// step, best first. The bundle need not be in the channel; if it is on the
// chain, only entries nearer the head count.
func (ch *Channel) Upgrades(name string, version semver.Version) ([]Entry, error) {
	order, err := ch.Order()
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(order, func(e Entry) bool { return e.Name == name }); i >= 0 {
		order = order[:i]
	}
	return slices.DeleteFunc(order, func(e Entry) bool { return !e.Upgrades(name, version) }), nil
}

// DeadEnds returns the entries of one of p's channels from which no upgrade
// leads to the head, although they are not the head.
func (p *Package) DeadEnds(ch *Channel) ([]Entry, error) {
	order, err := ch.Order()
	if err != nil {
		return nil, err
	}
	// Going down from the head, an entry is alive if a live one upgrades it.
	alive := map[string]bool{order[0].Name: true}
	var ranges []semver.Range
	reaches := func(name string) bool {
		if alive[name] {
			return true
		}
		version := p.Bundle(name).Version()
		return slices.ContainsFunc(ranges, func(r semver.Range) bool { return r(version) })
	}
	for _, e := range order {
		if !reaches(e.Name) {
			continue
		}
		alive[e.Name], alive[e.Replaces] = true, true
		for _, skip := range e.Skips {
			alive[skip] = true
		}
		if e.SkipRange != "" {
			ranges = append(ranges, e.skipRange())
		}
	}
	return slices.DeleteFunc(slices.Clone(ch.Entries), func(e Entry) bool { return reaches(e.Name) }), nil
}

// chain follows replaces from the head until it leaves the channel.
func (ch *Channel) chain() ([]Entry, error) {
	head, err := ch.Head()
	if err != nil {
		return nil, err
	}
	entries := ch.ByName()
	var chain []Entry
	seen := map[string]bool{}
	for e := &head; e != nil; e = entries[e.Replaces] {
		chain = append(chain, *e)
		if seen[e.Name] {
			return nil, fmt.Errorf("detected cycle in replaces chain of upgrade graph: %s", strings.Join(entryNames(chain), " -> "))
		}
		seen[e.Name] = true
	}
	return chain, nil
}

// stranded returns the entries that are not skipped and that replaces does
// not reach from the head without passing a skipped one.
func (ch *Channel) stranded() ([]Entry, error) {
	chain, err := ch.chain()
	if err != nil {
		return nil, err
	}
	covered := ch.Skipped()
	for _, e := range chain {
		if covered[e.Name] {
			break
		}
		covered[e.Name] = true
	}
	return slices.DeleteFunc(slices.Clone(ch.Entries), func(e Entry) bool { return covered[e.Name] }), nil
}

// Skipped returns the names that any entry skips.
func (ch *Channel) Skipped() map[string]bool {
	skipped := map[string]bool{}
	for _, e := range ch.Entries {
		for _, skip := range e.Skips {
			skipped[skip] = true
		}
	}
	return skipped
}

// named returns the names that any entry replaces or skips.
func (ch *Channel) named() map[string]bool {
	named := ch.Skipped()
	for _, e := range ch.Entries {
		named[e.Replaces] = true
	}
	return named
}

func entryNames(entries []Entry) []string {
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name
	}
	return names
}
