package cli

import (
	"github.com/spf13/cobra"

	"operon.dev/operon/internal/catalog/source"
)

func newCatalogRenderCommand(flags catalogFlags) *cobra.Command {
	var (
		migrateAll    bool
		imageTemplate string
	)
	cmd := &cobra.Command{
		Use:   "render CATALOG|BUNDLE...",
		Short: "Print catalogs and bundles as one file-based catalog, without validating it",
		Args:  cobra.MinimumNArgs(1),
	}
	output, migrate := addCatalogFormatFlag(cmd), addMigrateFlag(cmd)
	cmd.Flags().BoolVar(&migrateAll, "migrate", false, "the same as --migrate-level all")
	cmd.Flags().StringVar(&imageTemplate, "alpha-image-ref-template", "", "image of a bundle directory; may use {{.Package}}, {{.Name}} and {{.Version}}")
	cmd.MarkFlagsMutuallyExclusive("migrate", "migrate-level")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		loader, err := flags.loader(cmd)
		if err != nil {
			return err
		}
		if loader.BundleImage, err = source.ImageTemplate(imageTemplate); err != nil {
			return err
		}
		c, err := loader.Render(cmd.Context(), args...)
		if err != nil {
			return err
		}
		if migrateAll {
			migrate.value = "all"
		}
		if err := migrate.apply(c); err != nil {
			return err
		}
		return c.Write(cmd.OutOrStdout(), output.format())
	}
	return cmd
}
