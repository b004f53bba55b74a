package resolve

import (
	"slices"

	"operon.dev/operon/internal/catalog"
)

// planFor cuts from a solution the changes that one choice cannot do without.
func (s solution) planFor(root *choice) Plan {
	var plan Plan
	seen := map[*choice]bool{}
	var visit func(c *choice)
	visit = func(c *choice) {
		if c == nil || seen[c] {
			return
		}
		seen[c] = true
		for _, need := range c.needs {
			if !s.metThroughout(need) && (!c.stays || !slices.ContainsFunc(s, func(o *choice) bool { return o.was(need) })) {
				visit(s.meeting(need))
			}
		}
		if c.stays {
			return
		}
		for _, other := range s {
			if other != c {
				for _, companion := range s.companions(c, other) {
					visit(companion)
				}
			}
		}
		change := Change{Offer: c.Offer, Replaces: c.before()}
		if c.goal.slot != nil {
			change.Request = c.goal.slot.request.Name
		}
		plan = append(plan, change)
	}
	visit(root)
	return plan
}

// companions returns the changes that must go with c so that it does no harm to what other is today.
func (s solution) companions(c, other *choice) []*choice {
	old := other.before()
	if old == nil {
		return nil
	}
	if !other.stays && clash(c.Operator, old) {
		return []*choice{other}
	}
	var companions []*choice
	for _, need := range old.requirements() {
		switch {
		case !c.was(need) || s.metThroughout(need):
		case other.stays:
			companions = append(companions, s.meeting(need))
		default:
			return []*choice{other}
		}
	}
	return companions
}

// before returns the operator that is installed in the choice's place today.
func (c *choice) before() *Operator {
	if c.goal.slot == nil {
		return nil
	}
	return c.goal.slot.installed
}

// was reports whether what is in the choice's place today meets a requirement.
func (c *choice) was(need *requirement) bool { return c.before() != nil && need.matches(c.before()) }

// metThroughout reports whether a requirement is met whichever changes are made.
func (s solution) metThroughout(need *requirement) bool {
	return slices.ContainsFunc(s, func(c *choice) bool { return c.was(need) && need.matches(c.Operator) })
}

func clash(a, b *Operator) bool {
	return a.Package != "" && a.Package == b.Package ||
		slices.ContainsFunc(a.Provides, func(api catalog.GVK) bool { return slices.Contains(b.Provides, api) })
}
