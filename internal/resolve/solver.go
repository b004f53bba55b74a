package resolve

import (
	"cmp"
	"math/big"
	"slices"
	"strings"

	"operon.dev/operon/internal/catalog"
)

// maxSteps bounds one search. Real namespaces take about a step for each operator.
const maxSteps = 100_000

// choice is an option that the search has taken, for a slot or for a requirement.
type choice struct {
	option
	goal goal
	// level is the choice's position in the solution.
	level int
}

// goal is a slot to fill, or a requirement of an earlier choice to meet.
type goal struct {
	slot    *slot
	options []option

	need *requirement
	of   *choice
}

// solution holds a choice for each slot, then those for dependencies.
type solution []*choice

func (s solution) of(slot *slot) *choice {
	return s[slices.IndexFunc(s, func(c *choice) bool { return c.goal.slot == slot })]
}

// deadEnd is a goal that nothing meets.
type deadEnd struct {
	goal goal
	// refused is the best option, which rival rules out. Both are zero if there was no option.
	refused Offer
	rival   *choice
	// api is what the two both provide, unless they are of one package.
	api *catalog.GVK
	// exhausted is set if the search gave up.
	exhausted bool
}

// failure is a dead end and, as a set of levels, the choices that lead to it.
type failure struct {
	*deadEnd
	culprits big.Int
}

// solver searches depth first, best option first. From a dead end it jumps back to the latest choice that had a part
// in it, so unrelated operators never multiply the work.
type solver struct {
	problem    Problem
	candidates map[candidatesKey][]option

	goals     []goal
	chosen    solution
	byPackage map[string][]*choice
	byAPI     map[catalog.GVK][]*choice
	// reserved holds the packages that only their request may install.
	reserved map[string]*choice
	steps    int
}

type candidatesKey struct {
	need *requirement
	home *Source
}

func newSolver(p Problem) *solver {
	return &solver{problem: p, candidates: map[candidatesKey][]option{}}
}

// solve fills each slot with one of its options.
func (s *solver) solve(slots []*slot, options [][]option) (solution, *deadEnd) {
	s.goals, s.chosen, s.steps = nil, nil, 0
	s.byPackage, s.byAPI, s.reserved = map[string][]*choice{}, map[catalog.GVK][]*choice{}, map[string]*choice{}
	for i, slot := range slots {
		s.goals = append(s.goals, goal{slot: slot, options: options[i]})
	}
	if failed := s.meet(0); failed != nil {
		return nil, failed.deadEnd
	}
	return s.chosen, nil
}

// meet meets the goals from next on. All slots are filled before any requirement is looked at.
func (s *solver) meet(next int) *failure {
	for next < len(s.goals) && s.goals[next].need != nil && s.chosen.meeting(s.goals[next].need) != nil {
		next++
	}
	if next == len(s.goals) {
		return nil
	}
	g, level := s.goals[next], len(s.chosen)
	result := &failure{}
	options := g.options
	if g.need != nil {
		options = s.dependencies(g.need, g.of.Source)
		s.blameForNeed(g, result)
	}
	var first *deadEnd
	for _, o := range options {
		if s.steps++; s.steps > maxSteps {
			return &failure{deadEnd: &deadEnd{exhausted: true}}
		}
		if rival, api := s.rival(o, g); rival != nil {
			result.blame(rival)
			if first == nil {
				first = &deadEnd{goal: g, refused: o.Offer, rival: rival, api: api}
			}
			continue
		}
		undo := s.take(&choice{option: o, goal: g, level: level})
		failed := s.meet(next + 1)
		if failed == nil {
			return nil
		}
		undo()
		if failed.culprits.Bit(level) == 0 {
			return failed
		}
		result.culprits.Or(&result.culprits, failed.culprits.SetBit(&failed.culprits, level, 0))
		first = cmp.Or(first, failed.deadEnd)
	}
	result.deadEnd = cmp.Or(first, result.deadEnd, &deadEnd{goal: g})
	return result
}

