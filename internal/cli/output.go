package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"operon.dev/operon/internal/progress"
)

// choiceFlag is a flag that takes one of a fixed set of words.
type choiceFlag struct {
	value   string
	choices []string
}

// addChoiceFlag adds a flag whose default is the first choice.
func addChoiceFlag(cmd *cobra.Command, name, shorthand, usage string, choices ...string) *choiceFlag {
	flag := &choiceFlag{value: choices[0], choices: choices}
	cmd.Flags().VarP(flag, name, shorthand, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
	return flag
}

func (f *choiceFlag) String() string { return f.value }

func (f *choiceFlag) Type() string { return strings.Join(f.choices, "|") }

func (f *choiceFlag) Set(value string) error {
	if !slices.Contains(f.choices, value) {
		return fmt.Errorf("choose one of %s", strings.Join(f.choices, ", "))
	}
	f.value = value
	return nil
}

// outputFlag is -o on a command that has a result.
type outputFlag struct{ *choiceFlag }

func addOutputFlag(cmd *cobra.Command) outputFlag {
	return outputFlag{addChoiceFlag(cmd, "output", "o", "format of the result", "text", "json", "yaml")}
}

// print writes result to standard output as data, or calls text with a writer that aligns tab-separated columns.
func (f outputFlag) print(cmd *cobra.Command, result any, text func(io.Writer)) error {
	out := cmd.OutOrStdout()
	switch f.value {
	case "json":
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(result)
	case "yaml":
		data, err := yaml.Marshal(result)
		if err != nil {
			return err
		}
		_, err = out.Write(data)
		return err
	}
	table := tabwriter.NewWriter(progress.Inert(out), 0, 0, 2, ' ', 0)
	text(table)
	return table.Flush()
}

// preamble returns where to show a plan that is about to be carried out. Data on standard output must stand alone.
func (f outputFlag) preamble(cmd *cobra.Command) io.Writer {
	if f.value == "text" {
		return progress.Inert(cmd.OutOrStdout())
	}
	return progress.Inert(cmd.ErrOrStderr())
}
