package cli

import (
	"github.com/spf13/cobra"

	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/scaffold"
)

func newEditCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "edit", Short: "Change the project's settings", Args: cobra.NoArgs}
	multiGroup := cmd.Flags().Bool("multigroup", false, "give each API group directories of its own from now on; a second group turns this on")
	_ = cmd.MarkFlagRequired("multigroup")
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		p, err := project.Load(".")
		if err != nil {
			return err
		}
		result, err := scaffold.SetMultiGroup(p, *multiGroup)
		if err != nil {
			return err
		}
		return printScaffolded(cmd, output, result)
	}
	return cmd
}
