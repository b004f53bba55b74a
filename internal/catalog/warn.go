package catalog

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// addWarnings looks, in a valid package, for what breaks later.
func (k *checker) addWarnings() {
	for _, ch := range k.p.Channels {
		k.warnOfGraph(ch)
	}
	// A fault that runs through every version is reported once.
	reported := map[string]bool{}
	for _, b := range k.p.Bundles {
		once := func(key, format string, args ...any) {
			if !reported[key] {
				reported[key] = true
				k.warn(b, format, args...)
			}
		}
		for _, image := range b.Images() {
			if repo, _ := k.checkImage(image); repo.trouble != "" {
				once(repo.trouble, "image %q %s", image, repo.trouble)
			}
		}
		if slices.ContainsFunc(b.RelatedImages, func(r RelatedImage) bool { return r.Image == "" }) {
			once("empty image", "a related image has no image reference, so it will not be mirrored; set its image")
		}
		facts, _ := b.Facts()
		for _, required := range facts.RequiredPackages {
			if _, err := ParseRange(required.VersionRange); err != nil {
				k.warn(b, "requires %s in range %q, which does not parse (%v), so it cannot be installed; write it as in \">=1.0.0 <2.0.0\"",
					required.PackageName, required.VersionRange, err)
			}
		}
		if n := len(slices.DeleteFunc(slices.Clone(b.Properties), func(p Property) bool { return p.Type != TypeCSVMetadata })); n > 1 {
			k.warn(b, "has %d %s properties, and opm will not serve that; keep one", n, TypeCSVMetadata)
		}
	}
}

func (k *checker) warnOfGraph(ch *Channel) {
	head, _ := ch.Head()
	if dead, _ := k.p.DeadEnds(ch); len(dead) > 0 {
		k.warn(ch, "no upgrade leads from %s to the head, since OLM never installs a skipped entry; add to the skips of %s",
			strings.Join(entryNames(dead), ", "), head.Name)
	}
	if highest := slices.MaxFunc(ch.Entries, k.p.CompareEntries); k.p.CompareEntries(highest, head) > 0 {
		k.warn(ch, "the head, %s, has a lower version than %s, so following the channel is a downgrade; check replaces and skips", head.Name, highest.Name)
	}
	if b := k.p.Bundle(head.Name); !b.HasObjects() && !b.has(TypeCSVMetadata) {
		k.warn(ch, "the head, %s, has no %s property, so OLM will not list the channel; render the bundle again", head.Name, TypeCSVMetadata)
	}
}

var servableName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._-]*$`)

// IsServableName reports whether a custom blob may have that schema or package.
func IsServableName(name string) bool { return servableName.MatchString(name) }

func customBlobWarnings(blobs []*Blob) (warnings []Finding) {
	for _, b := range blobs {
		if !IsServableName(b.Schema) || b.Package != "" && !IsServableName(b.Package) {
			warnings = append(warnings, Finding{Warning: true, Source: b.Source, Package: b.Package, Message: fmt.Sprintf(
				"opm will not serve a blob of schema %q; use only letters, digits, dots, dashes and underscores in schema and package", b.Schema)})
		}
	}
	return warnings
}
