package cli

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/bundle/validate"
	"operon.dev/operon/internal/bundle/validate/suites"
	"operon.dev/operon/internal/image"
)

// suiteFlags choose the optional checks.
type suiteFlags struct {
	selector, external string
	values             map[string]string
}

func newBundleValidateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate DIR|IMAGE...",
		Short: "Find what would stop bundles from being published or installed",
		Long: `Validate bundle images, and every bundle and package manifest in or below directories.
The exit status is 1 if any has an error; warnings pass.`,
		Example: `  operon bundle validate ./bundle
  operon bundle validate ./bundle --select-optional suite=operatorframework
  operon bundle validate ./operators -o sarif > findings.sarif`,
	}
	var optional suiteFlags
	flags := cmd.Flags()
	flags.StringVar(&optional.selector, "select-optional", "", "label selector for optional checks, such as suite=operatorframework")
	flags.StringToStringVar(&optional.values, "optional-values", nil, "options of those checks, such as k8s-version=1.30")
	flags.StringVar(&optional.external, "alpha-select-external", "", "further validator programs, separated as in PATH")
	list := flags.Bool("list-optional", false, "list the optional checks")
	addUnusedImageBuilderFlag(cmd)
	registry := addRegistryFlags(flags)
	output := addChoiceFlag(cmd, "output", "o", "format of the result", "text", "json", "yaml", "sarif", "json-alpha1")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *list {
			return listOptionalChecks(cmd, outputFlag{output})
		}
		if len(args) == 0 {
			return errors.New("name a bundle's directory or image, such as ./bundle")
		}
		client, err := registry.client(cmd)
		if err != nil {
			return err
		}
		return validateBundles(cmd, client, args, optional, output.value)
	}
	return cmd
}

// addUnusedImageBuilderFlag adds the flag by which the old tools chose a container engine to pull with.
func addUnusedImageBuilderFlag(cmd *cobra.Command) {
	cmd.Flags().StringP("image-builder", "b", "", "has no effect, as images are read without a container engine")
}

func listOptionalChecks(cmd *cobra.Command, output outputFlag) error {
	return output.print(cmd, suites.List(), func(w io.Writer) {
		fmt.Fprintln(w, "NAME\tLABELS\tCHECKS")
		for _, optional := range suites.List() {
			fmt.Fprintf(w, "%s\t%s\t%s\n", optional.Name, optional.Labels(), optional.Description)
		}
	})
}

func validateBundles(cmd *cobra.Command, client *image.Client, targets []string, optional suiteFlags, format string) (err error) {
	var selected []validate.Suite
	if optional.selector != "" {
		if selected, err = suites.Select(optional.selector, optional.values, client); err != nil {
			return err
		}
	} else if len(optional.values) > 0 {
		reporter(cmd).Warnf("--optional-values has no effect without --select-optional")
	}
	for _, program := range filepath.SplitList(optional.external) {
		selected = append(selected, suites.External(program, cmd.ErrOrStderr()))
	}
	reports, err := validate.All(cmd.Context(), client, targets, selected...)
	if err != nil {
		return err
	}
	if err := printReports(cmd, reports, format); err != nil {
		return err
	}
	invalid := 0
	for _, report := range reports {
		if !report.Valid {
			invalid++
		}
	}
	switch {
	case invalid == 0:
		// Scripts look for operator-sdk's words.
		fmt.Fprintln(cmd.ErrOrStderr(), "All validation tests have completed successfully")
		return nil
	case len(reports) == 1:
		return fmt.Errorf("%s is not valid", reports[0].Location)
	}
	return fmt.Errorf("%d of %d are not valid", invalid, len(reports))
}

func printReports(cmd *cobra.Command, reports []validate.Report, format string) error {
	var result any = reports
	switch format {
	case "sarif":
		result, format = validate.SARIF(reports), "json"
	case "json-alpha1":
		result, format = validate.Alpha1(reports), "json"
	}
	return outputFlag{&choiceFlag{value: format}}.print(cmd, result, func(w io.Writer) {
		for _, report := range reports {
			for _, finding := range report.Findings {
				place := finding.Source
				finding.File = ""
				fmt.Fprintf(w, "%s: %s: %s [%s]\n", place, finding.Severity, finding, finding.Rule)
			}
		}
	})
}
