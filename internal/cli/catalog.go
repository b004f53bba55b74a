package cli

import (
	"github.com/spf13/cobra"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/source"
)

// opmName is the name under which the command line is 'operon catalog'.
const opmName = "opm"

func newCatalogCommand() *cobra.Command {
	cmd := newParentCommand("catalog", "Make, check, edit and serve catalogs (takes opm's commands)")
	cmd.Long = `Make, check, edit and serve catalogs. These commands include opm's; through a link named opm, operon is that tool.

A CATALOG to read is a directory (file-based, or package manifests), a JSON, YAML or sqlite file,
- for standard input, an image, or grpc://HOST:PORT.`
	flags := catalogFlags{addRegistryFlags(cmd.PersistentFlags())}
	cmd.AddCommand(
		newCatalogAddCommand(flags), newCatalogRemoveCommand(), newCatalogFilterCommand(flags),
		newCatalogBuildCommand(flags), newCatalogListCommand(flags), newCatalogGraphCommand(flags),
		newCatalogValidateCommand(flags), newCatalogRenderCommand(flags), newCatalogMigrateCommand(flags),
		newCatalogServeCommand(flags), newCatalogInitCommand(), newCatalogIndexCommand(flags),
		newParentCommand("generate", "Generate files for other tools", newCatalogDockerfileCommand()),
		newParentCommand("alpha", "The commands that opm keeps under this name",
			newAlphaBundleCommand(flags), newAlphaListCommand(flags), newRenderGraphCommand(flags), newRenderTemplateCommand(flags), newConvertTemplateCommand(flags)),
	)
	return cmd
}

// newOpmRoot returns 'operon catalog' as a program of its own.
func newOpmRoot(operon *cobra.Command) *cobra.Command {
	root := newCatalogCommand()
	root.Use, root.SilenceUsage, root.SilenceErrors = opmName, true, true
	root.SetFlagErrorFunc(operon.FlagErrorFunc())
	root.AddCommand(newVersionCommand())
	return root
}

// catalogFlags are the flags that all catalog commands take.
type catalogFlags struct{ *registryFlags }

func (f catalogFlags) loader(cmd *cobra.Command) (source.Loader, error) {
	client, err := f.client(cmd)
	return source.Loader{Images: client, Stdin: cmd.InOrStdin(), Progress: reporter(cmd)}, err
}

// load reads a catalog without validating it.
func (f catalogFlags) load(cmd *cobra.Command, ref string) (*catalog.Catalog, error) {
	loader, err := f.loader(cmd)
	if err != nil {
		return nil, err
	}
	return loader.Catalog(cmd.Context(), ref)
}

// catalogFormatFlag is -o on a command whose result is a catalog.
type catalogFormatFlag struct{ *choiceFlag }

func addCatalogFormatFlag(cmd *cobra.Command, more ...string) catalogFormatFlag {
	return catalogFormatFlag{addChoiceFlag(cmd, "output", "o", "format of the result", append([]string{"json", "yaml"}, more...)...)}
}

func (f catalogFormatFlag) format() catalog.Format { return catalog.Format(f.value) }

// migrateFlag is --migrate-level.
type migrateFlag struct{ *choiceFlag }

func addMigrateFlag(cmd *cobra.Command) migrateFlag {
	return migrateFlag{addChoiceFlag(cmd, "migrate-level", "", "replace embedded manifests with olm.csv.metadata, unless none",
		"none", "bundle-object-to-csv-metadata", "all")}
}

func (f migrateFlag) apply(c *catalog.Catalog) error {
	if f.value == "none" {
		return nil
	}
	return c.UseCSVMetadata()
}

func tellNotices(cmd *cobra.Command, notices []string) {
	for _, notice := range notices {
		reporter(cmd).Infof("Note: %s.", notice)
	}
}
