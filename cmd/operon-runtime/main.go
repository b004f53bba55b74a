// Operon-runtime is what runs in pods: the lifecycle manager and, under the names of the programs that it replaces,
// the catalog server and the operator runtimes.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/catalog/servecmd"
	"operon.dev/operon/internal/operator/ansible"
	"operon.dev/operon/internal/operator/helm"
	"operon.dev/operon/internal/version"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	if err := newRoot(os.Args).ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

// newRoot returns the command tree. Called through a link that is named after a subcommand, it runs that one.
func newRoot(args []string) *cobra.Command {
	root := &cobra.Command{
		Use: "operon-runtime", Short: "Run the parts of Operon that live in pods", Version: version.Operon(),
		SilenceUsage: true, SilenceErrors: true, CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(
		newManagerCommand(),
		helm.NewCommand(),
		servecmd.New(nil), servecmd.NewProbe(),
		ansible.NewCommand(),
	)
	root.SetArgs(args[1:])
	for _, command := range root.Commands() {
		if command.Name() == filepath.Base(args[0]) {
			root.SetArgs(append([]string{command.Name()}, args[1:]...))
		}
	}
	return root
}
