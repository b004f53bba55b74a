package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/catalog"
)

const selectorHelp = `A SELECTOR is PACKAGE[/CHANNEL,...][@VERSIONS], where VERSIONS is one version or a range, or it is a bundle's name.`

func newCatalogRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "remove DIR SELECTOR...",
		Short: "Remove packages, channels or versions from a catalog directory",
		Long: `Remove packages, channels or versions from the catalog in DIR, and print the bundles that are gone.
The next version up takes over the edges of one that is removed, so whoever runs it can still upgrade.

` + selectorHelp,
		Example: `  operon catalog remove catalog doo@1.0.1
  operon catalog remove catalog doo/candidate 'boo@<2.0.0'`,
		Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			var gone []string
			notices, err := catalog.Update(cmd.Context(), args[0], "", func(c *catalog.Catalog) ([]string, error) {
				selectors, err := c.Selectors(args[1:]...)
				if err != nil {
					return nil, err
				}
				before := c.Clone()
				notices, err := c.Remove(selectors...)
				for b := range before.Bundles() {
					if c.Package(b.Package).Bundle(b.Name) == nil {
						gone = append(gone, b.Name)
					}
				}
				return notices, err
			})
			if err != nil {
				return err
			}
			tellNotices(cmd, notices)
			for _, name := range gone {
				fmt.Fprintln(cmd.OutOrStdout(), name)
			}
			return nil
		},
	}
}
