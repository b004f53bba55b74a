package cli

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/graph"
	"operon.dev/operon/internal/catalog/template"
)

func newRenderTemplateCommand(flags catalogFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "render-template [basic|semver|substitutes] [FILE]",
		Short: "Turn a template into a catalog; without FILE it is read from standard input",
		Args:  cobra.MaximumNArgs(2),
	}
	output, migrate := addCatalogFormatFlag(cmd, "mermaid"), addMigrateFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var kind template.Kind
		if len(args) > 0 && template.IsKind(args[0]) {
			kind, args = template.Kind(args[0]), args[1:]
		} else if len(args) == 2 {
			return fmt.Errorf("%q is no type of template; choose basic, semver or substitutes", args[0])
		}
		file, read := "stdin", func(string) ([]byte, error) { return io.ReadAll(cmd.InOrStdin()) }
		if len(args) > 0 && args[0] != "-" {
			file, read = args[0], os.ReadFile
		}
		data, err := read(file)
		if err != nil {
			return err
		}
		loader, err := flags.loader(cmd)
		if err != nil {
			return err
		}
		c, err := template.Render(cmd.Context(), kind, file, data, loader.ImageRecords)
		if err != nil {
			return err
		}
		if err := migrate.apply(c); err != nil {
			return err
		}
		if output.value != "mermaid" {
			return c.Write(cmd.OutOrStdout(), output.format())
		}
		channels, err := graph.Of(c, graph.Options{})
		if err == nil {
			_, err = io.WriteString(cmd.OutOrStdout(), graph.Mermaid(channels, false))
		}
		return err
	}
	return cmd
}

func newConvertTemplateCommand(flags catalogFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "convert-template basic|substitutes [CATALOG]",
		Short: "Turn a catalog into a template; without CATALOG it is read from standard input",
		Args:  cobra.RangeArgs(1, 2),
	}
	output := addCatalogFormatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := flags.load(cmd, append(args, "-")[1])
		if err != nil {
			return err
		}
		text, err := template.Convert(c, template.Kind(args[0]))
		if err != nil {
			return err
		}
		if text, err = catalog.AppendDocument(nil, text, output.format()); err == nil {
			_, err = cmd.OutOrStdout().Write(text)
		}
		return err
	}
	return cmd
}
