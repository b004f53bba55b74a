package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/progress"
)

func addInstallModeFlag(cmd *cobra.Command, mode *admin.InstallMode) {
	const usage = "`MODE` to watch in: AllNamespaces, OwnNamespace, SingleNamespace=NAME or MultiNamespace=NAME,NAME (default: the widest supported)"
	cmd.Flags().Func("install-mode", usage, func(text string) (err error) {
		*mode, err = admin.ParseInstallMode(text)
		return err
	})
}

func addFieldLossFlag(cmd *cobra.Command, allow *bool) {
	cmd.Flags().BoolVar(allow, "allow-field-loss", false, "go on although stored resources have fields that the new schema drops")
}

func addDeleteCRDsFlag(cmd *cobra.Command, remove *bool) {
	cmd.Flags().BoolVar(remove, "delete-crds", false, "also delete the operator's CRDs, with all their resources in every namespace")
}

// runRemoval carries out a removal, unless this is a dry run, and prints what goes and what stays.
func runRemoval(ctx context.Context, cmd *cobra.Command, cluster *kube.Cluster, removal *admin.Removal, change *changeFlags, output outputFlag) error {
	if !change.dryRun {
		if err := reporter(cmd).Run("Uninstall", func(step *progress.Step) error { return removal.Run(ctx, cluster, step) }); err != nil {
			return err
		}
	}
	return output.print(cmd, removal, func(w io.Writer) {
		change.printChanges(w, removal.Deleted)
		for _, kept := range removal.Kept {
			fmt.Fprintln(w, "Kept:", kept)
		}
	})
}
