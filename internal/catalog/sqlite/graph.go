package sqlite

import (
	"context"
	"slices"

	"operon.dev/operon/internal/catalog"
)

// link is a row of channel_entry. A bundle has one for its place on the
// channel's chain, and one more for each version that it skips.
type link struct {
	id, pkg, channel, bundle string
	// replaces is the id of another link.
	replaces string
	isHead   bool
}

func (x *index) readGraph(ctx context.Context) error {
	return x.each(ctx, "channel_entry", func(r row) error {
		l := link{r["entry_id"], r["package_name"], r["channel_name"], r["operatorbundle_name"], r["replaces"], r["depth"] == "0"}
		x.links = append(x.links, l)
		x.records[l.bundle] = &catalog.Record{Name: l.bundle, Package: l.pkg}
		return nil
	})
}

// putEntries takes edges from the links alone, since the semver modes of
// 'opm index add' disregard what a CSV says.
func (x *index) putEntries() {
	byID := map[string]link{}
	for _, l := range x.links {
		byID[l.id] = l
	}
	onChain := map[string]bool{}
	for _, l := range x.links {
		for ok := l.isHead; ok && !onChain[l.id]; l, ok = byID[l.replaces] {
			onChain[l.id] = true
		}
	}
	type place struct{ pkg, channel, bundle string }
	entries := map[place]*catalog.Entry{}
	for _, l := range x.links {
		if x.catalog.Package(l.pkg).Bundle(l.bundle) == nil {
			continue // It only stands for a version that is skipped.
		}
		at := place{l.pkg, l.channel, l.bundle}
		if entries[at] == nil {
			entries[at] = &catalog.Entry{Name: l.bundle, SkipRange: x.skipRanges[l.bundle]}
		}
		switch e, target := entries[at], byID[l.replaces].bundle; {
		case target == "":
		case onChain[l.id]:
			e.Replaces = target
		case !slices.Contains(e.Skips, target):
			e.Skips = append(e.Skips, target)
		}
	}
	for at, e := range entries {
		x.catalog.PutEntry(at.pkg, at.channel, *e)
	}
	x.catalog.SortEntries()
}
