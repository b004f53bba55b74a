// Package validate finds what would stop a bundle from being published or installed.
package validate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/manifest"
)

// Severity says whether a finding makes the bundle invalid.
type Severity string

// Only an Error does.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Finding is one fault, where it is, and what to do about it.
type Finding struct {
	Severity Severity `json:"severity"`
	// Rule names the kind of fault. Names do not change between releases.
	Rule string `json:"rule"`
	manifest.Source
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
}

func (f Finding) String() string {
	text := f.Message
	if f.File != "" {
		text = f.Source.String() + ": " + text
	}
	if f.Remedy != "" {
		text += "; " + f.Remedy
	}
	return text
}

// Findings are in the order of their files and lines.
type Findings []Finding

// Of returns the findings of one severity.
func (f Findings) Of(severity Severity) Findings {
	return slices.DeleteFunc(slices.Clone(f), func(finding Finding) bool { return finding.Severity != severity })
}

// Err returns the errors among the findings, one to a line, or nil.
func (f Findings) Err() error {
	var errs []error
	for _, finding := range f.Of(Error) {
		errs = append(errs, errors.New(finding.String()))
	}
	return errors.Join(errs...)
}

func (f Findings) sorted() Findings {
	slices.SortStableFunc(f, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(f)
}

// Bundle runs the checks that every bundle must pass.
func Bundle(b *bundle.Bundle) Findings { return check(b, (*checker).format, (*checker).content) }

// Content is Bundle without the checks of how the files are laid out, which writing the bundle puts right.
func Content(b *bundle.Bundle) Findings { return check(b, (*checker).content) }

func (c *checker) content() {
	if c.Origin.AnnotationsFile != "" && len(c.Channels) == 0 {
		c.fail("annotation", c.inAnnotation(bundle.ChannelsKey), "the bundle is in no channel; set %s to a comma-separated list", bundle.ChannelsKey)
	}
	c.dependencies()
	c.objects()
	c.crds()
	c.ownership()
	c.csv()
}

// CSV runs only the checks of the ClusterServiceVersion, which are quick.
func CSV(b *bundle.Bundle) Findings { return check(b, (*checker).csv) }

func check(b *bundle.Bundle, checks ...func(*checker)) Findings {
	c := &checker{Bundle: b, locators: map[string]*manifest.Locator{}}
	for _, run := range checks {
		run(c)
	}
	return c.findings.sorted()
}

// Unreadable turns an error of bundle.Read, or a fault of package manifests, into findings.
func Unreadable(location string, err error) Findings {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var findings Findings
		for _, each := range joined.Unwrap() {
			findings = append(findings, Unreadable(location, each)...)
		}
		return findings
	}
	finding := Finding{Severity: Error, Rule: "unreadable", File: location}
	if placed := (*manifest.Error)(nil); errors.As(err, &placed) {
		finding.Source, err = placed.Source, placed.Err
	}
	finding.Message, finding.Remedy, _ = strings.Cut(err.Error(), "; ")
	return Findings{finding}
}

type checker struct {
	*bundle.Bundle
	findings Findings
	locators map[string]*manifest.Locator
}

// place is a field of a document, or the whole of it if field is empty.
type place struct {
	source manifest.Source
	field  string
}

func in(object manifest.Object, field string, args ...any) place {
	return place{object.Source, fmt.Sprintf(field, args...)}
}

func (c *checker) inCSV(field string, args ...any) place { return in(c.RawCSV, field, args...) }

// fail and warn take the text of a finding as "message; remedy".
func (c *checker) fail(rule string, at place, format string, args ...any) {
	c.add(Error, rule, at, format, args)
}

func (c *checker) warn(rule string, at place, format string, args ...any) {
	c.add(Warning, rule, at, format, args)
}

func (c *checker) add(severity Severity, rule string, at place, format string, args []any) {
	// The format is split, not the text: users' words may hold the separator too.
	const separator = "\x00"
	message, remedy, _ := strings.Cut(fmt.Sprintf(strings.Replace(format, "; ", separator, 1), args...), separator)
	c.findings = append(c.findings, Finding{Severity: severity, Rule: rule, Source: c.locate(at), Message: message, Remedy: remedy})
}

func (c *checker) locate(at place) manifest.Source {
	data, known := c.Origin.Files[at.source.File]
	if !known || at.field == "" {
		return at.source
	}
	if c.locators[at.source.File] == nil {
		c.locators[at.source.File] = manifest.NewLocator(data)
	}
	return c.locators[at.source.File].Find(at.source, at.field)
}

// InCSV returns the place of a field of the CSV, such as metadata.annotations[categories].
func InCSV(b *bundle.Bundle, field string) manifest.Source {
	c := &checker{Bundle: b, locators: map[string]*manifest.Locator{}}
	return c.locate(place{b.RawCSV.Source, field})
}
