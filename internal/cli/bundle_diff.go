package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/install"
)

func newBundleDiffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Tell whether the upgrade from one bundle to another is safe",
		Long: `Compare two bundles, each a directory or an image, as the lifecycle manager does before an upgrade:
CRD fields and versions, permissions, selectors, webhooks and install modes.
The exit status is 1 if the upgrade could lose data, break users or get stuck.`,
		Example: "  operon bundle diff registry.example/doo-bundle:v0.1.0 ./bundle",
		Args:    cobra.ExactArgs(2),
	}
	registry, output := addRegistryFlags(cmd.Flags()), addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := registry.client(cmd)
		if err != nil {
			return err
		}
		old, err := bundle.Load(cmd.Context(), client, args[0])
		if err != nil {
			return err
		}
		next, err := bundle.Load(cmd.Context(), client, args[1])
		if err != nil {
			return err
		}
		if old.Package != next.Package {
			reporter(cmd).Warnf("these are of different packages, %s and %s, so neither upgrades to the other", old.Package, next.Package)
		}
		findings := append([]install.Finding{}, install.Judge(old, next, install.Live{})...)
		unsafe := len(install.AtLeast(install.Breaking, findings))
		result := map[string]any{"old": old.Name(), "new": next.Name(), "safe": unsafe == 0, "findings": findings}
		if err := output.print(cmd, result, func(w io.Writer) {
			for _, finding := range findings {
				fmt.Fprintf(w, "%s\t%s\n", finding.Severity, finding)
			}
			if unsafe == 0 {
				fmt.Fprintf(w, "Nothing stands in the way from %s to %s.\n", old.Name(), next.Name())
			}
		}); err != nil || unsafe == 0 {
			return err
		}
		return fmt.Errorf("the upgrade from %s to %s is not safe: see the findings marked %s or %s", old.Name(), next.Name(), install.Blocker, install.Breaking)
	}
	return cmd
}
