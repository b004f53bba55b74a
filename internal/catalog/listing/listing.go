// Package listing sums up a catalog as rows. The catalog need not be valid.
package listing

import (
	"slices"
	"strings"

	"operon.dev/operon/internal/catalog"
)

// Package is a package, as the head of its default channel describes it.
type Package struct {
	Name           string   `json:"name"`
	DisplayName    string   `json:"displayName,omitempty"`
	Version        string   `json:"version,omitempty"`
	DefaultChannel string   `json:"defaultChannel"`
	Channels       []string `json:"channels"`
}

// Channel is a channel with its head, or the reason why it has none.
type Channel struct {
	Package string `json:"package"`
	Name    string `json:"name"`
	Head    string `json:"head,omitempty"`
	Error   string `json:"error,omitempty"`
}

// Bundle is an entry of a channel.
type Bundle struct {
	Package string `json:"package"`
	Channel string `json:"channel"`
	catalog.Entry
	Version string `json:"version,omitempty"`
	Image   string `json:"image,omitempty"`
}

// Packages lists the packages by name.
func Packages(c *catalog.Catalog) []Package {
	rows := []Package{}
	for _, p := range c.Packages {
		row := Package{Name: p.Name, DefaultChannel: p.DefaultChannel, Channels: []string{}}
		for _, ch := range p.Channels {
			row.Channels = append(row.Channels, ch.Name)
		}
		if head := p.DefaultHead(); head != nil {
			row.Version = head.Version().String()
			if csv, err := p.CSV(head); err == nil {
				row.DisplayName = strings.Join(strings.Fields(csv.Spec.DisplayName), " ")
			}
		}
		rows = append(rows, row)
	}
	return rows
}

// Channels lists the channels by package and name.
func Channels(c *catalog.Catalog) []Channel {
	rows := []Channel{}
	for _, p := range c.Packages {
		for _, ch := range p.Channels {
			head, err := ch.Head()
			row := Channel{Package: p.Name, Name: ch.Name, Head: head.Name}
			if err != nil {
				row.Error = err.Error()
			}
			rows = append(rows, row)
		}
	}
	return rows
}

// Bundles lists the entries by package, channel and version.
func Bundles(c *catalog.Catalog) []Bundle {
	rows := []Bundle{}
	for _, p := range c.Packages {
		for _, ch := range p.Channels {
			for _, e := range slices.SortedStableFunc(slices.Values(ch.Entries), p.CompareEntries) {
				row := Bundle{Package: p.Name, Channel: ch.Name, Entry: e}
				if b := p.Bundle(e.Name); b != nil {
					row.Version, row.Image = b.Version().String(), b.Image
				}
				rows = append(rows, row)
			}
		}
	}
	return rows
}
