package resolve

import (
	"fmt"
	"slices"
	"strings"
)

// explain says why none of the options fits a slot while the other slots are as in the solution.
func (s *solver) explain(best solution, subject *slot, options []option) error {
	var slots []*slot
	var fixed [][]option
	for _, c := range best {
		if slot := c.goal.slot; slot != nil && slot != subject {
			slots, fixed = append(slots, slot), append(fixed, []option{c.option})
		}
	}
	_, end := s.solve(append(slots, subject), append(fixed, options))
	if end == nil || end.exhausted {
		return ErrTooComplex
	}
	sentences := end.goal.story()
	if end.rival == nil {
		sentences = append(sentences, s.nothingOffers(end.goal.need)...)
	} else {
		sentences = append(sentences, end.obstacle(subject)...)
	}
	if len(options) > 1 {
		sentences = slices.Insert(sentences, len(sentences)-1, fmt.Sprintf("No other version that %s allows fits either.", subject.request.Name))
	}
	return &Unsatisfiable{strings.Join(sentences, " ")}
}

// story tells who needs what, from the request down to the goal.
func (g goal) story() []string {
	if g.need == nil {
		return nil
	}
	who := g.of.Name
	if slot := g.of.goal.slot; slot != nil && slot.request != nil {
		who += " (" + slot.request.Name + ")"
	}
	sentence := fmt.Sprintf("%s requires an operator %s", who, g.need.text)
	if g.need.flaw != nil {
		sentence = fmt.Sprintf("%s has a requirement that cannot be read: %v", who, g.need.flaw)
	} else if g.need.remark != "" {
		sentence += fmt.Sprintf(" (%q)", g.need.remark)
	}
	return append(g.of.goal.story(), sentence+".")
}

func (s *solver) nothingOffers(need *requirement) []string {
	if need.flaw != nil {
		return []string{"The bundle's author must mend it."}
	}
	var others []string
	for _, source := range s.problem.Sources {
		for _, o := range source.Operators(need.pkg) {
			if !slices.Contains(others, versionOf(o)) {
				others = append(others, versionOf(o))
			}
		}
	}
	none := "None is installed in the namespace, and no catalog offers one"
	if len(others) > 0 {
		none += "; the catalogs list " + list(others, func(v string) string { return v })
	}
	return []string{none + ".", "Add a catalog that has one."}
}

// obstacle tells what stands in the way, and last what to do.
func (d *deadEnd) obstacle(subject *slot) []string {
	rival := d.rival
	var sentences []string
	switch {
	case d.api != nil:
		sentences = []string{fmt.Sprintf("%s and %s both provide the API %s, which only one operator of a namespace may.", d.refused.Name, rival.Name, d.api)}
	case rival.Operator == nil:
		sentences = []string{fmt.Sprintf("%s would do, but it belongs to %s, which installs nothing now.", d.refused.Name, rival.goal.slot.request.Name)}
	case d.goal.need == nil:
		sentences = []string{fmt.Sprintf("%s and %s are both of package %s, which a namespace can hold once.", d.refused.Name, rival.Name, rival.Package)}
	default:
		sentences = []string{fmt.Sprintf("%s would do, but not %s, and a namespace holds one version of a package.", d.refused.Name, rival.Name)}
	}
	slot := rival.goal.slot
	switch {
	case slot == nil:
		return slices.Concat(sentences, rival.goal.story(), []string{"Choose versions that agree, or use separate namespaces."})
	case slot == subject:
		return append(sentences, "Upgrade or uninstall the operator that requires it.")
	case slot.request == nil:
		return append(sentences, fmt.Sprintf("%s exists and is not referenced by a subscription, so it cannot change.", rival.Name), "Subscribe to its package, or uninstall it.")
	}
	r := slot.request
	switch {
	case d.api != nil:
		return append(sentences, fmt.Sprintf("Uninstall %s (%s), or use another namespace.", rival.Name, r.Name))
	case r.Hold != "":
		return append(sentences, fmt.Sprintf("See to %s, which cannot change because %s.", r.Name, r.Hold))
	case !r.Versions.IsZero():
		return append(sentences, fmt.Sprintf("Change %s, which holds it at version %s.", r.Name, r.Versions))
	}
	return append(sentences, fmt.Sprintf("Check the status, channel and catalog of %s.", r.Name))
}

// list joins the first few of many things.
func list[T any](things []T, name func(T) string) string {
	const few = 8
	var names []string
	for _, thing := range things[:min(len(things), few)] {
		names = append(names, name(thing))
	}
	if len(things) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(things)-few)
	}
	return strings.Join(names, ", ")
}

func nameOf(o *Operator) string { return o.Name }

func versionOf(o *Operator) string { return o.Version.String() }
