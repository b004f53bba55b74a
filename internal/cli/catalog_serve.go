package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/servecmd"
)

func newCatalogServeCommand(flags catalogFlags) *cobra.Command {
	var source types.NamespacedName
	var cluster *clusterFlags
	cmd := servecmd.New(func(cmd *cobra.Command, args []string) (*catalog.Catalog, error) {
		if len(args) == 0 {
			return fetchCatalog(cmd, cluster, flags.registryFlags, source)
		}
		loader, err := flags.loader(cmd)
		if err != nil {
			return nil, err
		}
		loader.Snapshot = true
		return loader.Catalog(cmd.Context(), args[0])
	})
	cmd.Use += " | --source NAMESPACE/NAME"
	cluster = addClusterFlags(cmd)
	addCatalogFlag(cmd, "source", &source, "a cluster's CatalogSource to serve, on loopback, as it is now")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if source.Name == "" {
			return cobra.ExactArgs(1)(cmd, args)
		} else if len(args) > 0 {
			return errors.New("name either a catalog or --source")
		}
		// It took the user's rights to get this catalog, and the protocol has no logins.
		return cmd.Flags().Set("host", cmp.Or(cmd.Flag("host").Value.String(), "127.0.0.1"))
	}
	return cmd
}

func fetchCatalog(cmd *cobra.Command, flags *clusterFlags, registry *registryFlags, source types.NamespacedName) (*catalog.Catalog, error) {
	ctx, cancel := context.WithTimeout(cmd.Context(), defaultTimeout)
	defer cancel()
	client, err := openAdmin(ctx, cmd, flags, registry)
	if err != nil {
		return nil, err
	}
	source.Namespace = cmp.Or(source.Namespace, client.Cluster.Namespace)
	return client.Catalog(ctx, cmp.Or(flags.Namespace, source.Namespace), source)
}
