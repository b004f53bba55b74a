package cli

import (
	"github.com/spf13/cobra"
)

func newCatalogFilterCommand(flags catalogFlags) *cobra.Command {
	var (
		headsOnly bool
		outputDir string
	)
	cmd := &cobra.Command{
		Use:   "filter CATALOG SELECTOR...",
		Short: "Write a valid catalog of chosen packages, channels or versions",
		Long: `Write a catalog that holds only what the selectors pick. It is always valid: edges are led around
dropped versions, and a dropped default channel gives way to another, with a note.

` + selectorHelp,
		Example: `  operon catalog filter quay.io/me/catalog:latest doo 'boo/stable@>=2.0.0' --output-dir small`,
		Args:    cobra.MinimumNArgs(2),
	}
	cmd.Flags().BoolVar(&headsOnly, "heads-only", false, "keep only the newest picked version of each channel")
	cmd.Flags().StringVar(&outputDir, "output-dir", "", "new or empty directory to write to (default: standard output)")
	output := addCatalogFormatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := flags.load(cmd, args[0])
		if err != nil {
			return err
		}
		selectors, err := c.Selectors(args[1:]...)
		if err != nil {
			return err
		}
		for i := range selectors {
			selectors[i].HeadsOnly = headsOnly
		}
		notices, err := c.Filter(selectors...)
		if err != nil {
			return err
		}
		tellNotices(cmd, notices)
		if outputDir != "" {
			return c.WriteDir(cmd.Context(), outputDir, output.format())
		}
		return c.Write(cmd.OutOrStdout(), output.format())
	}
	return cmd
}
