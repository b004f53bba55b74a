package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/servable"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/progress"
)

func newCatalogBuildCommand(flags catalogFlags) *cobra.Command {
	var (
		destination imageDestination
		contents    catalogImage
	)
	cmd := &cobra.Command{
		Use:   "build CATALOG --tag REF",
		Short: "Build a catalog image that OLM can run, with no Docker",
		Long: `Validate a catalog, and build an image that serves it to OLM. Operon's manager and OLM v1 read the same image.
Without --push or --tarball the image waits in the local store for 'operon push'.`,
		Example: "  operon catalog build catalog --tag quay.io/me/catalog:latest --platform linux/amd64,linux/arm64 --push",
		Args:    cobra.ExactArgs(1),
	}
	cmd.Flags().StringVarP(&destination.tag, "tag", "t", "", "name of the image")
	cmd.Flags().BoolVar(&destination.push, "push", false, "push the image")
	cmd.Flags().StringVar(&destination.tarball, "tarball", "", "write the image to this `file`, for docker load, podman load or skopeo")
	cmd.Flags().StringVar(&contents.base, "base", "", "`image` with /bin/opm to serve from, in place of Operon's server")
	cmd.Flags().BoolVar(&contents.dataOnly, "data-only", false, "leave out the server; OLM v0 then needs extractContent")
	contents.addFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("base", "data-only", "platform")
	_ = cmd.MarkFlagRequired("tag")
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := image.CheckTag(destination.tag); err != nil {
			return err
		}
		loader, err := flags.loader(cmd)
		if err != nil {
			return err
		}
		c, err := loader.Catalog(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if len(c.Packages) == 0 {
			return fmt.Errorf("%s holds no package; add one with 'operon catalog add'", args[0])
		}
		artifact, err := contents.build(cmd, loader.Images, c)
		if err != nil {
			return err
		}
		pinned, err := destination.deliver(cmd, loader.Images, artifact)
		if err != nil {
			return err
		}
		return printImage(cmd, output, pinned)
	}
	return cmd
}

// catalogImage says what a catalog's image holds beside the catalog.
type catalogImage struct {
	base      string
	platforms []string
	dataOnly  bool
	format    image.Format
}

func (i *catalogImage) addFlags(cmd *cobra.Command) {
	cmd.Flags().Var(&i.format, "format", "media types of the image (default: the base's, or oci)")
	cmd.Flags().StringSliceVar(&i.platforms, "platform", nil, "platforms of the server (default: Linux on this architecture; from macOS, amd64 and arm64)")
}

func (i *catalogImage) build(cmd *cobra.Command, client *image.Client, c *catalog.Catalog) (artifact image.Artifact, err error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	options := servable.Options{Home: client.Home()}
	if options.Platforms, err = image.ParsePlatforms(i.platforms); err != nil {
		return nil, fmt.Errorf("--platform: %w", err)
	}
	err = reporter(cmd).Run("Build", func(*progress.Step) error {
		if i.dataOnly {
			artifact, err = c.Image()
			return err
		}
		if i.base != "" {
			if options.Base, err = client.Get(cmd.Context(), i.base); err != nil {
				return err
			}
		}
		artifact, err = servable.Build(cmd.Context(), c, options)
		return err
	})
	if err != nil {
		return nil, err
	}
	return i.format.Apply(artifact)
}
