package cli

import (
	"cmp"
	"fmt"
	"io"
	"os/exec"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/project/scaffold"
)

func newInitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "init",
		Short:   "Start a Go operator in this directory",
		Example: "  operon init --domain example.com --repo example.com/doo",
		Args:    cobra.NoArgs,
	}
	var options scaffold.InitOptions
	flags := cmd.Flags()
	flags.StringVar(&options.Domain, "domain", "my.domain", "end of the names of the API groups")
	flags.StringVar(&options.Repo, "repo", "", "Go module path (default: that of go.mod)")
	flags.StringVar(&options.Name, "project-name", "", "name of the operator and its package (default: the directory's)")
	flags.StringVar(&options.Owner, "owner", "", "copyright holder")
	license := addChoiceFlag(cmd, "license", "", "header of the Go files", "apache2", "none")
	addChoiceFlag(cmd, "project-version", "", "version of the PROJECT file", "3")
	fetch := flags.Bool("fetch-deps", false, "download the Go modules now, not when they are first needed")
	flags.Bool("skip-go-version-check", false, "")
	_ = flags.MarkDeprecated("skip-go-version-check", "it has no effect, as Operon leaves that check to the go command")
	addPluginsFlag(cmd)
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		options.NoLicense = license.value == "none"
		_, result, err := scaffold.Init(".", options)
		if err != nil {
			return err
		}
		if err := printScaffolded(cmd, output, result); err != nil {
			return err
		}
		if *fetch {
			if out, err := exec.CommandContext(cmd.Context(), "go", "mod", "download").CombinedOutput(); err != nil {
				return fmt.Errorf("the project is written, but `go mod download` failed: %w\n%s", err, out)
			}
		}
		reporter(cmd).Infof("Next: operon create api --group GROUP --version v1 --kind KIND")
		return nil
	}
	return cmd
}

// addPluginsFlag adds --plugins, which chooses the kind of project. It is checked before the command runs.
func addPluginsFlag(cmd *cobra.Command) {
	plugins := cmd.Flags().StringSlice("plugins", []string{"go/v4"}, "kind of project")
	cmd.PreRunE = func(*cobra.Command, []string) error { return scaffold.CheckPlugins(*plugins) }
	// Another plugin's flags are unknown here, and the plugin is the better thing to name.
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return cmp.Or(scaffold.CheckPlugins(*plugins), cmd.Root().FlagErrorFunc()(cmd, err))
	})
}

func printScaffolded(cmd *cobra.Command, output outputFlag, result scaffold.Result) error {
	err := output.print(cmd, result, func(w io.Writer) { printFiles(w, "wrote", result.Written) })
	for _, notice := range result.Notices {
		reporter(cmd).Infof("Note: %s", notice)
	}
	return err
}
