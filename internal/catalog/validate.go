package catalog

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"operon.dev/operon/internal/manifest"
)

// Finding is a fault in a catalog, and where it is.
type Finding struct {
	// Warning is set for a fault that opm and OLM accept, but that shows later.
	Warning bool `json:"warning,omitempty"`
	manifest.Source
	Package string `json:"package,omitempty"`
	Channel string `json:"channel,omitempty"`
	Bundle  string `json:"bundle,omitempty"`
	Message string `json:"message"`
}

func (f Finding) String() string {
	var text strings.Builder
	if f.File != "" {
		fmt.Fprintf(&text, "%s: ", f.Source)
	}
	for _, place := range [][2]string{{"package", f.Package}, {"channel", f.Channel}, {"bundle", f.Bundle}} {
		if place[1] != "" {
			fmt.Fprintf(&text, "%s %q: ", place[0], place[1])
		}
	}
	return text.String() + f.Message
}

// InvalidError lists why a catalog is not valid.
type InvalidError struct{ Findings []Finding }

func (e *InvalidError) Error() string {
	if len(e.Findings) == 1 {
		return "invalid catalog: " + e.Findings[0].String()
	}
	var text strings.Builder
	text.WriteString("invalid catalog:")
	for _, f := range e.Findings {
		text.WriteString("\n  " + f.String())
	}
	return text.String()
}

// Validate returns an *InvalidError if opm would refuse the catalog.
func (c *Catalog) Validate() error {
	_, err := c.check(false)
	return err
}

// Check is Validate, and also returns warnings.
func (c *Catalog) Check() (warnings []Finding, err error) { return c.check(true) }

func (c *Catalog) check(warn bool) ([]Finding, error) {
	found := make([][]Finding, len(c.Packages))
	_ = inParallel(len(c.Packages), func(k *checker, i int) error {
		k.p, k.findings, k.warns = c.Packages[i], nil, warn
		if first := c.Package(k.p.Name); first != k.p {
			k.fail(k.p, "duplicate package%s; remove one", alsoAt(first))
		} else {
			k.checkPackage()
		}
		found[i] = k.findings
		return nil
	})
	if warn {
		found = append(found, customBlobWarnings(c.Others))
	}
	if warn && len(c.Packages)+len(c.Others) == 0 {
		found = append(found, []Finding{{Warning: true, Message: "the catalog is empty; check its path and its " + IgnoreFile}})
	}
	var warnings, faults []Finding
	for _, f := range slices.Concat(found...) {
		if f.Warning {
			warnings = append(warnings, f)
		} else {
			faults = append(faults, f)
		}
	}
	if len(faults) > 0 {
		return warnings, &InvalidError{faults}
	}
	return warnings, nil
}

// checker collects the findings of one package.
type checker struct {
	p        *Package
	warns    bool
	findings []Finding

	objects objectReader
	// repositories caches checkRepository, whose regular expressions are slow.
	repositories map[string]repository
}

func (k *checker) fail(part Part, format string, args ...any) {
	k.findings = append(k.findings, finding(part, format, args...))
}

func (k *checker) warn(part Part, format string, args ...any) {
	f := finding(part, format, args...)
	f.Warning = true
	k.findings = append(k.findings, f)
}

func finding(part Part, format string, args ...any) Finding {
	f := Finding{Source: part.provenance().Source, Package: packageOf(part), Message: fmt.Sprintf(format, args...)}
	switch p := part.(type) {
	case *Channel:
		f.Channel = p.Name
	case *Bundle:
		f.Bundle = p.Name
	}
	return f
}

func alsoAt(first Part) string {
	if source := first.provenance().Source; source.File != "" {
		return ", first seen at " + source.String()
	}
	return ""
}

