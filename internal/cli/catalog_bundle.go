package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/bundle/convert"
	"operon.dev/operon/internal/bundle/validate"
	"operon.dev/operon/internal/catalog/index"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/workflow/extract"
)

// newAlphaBundleCommand is opm's 'alpha bundle'.
func newAlphaBundleCommand(flags catalogFlags) *cobra.Command {
	return newParentCommand("bundle", "Make, check and unpack bundles, with opm's flags",
		newAlphaBundleGenerateCommand(), newAlphaBundleBuildCommand(flags), newAlphaBundleValidateCommand(flags),
		newAlphaBundleUnpackCommand(flags), newAlphaBundleExtractCommand())
}

// manifestDirFlags say how a flat directory of manifests becomes a bundle.
type manifestDirFlags struct {
	convert.Options
	dir, channels string
}

func addManifestDirFlags(cmd *cobra.Command) *manifestDirFlags {
	f := &manifestDirFlags{}
	flags := cmd.Flags()
	flags.StringVarP(&f.dir, "directory", "d", "", "directory that holds one version's CSV and other manifests")
	flags.StringVarP(&f.Package, "package", "p", "", "the package's name (default: from a package file beside the directory)")
	flags.StringVarP(&f.channels, "channels", "c", "", "comma-separated channels (default: from that file)")
	flags.StringVarP(&f.DefaultChannel, "default", "e", "", "the package's default channel")
	flags.StringVarP(&f.Out, "output-dir", "u", "", "directory to copy the manifests to (default: write metadata/ beside theirs)")
	flags.StringVar(&f.Base, "base-image", convert.Scratch, "the image to build on")
	_ = cmd.MarkFlagRequired("directory")
	return f
}

func (f *manifestDirFlags) generate(cmd *cobra.Command) (*bundle.Bundle, error) {
	f.Channels = bundle.SplitChannels(f.channels)
	b, warnings, err := convert.Directory(f.dir, f.Options)
	for _, warning := range warnings {
		reporter(cmd).Warnf("%s", warning)
	}
	return b, err
}

func newAlphaBundleGenerateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "generate", Short: "Write the annotations and Dockerfile for a directory of manifests", Args: cobra.NoArgs}
	f := addManifestDirFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		f.Overwrite = true
		_, err := f.generate(cmd)
		return err
	}
	return cmd
}

func newAlphaBundleBuildCommand(flags catalogFlags) *cobra.Command {
	cmd := &cobra.Command{Use: "build", Short: "Do what generate does, and build the image into the local store", Args: cobra.NoArgs}
	f := addManifestDirFlags(cmd)
	cmd.Flags().BoolVarP(&f.Overwrite, "overwrite", "o", false, "replace annotations that disagree, and the Dockerfile")
	tag := cmd.Flags().StringP("tag", "t", "", "the image's reference")
	builder := cmd.Flags().StringP("image-builder", "b", "", "podman, docker, buildah or none: also load the image there (default under the name opm: whichever is installed)")
	_ = cmd.MarkFlagRequired("tag")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		// Buildah keeps its images in Podman's store.
		tools, err := index.Tools(strings.Replace(*builder, "buildah", "podman", 1), cmd.Root().Name() == opmName)
		if err != nil {
			return err
		}
		client, err := flags.client(cmd)
		if err != nil {
			return err
		}
		b, err := f.generate(cmd)
		if err != nil {
			return err
		}
		img, err := convert.Image(cmd.Context(), client, b, f.Base)
		if err != nil {
			return err
		}
		if err := client.Save(*tag, img); err != nil {
			return err
		}
		tool, err := index.HandOver(cmd.Context(), tools, *tag, img)
		if err == nil && tool == "" {
			reporter(cmd).Infof("The image is in the local store; 'operon push %s' publishes it.", *tag)
		}
		return err
	}
	return cmd
}

func newAlphaBundleValidateCommand(flags catalogFlags) *cobra.Command {
	cmd := &cobra.Command{Use: "validate", Short: "Validate a bundle image", Args: cobra.NoArgs}
	tag := cmd.Flags().StringP("tag", "t", "", "the image's reference")
	names := cmd.Flags().StringP("optional-validators", "o", "", "comma-separated optional checks, such as operatorhub,bundle-objects")
	addUnusedImageBuilderFlag(cmd)
	_ = cmd.MarkFlagRequired("tag")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := flags.client(cmd)
		if err != nil {
			return err
		}
		var optional suiteFlags
		if *names != "" {
			optional.selector = "name in (" + *names + ")"
		}
		return validateBundles(cmd, client, []string{*tag}, optional, "text")
	}
	return cmd
}

func newAlphaBundleUnpackCommand(flags catalogFlags) *cobra.Command {
	cmd := &cobra.Command{Use: "unpack IMAGE", Short: "Write a bundle image's files to a directory", Args: cobra.ExactArgs(1)}
	out := cmd.Flags().StringP("out", "o", ".", "directory to write to")
	rootCA := cmd.Flags().StringP("root-ca", "c", "", "file of PEM certificates to trust for the registry")
	skipValidation := cmd.Flags().BoolP("skip-validation", "v", false, "unpack a bundle that is not valid")
	cmd.Flags().BoolP("debug", "d", false, "has no effect")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options, err := flags.options(cmd)
		if err == nil && *rootCA != "" {
			options.CAs, err = os.ReadFile(*rootCA)
		}
		if err != nil {
			return err
		}
		img, err := image.NewClient(options).Pull(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if !*skipValidation {
			b, err := bundle.FromImage(img)
			if err == nil {
				err = validate.Bundle(b).Err()
			}
			if err != nil {
				return fmt.Errorf("%s is not valid (--skip-validation unpacks it anyway):\n%w", args[0], err)
			}
		}
		return convert.Unpack(img, *out)
	}
	return cmd
}

func newAlphaBundleExtractCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "extract", Short: "Copy a bundle directory into a ConfigMap, as OLM's unpack Job does", Args: cobra.NoArgs}
	var cluster clusterFlags
	options := extract.Options{Image: os.Getenv("CONTAINER_IMAGE")}
	flags := cmd.Flags()
	dir := flags.StringP("manifestsdir", "m", "/", "the bundle's directory")
	flags.StringVarP(&options.ConfigMap, "configmapname", "c", "", "the ConfigMap to fill, which must exist")
	flags.IntVarP(&options.Limit, "datalimit", "l", 1<<20, "the most bytes to store")
	flags.BoolVarP(&options.Gzip, "gzip", "z", false, "compress the files")
	flags.StringVarP(&cluster.Kubeconfig, "kubeconfig", "k", "", "kubeconfig file to use in place of $KUBECONFIG")
	flags.StringVarP(&cluster.Namespace, "namespace", "n", "openshift-operator-lifecycle-manager", "the ConfigMap's namespace")
	flags.Bool("debug", false, "has no effect")
	_ = cmd.MarkFlagRequired("configmapname")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		b, err := bundle.ReadDir(*dir)
		if err != nil {
			return err
		}
		connected, err := cluster.connect(cmd)
		if err != nil {
			return err
		}
		return extract.Run(cmd.Context(), connected, b, options)
	}
	return cmd
}
