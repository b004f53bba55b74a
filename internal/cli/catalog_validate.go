package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/catalog"
)

// catalogVerdict has the fields of opm's, and the findings.
type catalogVerdict struct {
	Passed bool `json:"passed"`
	Error  struct {
		Message string `json:"message"`
	} `json:"error,omitzero"`
	Findings []catalog.Finding `json:"findings,omitempty"`
}

func newCatalogValidateCommand(flags catalogFlags) *cobra.Command {
	var strict bool
	cmd := &cobra.Command{
		Use:   "validate CATALOG",
		Short: "Check a catalog",
		Long: `Check a catalog. Errors are what opm and OLM refuse. Warnings are what they accept but breaks later, such as a
version with no way to its channel's head, or an image that a cluster cannot pull as written.`,
		Args: cobra.ExactArgs(1),
	}
	cmd.Flags().BoolVar(&strict, "strict", false, "fail on warnings too")
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var warnings []catalog.Finding
		c, err := flags.load(cmd, args[0])
		if err == nil {
			warnings, err = c.Check()
		}
		if err == nil && strict && len(warnings) > 0 {
			err = fmt.Errorf("--strict allows no warning, and there are %d", len(warnings))
		}
		verdict := catalogVerdict{Passed: err == nil, Findings: warnings}
		if err != nil {
			verdict.Error.Message = err.Error()
		}
		if invalid := (*catalog.InvalidError)(nil); errors.As(err, &invalid) {
			verdict.Findings = append(invalid.Findings, warnings...)
		}
		return cmp.Or(output.print(cmd, verdict, func(io.Writer) {
			for _, warning := range warnings {
				reporter(cmd).Warnf("%s", warning)
			}
		}), err)
	}
	return cmd
}
