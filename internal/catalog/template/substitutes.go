package template

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"operon.dev/operon/internal/catalog"
)

// substitution puts the bundle in the image Name in the place of the bundle named Base.
type substitution struct {
	Name string `json:"name"`
	Base string `json:"base"`
}

func renderSubstitutes(ctx context.Context, document []byte, records Records) (*catalog.Catalog, error) {
	c, substitutions, err := parseList(document)
	if err != nil {
		return nil, err
	}
	if err := c.Validate(); err != nil {
		return nil, err
	}
	var images []string
	for i, s := range substitutions {
		if s.Name == "" || s.Base == "" {
			return nil, fmt.Errorf("substitutions[%d]: give it a bundle image as name, and a bundle's name as base", i)
		}
		if slices.ContainsFunc(substitutions[:i], func(earlier substitution) bool { return earlier.Name == s.Name || earlier.Base == s.Base }) {
			return nil, fmt.Errorf("substitutions[%d]: an earlier one has the same name or base; each may be used once", i)
		}
		images = append(images, s.Name)
	}
	bundles, err := records(ctx, images...)
	if err != nil {
		return nil, err
	}
	for i, b := range bundles {
		if err := substitute(c, b, substitutions[i].Base); err != nil {
			return nil, fmt.Errorf("substitutions[%d]: %w", i, err)
		}
	}
	return c, nil
}

func substitute(c *catalog.Catalog, b *catalog.Bundle, baseName string) error {
	p := c.Package(b.Package)
	base := p.Bundle(baseName)
	if base == nil {
		return fmt.Errorf("package %s has no bundle %q to be the base", b.Package, baseName)
	}
	facts, err := b.Facts()
	baseFacts, baseErr := base.Facts()
	if err := errors.Join(err, baseErr); err != nil {
		return err
	}
	if facts.Compare(baseFacts) <= 0 {
		return fmt.Errorf("%s (%s) must have a higher version or release than its base %s (%s)", b.Name, facts, base.Name, baseFacts)
	}
	c.Put(b)
	for _, ch := range p.Channels {
		old := ch.Entry(baseName)
		if old == nil {
			continue
		}
		successor := catalog.Entry{Name: b.Name, Replaces: old.Replaces, Skips: append(old.Skips, baseName), SkipRange: old.SkipRange}
		*old = catalog.Entry{Name: baseName}
		for i := range ch.Entries {
			switch e := &ch.Entries[i]; {
			case e.Replaces == baseName:
				e.Replaces, e.Skips = b.Name, append(without(e.Skips, baseName), baseName)
			case slices.Contains(e.Skips, baseName):
				e.Skips[slices.Index(e.Skips, baseName)] = b.Name
			}
		}
		ch.Entries = append(ch.Entries, successor)
	}
	return catalog.New(p).Validate()
}
