package cli

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/workflow/deploy"
)

func newDeployCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "deploy --image REF",
		Short: "Put the operator on a cluster, without OLM",
		Long: `Apply config/default server-side with the given image, wait until the operator runs, and remove what
earlier deployments left. Webhooks get certificates without cert-manager. No kustomization is edited.`,
		Example: `  operon deploy --image quay.io/me/operator:v1
  operon deploy --crds-only`,
	}
	ref := cmd.Flags().String("image", "", "the operator's image (default: the one in the manifests)")
	crdsOnly := cmd.Flags().Bool("crds-only", false, "apply only the CRDs")
	cmd.MarkFlagsMutuallyExclusive("image", "crds-only")
	registry := addRegistryFlags(cmd.Flags())
	// This comes before --timeout starts to count.
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		p, err := project.Load(".")
		if err != nil {
			return err
		}
		return generateIfNative(cmd, p)
	}
	return changesDeployment(cmd, func(ctx context.Context, p *project.Project, options deploy.Options) ([]kube.Change, error) {
		if *crdsOnly {
			return deploy.InstallCRDs(ctx, p, options)
		}
		images, err := registry.client(cmd)
		if err != nil {
			return nil, err
		}
		return deploy.Deploy(ctx, p, *ref, images, options)
	})
}

func newUndeployCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "undeploy",
		Short: "Remove what 'deploy' or 'run' put on a cluster, and keep the data",
		Long:  `Remove the operator, its permissions and its webhooks. The namespace, the CRDs and their resources stay.`,
	}
	var deleteCRDs bool
	addDeleteCRDsFlag(cmd, &deleteCRDs)
	return changesDeployment(cmd, func(ctx context.Context, p *project.Project, options deploy.Options) ([]kube.Change, error) {
		return deploy.Undeploy(ctx, p, deleteCRDs, options)
	})
}

// changesDeployment has a command act for the project on the chosen cluster, and print what changed, also if it then failed.
func changesDeployment(cmd *cobra.Command, act func(context.Context, *project.Project, deploy.Options) ([]kube.Change, error)) *cobra.Command {
	flags, change, output := addClusterFlags(cmd), addChangeFlags(cmd), addOutputFlag(cmd)
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		p, err := project.Load(".")
		if err != nil {
			return err
		}
		cluster, err := flags.connect(cmd)
		if err != nil {
			return err
		}
		ctx, cancel := change.context(cmd)
		defer cancel()
		changes, err := act(ctx, p, deploy.Options{Cluster: cluster, Namespace: flags.Namespace, DryRun: change.dryRun, Progress: reporter(cmd)})
		if err != nil {
			change.printChanges(cmd.ErrOrStderr(), changes)
			return err
		}
		return output.print(cmd, append([]kube.Change{}, changes...), func(w io.Writer) {
			change.printChanges(w, changes)
			if !slices.ContainsFunc(changes, func(c kube.Change) bool { return c.Action != kube.Unchanged }) {
				fmt.Fprintln(w, "Nothing to change.")
			}
		})
	}
	return cmd
}
