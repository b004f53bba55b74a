package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/cluster"
	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/progress"
)

func newClusterCommand() *cobra.Command {
	return newParentCommand("cluster", "Start and stop the embedded Kubernetes cluster",
		newClusterUpCommand(), newClusterDownCommand(), newClusterStatusCommand(), newClusterEnvCommand())
}

// newHomeCommand returns a command without arguments that acts on the user's home.
func newHomeCommand(use, short, long string, run func(*cobra.Command, home.Home) error) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Long: long, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		h, err := home.Find()
		if err != nil {
			return err
		}
		return run(cmd, h)
	}}
}

func newClusterUpCommand() *cobra.Command {
	var output outputFlag
	cmd := newHomeCommand("up", "Start the embedded cluster, unless it is running",
		`Starts Kubernetes, an image registry and a node on this machine's loopback address.
It adds a context to your kubeconfig, and makes it current only if none is.`,
		func(cmd *cobra.Command, h home.Home) error {
			report := reporter(cmd)
			var info *cluster.Info
			err := report.Run("Start cluster", func(*progress.Step) (err error) {
				info, err = cluster.Up(cmd.Context(), h, cluster.Options{})
				return err
			})
			if err != nil {
				return err
			}
			for _, notice := range info.Notices {
				report.Warnf("%s", notice)
			}
			current, err := cluster.AddContext(info)
			if err != nil {
				return fmt.Errorf("%w; the cluster is running, and 'operon cluster env' tells how to reach it", err)
			}
			if !current {
				report.Infof("Your current context is unchanged. To use this cluster, pass --context %s or run: eval \"$(operon cluster env)\"", info.Context)
			}
			return printCluster(cmd, output, info)
		})
	output = addOutputFlag(cmd)
	return cmd
}

func newClusterDownCommand() *cobra.Command {
	var erase bool
	cmd := newHomeCommand("down", "Stop the embedded cluster, and keep its data", "",
		func(cmd *cobra.Command, h home.Home) error {
			if !erase {
				return reporter(cmd).Run("Stop cluster", func(*progress.Step) error { return cluster.Down(cmd.Context(), h) })
			}
			return reporter(cmd).Run("Delete cluster", func(*progress.Step) error {
				if err := cluster.Delete(cmd.Context(), h); err != nil {
					return err
				}
				return cluster.RemoveContext(cluster.ContextName(h))
			})
		})
	cmd.Flags().BoolVar(&erase, "delete", false, "also erase its objects, its registry's images and its kubeconfig context")
	return cmd
}

func newClusterStatusCommand() *cobra.Command {
	var output outputFlag
	cmd := newHomeCommand("status", "Say whether the embedded cluster runs, and where", "",
		func(cmd *cobra.Command, h home.Home) error {
			info, err := cluster.Status(h)
			if err != nil {
				return err
			}
			return printCluster(cmd, output, info)
		})
	output = addOutputFlag(cmd)
	return cmd
}

func printCluster(cmd *cobra.Command, output outputFlag, info *cluster.Info) error {
	return output.print(cmd, info, func(w io.Writer) {
		fmt.Fprintf(w, "State:\t%s\n", info.State)
		if info.State == cluster.Running {
			fmt.Fprintf(w, "Kubernetes:\t%s at %s\nRegistry:\t%s\nContext:\t%s\nLog:\t%s\n", info.Version, info.Server, info.Registry, info.Context, info.Log)
		}
	})
}

func newClusterEnvCommand() *cobra.Command {
	var output outputFlag
	cmd := newHomeCommand("env", "Print KUBECONFIG, REGISTRY and KUBEBUILDER_ASSETS as shell exports", "",
		func(cmd *cobra.Command, h home.Home) error {
			info, err := cluster.Status(h)
			if err != nil {
				return err
			}
			if info.State != cluster.Running {
				return errors.New("the embedded cluster is not running; start it with 'operon cluster up'")
			}
			assets, err := cluster.Assets(h, cluster.Options{})
			if err != nil {
				return err
			}
			variables := map[string]string{"KUBECONFIG": info.Kubeconfig, "REGISTRY": info.Registry, "KUBEBUILDER_ASSETS": assets}
			return output.print(cmd, variables, func(w io.Writer) {
				for _, name := range slices.Sorted(maps.Keys(variables)) {
					fmt.Fprintf(w, "export %s='%s'\n", name, strings.ReplaceAll(variables[name], "'", `'\''`))
				}
			})
		})
	cmd.Example = `  eval "$(operon cluster env)"`
	output = addOutputFlag(cmd)
	return cmd
}
