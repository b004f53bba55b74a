package cli

import (
	"github.com/spf13/cobra"

	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/manager/manifests"
	"operon.dev/operon/internal/workflow/deploy"
)

func newOLMChartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "chart",
		Short: "Write the lifecycle manager as a Helm chart",
		Long: `Write what 'operon olm install' applies as a Helm chart. Uninstalling it removes only the manager.
The manager's image is pushed to --registry, or taken from --image.`,
		Example: `  operon olm chart --registry registry.example.com/platform --platform linux/amd64,linux/arm64 --version 1.0.0`,
		Args:    cobra.NoArgs,
	}
	var setup admin.ManagerSetup
	var options deploy.ChartOptions
	registry, output := addRegistryFlags(cmd.Flags()), addOutputFlag(cmd)
	addManagerImageFlags(cmd, &setup)
	cmd.Flags().StringVar(&options.Version, "version", "0.0.1", "version of the chart")
	cmd.Flags().StringVar(&options.Dir, "output-dir", manifests.Name, "`directory` of the chart")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if setup.Images, err = registry.options(cmd); err != nil {
			return err
		}
		prepared, err := prepareManager(cmd, setup, nil, false)
		if err != nil {
			return err
		}
		options.Image = prepared.Image
		chart, err := deploy.WriteManagerChart(options)
		if err != nil {
			return err
		}
		return printChart(cmd, output, chart)
	}
	return cmd
}
