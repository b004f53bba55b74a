package cli

import (
	"context"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/catalog/servable"
)

func newRunBundleCommand() *cobra.Command {
	var request admin.RunRequest
	cmd := &cobra.Command{
		Use:   "bundle BUNDLE",
		Short: "Install a bundle that is in no catalog",
		Long: `Make a catalog of one bundle, an image or a directory, subscribe to it, and wait until the operator runs.
'operon cleanup' removes it again.`,
		Example: "  operon run bundle registry.example.com/doo-bundle:v0.1.0 -n trial",
	}
	addInstallModeFlag(cmd, &request.Mode)
	addRunBundleFlags(cmd, &request, (*admin.Client).PlanRun)
	return cmd
}

func newRunBundleUpgradeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bundle-upgrade BUNDLE",
		Short: "Upgrade an installed operator to a bundle that is in no catalog",
		Long: `Make a catalog in which a bundle, an image or a directory, replaces the installed version of its package.
Move the Subscription there, and wait until the new version runs.`,
	}
	addRunBundleFlags(cmd, &admin.RunRequest{}, (*admin.Client).PlanRunUpgrade).addDiffFlag(cmd)
	return cmd
}

func addRunBundleFlags(cmd *cobra.Command, request *admin.RunRequest, makePlan func(*admin.Client, context.Context, admin.RunRequest) (*admin.Plan, error)) *planFlags {
	flags := addPlanFlags(cmd)
	addFieldLossFlag(cmd, &request.AllowFieldLoss)
	cmd.Flags().StringVar(&request.Registry, "registry", "", "HOST[:PORT][/PATH] to copy the bundle to, from which the cluster pulls (needed for a directory, except on the embedded cluster)")
	cmd.Flags().StringVar(&request.IndexImage, "index-image", "", "catalog image to take dependencies from; over OLM its opm serves the bundle (default there: "+servable.OpmImage+")")
	cmd.Flags().StringVar(&request.PullSecret, "pull-secret-name", "", "Secret in the namespace with which the cluster pulls the bundle")
	cmd.Flags().StringVar(&request.Server.ServiceAccount, "service-account", "", "service account of the catalog's pod, which only OLM needs")
	cmd.Flags().StringVar((*string)(&request.Server.PullPolicy), "image-pull-policy", string(corev1.PullAlways), "pull policy of the catalog's pod, which only OLM needs")
	for name, why := range map[string]string{
		"ca-secret-name":          "the lifecycle manager's configuration, or under OLM the nodes', names the authorities to trust",
		"decompression-image":     "the catalog is not compressed",
		"security-context-config": "a catalog's pod always passes the restricted level",
		"mode":                    "the bundle always replaces the installed version",
	} {
		cmd.Flags().String(name, "", "")
		_ = cmd.Flags().MarkDeprecated(name, "it is ignored: "+why)
	}
	// Whoever names the very bundle has chosen it, and operator-sdk never asks.
	flags.consent.yes = true
	_ = cmd.Flags().MarkHidden("yes")
	cmd.Args = cobra.ExactArgs(1)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		request.Bundle, request.Namespace = args[0], flags.cluster.Namespace
		if request.Images, err = flags.registry.options(cmd); err != nil {
			return err
		}
		return flags.run(cmd, func(ctx context.Context, client *admin.Client) (*admin.Plan, error) {
			for _, name := range []string{"service-account", "image-pull-policy"} {
				if client.Flavor == admin.Operon && cmd.Flags().Changed(name) {
					reporter(cmd).Warnf("--%s has no effect: Operon's manager needs no catalog pod", name)
				}
			}
			return makePlan(client, ctx, *request)
		})
	}
	return flags
}
