package cli

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/index"
	"operon.dev/operon/internal/catalog/source"
	"operon.dev/operon/internal/image"
)

func newCatalogIndexCommand(flags catalogFlags) *cobra.Command {
	cmd := newParentCommand("index", "Make a catalog image from another, as 'opm index' did",
		newIndexAddCommand(flags), newIndexRemoveCommand(flags), newIndexPruneCommand(flags))
	cmd.Long = `Make a catalog image from another, as 'opm index' did. The old image may be sqlite or file-based; the new one is
file-based. It waits in the local store for 'operon push'. Under the name opm, or with --container-tool, it is
also loaded into Podman or Docker, for their push.`
	return cmd
}

func newIndexAddCommand(flags catalogFlags) *cobra.Command {
	var bundles []string
	cmd := &cobra.Command{Use: "add --bundles IMAGE,... --tag REF", Short: "Add bundles to an index, or make a new one"}
	cmd.Flags().StringSliceVarP(&bundles, "bundles", "b", nil, "bundle images to add")
	_ = cmd.MarkFlagRequired("bundles")
	mode := addChoiceFlag(cmd, "mode", "", "how to find a bundle's edges", "replaces", "semver", "semver-skippatch")
	job := addIndexJob(cmd, flags, func(loader source.Loader, c *catalog.Catalog, options index.Options) ([]string, error) {
		additions, err := loader.Additions(cmd.Context(), bundles...)
		if err != nil {
			return nil, err
		}
		options.Mode = catalog.Mode(mode.value)
		return index.Add(c, options, additions)
	})
	cmd.Flags().BoolVar(&job.options.OverwriteLatest, "overwrite-latest", false, "replace a channel's head with a bundle of the same name")
	job.addToolFlags(cmd)
	return cmd
}

func newIndexRemoveCommand(flags catalogFlags) *cobra.Command {
	var packages []string
	cmd := &cobra.Command{Use: "rm --from-index REF --operators PACKAGE,... --tag REF", Short: "Remove packages from an index"}
	cmd.Flags().StringSliceVarP(&packages, "operators", "o", nil, "packages to remove")
	addIndexJob(cmd, flags, func(_ source.Loader, c *catalog.Catalog, options index.Options) ([]string, error) {
		return index.Remove(c, options, packages)
	}).addToolFlags(cmd)
	_ = errors.Join(cmd.MarkFlagRequired("operators"), cmd.MarkFlagRequired("from-index"))
	return cmd
}

func newIndexPruneCommand(flags catalogFlags) *cobra.Command {
	var packages []string
	cmd := &cobra.Command{Use: "prune --from-index REF --packages PACKAGE,... --tag REF", Short: "Keep only some packages of an index"}
	cmd.Flags().StringSliceVarP(&packages, "packages", "p", nil, "packages to keep")
	addIndexJob(cmd, flags, func(_ source.Loader, c *catalog.Catalog, options index.Options) ([]string, error) {
		return index.Prune(c, options, packages)
	})
	_ = errors.Join(cmd.MarkFlagRequired("packages"), cmd.MarkFlagRequired("from-index"))
	return cmd
}

// indexJob is what the index commands share: read one image, edit, and make another.
type indexJob struct {
	catalogImage
	options                     index.Options
	from, tag, dockerfile, tool string
	generate                    bool
}

type indexEdit func(source.Loader, *catalog.Catalog, index.Options) (notices []string, err error)

func addIndexJob(cmd *cobra.Command, flags catalogFlags, edit indexEdit) *indexJob {
	job := &indexJob{}
	f := cmd.Flags()
	f.StringVarP(&job.from, "from-index", "f", "", "index to start from")
	f.StringVarP(&job.tag, "tag", "t", "operator-registry-index:latest", "name of the new image")
	f.StringVarP(&job.base, "binary-image", "i", "", "image with /bin/opm to serve from, in place of Operon's server")
	f.StringVarP(&job.tool, "container-tool", "c", "", "where to load the image: podman, docker or none")
	f.BoolVar(&job.options.Permissive, "permissive", false, "pass over a bundle or package that does not fit, with a note")
	f.BoolVar(&job.generate, "generate", false, "write the directory "+index.Dir+" and a Dockerfile, in place of an image")
	f.StringVarP(&job.dockerfile, "out-dockerfile", "d", "index.Dockerfile", "name of that Dockerfile")
	job.addFlags(cmd)
	for _, name := range []string{"debug", "enable-alpha"} {
		f.Bool(name, false, "")
		_ = f.MarkDeprecated(name, "it has no effect")
	}
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return job.run(cmd, flags, edit) }
	return job
}

func (job *indexJob) addToolFlags(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&job.tool, "build-tool", "u", "", "the same as --container-tool")
	cmd.Flags().StringP("pull-tool", "p", "", "")
	_ = cmd.Flags().MarkDeprecated("pull-tool", "it has no effect: images are pulled directly, with Podman's and Docker's logins")
	cmd.MarkFlagsMutuallyExclusive("container-tool", "build-tool")
}

func (job *indexJob) run(cmd *cobra.Command, flags catalogFlags, edit indexEdit) error {
	ctx := cmd.Context()
	tools, err := index.Tools(job.tool, cmd.Root().Name() == opmName)
	if err := cmp.Or(err, image.CheckTag(job.tag)); err != nil {
		return err
	}
	loader, err := flags.loader(cmd)
	if err != nil {
		return err
	}
	c := catalog.New()
	if job.from != "" {
		if c, err = loader.Catalog(ctx, job.from); err != nil {
			return err
		}
	}
	apply := func(c *catalog.Catalog) ([]string, error) { return edit(loader, c, job.options) }
	if job.generate {
		notices, err := index.Generate(ctx, c, job.dockerfile, job.base, apply)
		tellNotices(cmd, notices)
		return err
	}
	notices, err := apply(c)
	if err != nil {
		return err
	}
	tellNotices(cmd, notices)
	artifact, err := job.build(cmd, loader.Images, c)
	if err != nil {
		return err
	}
	if err := loader.Images.Save(job.tag, artifact); err != nil {
		return err
	}
	tool, err := index.HandOver(ctx, tools, job.tag, artifact)
	if err == nil {
		reporter(cmd).Infof("Built %s. Publish it with '%s push %[1]s'.", job.tag, cmp.Or(tool, "operon"))
	}
	return err
}
