package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/workflow/up"
)

func newDownCommand() *cobra.Command {
	var deleteCRDs bool
	cmd := &cobra.Command{
		Use:   "down [DIR]",
		Short: "Remove the operator that 'up' installed",
		Long: `Remove the project's operator, Subscription and catalog. Its CRDs, resources and namespace stay,
and so does the cluster; 'operon cluster down' stops the embedded one.`,
		Args: cobra.MaximumNArgs(1),
	}
	flags, change, output := addClusterFlags(cmd), addChangeFlags(cmd), addOutputFlag(cmd)
	addDeleteCRDsFlag(cmd, &deleteCRDs)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		h, err := home.Find()
		if err != nil {
			return err
		}
		ctx, cancel := change.context(cmd)
		defer cancel()
		cluster, removal, err := up.PlanDown(ctx, h, dirArgument(args), flags.Options, deleteCRDs)
		if err != nil {
			return err
		}
		if removal == nil || len(removal.Deleted) == 0 {
			return output.print(cmd, admin.Removal{}, func(w io.Writer) { fmt.Fprintln(w, "The operator is not installed.") })
		}
		announce(cmd, cluster)
		for _, warning := range removal.Warnings {
			reporter(cmd).Warnf("%s", warning)
		}
		return runRemoval(ctx, cmd, cluster, removal, change, output)
	}
	return cmd
}