func (k *checker) checkPackage() {
	p := k.p
	if p.Implied {
		for _, part := range appendParts(appendParts(appendParts(nil, p.Channels), p.Bundles), p.Deprecations) {
			if p.Name == "" {
				k.fail(part, "package name must be set")
				continue
			}
			k.fail(part, "unknown package; add its olm.package blob, which 'operon catalog init %s' prints", p.Name)
			break
		}
		return
	}
	if len(validation.IsDNS1123Label(p.Name)) > 0 {
		k.fail(p, "a package's name is 1 to 63 lower-case letters, digits and dashes, and neither starts nor ends with a dash")
	}
	switch {
	case len(p.Channels) == 0:
		k.fail(p, "package must contain at least one channel; add a bundle with 'operon catalog add'")
	case p.Channel(p.DefaultChannel) == nil:
		k.fail(p, "defaultChannel is %q; set it to one of: %s", p.DefaultChannel, strings.Join(names(p.Channels), ", "))
	}
	if !p.Icon.IsZero() {
		if err := inPlainWords("icon", p.Icon.Decode(new(Icon))); err != nil {
			k.fail(p, "%v", err)
		}
	}
	k.checkBundles()
	for _, ch := range p.Channels {
		k.checkChannel(ch)
	}
	k.checkDeprecations()
	if k.warns && len(k.findings) == 0 {
		k.addWarnings()
	}
}

func (k *checker) checkBundles() {
	listed := k.p.listed()
	byVersion := map[string]*Bundle{}
	for _, b := range k.p.Bundles {
		if first := k.p.Bundle(b.Name); first != b {
			k.fail(b, "duplicate bundle%s; remove one", alsoAt(first))
			continue
		}
		if b.Name == "" {
			k.fail(b, "bundle name must be set")
		} else if !listed[b.Name] {
			k.fail(b, "not found in any channel; add it to the entries of one, or remove it")
		}
		if b.Image == "" && !b.HasObjects() {
			k.fail(b, "bundle image must be set, as no manifests are embedded")
		}
		for _, image := range b.Images() {
			if _, err := k.checkImage(image); err != nil {
				k.fail(b, "invalid image pull spec %q: %v; write it as HOST/NAME:TAG or HOST/NAME@DIGEST", image, err)
			}
		}
		k.checkValues(b)
		version, ok := k.checkIdentity(b)
		if other := byVersion[version]; ok && other != nil {
			k.fail(b, "has the same version, %s, as %s; remove one, or give it a release", version, other.Name)
		} else if ok {
			byVersion[version] = b
		}
	}
}

func (k *checker) checkIdentity(b *Bundle) (version string, ok bool) {
	facts, err := b.Facts()
	switch {
	case err != nil:
		k.fail(b, "%v", err)
		return "", false
	case !b.has(TypePackage):
		k.fail(b, "must have exactly one %s property; render the bundle again", TypePackage)
		return "", false
	case facts.Package != b.Package:
		k.fail(b, "its %s property names package %q; make the two agree", TypePackage, facts.Package)
	}
	if len(facts.Release) > 0 {
		if want := b.Package + "-v" + facts.String(); len(facts.Version.Build) > 0 {
			k.fail(b, "a version with a release cannot have build metadata; remove one of them")
		} else if b.Name != want {
			k.fail(b, "has a release, so its name must be %q", want)
		}
	}
	return strings.TrimSuffix(fmt.Sprint(facts.Version, facts.Release), " []"), true
}

// checkValues decodes the properties that Facts does not.
func (k *checker) checkValues(b *Bundle) {
	for i, p := range b.Properties {
		var err error
		switch {
		case p.Value.IsZero():
			k.fail(b, "properties[%d] (%s) has no value", i, p.Type)
		case p.Type == TypeObject:
			_, err = k.objects.read(p.Value)
		case p.Type == TypeCSVMetadata:
			k.objects.text, err = p.Value.decodeVia(k.objects.text, new(CSVMetadata))
		case p.Type == TypeChannel:
			err = p.Value.Decode(new(struct{ ChannelName string }))
		}
		if err != nil {
			k.fail(b, "properties[%d] (%s): %v", i, p.Type, inPlainWords("value", err))
		}
	}
}

