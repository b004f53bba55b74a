package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/source"
)

func newCatalogAddCommand(flags catalogFlags) *cobra.Command {
	var (
		channels                      []string
		defaultChannel, imageTemplate string
		overwrite, pin                bool
	)
	cmd := &cobra.Command{
		Use:   "add DIR BUNDLE...",
		Short: "Add bundles to a catalog directory, and link them into their channels",
		Long: `Add bundles, each a directory or an image, to the catalog in DIR, which is made if need be.

A bundle's own replaces, skips and skipRange stand if the channel is sound with them. Otherwise it is linked to
its neighbours by version, and a note says so. Adding a bundle again only puts it in any further channels.`,
		Example: `  operon catalog add catalog quay.io/me/doo-bundle:v1.1.0
  operon catalog add catalog ./bundle --image quay.io/me/doo-bundle:v1.1.0
  operon catalog add catalog quay.io/me/doo-bundle:v1.1.0 --channels stable   # promote`,
		Args: cobra.MinimumNArgs(2),
	}
	cmd.Flags().StringSliceVar(&channels, "channels", nil, "channels to join, in place of the bundle's own")
	cmd.Flags().StringVar(&defaultChannel, "default-channel", "", "make this the package's default channel")
	cmd.Flags().StringVar(&imageTemplate, "image", "",
		"image of a bundle directory; may use {{.Package}}, {{.Name}} and {{.Version}} (default: embed its manifests)")
	cmd.Flags().BoolVar(&pin, "pin", false, "record bundle images by digest")
	cmd.Flags().BoolVar(&overwrite, "overwrite", false, "replace a different bundle of the same name")
	mode := addChoiceFlag(cmd, "mode", "", "how to find a bundle's edges", "auto", "replaces", "semver", "semver-skippatch")
	format := addChoiceFlag(cmd, "format", "", "format of a new file; auto takes the one in use, or JSON", "auto", "json", "yaml")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		loader, err := flags.loader(cmd)
		if err != nil {
			return err
		}
		if loader.BundleImage, err = source.ImageTemplate(imageTemplate); err != nil {
			return err
		}
		loader.Pin = pin
		additions, err := loader.Additions(cmd.Context(), args[1:]...)
		if err != nil {
			return err
		}
		options := catalog.AddOptions{Mode: catalog.Mode(unlessAuto(mode)), Overwrite: overwrite, Channels: channels, DefaultChannel: defaultChannel}
		notices, err := catalog.Update(cmd.Context(), args[0], catalog.Format(unlessAuto(format)), func(c *catalog.Catalog) ([]string, error) {
			return c.AddWith(options, additions...)
		})
		if err != nil {
			return err
		}
		tellNotices(cmd, notices)
		for _, a := range additions {
			fmt.Fprintln(cmd.OutOrStdout(), a.Bundle.Name)
		}
		return nil
	}
	return cmd
}

func unlessAuto(flag *choiceFlag) string {
	if flag.value == "auto" {
		return ""
	}
	return flag.value
}
