package release

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/install"
)

// gate judges every upgrade, to or from next, that the release makes possible.
func (r *release) gate(ctx context.Context, before, after *catalog.Package, next *bundle.Bundle) error {
	var refusals []string
	for _, upgrade := range newUpgrades(before, after, next.Name()) {
		ends := [2]*bundle.Bundle{next, next}
		for i, name := range [2]string{upgrade.From, upgrade.To} {
			if name == next.Name() {
				continue
			}
			var err error
			if ends[i], err = r.contentOf(ctx, after.Bundle(name)); err != nil {
				return fmt.Errorf("check the upgrade from %s to %s: %w", upgrade.From, upgrade.To, err)
			}
		}
		upgrade.Findings = install.Judge(ends[0], ends[1], install.Live{})
		r.result.Upgrades = append(r.result.Upgrades, upgrade)
		for _, finding := range install.AtLeast(install.Warning, upgrade.Findings) {
			text := fmt.Sprintf("from %s to %s: %s", upgrade.From, upgrade.To, finding)
			if finding.Severity.AtLeast(install.Breaking) && !r.AllowBreaking {
				refusals = append(refusals, text)
			} else {
				r.Progress.Warnf("%s", text)
			}
		}
	}
	if len(refusals) > 0 {
		return fmt.Errorf("the upgrade is not safe, and nothing was published:%s\nFix that, or add --allow-breaking to release it all the same", bulleted(refusals))
	}
	return nil
}

// step is an upgrade that one channel offers.
type step struct{ channel, from, to string }

// newUpgrades lists the steps with name at one end that after has and before lacks. A new version that no
// step leads to is compared with the release before it.
func newUpgrades(before, after *catalog.Package, name string) []Upgrade {
	if before == nil {
		return nil
	}
	added := slices.DeleteFunc(stepsOf(after, name), sets.New(stepsOf(before, name)...).Has)
	if before.Bundle(name) == nil && !slices.ContainsFunc(added, func(s step) bool { return s.to == name }) {
		if previous := releaseBefore(after, name, after.Channels...); previous != "" {
			added = append(added, step{from: previous, to: name})
		}
	}
	var upgrades []Upgrade
	listed := map[step]bool{}
	for _, s := range added {
		if s.channel = ""; !listed[s] {
			upgrades, listed[s] = append(upgrades, Upgrade{From: s.from, To: s.to}), true
		}
	}
	return upgrades
}

func stepsOf(p *catalog.Package, name string) (steps []step) {
	version := p.Bundle(name).Version()
	for _, channel := range p.Channels {
		own := channel.Entry(name)
		for _, entry := range channel.Entries {
			if own != nil && own.Upgrades(entry.Name, p.Bundle(entry.Name).Version()) {
				steps = append(steps, step{channel.Name, entry.Name, name})
			}
			if own != nil && entry.Upgrades(name, version) {
				steps = append(steps, step{channel.Name, name, entry.Name})
			}
			// What an entry replaces may lie in another channel.
			if (entry.Name == name || entry.Replaces == name) && p.Bundle(entry.Replaces) != nil {
				steps = append(steps, step{channel.Name, entry.Replaces, entry.Name})
			}
		}
	}
	return steps
}

// releaseBefore returns the highest version in the channels that is lower than the named one, or "".
func releaseBefore(p *catalog.Package, name string, channels ...*catalog.Channel) string {
	var older []catalog.Entry
	for _, channel := range channels {
		older = append(older, channel.Entries...)
	}
	older = slices.DeleteFunc(older, func(entry catalog.Entry) bool { return p.CompareEntries(entry, catalog.Entry{Name: name}) >= 0 })
	if len(older) == 0 {
		return ""
	}
	return slices.MaxFunc(older, p.CompareEntries).Name
}
