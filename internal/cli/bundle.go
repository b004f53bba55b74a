package cli

import "github.com/spf13/cobra"

func newBundleCommand() *cobra.Command {
	return newParentCommand("bundle", "Validate, build and compare bundles",
		newBundleValidateCommand(), newBundleBuildCommand(), newBundleDiffCommand())
}
