package cli

import (
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/bundle/convert"
	"operon.dev/operon/internal/image"
)

func newPkgmanToBundleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pkgman-to-bundle DIR",
		Short: "Convert package manifests to bundles",
		Long: `Write a bundle and its Dockerfile for each version of package manifests.
Each is put in every channel whose head leads to it.`,
		Example: "  operon pkgman-to-bundle packagemanifests --image-tag-base registry.example/doo-bundle",
		Args:    cobra.ExactArgs(1),
	}
	outputDir := cmd.Flags().String("output-dir", "bundles", "directory to create for the bundles")
	base := cmd.Flags().String("image-tag-base", "", "also build each bundle's image, in the local store, as BASE:<its directory's name>")
	buildCommand := cmd.Flags().String("build-cmd", "", "command to build the images with instead; it runs beside each Dockerfile, with the tag appended")
	registry, output := addRegistryFlags(cmd.Flags()), addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		words := strings.Fields(*buildCommand)
		if len(words) > 0 && *base == "" {
			return errors.New("--build-cmd needs --image-tag-base")
		}
		client, err := registry.client(cmd)
		if err != nil {
			return err
		}
		converted, warnings, err := convert.Package(args[0], *outputDir)
		if err != nil {
			return err
		}
		for _, warning := range warnings {
			reporter(cmd).Warnf("%s", warning)
		}
		for i := range converted {
			c := &converted[i]
			if *base == "" {
				break
			}
			if c.Image = *base + ":" + c.Version; len(words) == 0 {
				_, err = c.Bundle.Publish(cmd.Context(), client, c.Image, image.OCI, false)
			} else {
				build := exec.CommandContext(cmd.Context(), words[0], append(words[1:], c.Image)...)
				build.Dir, build.Stdout, build.Stderr = c.Dir, cmd.ErrOrStderr(), cmd.ErrOrStderr()
				err = build.Run()
			}
			if err != nil {
				return fmt.Errorf("the bundles are in %s, but building %s failed: %w", *outputDir, c.Image, err)
			}
		}
		return output.print(cmd, converted, func(w io.Writer) {
			for _, c := range converted {
				fmt.Fprintln(w, strings.TrimSpace(c.Dir+"\t"+strings.Join(c.Channels, ",")+"\t"+c.Image))
			}
		})
	}
	return cmd
}
