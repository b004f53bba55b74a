package release

import (
	"cmp"
	"context"
	"fmt"
	"slices"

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

// newUpgrades lists the steps with name at one end that after has and before lacks. A new version that no
// step leads to is compared with the release before it.
func newUpgrades(before, after *catalog.Package, name string) []Upgrade {
	known := upgradesOf(before, name)
	added := slices.DeleteFunc(upgradesOf(after, name), func(step [2]string) bool { return slices.Contains(known, step) })
	if before != nil && before.Bundle(name) == nil && !slices.ContainsFunc(added, func(step [2]string) bool { return step[1] == name }) {
		older := slices.DeleteFunc(slices.Clone(before.Bundles), func(b *catalog.Bundle) bool { return catalog.CompareBundles(b, after.Bundle(name)) >= 0 })
		if len(older) > 0 {
			added = append(added, [2]string{slices.MaxFunc(older, catalog.CompareBundles).Name, name})
		}
	}
	upgrades := make([]Upgrade, len(added))
	for i, step := range added {
		upgrades[i] = Upgrade{From: step[0], To: step[1]}
	}
	return upgrades
}

func upgradesOf(p *catalog.Package, name string) (steps [][2]string) {
	if p == nil {
		return nil
	}
	for _, channel := range p.Channels {
		for _, edge := range p.Edges(channel) {
			if edge.From == name || edge.To == name {
				steps = append(steps, [2]string{edge.From, edge.To})
			}
		}
	}
	slices.SortFunc(steps, func(a, b [2]string) int { return cmp.Or(cmp.Compare(a[0], b[0]), cmp.Compare(a[1], b[1])) })
	return slices.Compact(steps)
}
