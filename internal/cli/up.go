package cli

import (
	"fmt"
	"io"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"operon.dev/operon/internal/workflow/up"
)

func newUpCommand() *cobra.Command {
	var options up.Options
	cmd := &cobra.Command{
		Use:   "up [DIR]",
		Short: "Take a project from source to a subscribed, running operator",
		Long: `Generate and compile the project, push its operator, bundle and catalog images, subscribe the cluster
to that catalog, and apply the samples. After an edit it upgrades the operator and keeps its resources.

It uses the embedded cluster, whatever the current context is, unless --context names another.`,
		Example: `  operon up
  operon up --context staging --registry registry.example.com/team`,
		Args: cobra.MaximumNArgs(1),
	}
	cluster, change, registry, output := addClusterFlags(cmd), addChangeFlags(cmd), addRegistryFlags(cmd.Flags()), addOutputFlag(cmd)
	build := addBuildFlags(cmd.Flags())
	addInstallModeFlag(cmd, &options.Mode)
	addFieldLossFlag(cmd, &options.AllowFieldLoss)
	cmd.Flags().StringVar(&options.Registry, "registry", "", "HOST[:PORT][/PATH] to push to, from which the cluster pulls (default: the embedded cluster's)")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		started := time.Now()
		options.Dir, options.Cluster, options.DryRun, options.Timeout = dirArgument(args), cluster.Options, change.dryRun, change.timeout
		if options.Images, err = registry.options(cmd); err != nil {
			return err
		}
		if options.Build, err = build.options(); err != nil {
			return err
		}
		options.Progress = options.Images.Progress
		result, err := up.Run(cmd.Context(), options)
		if err != nil {
			return err
		}
		return output.print(cmd, result, func(w io.Writer) {
			if change.dryRun {
				change.printChanges(w, result.Changes)
				return
			}
			state := "is running"
			if !result.Changed {
				state = "is up to date"
			}
			fmt.Fprintf(w, "\n%s %s in namespace %s of context %s (%.1fs)\n", result.CSV, state, result.Namespace, result.Context, time.Since(started).Seconds())
			for _, sample := range result.Samples {
				fmt.Fprintln(w, sample)
			}
			fmt.Fprintln(w, "See it in a browser:", shellescape.QuoteCommand(consoleCommand(result.Context, cluster.Kubeconfig)))
		})
	}
	return cmd
}

// dirArgument returns a command's optional directory.
func dirArgument(args []string) string {
	if len(args) == 0 {
		return "."
	}
	return args[0]
}
