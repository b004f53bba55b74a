// Package resolve decides what to install in one namespace. From the catalogs, the installed operators and the
// wanted packages it gives each request its own plan, or the reason that it has none.
//
// It chooses the versions that OLM chooses. Unlike OLM, a request that cannot be met fails alone, and a plan holds
// only the changes that its request cannot do without.
package resolve

import (
	"errors"
	"slices"
)

// Problem is the state of one namespace and what is wanted of it.
type Problem struct {
	Namespace string
	// Sources are the catalogs that may supply dependencies.
	Sources   []*Source
	Installed []*Operator
	// Requests come in order of precedence: where two cannot both have their way, the earlier does.
	Requests []Request
}

// Source is a catalog as one namespace sees it.
type Source struct {
	Name, Namespace string
	Priority        int
	*Index
}

func (s *Source) String() string { return s.Namespace + "/" + s.Name }

// Request asks for a package to be installed and kept up to date.
type Request struct {
	// Name is what messages call the request, such as "subscription etcd".
	Name    string
	Package string
	// Source may be nil if Hold or Exactly is set.
	Source *Source
	// Channel is empty for any, the default one first.
	Channel string
	// Start names the bundle of a first install.
	Start    string
	Versions Range
	// Installed is the one of Problem.Installed that the request stands for, if any.
	Installed *Operator
	// Hold keeps the request as it is, and says why: "it is paused".
	Hold string
	// Exactly is wanted in place of what the channel offers, for a rollback or a reinstall.
	Exactly *Offer
}

// Offer is an operator and where it is found.
type Offer struct {
	*Operator
	Source  *Source
	Channel string
}

// Change installs an operator, or puts it in the place of another.
type Change struct {
	Offer
	// Replaces is nil for a first install.
	Replaces *Operator
	// Request is the name of the request that stands for the operator. It is empty for a new dependency.
	Request string
}

// Plan is a set of changes that leave the namespace sound, whichever other plans of the same resolution are
// applied. Dependencies come first.
type Plan []Change

// Outcome answers one request.
type Outcome struct {
	// Plan is empty when there is nothing to do.
	Plan Plan
	// Err says why the request is not met.
	Err error
	// Blocked says why a request that is met does not get the best version that it could reach.
	Blocked error
}

// Unsatisfiable is the error for a request that the catalogs and the other operators rule out.
type Unsatisfiable struct{ Reason string }

func (u *Unsatisfiable) Error() string { return "constraints not satisfiable: " + u.Reason }

// ErrTooComplex is the error for dependencies that have too many combinations to search.
var ErrTooComplex = errors.New("the dependencies have too many combinations to search; hold some operators at a version, or install them in separate namespaces")

// Resolve returns an outcome for each request, in their order.
func Resolve(p Problem) []Outcome {
	outcomes := make([]Outcome, len(p.Requests))
	slots := slotsOf(p, outcomes)
	s := newSolver(p)
	best := s.solveMost(slots)
	for _, slot := range slots {
		if slot.request == nil {
			continue
		}
		outcome := &outcomes[slot.position]
		chosen := best.of(slot)
		outcome.Plan = best.planFor(chosen)
		switch {
		case outcome.Err != nil:
		case chosen.fallback:
			outcome.Err = s.explain(best, slot, slot.options)
		case len(slot.options) > 0 && chosen.Operator != slot.options[0].Operator:
			outcome.Blocked = s.explain(best, slot, slot.options[:1])
		}
	}
	return outcomes
}

// solveMost meets every slot if it can, and otherwise as many as it can, in order.
func (s *solver) solveMost(slots []*slot) solution {
	options := make([][]option, len(slots))
	for i, slot := range slots {
		options[i] = slot.options
	}
	if all, failed := s.solve(slots, options); failed == nil {
		return all
	}
	// Leaving everything as it is always fits. From there, a slot is opened only if the search can cope with it.
	lenient := make([][]option, len(slots))
	for i, slot := range slots {
		lenient[i] = slices.Concat(slot.options, slot.fallbacks)
		options[i] = lenient[i][len(lenient[i])-1:]
	}
	best, _ := s.solve(slots, options)
	try := func(i int, with []option) {
		trial := slices.Clone(options)
		trial[i] = with
		if better, failed := s.solve(slots, trial); failed == nil {
			best, options = better, trial
		}
	}
	if most, failed := s.solve(slots, lenient); failed == nil {
		best, options = most, lenient
	} else {
		for i := range slots {
			try(i, lenient[i])
		}
	}
	for i, slot := range slots {
		if best.of(slot).fallback {
			try(i, slot.options)
		} else if len(options[i]) > len(slot.options) {
			options[i] = slot.options
		}
	}
	return best
}
