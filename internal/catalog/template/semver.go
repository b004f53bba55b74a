package template

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/blang/semver/v4"

	"operon.dev/operon/internal/catalog"
)

type semverTemplate struct {
	Schema                       string
	GenerateMajorChannels        bool
	GenerateMinorChannels        bool
	DefaultChannelTypePreference string
	Candidate, Fast, Stable      tier
}

type tier struct{ Bundles []struct{ Image string } }

// stream is a way to group versions into channels.
type stream string

const (
	major stream = "major"
	minor stream = "minor"
)

func (s stream) channel(tier string, v semver.Version) string {
	if s == major {
		return fmt.Sprintf("%s-v%d", tier, v.Major)
	}
	return fmt.Sprintf("%s-v%d.%d", tier, v.Major, v.Minor)
}

func (t semverTemplate) streams() (streams []stream, preferred stream, _ error) {
	if t.GenerateMinorChannels || !t.GenerateMajorChannels {
		streams = append(streams, minor)
	}
	if t.GenerateMajorChannels {
		streams = append(streams, major)
	}
	if preferred = stream(t.DefaultChannelTypePreference); preferred == "" {
		preferred = streams[0]
	}
	if !slices.Contains(streams, preferred) {
		return nil, "", fmt.Errorf("defaultChannelTypePreference is %q, but the channels generated are %v; name one of those", preferred, streams)
	}
	return streams, preferred, nil
}

func renderSemver(ctx context.Context, document []byte, records Records) (*catalog.Catalog, error) {
	var t semverTemplate
	if err := unmarshalStrict(document, &t); err != nil {
		return nil, err
	}
	streams, preferred, err := t.streams()
	if err != nil {
		return nil, err
	}
	var images []string
	for _, b := range slices.Concat(t.Candidate.Bundles, t.Fast.Bundles, t.Stable.Bundles) {
		images = append(images, b.Image)
	}
	if slices.Sort(images); len(images) == 0 {
		return nil, errors.New("it names no bundle; list images under Candidate, Fast or Stable")
	}
	images = slices.Compact(images)
	bundles, err := records(ctx, images...)
	if err != nil {
		return nil, err
	}
	c := catalog.New(&catalog.Package{Name: bundles[0].Package})
	p := c.Packages[0]
	for _, b := range bundles {
		if b.Package != p.Name {
			return nil, fmt.Errorf("%s is of package %s and %s of %s; use one template for each package", bundles[0].Image, p.Name, b.Image, b.Package)
		}
		if same := p.Bundle(b.Name); same != nil {
			return nil, fmt.Errorf("%s and %s are both %s; name it by one image", same.Image, b.Image, b.Name)
		}
		c.Put(b)
	}
	for i, name := range []string{"candidate", "fast", "stable"} {
		var members []*catalog.Bundle
		for _, b := range []tier{t.Candidate, t.Fast, t.Stable}[i].Bundles {
			at, _ := slices.BinarySearch(images, b.Image)
			members = append(members, bundles[at])
		}
		entries, err := link(members)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		// The last of all is the newest version of the most stable tier.
		for _, e := range entries {
			version := p.Bundle(e.Name).Version()
			for _, s := range streams {
				c.PutEntry(p.Name, s.channel(name, version), e)
			}
			p.DefaultChannel = preferred.channel(name, version)
		}
	}
	csv, err := p.DefaultCSV()
	if err != nil {
		return nil, err
	}
	p.Description, p.Icon = csv.Spec.Description, catalog.IconOf(csv)
	return c, nil
}

// link returns the entries of one tier in ascending order. The highest patch
// of each minor version replaces that of the one before, and skips the rest of
// its major version.
func link(bundles []*catalog.Bundle) ([]catalog.Entry, error) {
	slices.SortFunc(bundles, catalog.CompareBundles)
	var entries []catalog.Entry
	var older []string
	previousTip := ""
	for i, b := range bundles {
		version, e := b.Version(), catalog.Entry{Name: b.Name}
		var next *semver.Version
		if i+1 < len(bundles) {
			if next = new(bundles[i+1].Version()); next.EQ(version) {
				return nil, fmt.Errorf("%s and %s have the same version; list one of them, once", b.Name, bundles[i+1].Name)
			}
		}
		endsMajor := next == nil || next.Major != version.Major
		if endsMajor || next.Minor != version.Minor {
			e.Replaces, e.Skips, previousTip = previousTip, without(older, previousTip), b.Name
			slices.Sort(e.Skips)
		}
		if older = append(older, b.Name); endsMajor {
			older, previousTip = nil, ""
		}
		entries = append(entries, e)
	}
	return entries, nil
}
