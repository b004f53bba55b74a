package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	"operon.dev/operon/internal/admin"
)

const summaryWidth = 70

func newSearchCommand() *cobra.Command {
	var catalog types.NamespacedName
	var versions bool
	cmd := &cobra.Command{
		Use:   "search [WORD...]",
		Short: "Find packages in the cluster's catalogs",
		Long: `List the packages that have every word in their names, keywords, kinds or summary, best first.
It looks in every catalog that you may see or, with --namespace, in those which that namespace can install from.`,
		Example: `  operon search postgres
  operon search cert-manager --versions`,
	}
	flags, output := addClusterFlags(cmd), addOutputFlag(cmd)
	addCatalogFlag(cmd, "catalog", &catalog, "the only CatalogSource to look in")
	cmd.Flags().BoolVar(&versions, "versions", false, "list every channel with its versions")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), defaultTimeout)
		defer cancel()
		client, err := openAdmin(ctx, cmd, flags, &registryFlags{})
		if err != nil {
			return err
		}
		found, err := client.Search(ctx, flags.Namespace, catalog, strings.Join(args, " "))
		if err != nil {
			return err
		}
		for _, problem := range client.CatalogProblems(ctx, client.Cluster.Namespace) {
			reporter(cmd).Warnf("%s", problem)
		}
		return output.print(cmd, found, func(w io.Writer) {
			switch {
			case len(found) == 0:
				cmd.PrintErrln("No package matches. 'kubectl get catalogsources -A' lists the catalogs.")
			case versions:
				printVersions(w, found)
			default:
				printPackages(w, found)
			}
		})
	}
	return cmd
}

func printPackages(w io.Writer, packages []admin.Package) {
	fmt.Fprintln(w, "PACKAGE\tVERSION\tCHANNEL\tCATALOG\tSUMMARY")
	for _, p := range packages {
		summary := []rune(p.Summary)
		if p.Deprecated != "" {
			summary = slices.Concat([]rune("(deprecated) "), summary)
		}
		if len(summary) > summaryWidth {
			summary = append(summary[:summaryWidth-1], '…')
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", p.Name, p.Version, p.DefaultChannel, p.Catalog, string(summary))
	}
}

func printVersions(w io.Writer, packages []admin.Package) {
	fmt.Fprintln(w, "PACKAGE\tCATALOG\tCHANNEL\tVERSIONS")
	for _, p := range packages {
		for _, channel := range p.Channels {
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", p.Name, p.Catalog, channel, strings.Join(p.Versions[channel], ", "))
		}
	}
}
