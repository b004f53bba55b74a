package cli

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/graph"
)

func newCatalogGraphCommand(flags catalogFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "graph CATALOG [PACKAGE[/CHANNEL,...]]",
		Short:   "Draw upgrade graphs in the terminal, as Mermaid or as SVG",
		Example: "  operon catalog graph catalog doo/stable\n  operon catalog graph catalog doo -o svg > doo.svg",
		Args:    cobra.RangeArgs(1, 2),
	}
	output := outputFlag{addChoiceFlag(cmd, "output", "o", "format of the result", "text", "mermaid", "svg", "json", "yaml")}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var options graph.Options
		if len(args) > 1 {
			selector, err := catalog.ParseSelector(args[1])
			if err != nil {
				return err
			}
			if selector.Versions != "" {
				return errors.New("a graph takes no versions; pipe 'operon catalog filter' into 'operon catalog graph -'")
			}
			options = graph.Options{Package: selector.Package, Channels: selector.Channels}
		}
		channels, err := flags.graphs(cmd, args[0], options)
		if err != nil {
			return err
		}
		return output.print(cmd, channels, func(w io.Writer) {
			draw := map[string]func([]graph.Channel) string{
				"text": graph.Text, "svg": graph.SVG, "mermaid": func(g []graph.Channel) string { return graph.Mermaid(g, true) },
			}
			_, _ = io.WriteString(w, draw[output.value](channels))
		})
	}
	return cmd
}

func newRenderGraphCommand(flags catalogFlags) *cobra.Command {
	var (
		options    = graph.Options{WholeRanges: true}
		markUnused bool
	)
	cmd := &cobra.Command{
		Use:   "render-graph CATALOG",
		Short: "Draw upgrade graphs as Mermaid",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			channels, err := flags.graphs(cmd, args[0], options)
			if err == nil {
				_, err = io.WriteString(cmd.OutOrStdout(), graph.Mermaid(channels, markUnused))
			}
			return err
		},
	}
	cmd.Flags().StringVarP(&options.Package, "package-name", "p", "", "draw only this package")
	cmd.Flags().StringVar(&options.Minimum, "minimum-edge", "", "draw only this bundle and the higher versions of its package")
	cmd.Flags().BoolVar(&markUnused, "draw-v0-semantics", false, "dot the edges that OLM v0 never takes")
	return cmd
}

func (f catalogFlags) graphs(cmd *cobra.Command, ref string, options graph.Options) ([]graph.Channel, error) {
	c, err := f.load(cmd, ref)
	if err != nil {
		return nil, err
	}
	return graph.Of(c, options)
}
