package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/listing"
)

func newCatalogListCommand(flags catalogFlags) *cobra.Command {
	return newCatalogListing(flags, "list CATALOG [PACKAGE]", "List a catalog's packages, or the versions of one",
		func(c *catalog.Catalog, named bool) (any, func(io.Writer)) {
			if named {
				return tabulateEntries(c, named)
			}
			rows := listing.Packages(c)
			return rows, func(w io.Writer) {
				fmt.Fprintln(w, "NAME\tVERSION\tDEFAULT CHANNEL\tCHANNELS\tDISPLAY NAME")
				for _, p := range rows {
					fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", p.Name, p.Version, p.DefaultChannel, strings.Join(p.Channels, ","), p.DisplayName)
				}
			}
		})
}

func newAlphaListCommand(flags catalogFlags) *cobra.Command {
	return newParentCommand("list", "List what a catalog holds",
		newCatalogListing(flags, "packages CATALOG", "List packages", tabulatePackages),
		newCatalogListing(flags, "channels CATALOG [PACKAGE]", "List channels", tabulateChannels),
		newCatalogListing(flags, "bundles CATALOG [PACKAGE]", "List the entries of each channel", tabulateEntries),
	)
}

// catalogLister returns a listing as data and as a table. named tells that the user chose the one package in c.
type catalogLister func(c *catalog.Catalog, named bool) (any, func(io.Writer))

func newCatalogListing(flags catalogFlags, use, short string, list catalogLister) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.RangeArgs(1, 2)}
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := flags.load(cmd, args[0])
		if err != nil {
			return err
		}
		if len(args) > 1 {
			p := c.Package(args[1])
			if p == nil {
				return fmt.Errorf("%s has no package %q; 'operon catalog list %[1]s' shows what it has", args[0], args[1])
			}
			c = catalog.New(p)
		}
		rows, table := list(c, len(args) > 1)
		return output.print(cmd, rows, table)
	}
	return cmd
}

func tabulatePackages(c *catalog.Catalog, _ bool) (any, func(io.Writer)) {
	rows := listing.Packages(c)
	return rows, func(w io.Writer) {
		fmt.Fprintln(w, "NAME\tDISPLAY NAME\tDEFAULT CHANNEL")
		for _, p := range rows {
			fmt.Fprintf(w, "%s\t%s\t%s\n", p.Name, p.DisplayName, p.DefaultChannel)
		}
	}
}

func tabulateChannels(c *catalog.Catalog, _ bool) (any, func(io.Writer)) {
	rows := listing.Channels(c)
	return rows, func(w io.Writer) {
		fmt.Fprintln(w, "PACKAGE\tCHANNEL\tHEAD")
		for _, ch := range rows {
			if ch.Error != "" {
				ch.Head = "ERROR: " + ch.Error
			}
			fmt.Fprintf(w, "%s\t%s\t%s\n", ch.Package, ch.Name, ch.Head)
		}
	}
}

func tabulateEntries(c *catalog.Catalog, _ bool) (any, func(io.Writer)) {
	rows := listing.Bundles(c)
	return rows, func(w io.Writer) {
		fmt.Fprintln(w, "PACKAGE\tCHANNEL\tBUNDLE\tREPLACES\tSKIPS\tSKIP RANGE\tIMAGE")
		for _, b := range rows {
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", b.Package, b.Channel, b.Name, b.Replaces, strings.Join(b.Skips, ","), b.SkipRange, b.Image)
		}
	}
}
