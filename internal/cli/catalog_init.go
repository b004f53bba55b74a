package cli

import (
	"os"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/manifest"
)

func newCatalogInitCommand() *cobra.Command {
	var defaultChannel, descriptionFile, iconFile string
	cmd := &cobra.Command{Use: "init PACKAGE", Short: "Print the olm.package blob of a new package", Args: cobra.ExactArgs(1)}
	cmd.Flags().StringVarP(&defaultChannel, "default-channel", "c", "", "channel that subscriptions follow unless they name one")
	cmd.Flags().StringVarP(&descriptionFile, "description", "d", "", "file that describes the package, such as a README")
	cmd.Flags().StringVarP(&iconFile, "icon", "i", "", "image file")
	output := addCatalogFormatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		p := &catalog.Package{Name: args[0], DefaultChannel: defaultChannel}
		if descriptionFile != "" {
			text, err := os.ReadFile(descriptionFile)
			if err == nil {
				text, err = manifest.UnixText(text)
			}
			if err != nil {
				return err
			}
			p.Description = string(text)
		}
		if iconFile != "" {
			if p.Icon, err = catalog.ReadIcon(iconFile); err != nil {
				return err
			}
		}
		return catalog.New(p).Write(cmd.OutOrStdout(), output.format())
	}
	return cmd
}
