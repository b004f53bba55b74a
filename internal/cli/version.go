package cli

import (
	"fmt"
	"io"
	"runtime"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/version"
)

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print Operon's version", Args: cobra.NoArgs}
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		info := struct {
			Version  string `json:"version"`
			Go       string `json:"go"`
			Platform string `json:"platform"`
		}{version.Operon(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
		return output.print(cmd, info, func(w io.Writer) {
			fmt.Fprintf(w, "operon %s (%s, %s)\n", info.Version, info.Go, info.Platform)
		})
	}
	return cmd
}
