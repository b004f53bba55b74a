package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/workflow/live"
)

func newRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [-- OPERATOR-FLAGS]",
		Short: "Run the operator on this machine, and again on every save",
		Long: `Apply the project's CRDs and RBAC to the current context, and run the operator here as its own
service account, with the arguments and variables of its Deployment. Its webhooks are served from here.
Each save rebuilds and restarts it. A denied request is shown with the marker that would allow it.`,
		Example: `  operon run
  operon run --context staging -- --log-level=debug`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
				return fmt.Errorf("unknown command %q for %q; the operator's own arguments go after --", args[0], cmd.CommandPath())
			}
			return nil
		},
	}
	var options live.Options
	cluster, change := addClusterFlags(cmd), addChangeFlags(cmd)
	cmd.Flags().StringVar(&options.WebhookHost, "webhook-host", "", "`name` or address under which the API server reaches this machine (default: found out)")
	cmd.Flags().BoolVar(&options.NoWebhooks, "no-webhooks", os.Getenv("ENABLE_WEBHOOKS") == "false", "register no webhooks, and set ENABLE_WEBHOOKS=false; on if you have set that")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, err := project.Load(".")
		if err != nil {
			return err
		}
		if options.Home, err = home.Find(); err != nil {
			return err
		}
		if options.Cluster, err = cluster.connect(cmd); err != nil {
			return err
		}
		options.Namespace, options.Timeout, options.Args = cluster.Namespace, change.timeout, args
		options.Output, options.Progress = cmd.OutOrStdout(), reporter(cmd)
		if !change.dryRun {
			return live.Run(cmd.Context(), p, options)
		}
		changes, err := live.Plan(cmd.Context(), p, options)
		change.printChanges(cmd.OutOrStdout(), changes)
		return err
	}
	cmd.AddCommand(newRunBundleCommand(), newRunBundleUpgradeCommand())
	return cmd
}
