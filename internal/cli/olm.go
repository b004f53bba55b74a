package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manager/manifests"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/progress"
)

func newOLMCommand() *cobra.Command {
	return newParentCommand("olm", "Install, inspect and remove the lifecycle manager",
		newOLMInstallCommand(), newOLMStatusCommand(), newOLMUninstallCommand(), newOLMChartCommand())
}

// addManagerFlags adds kubectl's flags and operator-sdk's two for the manager.
func addManagerFlags(cmd *cobra.Command) *clusterFlags {
	flags := addClusterFlags(cmd)
	cmd.Flags().StringVar(&flags.Namespace, "olm-namespace", "", "the same as --namespace")
	cmd.Flags().String("version", "", "")
	_ = cmd.Flags().MarkDeprecated("version", "it is ignored: the manager's version is that of Operon, or of --image")
	return flags
}

func addManagerImageFlags(cmd *cobra.Command, setup *admin.ManagerSetup) {
	cmd.Flags().StringVar(&setup.Registry, "registry", "", "HOST[:PORT][/PATH] to push the manager's image to")
	cmd.Flags().StringVar(&setup.Image, "image", "", "image of operon-runtime that is published already")
	cmd.Flags().StringSliceVar(&setup.Platforms, "platform", nil, "platforms of the image to push (default: those of the nodes)")
	cmd.MarkFlagsMutuallyExclusive("registry", "image")
}

func prepareManager(cmd *cobra.Command, setup admin.ManagerSetup, cluster *kube.Cluster, dryRun bool) (options manifests.Options, err error) {
	err = setup.Images.Progress.Run("Manager image", func(step *progress.Step) error {
		options, err = setup.Prepare(cmd.Context(), cluster, dryRun)
		step.Resultf("%s", options.Image)
		return err
	})
	return options, err
}

func newOLMInstallCommand() *cobra.Command {
	var setup admin.ManagerSetup
	var printOnly bool
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Install or update the lifecycle manager",
		Long: `Install OLM's CRDs and Operon's manager, which serves them, as one Deployment in namespace olm.
The manager's image is pushed to --registry, or taken from --image. The embedded cluster needs neither.`,
		Example: `  operon olm install --registry registry.example.com/platform
  operon olm install --image registry.example.com/platform/operon-runtime:v1 --print > manager.yaml`,
		Args: cobra.NoArgs,
	}
	flags, change, registry, output := addManagerFlags(cmd), addChangeFlags(cmd), addRegistryFlags(cmd.Flags()), addOutputFlag(cmd)
	addManagerImageFlags(cmd, &setup)
	cmd.Flags().StringSliceVar(&setup.ImagePullSecrets, "pull-secret", nil, "Secret, in the manager's namespace, with which to pull its image")
	cmd.Flags().StringVar(&setup.GlobalCatalogNamespace, "global-catalog-namespace", "", "namespace whose catalogs all others see (default: the manager's)")
	cmd.Flags().Int32Var(&setup.Replicas, "replicas", 0, "number of replicas (default: two, or one on a single node)")
	cmd.Flags().BoolVar(&printOnly, "print", false, "print the manifests, and contact no cluster")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		setup.Namespace = flags.Namespace
		if setup.Images, err = registry.options(cmd); err != nil {
			return err
		}
		var cluster *kube.Cluster
		if !printOnly {
			if cluster, err = flags.connect(cmd); err != nil {
				return err
			}
		}
		options, err := prepareManager(cmd, setup, cluster, change.dryRun)
		if err != nil {
			return err
		}
		if printOnly {
			return printManager(cmd.OutOrStdout(), options)
		}
		ctx, cancel := change.context(cmd)
		defer cancel()
		var changes []kube.Change
		err = setup.Images.Progress.Run("Install", func(*progress.Step) error {
			changes, err = admin.InstallManager(ctx, cluster, options, change.dryRun)
			return err
		})
		if err != nil {
			return err
		}
		return output.print(cmd, changes, func(w io.Writer) { change.printChanges(w, changes) })
	}
	return cmd
}

func printManager(out io.Writer, options manifests.Options) error {
	objects, err := manifests.Objects(options)
	if err != nil {
		return err
	}
	text, err := manifest.Marshal(objects...)
	if err != nil {
		return err
	}
	_, err = out.Write(text)
	return err
}

func newOLMStatusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show which lifecycle manager runs, and fail unless it is ready", Args: cobra.NoArgs}
	flags, output := addManagerFlags(cmd), addOutputFlag(cmd)
	timeout := cmd.Flags().Duration("timeout", defaultTimeout, "how long to wait for the manager to become ready")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cluster, err := flags.connect(cmd)
		if err != nil {
			return err
		}
		ctx, cancel := (&changeFlags{timeout: *timeout}).context(cmd)
		defer cancel()
		manager, err := admin.FindManager(ctx, cluster)
		if err == nil {
			err = manager.Await(ctx, cluster)
		}
		if err == nil {
			manager, err = admin.FindManager(ctx, cluster)
		}
		if err != nil {
			return err
		}
		if flags.Namespace != "" && flags.Namespace != manager.Namespace {
			return fmt.Errorf("the manager runs in namespace %s, not in %s", manager.Namespace, flags.Namespace)
		}
		err = output.print(cmd, manager, func(w io.Writer) {
			fmt.Fprintln(w, "MANAGER\tNAMESPACE\tREADY\tGLOBAL CATALOGS\tIMAGE")
			fmt.Fprintf(w, "%s\t%s\t%d/%d\t%s\t%s\n", manager.Flavor, manager.Namespace, manager.ReadyReplicas, manager.Replicas, manager.CatalogNamespace, manager.Image)
		})
		if manager.Replicas == 0 {
			return errors.New("the manager is scaled to zero; 'operon olm install' starts it again")
		}
		return err
	}
	return cmd
}

func newOLMUninstallCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "uninstall", Short: "Remove the lifecycle manager; every operator keeps running", Args: cobra.NoArgs}
	flags, change, output := addManagerFlags(cmd), addChangeFlags(cmd), addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cluster, err := flags.connect(cmd)
		if err != nil {
			return err
		}
		ctx, cancel := change.context(cmd)
		defer cancel()
		changes, err := admin.UninstallManager(ctx, cluster, flags.Namespace, change.dryRun)
		if err != nil {
			return err
		}
		return output.print(cmd, changes, func(w io.Writer) {
			change.printChanges(w, changes)
			fmt.Fprintln(w, "Kept: OLM's CRDs, all namespaces, Subscriptions and catalogs, and every operator")
		})
	}
	return cmd
}
