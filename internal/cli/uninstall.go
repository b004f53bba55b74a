package cli

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/progress"
)

const removalHelp = `Remove an operator's Subscription, Deployments and permissions, and a catalog that 'operon run bundle' made for it.
Its CRDs, resources, dependencies, OperatorGroup and namespace stay, unless a flag names them.
With --delete-crds the resources go first, while the operator can still finalize them.`

func newUninstallCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "uninstall PACKAGE", Short: "Remove an operator, and keep its data"}
	return removalCommand(cmd, new(bool), false)
}

func newCleanupCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "cleanup PACKAGE", Short: "Remove what 'run bundle' installed in a namespace, if anything"}
	all := cmd.Flags().Bool("delete-all", false, "the same as --delete-crds --delete-operator-groups")
	return removalCommand(cmd, all, true)
}

// removalCommand completes uninstall or cleanup. As in operator-sdk, cleanup keeps to the context's namespace
// and is content to find nothing there.
func removalCommand(cmd *cobra.Command, all *bool, isCleanup bool) *cobra.Command {
	var options admin.RemovalOptions
	cmd.Long, cmd.Args = removalHelp, cobra.ExactArgs(1)
	flags, change, output, consent := addClusterFlags(cmd), addChangeFlags(cmd), addOutputFlag(cmd), addConsentFlag(cmd)
	addDeleteCRDsFlag(cmd, &options.CRDs)
	cmd.Flags().BoolVar(&options.Group, "delete-operator-groups", false, "also delete an OperatorGroup that Operon made, if no other operator is in its namespace")
	completeInstalled(cmd, flags)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cluster, err := flags.connect(cmd)
		if err != nil {
			return err
		}
		namespace := flags.Namespace
		if isCleanup {
			namespace = cluster.Namespace
		}
		ctx, cancel := change.context(cmd)
		defer cancel()
		removal, err := admin.PlanUninstall(ctx, cluster, namespace, args[0], admin.RemovalOptions{CRDs: options.CRDs || *all, Group: options.Group || *all})
		if isCleanup && errors.Is(err, admin.ErrNotInstalled) {
			reporter(cmd).Warnf("%v", err)
			return output.print(cmd, admin.Removal{}, func(io.Writer) {})
		} else if err != nil {
			return err
		}
		for _, warning := range removal.Warnings {
			reporter(cmd).Warnf("%s", warning)
		}
		if !change.dryRun {
			printPlanned(progress.Inert(cmd.ErrOrStderr()), removal.Deleted)
			if err := consent.ask(cmd); err != nil {
				return err
			}
		}
		ctx, cancel = change.context(cmd)
		defer cancel()
		return runRemoval(ctx, cmd, cluster, removal, change, output)
	}
	return cmd
}
