package cli

import (
	"github.com/spf13/cobra"

	"operon.dev/operon/internal/progress"
)

func newPushCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "push REF [DESTINATION]",
		Short: "Push an operator, bundle or catalog image from the local store",
		Args:  cobra.RangeArgs(1, 2),
	}
	registry, output := addRegistryFlags(cmd.Flags()), addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := registry.client(cmd)
		if err != nil {
			return err
		}
		var pinned string
		err = reporter(cmd).Run("Push", func(*progress.Step) error {
			pinned, err = client.PushStored(cmd.Context(), args[0], args[len(args)-1])
			return err
		})
		if err != nil {
			return err
		}
		return printImage(cmd, output, pinned)
	}
	return cmd
}
