package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/workflow/release"
)

func newReleaseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "release [DIR] --version VERSION --registry HOST/PATH",
		Short: "Publish the operator's image, bundle and catalog",
		Long: `Publish a version of the operator from a clean git tree:

  1. restore any published version that the catalog directory lacks
  2. build the operator image, and a bundle that names every image by digest
  3. add the bundle to its channels, and judge each upgrade that this makes possible
  4. push NAME:vVERSION, NAME-bundle:vVERSION and NAME-catalog, and update the catalog directory

A published version never changes, and an interrupted release is safe to repeat.`,
		Example: `  operon release --version 1.2.0 --registry quay.io/team --channels candidate
  operon release --version 1.2.0 --registry quay.io/team --channels stable --promote`,
		Args: cobra.MaximumNArgs(1),
	}
	var o release.Options
	flags := cmd.Flags()
	flags.StringVar(&o.Version, "version", "", "semantic version to release")
	flags.StringVar(&o.Registry, "registry", "", "`HOST/PATH` under which the three repositories lie")
	flags.StringVar(&o.PullRegistry, "pull-registry", "", "`HOST/PATH` under which clusters pull them, if it differs")
	flags.StringVar(&o.Package, "package", "", "name of the package and its repositories (default: the project's)")
	flags.StringSliceVar(&o.Channels, "channels", nil, "channels to put the version in (default: the default channel)")
	flags.StringVar(&o.DefaultChannel, "default-channel", "", "make this the package's default channel")
	promote := flags.Bool("promote", false, "add a published version to --channels, building nothing")
	withdraw := flags.Bool("withdraw", false, "take a published version out of the catalog")
	flags.StringVar(&o.CatalogDir, "catalog-dir", release.DefaultCatalogDir, "the catalog's directory in the project")
	flags.StringVar(&o.CatalogTag, "catalog-tag", release.DefaultCatalogTag, "tag of the catalog image that clusters follow")
	flags.StringVar(&o.CatalogBase, "catalog-base", "", "`image` with /bin/opm to serve the catalog (default: Operon's server)")
	flags.BoolVar(&o.AllowBreaking, "allow-breaking", false, "release even if an upgrade is not safe")
	flags.BoolVar(&o.Prune, "prune", false, "publish the catalog directory even if it lacks what the published catalog has")
	flags.BoolVar(&o.DryRun, "dry-run", false, "build and check, but push nothing and leave the catalog directory alone")
	buildFlags, registry, output := addBuildFlags(flags), addRegistryFlags(flags), addOutputFlag(cmd)
	flags.Lookup("platform").Usage = "platforms to build for (default: linux/amd64, and Linux on this architecture)"
	_, _ = cmd.MarkFlagRequired("version"), cmd.MarkFlagRequired("registry")
	cmd.MarkFlagsMutuallyExclusive("withdraw", "channels")
	for _, buildOnly := range []string{"base", "file", "build-arg", "label"} {
		cmd.MarkFlagsMutuallyExclusive("promote", "withdraw", buildOnly)
	}

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if o.Build, err = buildFlags.options(); err != nil {
			return err
		}
		if o.Build.Client, err = registry.client(cmd); err != nil {
			return err
		}
		o.Build.Embedded = inEmbeddedRegistry(o.Build.Client, o.Registry)
		p, err := project.Load(cmp.Or(append(args, ".")...))
		if err != nil {
			return err
		}
		if o.Progress = reporter(cmd); *promote {
			o.Action = release.Promote
		} else if *withdraw {
			o.Action = release.Withdraw
		}
		result, err := release.Run(cmd.Context(), p, o)
		if err != nil {
			return err
		}
		if o.DryRun {
			o.Progress.Infof("This was a dry run: nothing is published.")
		} else {
			o.Progress.Infof("Commit %s/. Clusters follow %s.", o.CatalogDir, result.CatalogTag)
		}
		return output.print(cmd, result, func(w io.Writer) { printRelease(w, result) })
	}
	return cmd
}

func printRelease(w io.Writer, result *release.Result) {
	for _, row := range [][2]string{{"Version", result.Name}, {"Operator", result.Operator}, {"Bundle", result.Bundle}, {"Catalog", result.Catalog}} {
		if row[1] != "" {
			fmt.Fprintf(w, "%s:\t%s\n", row[0], row[1])
		}
	}
	for _, channel := range slices.Sorted(maps.Keys(result.Channels)) {
		fmt.Fprintf(w, "Channel:\t%s, replaces %s\n", channel, cmp.Or(result.Channels[channel], "nothing"))
	}
}
