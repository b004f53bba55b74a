// Package index does what 'opm index' did to sqlite images, to a Catalog.
package index

import (
	"errors"
	"fmt"
	"slices"

	"operon.dev/operon/internal/catalog"
)

// Options are the flags of 'opm index'.
type Options struct {
	Mode catalog.Mode
	// OverwriteLatest lets a bundle take the place of a channel's head of the same name.
	OverwriteLatest bool
	// Permissive turns the failure of one bundle or package into a notice.
	Permissive bool
}

// presentError carries the exit status by which scripts tell that there is nothing to do.
type presentError struct {
	error
	status int
}

func (e presentError) ExitCode() int { return e.status }

const (
	exitImagePresent = 2
	exitNamePresent  = 3
)

// Add adds bundles. Unlike Catalog.Add, it fails on one that is there already.
func Add(c *catalog.Catalog, o Options, additions []catalog.Addition) (notices []string, err error) {
	add := func(additions ...catalog.Addition) ([]string, error) {
		for _, a := range additions {
			if err := o.refusePresent(c, a.Bundle); err != nil {
				return nil, err
			}
		}
		return c.AddWith(catalog.AddOptions{Mode: o.Mode, Overwrite: o.OverwriteLatest}, additions...)
	}
	slices.SortStableFunc(additions, func(a, b catalog.Addition) int { return catalog.CompareBundles(a.Bundle, b.Bundle) })
	return allOrEach(o, additions, add)
}

func (o Options) refusePresent(c *catalog.Catalog, b *catalog.Bundle) error {
	p := c.Package(b.Package)
	switch existing := p.Bundle(b.Name); {
	case existing == nil:
		return nil
	case o.OverwriteLatest:
		for _, ch := range p.Channels {
			if head, _ := ch.Head(); ch.Entry(b.Name) != nil && head.Name != b.Name {
				return fmt.Errorf("%s is not the head of channel %s, so it cannot be overwritten; give the bundle a new version", b.Name, ch.Name)
			}
		}
		return nil
	case existing.Image == b.Image:
		return presentError{fmt.Errorf("bundle %s is already in the index", b.Image), exitImagePresent}
	default:
		return presentError{&catalog.ExistsError{Existing: existing}, exitNamePresent}
	}
}

// Remove removes packages.
func Remove(c *catalog.Catalog, o Options, packages []string) (notices []string, err error) {
	return allOrEach(o, selectors(packages), c.Remove)
}

// Prune removes all but the given packages.
func Prune(c *catalog.Catalog, o Options, packages []string) (notices []string, err error) {
	if o.Permissive {
		packages = slices.DeleteFunc(slices.Clone(packages), func(name string) bool {
			if c.Package(name) == nil {
				notices = append(notices, fmt.Sprintf("passed over: the index has no package %q", name))
			}
			return c.Package(name) == nil
		})
	}
	if len(packages) == 0 {
		return nil, errors.New("no package would be left; name one that the index has")
	}
	told, err := c.Filter(selectors(packages)...)
	return append(notices, told...), err
}

func selectors(packages []string) (list []catalog.Selector) {
	for _, name := range packages {
		list = append(list, catalog.Selector{Package: name})
	}
	return list
}

func allOrEach[T any](o Options, items []T, edit func(...T) ([]string, error)) ([]string, error) {
	notices, err := edit(items...)
	if err == nil || !o.Permissive {
		return notices, err
	}
	for _, item := range items {
		told, err := edit(item)
		if notices = append(notices, told...); err != nil {
			notices = append(notices, "passed over: "+err.Error())
		}
	}
	return notices, nil
}
