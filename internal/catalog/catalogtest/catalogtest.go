// Package catalogtest builds small catalogs for tests, from a short notation.
//
// A channel is "NAME: ENTRY; ENTRY", and an entry is a version followed by any
// of "replaces=V", "skips=V,V" and "range=RANGE", with _ for a space:
//
//	catalogtest.Package("red", "stable: 1.0.0; 1.1.0 replaces=1.0.0 range=>=0.9.0_<1.1.0")
package catalogtest

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"operon.dev/operon/internal/catalog"
)

// Package returns a catalog of one package, whose default is its first channel.
func Package(name string, channels ...string) *catalog.Catalog {
	c := catalog.New(&catalog.Package{Name: name})
	p := c.Package(name)
	for _, text := range channels {
		channel, entries, _ := strings.Cut(text, ":")
		if p.DefaultChannel == "" {
			p.DefaultChannel = channel
		}
		for entry := range strings.SplitSeq(entries, ";") {
			a := Addition(name, entry)
			if c.PutEntry(name, channel, a.Entry()); p.Bundle(a.Bundle.Name) == nil {
				c.Put(a.Bundle)
			}
		}
	}
	return c
}

// Addition returns the bundle <pkg>.v<version> with an entry's edges.
func Addition(pkg, entry string, channels ...string) catalog.Addition {
	words := strings.Fields(entry)
	a := catalog.Addition{Channels: channels, Bundle: &catalog.Bundle{
		Name: pkg + ".v" + words[0], Package: pkg, Image: "registry.example/" + pkg + "-bundle:v" + words[0],
		Properties: []catalog.Property{
			catalog.NewProperty(catalog.TypePackage, catalog.PackageVersion{PackageName: pkg, Version: words[0]}),
			catalog.NewProperty(catalog.TypeCSVMetadata, catalog.CSVMetadata{DisplayName: strings.ToUpper(pkg)}),
		},
	}}
	for _, word := range words[1:] {
		switch field, value, _ := strings.Cut(word, "="); field {
		case "replaces":
			a.Replaces = pkg + ".v" + value
		case "skips":
			for version := range strings.SplitSeq(value, ",") {
				a.Skips = append(a.Skips, pkg+".v"+version)
			}
		case "range":
			a.SkipRange = strings.ReplaceAll(value, "_", " ")
		default:
			panic("unknown edge " + word)
		}
	}
	return a
}

// Channels returns a package's channels in the notation, entries by version.
func Channels(p *catalog.Package) (channels []string) {
	for _, ch := range p.Channels {
		var entries []string
		for _, e := range slices.SortedFunc(slices.Values(ch.Entries), p.CompareEntries) {
			for _, edge := range []string{"replaces=" + e.Replaces, "skips=" + strings.Join(e.Skips, ","), "range=" + strings.ReplaceAll(e.SkipRange, " ", "_")} {
				if !strings.HasSuffix(edge, "=") {
					e.Name += " " + edge
				}
			}
			entries = append(entries, strings.ReplaceAll(e.Name, p.Name+".v", ""))
		}
		channels = append(channels, ch.Name+": "+strings.Join(entries, "; "))
	}
	return channels
}

// Text returns the catalog as one stream.
func Text(t interface{ Fatal(...any) }, c *catalog.Catalog, format catalog.Format) string {
	var out bytes.Buffer
	if err := c.Write(&out, format); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// Read is catalog.ReadPath for a test.
func Read(t testing.TB, path string) *catalog.Catalog {
	t.Helper()
	c, err := catalog.ReadPath(path)
	if err != nil {
		t.Fatal(err)
	}
	return c
}
