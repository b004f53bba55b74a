package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/plugins"
	"operon.dev/operon/internal/project/scaffold"
)

func newCreateCommand() *cobra.Command {
	return newParentCommand("create", "Add a kind, a controller or a webhook to the project", newCreateAPICommand(), newCreateWebhookCommand())
}

func newCreateAPICommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "api",
		Short: "Add a kind, a controller, or both",
		Example: `  operon create api --group cache --version v1 --kind Doo

  # A controller for a kind of Kubernetes, and for one of another operator
  operon create api --group apps --version v1 --kind Deployment
  operon create api --group cert-manager --version v1 --kind Certificate --external-api-domain io \
    --external-api-path github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1`,
	}
	var options scaffold.APIOptions
	resource := cmd.Flags().Bool("resource", true, "define the kind, unless the project, Kubernetes or another module does")
	cmd.Flags().BoolVar(&options.Controller, "controller", true, "add a controller for the kind")
	addDefinitionFlags(cmd, &options)
	kinds := addPluginFlags(cmd, plugins.All...)
	return scaffoldsKind(cmd, &options.KindOptions, func(p *project.Project) (scaffold.Result, error) {
		if plugin, err := kinds.choose(p); err != nil {
			return scaffold.Result{}, err
		} else if plugin != nil {
			plugin.API = &options
			return scaffold.CreatePluginAPI(cmd.Context(), p, *plugin)
		}
		if cmd.Flags().Changed("resource") {
			options.Resource = resource
		}
		return scaffold.CreateAPI(cmd.Context(), p, options)
	})
}

func newCreateWebhookCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "webhook",
		Short: "Add defaulting, validating or conversion webhooks to a kind",
		Example: `  operon create webhook --group cache --version v1 --kind Doo --defaulting --programmatic-validation
  operon create webhook --group cache --version v1 --kind Doo --conversion --spoke v2`,
	}
	var options scaffold.WebhookOptions
	flags := cmd.Flags()
	flags.BoolVar(&options.Defaulting, "defaulting", false, "add a webhook that fills in fields")
	flags.BoolVar(&options.Validation, "programmatic-validation", false, "add a webhook that refuses objects")
	flags.BoolVar(&options.Conversion, "conversion", false, "convert the kind's other versions through this one")
	flags.StringSliceVar(&options.Spokes, "spoke", nil, "the versions to convert (default: all others)")
	flags.BoolVar(&options.Legacy, "legacy", false, "put the code beside the types, not in internal/webhook")
	kinds := addPluginFlags(cmd)
	return scaffoldsKind(cmd, &options.KindOptions, func(p *project.Project) (scaffold.Result, error) {
		if _, err := kinds.choose(p); err != nil {
			return scaffold.Result{}, err
		}
		return scaffold.CreateWebhook(cmd.Context(), p, options)
	})
}

// scaffoldsKind gives a create command the flags that name a kind, and has it generate after it has scaffolded.
func scaffoldsKind(cmd *cobra.Command, kind *scaffold.KindOptions, create func(*project.Project) (scaffold.Result, error)) *cobra.Command {
	flags := cmd.Flags()
	addKindFlags(cmd, kind)
	flags.StringVar(&kind.ExternalPath, "external-api-path", "", "Go package of a kind that another module defines")
	flags.StringVar(&kind.ExternalDomain, "external-api-domain", "", "what follows --group in the API group of that kind")
	flags.StringVar(&kind.ExternalModule, "external-api-module", "", "MODULE@VERSION to get for that kind (default: that in go.mod, or the latest)")
	flags.BoolVar(&kind.Force, "force", false, "go on if PROJECT lists it already: write the missing files and keep the others")
	generate := flags.Bool("make", true, "run operon generate afterwards")
	output := addOutputFlag(cmd)
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		p, err := project.Load(".")
		if err != nil {
			return err
		}
		result, err := create(p)
		if err != nil {
			return err
		}
		if !*generate {
			return printScaffolded(cmd, output, result)
		}
		return generateScaffolded(cmd, output, p, result)
	}
	return cmd
}

func addKindFlags(cmd *cobra.Command, kind *scaffold.KindOptions) {
	flags := cmd.Flags()
	flags.StringVar(&kind.Group, "group", "", "API group, without the domain")
	flags.StringVar(&kind.Version, "version", "", "API version, such as v1")
	flags.StringVar(&kind.Kind, "kind", "", "kind, such as Memcached")
	flags.StringVar(&kind.Plural, "plural", "", "plural of the kind, if it is irregular")
}

func addDefinitionFlags(cmd *cobra.Command, options *scaffold.APIOptions) {
	cmd.Flags().BoolVar(&options.Namespaced, "namespaced", true, "objects of the kind live in a namespace")
	addChoiceFlag(cmd, "crd-version", "", "API version of the CustomResourceDefinition", "v1")
}

// generateScaffolded generates what follows from scaffolded files, and prints all that was written.
func generateScaffolded(cmd *cobra.Command, output outputFlag, p *project.Project, result scaffold.Result) error {
	generated, err := generateFiles(cmd, p)
	result.Written = slices.Compact(slices.Sorted(slices.Values(append(result.Written, generated.Written...))))
	if err != nil {
		err = fmt.Errorf("the files are scaffolded, but run `operon generate` again once this is fixed: %w", err)
	}
	return errors.Join(printScaffolded(cmd, output, result), err)
}
