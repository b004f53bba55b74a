package resolve

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/constraints"

	"operon.dev/operon/internal/catalog"
)

// maxNesting bounds the levels of all, any and not. Each level repeats the text of those below it.
const maxNesting = 32

// requirement is a test that one operator of the namespace must pass.
type requirement struct {
	// text completes "requires an operator".
	text    string
	matches func(*Operator) bool
	// pkg is set if only that package can pass.
	pkg string
	// remark is the author's word on the requirement.
	remark string
	// flaw is why the requirement cannot be read. Nothing passes it.
	flaw error
}

func requirementsOf(f catalog.Facts) []*requirement {
	var all []*requirement
	add := func(r *requirement, err error) {
		if err != nil {
			r = &requirement{flaw: err, matches: func(*Operator) bool { return false }}
		}
		all = append(all, r)
	}
	// Packages go first: one that is named is likely to bring the APIs that are also required.
	for _, p := range f.RequiredPackages {
		add(requirePackage(p.PackageName, p.VersionRange))
	}
	for _, api := range f.RequiredAPIs {
		add(requireAPI(api), nil)
	}
	for _, label := range f.RequiredLabels {
		add(&requirement{
			text:    fmt.Sprintf("with label %q", label.Label),
			matches: func(o *Operator) bool { return slices.Contains(o.Labels, label) },
		}, nil)
	}
	for _, value := range f.Constraints {
		add(parseConstraint(value))
	}
	return all
}

func requirePackage(name, versions string) (*requirement, error) {
	inRange, err := catalog.ParseRange(versions)
	if err != nil {
		return nil, fmt.Errorf("version range %q of package %s: %w", versions, name, err)
	}
	return &requirement{
		text:    fmt.Sprintf("of package %s at version %s", name, versions),
		matches: func(o *Operator) bool { return o.Package == name && inRange(o.Version) },
		pkg:     name,
	}, nil
}

func requireAPI(api catalog.GVK) *requirement {
	return &requirement{
		text:    "providing the API " + api.String(),
		matches: func(o *Operator) bool { return slices.Contains(o.Provides, api) },
	}
}

func parseConstraint(value catalog.Value) (*requirement, error) {
	text, err := value.JSON()
	if err != nil {
		return nil, err
	}
	c, err := constraints.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", catalog.TypeConstraint, err)
	}
	return requireConstraint(c, 0)
}

func requireConstraint(c constraints.Constraint, depth int) (r *requirement, err error) {
	switch {
	case depth > maxNesting:
		err = fmt.Errorf("%s nests all, any and not more than %d levels deep", catalog.TypeConstraint, maxNesting)
	case c.GVK != nil:
		r = requireAPI(catalog.GVK{Group: c.GVK.Group, Version: c.GVK.Version, Kind: c.GVK.Kind})
	case c.Package != nil:
		r, err = requirePackage(c.Package.PackageName, c.Package.VersionRange)
	case c.All != nil:
		r, err = requireCompound(c.All, depth, "all", func(passed, of int) bool { return passed == of })
	case c.Any != nil:
		r, err = requireCompound(c.Any, depth, "any", func(passed, _ int) bool { return passed > 0 })
	case c.Not != nil:
		r, err = requireCompound(c.Not, depth, "none", func(passed, _ int) bool { return passed == 0 })
	case c.Cel != nil:
		r, err = requireRule(c.Cel.Rule)
	default:
		err = errors.New(catalog.TypeConstraint + " has none of package, gvk, cel, all, any and not")
	}
	if err == nil {
		r.remark = cmp.Or(c.FailureMessage, r.remark)
	}
	return r, err
}

func requireCompound(c *constraints.CompoundConstraint, depth int, quantifier string, enough func(passed, of int) bool) (*requirement, error) {
	var parts []*requirement
	var texts []string
	var remark string
	for _, constraint := range c.Constraints {
		part, err := requireConstraint(constraint, depth+1)
		if err != nil {
			return nil, err
		}
		parts, texts, remark = append(parts, part), append(texts, part.text), cmp.Or(remark, part.remark)
	}
	return &requirement{
		text:   fmt.Sprintf("that is %s of (%s)", quantifier, strings.Join(texts, "; ")),
		remark: remark,
		matches: func(o *Operator) bool {
			passed := 0
			for _, part := range parts {
				if part.matches(o) {
					passed++
				}
			}
			return enough(passed, len(parts))
		},
	}, nil
}
