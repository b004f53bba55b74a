// Package cli is Operon's command line. Each command has a file: flags in, one call, print.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/progress"
)

// exitInterrupted is the status that shells give a command ended by Ctrl-C.
const exitInterrupted = 130

// Main runs the command line, whose first element is the program's name, and returns the exit status.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal lets the command tidy up; a second one ends it at once.
	context.AfterFunc(ctx, stop)

	kube.Quiet()
	root := NewRoot()
	if filepath.Base(args[0]) == opmName {
		root = newOpmRoot(root)
	}
	root.SetArgs(args[1:])
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if ctx.Err() != nil {
		fmt.Fprintln(os.Stderr, "Interrupted. It is safe to run the command again.")
		return exitInterrupted
	}
	fmt.Fprintln(progress.Inert(os.Stderr), "Error:", err)
	if coded := exitCoder(nil); errors.As(err, &coded) && coded.ExitCode() > 0 {
		return coded.ExitCode()
	}
	return 1
}

// exitCoder is an error that chooses the exit status.
type exitCoder interface{ ExitCode() int }

// NewRoot returns the operon command.
func NewRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "operon",
		Short:         "Write, run, publish and install Kubernetes operators",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	root.PersistentFlags().Bool("verbose", false, "")
	_ = root.PersistentFlags().MarkDeprecated("verbose", "it is ignored: every step is shown as it is")
	addSection(root, "The main job", newUpCommand(), newDownCommand())

	addSection(root, "Writing", newInitCommand(), newCreateCommand(), newEditCommand(), newGenerateCommand(), newRunCommand(), newTestCommand(), newCheckCommand())

	addSection(root, "Shipping", newBuildCommand(), newPushCommand(), newLoginCommand(), newLogoutCommand(), newDeployCommand(), newUndeployCommand(), newReleaseCommand(), newMirrorCommand())

	addSection(root, "Bundles and catalogs", newBundleCommand(), newScorecardCommand(), newPkgmanToBundleCommand(), newCatalogCommand())

	addSection(root, "Running a cluster", newOLMCommand(), newSearchCommand(), newInstallCommand(), newStatusCommand(), newUpgradeCommand(),
		newRollbackCommand(), newUninstallCommand(), newConsoleCommand(), newCleanupCommand())

	addSection(root, "Embedded cluster", newClusterCommand())

	root.AddCommand(newVersionCommand())
	return root
}

func addSection(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}

// newParentCommand returns a command that only holds others. Unlike cobra's default, it fails on an unknown one.
func newParentCommand(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(children...)
	return cmd
}

// reporter shows a command's progress on its standard error.
func reporter(cmd *cobra.Command) *progress.Reporter { return progress.New(cmd.ErrOrStderr()) }
