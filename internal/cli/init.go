package cli

import (
	"errors"
	"fmt"
	"io"
	"os/exec"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/project/plugins"
	"operon.dev/operon/internal/project/scaffold"
)

func newInitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Start an operator in this directory, in Go or from a Helm chart or an Ansible role",
		Example: `  operon init --domain example.com --repo example.com/doo
  operon init --plugins helm --helm-chart ../chart --domain example.com --group web --version v1 --kind Site
  operon init --plugins ansible --generate-role --domain example.com --group web --version v1 --kind Site`,
		Args: cobra.NoArgs,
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
	var api scaffold.APIOptions
	addKindFlags(cmd, &api.KindOptions)
	addDefinitionFlags(cmd, &api)
	kinds, output := addPluginFlags(cmd, plugins.All...), addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		plugin, err := kinds.choose(nil)
		switch {
		case err != nil:
			return err
		case plugin != nil:
			next := "operon create api"
			if kinds.describeKind() {
				plugin.API, next = &api, "operon up"
			}
			p, result, err := scaffold.InitPlugin(cmd.Context(), ".", options, *plugin)
			if err != nil {
				return err
			}
			if err := generateScaffolded(cmd, output, p, result); err != nil {
				return err
			}
			reporter(cmd).Infof("Next: %s", next)
			return nil
		case kinds.describeKind():
			return errors.New("a Go project starts with no kind: add one afterwards with `operon create api`")
		}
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

func printScaffolded(cmd *cobra.Command, output outputFlag, result scaffold.Result) error {
	err := output.print(cmd, result, func(w io.Writer) { printFiles(w, "wrote", result.Written) })
	for _, notice := range result.Notices {
		reporter(cmd).Infof("Note: %s", notice)
	}
	return err
}
