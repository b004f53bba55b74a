package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/operator-framework/api/pkg/apis/scorecard/v1alpha3"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/workflow/scorecard"
)

func newScorecardCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scorecard DIR|IMAGE",
		Short: "Run a bundle's scorecard tests",
		Long: `Run the tests in a bundle's tests/scorecard/config.yaml or, if it has none, the built-in ones.
Built-in tests need no cluster; custom ones run as pods. The exit status is 1 unless all pass.`,
		Example: "  operon scorecard ./bundle --selector suite=olm",
		Args:    cobra.ExactArgs(1),
	}
	var options scorecard.Options
	flags := cmd.Flags()
	configFile := flags.StringP("config", "c", "", "configuration to use in place of the bundle's")
	selector := flags.StringP("selector", "l", "", "label selector for the tests to run")
	list := flags.BoolP("list", "L", false, "list the tests, and run none")
	wait := flags.DurationP("wait-time", "w", 30*time.Second, "how long all the tests may take")
	flags.StringVarP(&options.ServiceAccount, "service-account", "s", "default", "service account of the test pods")
	flags.BoolVarP(&options.SkipCleanup, "skip-cleanup", "x", false, "leave the test pods and their ConfigMap in the cluster")
	flags.StringVarP(&options.OutputDir, "test-output", "t", "test-output", "directory for the files that tests store")
	flags.StringVarP(&options.StorageImage, "storage-image", "b", scorecard.DefaultStorageImage, "image with sh, sleep and tar, to fetch those files with")
	flags.StringVarP(&options.UntarImage, "untar-image", "u", scorecard.DefaultUntarImage, "image with tar, to unpack the bundle with")
	security := addChoiceFlag(cmd, "pod-security", "", "Pod Security level of the test pods", "legacy", "restricted")
	output := addChoiceFlag(cmd, "output", "o", "format of the result", "text", "json", "yaml", "xunit")
	registry, cluster := addRegistryFlags(flags), addClusterFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		selected, err := labels.Parse(*selector)
		if err != nil {
			return fmt.Errorf("selector %q: %w; write it like suite=olm", *selector, err)
		}
		client, err := registry.client(cmd)
		if err != nil {
			return err
		}
		b, err := bundle.Load(cmd.Context(), client, args[0])
		if err != nil {
			return err
		}
		config, err := scorecard.Config(b, *configFile, selected)
		if err != nil {
			return err
		}
		if *list {
			return printScorecard(cmd, output, scorecard.List(config))
		}
		options.Restricted = security.value == "restricted"
		options.Connect = func() (*kube.Cluster, error) { return cluster.connect(cmd) }
		ctx, cancel := context.WithTimeout(cmd.Context(), *wait)
		defer cancel()
		tests, err := scorecard.Run(ctx, b, config, options)
		if err != nil {
			return err
		}
		if err := printScorecard(cmd, output, tests); err != nil {
			return err
		}
		if failed := scorecard.Failed(tests); failed > 0 {
			return fmt.Errorf("%d of %d tests did not pass", failed, len(tests.Items))
		}
		return nil
	}
	return cmd
}

func printScorecard(cmd *cobra.Command, output *choiceFlag, tests v1alpha3.TestList) error {
	if output.value == "xunit" {
		return scorecard.WriteXUnit(cmd.OutOrStdout(), tests)
	}
	return outputFlag{output}.print(cmd, tests, func(w io.Writer) {
		if len(tests.Items) == 0 {
			fmt.Fprintln(w, "0 tests selected")
		}
		for _, test := range tests.Items {
			if len(test.Status.Results) == 0 {
				fmt.Fprintf(w, "%s\t%s\t%s\n", scorecard.Name(test.Spec), labels.Set(test.Spec.Labels), test.Spec.Image)
			}
			for _, result := range test.Status.Results {
				fmt.Fprintf(w, "%-5s  %s\n", result.State, cmp.Or(result.Name, scorecard.Name(test.Spec)))
				printFiles(w, "       error:", result.Errors)
				printFiles(w, "       suggestion:", result.Suggestions)
				for line := range strings.Lines(result.Log) {
					fmt.Fprintln(w, "       log:", strings.TrimRight(line, "\n"))
				}
			}
		}
	})
}
