package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/workflow/deploy"
)

func newGenerateChartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "chart --image REF",
		Short: "Write the operator as a Helm chart",
		Long: `Write config/default as a Helm chart that installs into any namespace and makes its own webhook
certificates. Uninstalling it keeps the CRDs. Files that you add to the chart are left alone.`,
		Example: `  operon generate chart --image quay.io/me/operator:v1.2.0 --version 1.2.0`,
		Args:    cobra.NoArgs,
	}
	var options deploy.ChartOptions
	cmd.Flags().StringVar(&options.Image, "image", "", "the operator's image (default: the one in the manifests)")
	cmd.Flags().StringVar(&options.Version, "version", "0.0.1", "version of the chart")
	cmd.Flags().StringVar(&options.Dir, "output-dir", "", "`directory` of the chart (default: "+deploy.ChartDir+" in the project)")
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		p, err := project.Load(".")
		if err != nil {
			return err
		}
		if err := generateIfNative(cmd, p); err != nil {
			return err
		}
		chart, err := deploy.WriteChart(p, options)
		if err != nil {
			return err
		}
		return printChart(cmd, output, chart)
	}
	return cmd
}

func printChart(cmd *cobra.Command, output outputFlag, chart *deploy.Chart) error {
	return output.print(cmd, chart, func(w io.Writer) {
		printFiles(w, "wrote", chart.Written)
		printFiles(w, "removed", chart.Removed)
		fmt.Fprintln(w, "The chart is in", chart.Dir)
	})
}
