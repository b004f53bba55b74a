package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/cluster"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/image/gobuild"
	"operon.dev/operon/internal/progress"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/build"
)

func newBuildCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "build [DIR] --tag REF",
		Short: "Build the operator's image, with no Docker",
		Long: `Build the operator's image, with no Docker. The same source gives the same digest.
What the project's Dockerfile adds is honoured, or the build stops and names the line.
Without --push or --tarball the image waits in the local store for 'operon push'.`,
		Example: `  operon build --tag quay.io/me/operator:v1 --push
  operon build --tag quay.io/me/operator:v1 --platform linux/amd64,linux/arm64 --sbom sbom.json`,
		Args: cobra.MaximumNArgs(1),
	}
	var destination imageDestination
	flags := cmd.Flags()
	flags.StringVarP(&destination.tag, "tag", "t", "", "name of the image")
	flags.BoolVar(&destination.push, "push", false, "push the image")
	flags.StringVar(&destination.tarball, "tarball", "", "write the image to this `file`, for docker load, podman load or skopeo")
	flags.StringVar(&destination.sbom, "sbom", "", "write the list of linked Go modules to this `file`, as CycloneDX")
	_ = cmd.MarkFlagRequired("tag")
	buildFlags, registry, output := addBuildFlags(flags), addRegistryFlags(flags), addOutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := image.CheckTag(destination.tag); err != nil {
			return err
		}
		options, err := buildFlags.options()
		if err != nil {
			return err
		}
		if options.Client, err = registry.client(cmd); err != nil {
			return err
		}
		options.Embedded = inEmbeddedRegistry(options.Client, destination.tag)
		p, err := project.Load(cmp.Or(append(args, ".")...))
		if err != nil {
			return err
		}
		artifact, err := buildOperator(cmd, p, options)
		if err != nil {
			return err
		}
		pinned, err := destination.deliver(cmd, options.Client, artifact)
		if err != nil {
			return err
		}
		return printImage(cmd, output, pinned)
	}
	return cmd
}

// inEmbeddedRegistry reports whether an image or a namespace is one of the running embedded cluster's registry.
func inEmbeddedRegistry(client *image.Client, ref string) bool {
	info, err := cluster.Status(client.Home())
	return err == nil && info.Registry != "" && strings.HasPrefix(ref+"/", info.Registry+"/")
}

func buildOperator(cmd *cobra.Command, p *project.Project, options build.Options) (artifact image.Artifact, err error) {
	if err := generateIfNative(cmd, p); err != nil {
		return nil, err
	}
	revision, err := build.ReadRevision(cmd.Context(), p.Dir)
	if err != nil && !errors.Is(err, build.ErrNoRevision) {
		return nil, err
	}
	if _, given := options.Labels[build.RevisionLabel]; err == nil && !given {
		options.Labels[build.RevisionLabel] = revision.String()
	}
	err = reporter(cmd).Run("Build", func(*progress.Step) error {
		artifact, err = build.Image(cmd.Context(), p, options)
		return err
	})
	return artifact, err
}

func printImage(cmd *cobra.Command, output outputFlag, pinned string) error {
	return output.print(cmd, map[string]string{"image": pinned}, func(w io.Writer) { fmt.Fprintln(w, pinned) })
}

// imageDestination says where a built image goes.
type imageDestination struct {
	tag, tarball, sbom string
	push               bool
}

func (d imageDestination) deliver(cmd *cobra.Command, client *image.Client, artifact image.Artifact) (pinned string, err error) {
	if d.sbom != "" {
		sbom, err := gobuild.SBOM(image.Repository(d.tag), artifact)
		if err != nil {
			return "", err
		}
		if err := atomicfs.WriteFile(d.sbom, sbom, 0o644); err != nil {
			return "", err
		}
	}
	if d.tarball != "" {
		err = atomicfs.Write(d.tarball, 0o644, func(w io.Writer) error { return image.WriteArchive(w, d.tag, artifact) })
	} else if !d.push {
		err = client.Save(d.tag, artifact)
	}
	if err == nil && d.push {
		err = reporter(cmd).Run("Push", func(*progress.Step) error {
			_, err := client.Push(cmd.Context(), d.tag, artifact)
			return err
		})
	}
	if err != nil {
		return "", err
	}
	return image.Pinned(d.tag, artifact)
}

// buildFlags are the flags of the commands that build the operator's image.
type buildFlags struct {
	build.Options
	platforms, args, labels []string
}

func addBuildFlags(flags *pflag.FlagSet) *buildFlags {
	f := &buildFlags{}
	flags.StringSliceVar(&f.platforms, "platform", nil, "platforms to build for, such as linux/amd64,linux/arm64 (default: Linux on this architecture)")
	flags.StringVar(&f.Base, "base", "", "base `image`, in place of the Dockerfile's or the built-in one")
	flags.Var(&f.Format, "format", "media types of the image (default: the base's, or oci)")
	flags.StringVarP(&f.Dockerfile, "file", "f", "", "Dockerfile to honour (default: "+build.OwnDockerfile+", Dockerfile or Containerfile)")
	flags.StringArrayVar(&f.args, "build-arg", nil, "`NAME=VALUE` for an ARG of the Dockerfile")
	flags.StringArrayVar(&f.labels, "label", nil, "`NAME=VALUE` to label the image with")
	return f
}

func (f *buildFlags) options() (options build.Options, err error) {
	options = f.Options
	if options.Platforms, err = image.ParsePlatforms(f.platforms); err != nil {
		return options, fmt.Errorf("--platform: %w", err)
	}
	// An image for no stated platform may be meant for the embedded cluster.
	options.Runnable = len(options.Platforms) == 0
	if options.Args, err = namesAndValues("--build-arg", f.args); err != nil {
		return options, err
	}
	options.Labels, err = namesAndValues("--label", f.labels)
	return options, err
}

func namesAndValues(flag string, settings []string) (map[string]string, error) {
	values := map[string]string{}
	for _, setting := range settings {
		name, value, ok := strings.Cut(setting, "=")
		if !ok || name == "" {
			return nil, fmt.Errorf("%s %s: write NAME=VALUE", flag, setting)
		}
		values[name] = value
	}
	return values, nil
}
