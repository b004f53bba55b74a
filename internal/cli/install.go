package cli

import (
	"context"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/kube"
)

func newInstallCommand() *cobra.Command {
	var request admin.InstallRequest
	cmd := &cobra.Command{
		Use:   "install PACKAGE[@RANGE]",
		Short: "Install an operator from the cluster's catalogs",
		Long: `Show a package's dependencies and permissions, subscribe to it, and wait until it runs. The namespace
and its OperatorGroup are made if need be. With a version or range, the operator is held within that.

Without --namespace it goes into the context's namespace, unless that is "default": then into the one that
the package suggests, or "operators" if it can watch all namespaces, or else one named after it.`,
		Example: `  operon install cert-manager
  operon install postgres@1.4.x -n databases --install-mode OwnNamespace --approval manual`,
		Args: cobra.ExactArgs(1),
	}
	flags := addPlanFlags(cmd)
	cmd.Flags().StringVar(&request.Channel, "channel", "", "channel to follow (default: the package's default one, unless only another has the version)")
	addCatalogFlag(cmd, "catalog", &request.Catalog, "the CatalogSource (default: the one of highest priority that has the package)")
	addInstallModeFlag(cmd, &request.Mode)
	addApprovalFlag(cmd, &request.Approval)
	addFieldLossFlag(cmd, &request.AllowFieldLoss)
	completeFrom(cmd, flags.cluster, func(ctx context.Context, cluster *kube.Cluster) (names []string) {
		if client, err := admin.Open(ctx, cluster, nil); err == nil {
			packages, _ := client.Packages(ctx, cluster.Namespace)
			for _, p := range packages {
				names = append(names, p.Name)
			}
		}
		return names
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		request.Namespace = flags.cluster.Namespace
		if request.Package, request.Versions, err = admin.SplitVersions(args[0]); err != nil {
			return err
		}
		return flags.run(cmd, func(ctx context.Context, client *admin.Client) (*admin.Plan, error) {
			return client.PlanInstall(ctx, request)
		})
	}
	return cmd
}
