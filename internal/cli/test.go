package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/workflow/gotest"
	"operon.dev/operon/internal/workflow/sampletest"
)

func newTestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "test [--context NAME] [PACKAGES] [GO-TEST-FLAGS]",
		Short: "Test the project on the embedded control plane",
		Long: `Run go test. Suites that use envtest get the embedded etcd and API server, with no download.
KUBECONFIG leads to a throwaway cluster, never to yours, and USE_EXISTING_CLUSTER is cleared.
End-to-end suites, such as test/e2e, run only if they are named. Other arguments are those of go test.

A Helm or Ansible operator is deployed to a throwaway cluster instead, where it must reconcile and then delete each sample.`,
		Example: `  operon test
  operon test ./internal/controller -run Ready -v
  operon test --context kind-kind ./test/e2e`,
		DisableFlagParsing:    true,
		DisableFlagsInUseLine: true,
	}
	var options gotest.Options
	cmd.Flags().StringVar(&options.Context, "context", "", "give the tests this context of your kubeconfig; it must come first")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if slices.Contains(args, "--help") || slices.Contains(args, "-h") {
			return cmd.Help()
		}
		if options.Context, options.Args, err = cutContext(args); err != nil {
			return err
		}
		p, err := project.Load(".")
		if err != nil {
			return err
		}
		if err := generateIfNative(cmd, p); err != nil {
			return err
		}
		if options.Home, err = home.Find(); err != nil {
			return err
		}
		options.Stdout, options.Stderr, options.Progress = cmd.OutOrStdout(), cmd.ErrOrStderr(), reporter(cmd)
		if p.Language() != "go" {
			if len(args) > 0 {
				return fmt.Errorf("in a %s project this command takes no arguments; to try the samples on a cluster of yours, use `operon up --context`", p.Language())
			}
			return sampletest.Run(cmd.Context(), p, sampletest.Options{Home: options.Home, Timeout: 5 * time.Minute, Output: options.Stdout, Progress: options.Progress})
		}
		return gotest.Run(cmd.Context(), p, options)
	}
	return cmd
}

// cutContext takes a leading --context off the arguments of go test. Further on, it is a flag of the tests.
func cutContext(args []string) (context string, rest []string, err error) {
	if len(args) == 0 {
		return "", nil, nil
	}
	flag, context, inline := strings.Cut(args[0], "=")
	if flag != "--context" {
		return "", args, nil
	}
	if rest = args[1:]; !inline && len(rest) > 0 {
		context, rest = rest[0], rest[1:]
	}
	if context == "" {
		return "", nil, errors.New("--context needs the name of a context")
	}
	return context, rest, nil
}
