package main

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"operon.dev/operon/internal/manager"
	"operon.dev/operon/internal/manager/cloud"
	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/manager/manifests"
)

func newManagerCommand() *cobra.Command {
	options := manager.Options{Identity: os.Getenv("POD_UID"), Clouds: cloud.Keychains()}
	var securePort, verbosity int
	var maxCatalogMiB int64
	cmd := &cobra.Command{
		Use: "manager", Short: "Run the lifecycle manager", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options.Logger = logr.FromSlogHandler(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.Level(-verbosity)}))
			log.SetLogger(options.Logger)
			klog.SetLogger(options.Logger)
			if options.MaxCatalogBytes = maxCatalogMiB << 20; securePort != 0 {
				options.PackageAddress = fmt.Sprintf(":%d", securePort)
			}
			cluster, err := config.GetConfig()
			if err != nil {
				return fmt.Errorf("find the cluster: %w", err)
			}
			return manager.Run(cmd.Context(), cluster, options)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Namespace, "namespace", os.Getenv("POD_NAMESPACE"), "the manager's own namespace (default $POD_NAMESPACE, or "+manifests.Namespace+")")
	flags.StringVar(&options.GlobalCatalogNamespace, "global-catalog-namespace", "", "the namespace whose catalogs all others see (default the manager's own)")
	flags.BoolVar(&options.LeaderElection, "leader-elect", true, "let one replica at a time make changes")
	flags.StringVar(&options.HealthAddress, "health-probe-bind-address", "", "where to serve /healthz and /readyz")
	flags.StringVar(&options.MetricsAddress, "metrics-bind-address", "", "where to serve /metrics over HTTPS")
	flags.IntVar(&securePort, "secure-port", 0, "the port of the package API")
	flags.Int64Var(&maxCatalogMiB, "max-catalog-mib", content.DefaultMaxCatalogBytes>>20, "refuse a catalog that unpacks to more")
	flags.IntVar(&verbosity, "verbosity", 0, "how much more to log")
	return cmd
}
