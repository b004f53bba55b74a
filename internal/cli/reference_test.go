package cli_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"

	"operon.dev/operon/internal/cli"
	"operon.dev/operon/internal/testenv"
)

var update = flag.Bool("update", false, "write docs/commands.md")

const referenceHead = `# Command reference

This page is generated from the commands' help: ` + "`go test ./internal/cli -run Reference -update`" + `.
`

func describe(page *strings.Builder, cmd *cobra.Command) {
	for _, child := range cmd.Commands() {
		if !child.IsAvailableCommand() {
			continue
		}
		fmt.Fprintf(page, "\n## %s\n\n%s.\n", child.CommandPath(), child.Short)
		if child.Long != "" || child.HasAvailableFlags() || !child.HasSubCommands() {
			parts := []string{child.UseLine()}
			for _, part := range []string{child.Long, child.Example, child.NonInheritedFlags().FlagUsages()} {
				if part != "" {
					parts = append(parts, strings.TrimRight(part, "\n"))
				}
			}
			fmt.Fprintf(page, "\n```text\n%s\n```\n", strings.Join(parts, "\n\n"))
		}
		describe(page, child)
	}
}

func TestTheCommandReferenceIsCurrent(t *testing.T) {
	var page strings.Builder
	page.WriteString(referenceHead)
	describe(&page, cli.NewRoot())
	file := filepath.Join(testenv.Root(), "docs", "commands.md")
	if *update {
		if err := os.WriteFile(file, []byte(page.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	committed, err := os.ReadFile(file)
	if diff := cmp.Diff(string(committed), page.String()); err != nil || diff != "" {
		t.Errorf("run this test with -update: %v\n%s", err, diff)
	}
}
