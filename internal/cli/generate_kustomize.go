package cli

import (
	"bufio"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/config"
	"operon.dev/operon/internal/project/scaffold"
)

func newGenerateKustomizeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "manifests",
		Short: "Write the descriptions of the project's kinds into its base ClusterServiceVersion",
		Long: `Write the descriptions of the project's kinds, from doc comments and +operator-sdk:csv markers,
into its base ClusterServiceVersion. A bundle made from the project gets them without this step:
it is for pipelines that build config/manifests with kustomize.`,
		Args: cobra.NoArgs,
	}
	var options scaffold.BaseOptions
	flags := cmd.Flags()
	flags.StringVar(&options.Package, "package", "", "package name (default: the project's name)")
	flags.StringVar(&options.InputDir, "input-dir", config.ManifestsDir, "directory whose bases/ is read")
	flags.StringVar(&options.OutputDir, "output-dir", config.ManifestsDir, "directory whose bases/ is written")
	flags.StringVar(&options.APIsDir, "apis-dir", ".", "directory of the Go types")
	interactive := flags.Bool("interactive", false, "ask for the display name, description, provider, keywords and maintainers")
	quiet := flags.BoolP("quiet", "q", false, "do not list the files written")
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		p, err := project.Load(".")
		if err != nil {
			return err
		}
		if *interactive {
			options.Spec = askForListing(cmd)
		}
		result, err := scaffold.UpdateBase(p, options)
		if err != nil || *quiet {
			return err
		}
		return printScaffolded(cmd, output, result)
	}
	return newParentCommand("kustomize", "Generate kustomize bases", cmd)
}

// askForListing asks what a catalog should show, and returns the answers as fields of a ClusterServiceVersion's spec.
func askForListing(cmd *cobra.Command) map[string]any {
	answers := bufio.NewScanner(cmd.InOrStdin())
	ask := func(question string) string {
		fmt.Fprintf(cmd.ErrOrStderr(), "%s (empty to skip): ", question)
		answers.Scan()
		return strings.TrimSpace(answers.Text())
	}
	spec := map[string]any{}
	if name := ask("Display name"); name != "" {
		spec["displayName"] = name
	}
	if description := ask("Description"); description != "" {
		spec["description"] = description
	}
	if name := ask("Provider"); name != "" {
		provider := map[string]any{"name": name}
		if url := ask("Provider's URL"); url != "" {
			provider["url"] = url
		}
		spec["provider"] = provider
	}
	addEach := func(field, question string, value func(string) any) {
		for item := range strings.SplitSeq(ask(question+", separated by commas"), ",") {
			if item = strings.TrimSpace(item); item != "" {
				list, _ := spec[field].([]any)
				spec[field] = append(list, value(item))
			}
		}
	}
	addEach("keywords", "Keywords", func(word string) any { return word })
	addEach("maintainers", "Maintainers as name:email", func(item string) any {
		name, email, _ := strings.Cut(item, ":")
		return map[string]any{"name": name, "email": email}
	})
	return spec
}
