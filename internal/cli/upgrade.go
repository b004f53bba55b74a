package cli

import (
	"context"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/admin"
)

func newUpgradeCommand() *cobra.Command {
	var request admin.UpgradeRequest
	cmd := &cobra.Command{
		Use:   "upgrade PACKAGE[@RANGE]",
		Short: "Review and approve an operator's upgrade, or hold it at a version",
		Long: `Show what the next version changes and risks, approve it, and wait until it runs. This also ends the hold
of a rollback. With a version or range, go there by as many steps as it takes, and hold the operator
within it; the installed version pins it where it is.`,
		Example: `  operon upgrade postgres --dry-run
  operon upgrade postgres@1.6.x
  operon upgrade postgres --unpin --channel fast`,
		Args: cobra.ExactArgs(1),
	}
	flags := addPlanFlags(cmd)
	flags.addDiffFlag(cmd)
	cmd.Flags().BoolVar(&request.Unpin, "unpin", false, "stop holding the operator at a version or range")
	cmd.Flags().StringVar(&request.Channel, "channel", "", "channel to follow from now on")
	addCatalogFlag(cmd, "catalog", &request.Catalog, "the CatalogSource to follow from now on")
	addApprovalFlag(cmd, &request.Approval)
	addFieldLossFlag(cmd, &request.AllowFieldLoss)
	flags.runOnOperator(cmd, func(ctx context.Context, client *admin.Client, operator admin.Operator, versions string) (*admin.Plan, error) {
		request.Versions = versions
		return client.PlanUpgrade(ctx, operator, request)
	})
	return cmd
}

func newRollbackCommand() *cobra.Command {
	var request admin.RollbackRequest
	cmd := &cobra.Command{
		Use:   "rollback PACKAGE[@VERSION]",
		Short: "Return an operator to its previous version, and hold it there",
		Long: `Return to the version that ran before, or to the lower one that you name, and hold it until
'operon upgrade'. It is refused if that version could not read the stored resources. OLM cannot do this.`,
		Args: cobra.ExactArgs(1),
	}
	flags := addPlanFlags(cmd)
	flags.addDiffFlag(cmd)
	addFieldLossFlag(cmd, &request.AllowFieldLoss)
	flags.runOnOperator(cmd, func(ctx context.Context, client *admin.Client, operator admin.Operator, version string) (*admin.Plan, error) {
		request.Version = version
		return client.PlanRollback(ctx, operator, request)
	})
	return cmd
}

// runOnOperator makes a command run a plan for the installed operator that its PACKAGE[@RANGE] names.
func (f *planFlags) runOnOperator(cmd *cobra.Command, makePlan func(context.Context, *admin.Client, admin.Operator, string) (*admin.Plan, error)) {
	completeInstalled(cmd, f.cluster)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		pkg, versions, err := admin.SplitVersions(args[0])
		if err != nil {
			return err
		}
		return f.run(cmd, func(ctx context.Context, client *admin.Client) (*admin.Plan, error) {
			operator, err := admin.FindOperator(ctx, client.Cluster, f.cluster.Namespace, pkg)
			if err != nil {
				return nil, err
			}
			return makePlan(ctx, client, operator, versions)
		})
	}
}