func (f *failure) blame(c *choice) { f.culprits.SetBit(&f.culprits, c.level, 1) }

// blameForNeed notes who brought an unmet requirement, and the slots that could have met it.
func (s *solver) blameForNeed(g goal, f *failure) {
	f.blame(g.of)
	for _, c := range s.chosen {
		if c.goal.slot == nil {
			break
		}
		if i := slices.IndexFunc(c.goal.options, func(o option) bool { return o.Operator != nil && g.need.matches(o.Operator) }); i >= 0 {
			f.blame(c)
			f.deadEnd = &deadEnd{goal: g, refused: c.goal.options[i].Offer, rival: c}
		} else if old := c.goal.slot.installed; old != nil && g.need.matches(old) {
			f.deadEnd = &deadEnd{goal: g, refused: Offer{Operator: old}, rival: c}
		}
	}
}

// meeting returns the first choice that meets a requirement, or nil.
func (s solution) meeting(need *requirement) *choice {
	for _, c := range s {
		if c.Operator != nil && need.matches(c.Operator) {
			return c
		}
	}
	return nil
}

// rival returns a choice beside which the option cannot stand: a namespace has one operator of a package, and one
// provider of an API. Operators that stand side by side today may go on doing so.
func (s *solver) rival(o option, g goal) (*choice, *catalog.GVK) {
	if o.Operator == nil {
		return nil, nil
	}
	if holder := s.reserved[o.Package]; holder != nil && g.slot == nil {
		return holder, nil
	}
	for _, c := range s.byPackage[o.Package] {
		if o.Package != "" && (!o.stays || !c.stays) {
			return c, nil
		}
	}
	for i, api := range o.Provides {
		for _, c := range s.byAPI[api] {
			if !o.stays || !c.stays {
				return c, &o.Provides[i]
			}
		}
	}
	return nil, nil
}

func (s *solver) take(c *choice) (undo func()) {
	goals := len(s.goals)
	s.chosen = append(s.chosen, c)
	for _, need := range c.needs {
		s.goals = append(s.goals, goal{need: need, of: c})
	}
	if slot := c.goal.slot; slot != nil && slot.request != nil {
		// Every slot is filled anew before this is read, so it needs no undoing.
		s.reserved[slot.request.Package] = c
	}
	if c.Operator != nil {
		s.byPackage[c.Package] = append(s.byPackage[c.Package], c)
		for _, api := range c.Provides {
			s.byAPI[api] = append(s.byAPI[api], c)
		}
	}
	return func() {
		s.goals, s.chosen = s.goals[:goals], s.chosen[:c.level]
		if c.Operator != nil {
			pop(s.byPackage, c.Package)
			for _, api := range c.Provides {
				pop(s.byAPI, api)
			}
		}
	}
}

func pop[K comparable](stacks map[K][]*choice, key K) { stacks[key] = stacks[key][:len(stacks[key])-1] }

// dependencies returns what the catalogs offer for a requirement of an operator from home, best first.
func (s *solver) dependencies(need *requirement, home *Source) []option {
	key := candidatesKey{need, home}
	if options, ok := s.candidates[key]; ok {
		return options
	}
	first := func(a, b bool) int {
		if a == b {
			return 0
		} else if a {
			return -1
		}
		return 1
	}
	sources := slices.SortedStableFunc(slices.Values(s.problem.Sources), func(a, b *Source) int {
		return cmp.Or(first(a == home, b == home), cmp.Compare(b.Priority, a.Priority),
			first(a.Namespace == s.problem.Namespace, b.Namespace == s.problem.Namespace), strings.Compare(a.Name, b.Name))
	})
	var options []option
	for _, source := range sources {
		for _, offer := range source.ranked {
			if need.matches(offer.Operator) {
				offer.Source = source
				options = append(options, offered(offer))
			}
		}
	}
	s.candidates[key] = options
	return options
}
