package cli

import (
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/workflow/mirror"
)

func newMirrorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mirror SOURCE DESTINATION",
		Short: "Copy a catalog and its images to a registry, or across an air gap",
		Long: `Copy a catalog, or chosen packages with their dependencies, and every bundle and related image.
SOURCE is a catalog or an archive, and DESTINATION a registry (HOST/PATH) or an archive.
An archive's name ends in .tar. Digests are kept, and a second run copies only what is missing.
For a registry, the CatalogSource and the mirror rules to apply are written to a directory.`,
		Example: `  operon mirror quay.io/operatorhubio/catalog:latest operators.tar --package cert-manager/stable --heads-only
  operon mirror operators.tar registry.internal/operators`,
		Args: cobra.ExactArgs(2),
	}
	var o mirror.Options
	flags := cmd.Flags()
	packages := flags.StringArrayP("package", "p", nil, "copy only `PACKAGE[/CHANNEL][@VERSIONS]` and its dependencies; repeatable")
	flags.BoolVar(&o.HeadsOnly, "heads-only", false, "copy only the newest version of each channel")
	flags.StringVar(&o.Name, "name", "", "name of the CatalogSource and the catalog's repository (default: the source's)")
	platforms := flags.StringSlice("platform", nil, "platforms of the catalog's server (default: linux/amd64, and Linux on this architecture)")
	flags.StringVar(&o.CatalogBase, "catalog-base", "", "`image` with /bin/opm to serve the catalog (default: Operon's server)")
	cmd.MarkFlagsMutuallyExclusive("platform", "catalog-base")
	flags.BoolVar(&o.SkipMissing, "skip-missing", false, "go on without the images and dependencies that cannot be had")
	flags.BoolVar(&o.DryRun, "dry-run", false, "list the images, and copy and write nothing")
	dir := flags.String("output-dir", "mirror", "`directory` for the CatalogSource and the mirror rules")
	namespace := flags.StringP("namespace", "n", "olm", "namespace of the CatalogSource")
	registry, output := addRegistryFlags(flags), addOutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		for _, text := range *packages {
			selector, err := catalog.ParseSelector(text)
			if err != nil {
				return err
			}
			o.Packages = append(o.Packages, selector)
		}
		if o.Platforms, err = image.ParsePlatforms(*platforms); err != nil {
			return fmt.Errorf("--platform: %w", err)
		}
		access, err := registry.options(cmd)
		if err != nil {
			return err
		}
		o.Source, o.Destination, o.Client, o.Progress = args[0], args[1], image.NewClient(access), access.Progress
		result, err := mirror.Run(cmd.Context(), o)
		if err != nil {
			return err
		}
		var files map[string][]byte
		if !o.DryRun && !mirror.IsArchive(o.Destination) {
			if files, err = result.Files(mirror.Cluster{Namespace: *namespace, PlainHTTP: access.UseHTTP, SkipTLSVerify: access.SkipTLSVerify}); err != nil {
				return err
			}
			if _, err := atomicfs.WriteFiles(*dir, files); err != nil {
				return err
			}
		}
		return output.print(cmd, result, func(w io.Writer) {
			if o.DryRun {
				for _, item := range result.Images {
					fmt.Fprintln(w, item.Source)
				}
				return
			}
			fmt.Fprintf(w, "The catalog and %d images are in %s.\n", len(result.Images), o.Destination)
			for _, name := range slices.Sorted(maps.Keys(files)) {
				fmt.Fprintln(w, "wrote", filepath.Join(*dir, name))
			}
		})
	}
	return cmd
}
