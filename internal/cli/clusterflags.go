package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/kube"
)

const defaultTimeout = 2 * time.Minute

// clusterFlags choose a cluster as kubectl's do.
type clusterFlags struct{ kube.Options }

func addClusterFlags(cmd *cobra.Command) *clusterFlags {
	flags := &clusterFlags{}
	cmd.Flags().StringVar(&flags.Kubeconfig, "kubeconfig", "", "kubeconfig file to use in place of $KUBECONFIG")
	cmd.Flags().StringVar(&flags.Context, "context", "", "kubeconfig context to act on")
	cmd.Flags().StringVarP(&flags.Namespace, "namespace", "n", "", "namespace to act in")
	return flags
}

// connect returns the chosen cluster, and says on standard error which one that is.
func (f *clusterFlags) connect(cmd *cobra.Command) (*kube.Cluster, error) {
	cluster, err := kube.Connect(f.Options)
	if err == nil {
		announce(cmd, cluster)
	}
	return cluster, err
}

func announce(cmd *cobra.Command, cluster *kube.Cluster) {
	fmt.Fprintf(cmd.ErrOrStderr(), "Using context %s\n", cluster.Context)
}

// changeFlags belong to every command that changes a cluster.
type changeFlags struct {
	dryRun  bool
	timeout time.Duration
}

func addChangeFlags(cmd *cobra.Command) *changeFlags {
	flags := &changeFlags{}
	cmd.Flags().BoolVar(&flags.dryRun, "dry-run", false, "show what would change in the cluster, and change nothing there")
	cmd.Flags().DurationVar(&flags.timeout, "timeout", defaultTimeout, "how long to wait for the cluster")
	return flags
}

// context returns the command's context, bounded by --timeout.
func (f *changeFlags) context(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	return context.WithTimeout(cmd.Context(), f.timeout)
}

// printChanges lists what happened to objects, leaving out those that were already right.
func (f *changeFlags) printChanges(w io.Writer, changes []kube.Change) {
	for _, change := range changes {
		switch {
		case change.Action == kube.Unchanged:
		case f.dryRun:
			fmt.Fprintln(w, change, "(dry run)")
		default:
			fmt.Fprintln(w, change)
		}
	}
}
