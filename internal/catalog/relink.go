package catalog

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// linker edits the graph of one channel so that it stays sound: one head, and
// a way to it from every entry.
type linker struct {
	p  *Package
	ch *Channel
	// identities saves decoding a bundle's version for each comparison.
	identities map[string]Facts
}

func newLinker(p *Package, ch *Channel) linker { return linker{p, ch, map[string]Facts{}} }

func (l linker) identity(bundle string) Facts {
	facts, known := l.identities[bundle]
	if !known {
		facts = l.p.Bundle(bundle).identity()
		l.identities[bundle] = facts
	}
	return facts
}

func (l linker) compare(a, b Entry) int { return l.identity(a.Name).Compare(l.identity(b.Name)) }

func (l linker) valid() bool { return len(l.ch.Entries) == 0 || l.p.checkGraph(l.ch) == nil }

// try adds entries as they are, if the graph is sound with them.
func (l linker) try(entries ...Entry) bool {
	trial := &Channel{Entries: slices.Concat(l.ch.Entries, entries)}
	if l.p.checkGraph(trial) != nil {
		return false
	}
	before, _ := l.p.DeadEnds(l.ch)
	if after, _ := l.p.DeadEnds(trial); len(after) > len(before) {
		return false
	}
	l.ch.Entries = trial.Entries
	return true
}

// place adds an entry to a valid channel: as it is if that works, and
// otherwise where its version belongs.
func (l linker) place(e Entry) {
	if !l.try(e) {
		l.splice(e)
	}
}

// splice puts an entry between its neighbours by version.
func (l linker) splice(e Entry) {
	present := l.ch.ByName()
	e.Skips = slices.DeleteFunc(slices.Clone(e.Skips), func(skip string) bool {
		return skip == e.Name || present[skip] != nil && l.compare(Entry{Name: skip}, e) > 0
	})
	if present[e.Replaces] != nil || e.Replaces == e.Name {
		e.Replaces = ""
	}
	order, _ := l.ch.Order()
	if l.ch.Skipped()[e.Name] {
		// It is never installed, so what it skips must not be cut off.
		e.Skips = slices.DeleteFunc(e.Skips, func(skip string) bool { return present[skip] != nil })
		l.ch.Entries = append(l.ch.Entries, e)
		l.mend(order)
		return
	}
	i := slices.IndexFunc(order, func(o Entry) bool { return o.Replaces == e.Name }) + 1
	if i == 0 {
		if i = slices.IndexFunc(order, func(o Entry) bool { return l.compare(o, e) < 0 }); i < 0 {
			i = len(order)
		}
	}
	e.Skips = slices.DeleteFunc(e.Skips, sets.New(entryNames(order[:i])...).Has)
	l.ch.Entries = append(l.ch.Entries, e)
	l.mend(slices.Insert(order, i, e))
}

// mend makes each unskipped entry of order replace the next, and gives every
// dead end a way out.
func (l linker) mend(order []Entry) {
	skipped := l.ch.Skipped()
	order = slices.DeleteFunc(order, func(e Entry) bool { return skipped[e.Name] })
	onChain := entryNames(order)
	entries, chained := l.ch.ByName(), sets.New(onChain...)
	for i := 1; i < len(order); i++ {
		e := entries[onChain[i-1]]
		if old := e.Replaces; old != onChain[i] {
			e.Replaces = onChain[i]
			// Whoever has the old target installed keeps a way up.
			if old != "" && !chained.Has(old) {
				e.skip(old)
			}
		}
	}
	// The oldest entry may lead through skipped ones back into the chain.
	if _, err := l.ch.chain(); err != nil {
		last := entries[onChain[len(onChain)-1]]
		if skipped[last.Replaces] {
			last.skip(last.Replaces)
		}
		last.Replaces = ""
		for i, e := range l.ch.Entries {
			if skipped[e.Name] && e.Replaces == onChain[0] {
				l.ch.Entries[i].Replaces = ""
			}
		}
	}
	dead, _ := l.p.DeadEnds(l.ch)
	for _, d := range dead {
		nearest := onChain[0]
		for _, o := range order {
			if l.compare(o, d) > 0 {
				nearest = o.Name
			}
		}
		entries[nearest].skip(d.Name)
	}
}

// keep drops the entries that are not wanted, and bridges the gaps.
func (l linker) keep(wanted func(name string) bool) {
	all := l.ch.Entries
	kept := slices.DeleteFunc(cloneEntries(all), func(e Entry) bool { return !wanted(e.Name) })
	if len(kept) == len(all) || !l.valid() {
		l.ch.Entries = kept
		return
	}
	order, _ := l.ch.Order()
	var chain, gap []Entry
	for _, e := range cloneEntries(order) {
		switch {
		case !wanted(e.Name):
			gap = append(gap, e)
			continue
		case len(chain) > 0:
			chain[len(chain)-1].bridge(gap)
		}
		chain, gap = append(chain, e), nil
	}
	l.ch.Entries = chain
	chained := l.ch.ByName()
	aside := slices.DeleteFunc(kept, func(e Entry) bool { return chained[e.Name] != nil })
	if !l.try(aside...) {
		slices.SortFunc(aside, l.compare)
		for _, e := range aside {
			l.place(e)
		}
	}
	position := map[string]int{}
	for i, e := range all {
		position[e.Name] = i
	}
	slices.SortFunc(l.ch.Entries, func(a, b Entry) int { return position[a.Name] - position[b.Name] })
}

// bridge takes over the edges of the removed entries that led up to e.
func (e *Entry) bridge(gap []Entry) {
	if len(gap) == 0 {
		return
	}
	var skips []string
	ranges := []string{e.SkipRange}
	for _, gone := range gap {
		e.Replaces = gone.Replaces
		skips = append(append(skips, gone.Name), gone.Skips...)
		ranges = append(ranges, gone.SkipRange)
	}
	e.skip(skips...)
	e.SkipRange = strings.Join(newIn(ranges, []string{""}), " || ")
}

func (e *Entry) skip(names ...string) {
	e.Skips = append(slices.Clip(e.Skips), newIn(names, e.Skips)...)
}

// newIn returns the items of list that known lacks, in order and once each.
func newIn(list, known []string) (items []string) {
	seen := sets.New(known...)
	for _, item := range list {
		if !seen.Has(item) {
			items = append(items, item)
			seen.Insert(item)
		}
	}
	return items
}

// edgeChanges describes how the entries that were there before have changed.
func edgeChanges(ch *Channel, before []Entry) (notices []string) {
	entries := ch.ByName()
	for _, old := range before {
		e := entries[old.Name]
		if e == nil {
			continue
		}
		tell := func(format string, args ...any) {
			notices = append(notices, fmt.Sprintf("in channel %s, %s ", ch.Name, e.Name)+fmt.Sprintf(format, args...))
		}
		switch {
		case e.Replaces == old.Replaces:
		case old.Replaces == "":
			tell("now replaces %s", e.Replaces)
		case e.Replaces == "":
			tell("no longer replaces %s", old.Replaces)
		default:
			tell("now replaces %s instead of %s", e.Replaces, old.Replaces)
		}
		for _, skip := range newIn(e.Skips, old.Skips) {
			tell("now skips %s", skip)
		}
		for _, skip := range newIn(old.Skips, e.Skips) {
			tell("no longer skips %s", skip)
		}
		if e.SkipRange != old.SkipRange {
			tell("now has the skipRange %q", e.SkipRange)
		}
	}
	return notices
}
