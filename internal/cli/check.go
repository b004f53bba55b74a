package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/rbac"
	"operon.dev/operon/internal/rbac/infer"
	"operon.dev/operon/internal/workflow/check"
)

func newCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Compare the permissions that the code needs with those granted",
		Long: `List each permission that the operator's code, charts or roles need, with the line that needs it,
and compare them with the roles that config/default binds to the operator. No file is changed.

It fails if a permission is missing. Unused permissions, wildcards and calls whose needs
cannot be told are shown, and fail the check only with --strict.`,
		Args: cobra.NoArgs,
	}
	output := addOutputFlag(cmd)
	strict := cmd.Flags().Bool("strict", false, "also fail on unused permissions, wildcards and unknown calls")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		p, err := project.Load(".")
		if err != nil {
			return err
		}
		h, err := home.Find()
		if err != nil {
			return err
		}
		report, err := check.Run(cmd.Context(), p, h)
		if err != nil {
			return err
		}
		if err := output.print(cmd, report, func(w io.Writer) { printCheck(w, report, p.Language() == "go") }); err != nil {
			return err
		}
		switch missing := len(report.With(check.Missing)) > 0; {
		case missing && report.RoleIsInferred:
			return errors.New("the operator lacks permissions; run `operon generate` to add them to its role")
		case missing && p.Language() != "go":
			return errors.New("the operator lacks permissions; add them to config/rbac/role.yaml")
		case missing:
			return errors.New("the operator lacks permissions; add the markers shown, then run `operon generate`")
		case *strict && len(report.Unused)+len(report.Wildcards)+len(report.Unknown) > 0:
			return errors.New("there are unused permissions, wildcards or unknown calls, which --strict does not allow")
		}
		return nil
	}
	return cmd
}

func printCheck(w io.Writer, report *check.Report, hasMarkers bool) {
	section := func(title string, count int) {
		if count > 0 {
			fmt.Fprintf(w, "%s\n", title)
		}
	}
	missing, limited, granted := report.With(check.Missing), report.With(check.Limited), report.With(check.Granted)
	section("Needed and granted:", len(granted))
	for _, p := range granted {
		printPermission(w, p)
	}
	section("\nNeeded, and granted in part:", len(limited))
	for _, p := range limited {
		printPermission(w, p)
	}
	section("\nUnused (granted, but no call is seen to need it):", len(report.Unused))
	printExcess(w, report.Unused)
	section("\nWildcards:", len(report.Wildcards))
	printExcess(w, report.Wildcards)
	advice := "with a marker, then add // " + infer.CoveredMarker + " to the line"
	if !hasMarkers {
		advice = "in config/rbac, then add a comment with " + infer.CoveredMarker + " to the line"
	}
	section("\nUnknown (grant what these need "+advice+"):", len(report.Unknown))
	for _, site := range report.Unknown {
		fmt.Fprintf(w, "  %s\n", site)
	}
	section("\nNot counted (bound to the operator, but not in its manifests):", len(report.UnreadRoles))
	for _, role := range report.UnreadRoles {
		fmt.Fprintf(w, "  %s\n", role)
	}
	section("\nMissing:", len(missing))
	for _, p := range missing {
		printPermission(w, p)
		if p.MarkedAt != "" {
			fmt.Fprintf(w, "    the marker at %s has not reached the role\n", p.MarkedAt)
		} else if hasMarkers && !report.RoleIsInferred {
			fmt.Fprintf(w, "    %s\n", p.Marker)
		}
	}
	fmt.Fprintf(w, "\n%d missing, %d unused, %d wildcard, %d unknown; %d of %d calls resolved.\n",
		len(missing), len(report.Unused), len(report.Wildcards), len(report.Unknown), report.ResolvedCalls, report.Calls)
}

func printPermission(w io.Writer, p check.Permission) {
	words, more := rbac.Explain(p.Rule), ""
	if p.Scope == infer.OwnNamespace {
		words += " in its own namespace"
	}
	if p.Limit != "" {
		words += ", " + p.Limit
	}
	if len(p.NeededBy) > 1 {
		more = fmt.Sprintf(" (and %d more)", len(p.NeededBy)-1)
	}
	fmt.Fprintf(w, "  %s\t%s%s\n", words, p.NeededBy[0], more)
}

func printExcess(w io.Writer, list []check.Excess) {
	for _, excess := range list {
		words := rbac.Explain(excess.Rule)
		if excess.Namespace != "" {
			words += " in namespace " + excess.Namespace
		}
		fmt.Fprintf(w, "  %s\t%s\n", words, excess.Source)
	}
}
