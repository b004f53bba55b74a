package cli

import "github.com/spf13/cobra"

func newCatalogMigrateCommand(flags catalogFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate CATALOG DIR",
		Short: "Write a catalog of any format to a new directory, a file for each package",
		Args:  cobra.ExactArgs(2),
	}
	output, migrate := addCatalogFormatFlag(cmd), addMigrateFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := flags.load(cmd, args[0])
		if err != nil {
			return err
		}
		if err := migrate.apply(c); err != nil {
			return err
		}
		return c.WriteDir(cmd.Context(), args[1], output.format())
	}
	return cmd
}
