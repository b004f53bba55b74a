package resolve

import (
	"fmt"
	"slices"
)

// slot is a place that the namespace has for one operator: a request, or an installed operator that has none.
type slot struct {
	request *Request
	// position is the request's in the problem.
	position  int
	installed *Operator
	// options meet the slot, best first. fallbacks leave it as it is when none of them fits.
	options, fallbacks []option
}

// option is one way to fill a slot or to meet a requirement.
type option struct {
	// Offer is zero for a slot that stays empty.
	Offer
	// needs are the requirements that taking the option brings.
	needs    []*requirement
	stays    bool
	fallback bool
}

func offered(o Offer) option { return option{Offer: o, needs: o.requirements()} }

// slotsOf lays out a problem. It records the requests that fail whatever the others do.
func slotsOf(p Problem, outcomes []Outcome) []*slot {
	var slots []*slot
	for _, o := range p.Installed {
		if !slices.ContainsFunc(p.Requests, func(r Request) bool { return r.Installed == o }) {
			slots = append(slots, &slot{installed: o, options: []option{asItIs(o, p.Installed)}})
		}
	}
	first := map[string]*Request{}
	for _, installed := range []bool{true, false} {
		for i := range p.Requests {
			if r := &p.Requests[i]; (r.Installed != nil) == installed && first[r.Package] == nil {
				first[r.Package] = r
			}
		}
	}
	for i := range p.Requests {
		r := &p.Requests[i]
		s := &slot{request: r, position: i, installed: r.Installed}
		if other := first[r.Package]; other != r {
			outcomes[i].Err = unsatisfiable("%s and %s both ask for package %s, which a namespace can hold once. Delete one of them.", other.Name, r.Name, r.Package)
			if r.Installed == nil {
				continue
			}
			s.options = []option{asItIs(r.Installed, p.Installed)}
		} else {
			outcomes[i].Err = s.fill(p.Installed)
		}
		slots = append(slots, s)
	}
	return slots
}

func (s *slot) fill(installed []*Operator) error {
	r := s.request
	unchanged := asItIs(r.Installed, installed)
	if r.Hold != "" {
		s.options = []option{unchanged}
		return nil
	}
	offers, err := r.candidates()
	if err != nil {
		s.options = []option{unchanged}
		return err
	}
	for _, o := range offers {
		s.options = append(s.options, offered(o))
	}
	if r.mayStay() {
		whole := unchanged
		whole.Source, whole.needs = r.Source, r.Installed.requirements()
		s.options = append(s.options, whole)
		if len(whole.needs) == len(unchanged.needs) {
			return nil
		}
	}
	unchanged.fallback = true
	s.fallbacks = []option{unchanged}
	return nil
}

// asItIs is the option of changing nothing. It keeps the requirements that are met today and lets the others be,
// so that one broken operator does not stop the namespace.
func asItIs(o *Operator, installed []*Operator) option {
	unchanged := option{Operator: o, stays: true}
	if o != nil {
		for _, r := range o.requirements() {
			if slices.ContainsFunc(installed, r.matches) {
				unchanged.needs = append(unchanged.needs, r)
			}
		}
	}
	return unchanged
}

func unsatisfiable(format string, args ...any) error {
	return &Unsatisfiable{fmt.Sprintf(format, args...)}
}
