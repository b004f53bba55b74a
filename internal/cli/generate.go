package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/generate"
)

func newGenerateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "generate",
		Short: "Generate deep-copy code, CRDs, the role and webhook configurations",
		Long: `Generate deep-copy code, CRDs, the role and webhook configurations from the Go code,
as controller-gen would. Only what changed is written, and what is no longer generated
is removed. If the project's Makefile calls controller-gen, its options are used.`,
		Args: cobra.NoArgs,
	}
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		p, err := project.Load(".")
		if err != nil {
			return err
		}
		result, err := generateFiles(cmd, p)
		if err != nil {
			return err
		}
		return output.print(cmd, result, func(w io.Writer) {
			printFiles(w, "wrote", result.Written)
			printFiles(w, "removed", result.Removed)
			if !result.Changed() {
				fmt.Fprintln(w, "Generated files are up to date.")
			}
		})
	}
	cmd.AddCommand(newGenerateBundleCommand(), newGenerateKustomizeCommand(), newGenerateChartCommand(), newGenerateInstallerCommand())
	return cmd
}

// generateFiles brings a project's generated files up to date, and shows the warnings.
func generateFiles(cmd *cobra.Command, p *project.Project) (generate.Result, error) {
	h, err := home.Find()
	if err != nil {
		return generate.Result{}, err
	}
	result, err := generate.Run(cmd.Context(), p, generate.Options{Home: h})
	for _, warning := range result.Warnings {
		reporter(cmd).Warnf("%s", warning)
	}
	return result, err
}

// generateIfNative leaves the projects of other tools as they are: their own generator may be of another version.
func generateIfNative(cmd *cobra.Command, p *project.Project) error {
	if !p.Native() {
		return nil
	}
	_, err := generateFiles(cmd, p)
	return err
}

func printFiles(w io.Writer, verb string, files []string) {
	for _, file := range files {
		fmt.Fprintln(w, verb, file)
	}
}
