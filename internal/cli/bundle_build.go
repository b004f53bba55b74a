package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/bundle/validate"
	"operon.dev/operon/internal/image"
)

func newBundleBuildCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "build DIR --tag REF",
		Short: "Build a bundle's image, with no container engine",
		Long: `Validate a bundle directory and build its image, whose labels are its annotations.
The same content gives the same digest. Without --push the image waits in the local store.`,
		Example: "  operon bundle build ./bundle --tag registry.example/doo-bundle:v0.1.0 --push",
		Args:    cobra.ExactArgs(1),
	}
	tag := cmd.Flags().StringP("tag", "t", "", "the image's reference")
	push := cmd.Flags().Bool("push", false, "push the image")
	format := image.OCI
	cmd.Flags().Var(&format, "format", "media types of the image")
	skipValidation := cmd.Flags().Bool("skip-validation", false, "build a bundle that is not valid")
	_ = cmd.MarkFlagRequired("tag")
	registry, output := addRegistryFlags(cmd.Flags()), addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		b, err := bundle.ReadDir(args[0])
		if err != nil {
			return err
		}
		for _, file := range b.Origin.Ignored {
			reporter(cmd).Warnf("%s: left out, as it is no manifest", file)
		}
		if !*skipValidation {
			if err := validate.Content(b).Err(); err != nil {
				return fmt.Errorf("%s is not valid (--skip-validation builds it anyway):\n%w", args[0], err)
			}
		}
		client, err := registry.client(cmd)
		if err != nil {
			return err
		}
		pinned, err := b.Publish(cmd.Context(), client, *tag, format, *push)
		if err != nil {
			return err
		}
		return output.print(cmd, map[string]any{"image": pinned, "pushed": *push}, func(w io.Writer) { fmt.Fprintln(w, pinned) })
	}
	return cmd
}