func (k *checker) checkChannel(ch *Channel) {
	before := len(k.findings)
	switch first := k.p.Channel(ch.Name); {
	case ch.Name == "":
		k.fail(ch, "channel name must be set")
	case first != ch:
		k.fail(ch, "duplicate channel%s; merge their entries", alsoAt(first))
	case len(ch.Entries) == 0:
		k.fail(ch, "channel must contain at least one bundle; add one, or remove the channel")
	}
	seen := map[string]bool{}
	for _, e := range ch.Entries {
		if seen[e.Name] {
			k.fail(ch, "duplicate entry %q; remove one", e.Name)
		} else if k.p.Bundle(e.Name) == nil {
			k.fail(ch, "entry %q has no olm.bundle blob; add the bundle, or remove the entry", e.Name)
		}
		seen[e.Name] = true
		if slices.Contains(e.Skips, "") {
			k.fail(ch, "entry %q has an empty item in skips; remove it", e.Name)
		}
		if _, err := ParseRange(e.SkipRange); e.SkipRange != "" && err != nil {
			k.fail(ch, "entry %q has invalid skipRange %q: %v; write it as in \">=1.0.0 <1.2.0\"", e.Name, e.SkipRange, err)
		}
	}
	if len(k.findings) == before {
		if err := k.p.checkGraph(ch); err != nil {
			k.fail(ch, "%v", err)
		}
	}
}

// checkGraph returns what is wrong with a channel's edges, and the remedy.
func (p *Package) checkGraph(ch *Channel) error {
	stranded, err := ch.stranded()
	if heads := ch.Heads(); len(heads) > 1 {
		return fmt.Errorf("%w; %s", err, p.joinHeads(heads))
	} else if err != nil {
		return fmt.Errorf("%w; let each entry replace or skip only older ones", err)
	}
	if len(stranded) > 0 {
		return fmt.Errorf("channel contains one or more stranded bundles: %s; replaces must lead to them from the head "+
			"without passing a skipped entry, or an entry must skip them", strings.Join(entryNames(stranded), ", "))
	}
	return nil
}

func (p *Package) joinHeads(heads []Entry) string {
	slices.SortFunc(heads, p.CompareEntries)
	var steps []string
	byRange := false
	for i, newer := range heads[1:] {
		older, verb := heads[i], "replace"
		if newer.Replaces != "" {
			verb = "replace or skip"
		}
		steps = append(steps, fmt.Sprintf("make %s %s %s", newer.Name, verb, older.Name))
		byRange = byRange || newer.Upgrades(older.Name, p.Bundle(older.Name).Version())
	}
	if byRange {
		return "a skipRange does not count in finding the head, so " + strings.Join(steps, ", and ")
	}
	return strings.Join(steps, ", and ")
}

// CompareEntries orders entries by the version and release of their bundles.
func (p *Package) CompareEntries(a, b Entry) int {
	return p.Bundle(a.Name).identity().Compare(p.Bundle(b.Name).identity())
}

func (k *checker) checkDeprecations() {
	for i, d := range k.p.Deprecations {
		if i > 0 {
			k.fail(d, "a package has one olm.deprecations blob%s; merge their entries", alsoAt(k.p.Deprecations[0]))
		}
		seen := map[Reference]bool{}
		for _, e := range d.Entries {
			switch ref := e.Reference; {
			case seen[ref]:
				k.fail(d, "%s %q is deprecated twice; remove one entry", ref.Schema, ref.Name)
			case ref.Schema == SchemaPackage && ref.Name != "":
				k.fail(d, "the deprecation of a package takes no name; remove %q", ref.Name)
			case !k.p.Has(ref):
				k.fail(d, "cannot deprecate %s %q: name the package, or a channel or bundle that it has", ref.Schema, ref.Name)
			case e.Message == "":
				k.fail(d, "the deprecation of %s %q needs a message", ref.Schema, ref.Name)
			}
			seen[e.Reference] = true
		}
	}
}

// Has reports whether the package is, or holds, what ref names.
func (p *Package) Has(ref Reference) bool {
	return ref.Schema == SchemaPackage ||
		ref.Schema == SchemaChannel && p.Channel(ref.Name) != nil ||
		ref.Schema == SchemaBundle && p.Bundle(ref.Name) != nil
}

// listed returns the names of the entries of all channels.
func (p *Package) listed() map[string]bool {
	listed := map[string]bool{}
	for _, ch := range p.Channels {
		for _, e := range ch.Entries {
			listed[e.Name] = true
		}
	}
	return listed
}

func names[T named](list []T) []string {
	names := make([]string, len(list))
	for i, t := range list {
		names[i] = t.name()
	}
	return names
}
