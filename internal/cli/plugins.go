package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/plugin"
	"operon.dev/operon/internal/project/plugins"
	"operon.dev/operon/internal/project/scaffold"
)

// goOnlyFlags mean nothing in a project without Go code.
var goOnlyFlags = []string{"repo", "license", "fetch-deps", "resource", "controller", "external-api-path", "external-api-domain", "external-api-module"}

// pluginFlags are --plugins, which chooses the kind of project, and the flags of each plugin.
type pluginFlags struct {
	cmd         *cobra.Command
	keys        *[]string
	scaffolders map[string]plugin.Scaffolder
	// owners has the plugin of each flag that belongs to one.
	owners map[string]string
}

func addPluginFlags(cmd *cobra.Command, all ...plugin.Plugin) *pluginFlags {
	f := &pluginFlags{cmd: cmd, scaffolders: map[string]plugin.Scaffolder{}, owners: map[string]string{}}
	f.keys = cmd.Flags().StringSlice("plugins", nil, "kind of project: go, helm or ansible (default: the project's, or go)")
	for _, p := range all {
		name, own := p.Runtime().Name, pflag.NewFlagSet("", pflag.ContinueOnError)
		f.scaffolders[name] = p.Scaffolder(own)
		own.VisitAll(func(flag *pflag.Flag) { f.owners[flag.Name] = name })
		cmd.Flags().AddFlagSet(own)
	}
	for _, name := range goOnlyFlags {
		f.owners[name] = "go"
	}
	return f
}

// choose returns how to scaffold a project, which is nil before it exists. For Go it returns nil.
func (f *pluginFlags) choose(p *project.Project) (*scaffold.PluginOptions, error) {
	chosen, err := plugins.Choose(*f.keys)
	if err != nil {
		return nil, err
	}
	if p != nil {
		if len(*f.keys) > 0 && chosen != plugins.For(p) {
			return nil, fmt.Errorf("%s is a %s project: leave --plugins out", p.Dir, p.Language())
		}
		chosen = plugins.For(p)
	}
	language := "go"
	if chosen != nil {
		language = chosen.Runtime().Name
	}
	f.cmd.Flags().Visit(func(flag *pflag.Flag) {
		if owner := f.owners[flag.Name]; owner != "" && owner != language {
			err = fmt.Errorf("--%s is for projects made with --plugins %s, and this one is for %s", flag.Name, owner, language)
		}
	})
	if err != nil || chosen == nil {
		return nil, err
	}
	h, err := home.Find()
	return &scaffold.PluginOptions{Runtime: chosen.Runtime(), Scaffolder: f.scaffolders[language], Home: h}, err
}

// describeKind reports whether a flag was given that is about a kind.
func (f *pluginFlags) describeKind() (given bool) {
	f.cmd.Flags().Visit(func(flag *pflag.Flag) {
		owner := f.owners[flag.Name]
		given = given || owner != "" && owner != "go" || slices.Contains([]string{"group", "version", "kind", "plural", "namespaced", "crd-version"}, flag.Name)
	})
	return given
}
