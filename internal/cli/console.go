package cli

import (
	"fmt"
	"os"

	"github.com/cli/browser"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"operon.dev/operon/internal/catalog/source"
	"operon.dev/operon/internal/console"
	"operon.dev/operon/internal/image"
)

func newConsoleCommand() *cobra.Command {
	var (
		options console.Options
		preview string
		noOpen  bool
	)
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Find, install, use and upgrade operators in a browser",
		Long: `Serve the web console for a cluster that runs Operon's manager or OLM, until Ctrl-C. It acts with your own
credentials, listens on loopback only, and lets in only a browser that has opened the address that it prints.

With --catalog it previews a catalog or a bundle, and needs no cluster.`,
		Example: `  operon console
  operon console --context staging
  operon console --catalog ./catalog`,
		Args: cobra.NoArgs,
	}
	cluster, registry := addClusterFlags(cmd), addRegistryFlags(cmd.Flags())
	cmd.Flags().Lookup("namespace").Usage = "namespace to offer first, and to show if you may not see the whole cluster"
	cmd.Flags().StringVar(&preview, "catalog", "", "directory or image of a catalog or bundle to preview")
	cmd.Flags().IntVar(&options.Port, "port", 0, fmt.Sprintf("port to listen on (default: %d or, if that is taken, any)", console.DefaultPort))
	cmd.Flags().BoolVar(&noOpen, "no-open", false, "only print the address, and open no browser")
	for _, flag := range []string{"kubeconfig", "context", "namespace"} {
		cmd.MarkFlagsMutuallyExclusive("catalog", flag)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		images, err := registry.options(cmd)
		if err != nil {
			return err
		}
		if options.Home, options.Images = images.Home, image.NewClient(images); cmd.Flags().Changed("catalog") {
			options.Preview, err = console.LoadPreview(cmd.Context(), source.Loader{Images: options.Images, Progress: images.Progress}, preview)
		} else {
			options.Cluster, err = cluster.connect(cmd)
		}
		if err != nil {
			return err
		}
		server, err := console.Listen(options)
		if err != nil {
			return err
		}
		fmt.Fprintln(cmd.ErrOrStderr(), "The console runs at this address until you press Ctrl-C. Keep it to yourself: it acts as you.")
		fmt.Fprintln(cmd.OutOrStdout(), server.URL())
		if !noOpen && term.IsTerminal(int(os.Stdout.Fd())) {
			browser.Stdout, browser.Stderr = nil, nil
			go func() { _ = browser.OpenURL(server.OneTimeURL()) }() // Where there is no browser, the address will do.
		}
		return server.Serve(cmd.Context())
	}
	return cmd
}

// consoleCommand returns the words that open the console for a context.
func consoleCommand(context, kubeconfig string) []string {
	words := []string{"operon", "console", "--context", context}
	if kubeconfig != "" {
		words = append(words, "--kubeconfig", kubeconfig)
	}
	return words
}
