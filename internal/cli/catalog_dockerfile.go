package cli

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/catalog/servable"
)

func newCatalogDockerfileCommand() *cobra.Command {
	var (
		dockerfile  servable.Dockerfile
		binaryImage string
	)
	cmd := &cobra.Command{
		Use:   "dockerfile DIR",
		Short: "Write DIR.Dockerfile, for those who build catalog images with a container tool",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir, err := filepath.Abs(args[0])
			if err != nil {
				return err
			}
			if info, err := os.Stat(dir); err != nil || !info.IsDir() {
				return fmt.Errorf("%s is not a directory; name the one that holds the catalog", args[0])
			}
			if _, err := os.Lstat(dir + ".Dockerfile"); err == nil {
				return fmt.Errorf("%s.Dockerfile exists; remove it to have it written anew", dir)
			}
			if dockerfile.Dir = filepath.Base(dir); binaryImage != "" {
				dockerfile.Base, dockerfile.Builder = binaryImage, binaryImage
			}
			text, err := dockerfile.Text()
			if err != nil {
				return err
			}
			return atomicfs.WriteFile(dir+".Dockerfile", text, 0o644)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&dockerfile.Base, "base-image", "i", servable.OpmImage, "image with /bin/opm to serve from, or scratch")
	flags.StringVarP(&dockerfile.Builder, "builder-image", "b", servable.OpmImage, "image with /bin/opm that fills the cache")
	flags.StringToStringVarP(&dockerfile.Labels, "extra-labels", "l", nil, "further labels, as KEY=VALUE")
	flags.StringVar(&binaryImage, "binary-image", "", "")
	_ = flags.MarkDeprecated("binary-image", "use --base-image and --builder-image")
	cmd.MarkFlagsMutuallyExclusive("binary-image", "base-image")
	cmd.MarkFlagsMutuallyExclusive("binary-image", "builder-image")
	return cmd
}
