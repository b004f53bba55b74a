package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/kube"
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [PACKAGE]",
		Short: "Show the installed operators, and why one is stuck",
		Long: `List the operators of all namespaces, or of one, and say of each that is not simply running why, and
what to do. For one package it shows more, and the exit status is 1 if that is stuck.`,
		Args: cobra.MaximumNArgs(1),
	}
	flags, output := addClusterFlags(cmd), addOutputFlag(cmd)
	completeInstalled(cmd, flags)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cluster, err := flags.connect(cmd)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), defaultTimeout)
		defer cancel()
		if outage := admin.Outage(ctx, cluster); outage != "" {
			reporter(cmd).Warnf("%s", outage)
		}
		if len(args) > 0 {
			return showOperator(ctx, cmd, cluster, flags.Namespace, args[0], output)
		}
		statuses, err := admin.Statuses(ctx, cluster, flags.Namespace)
		if err != nil {
			return err
		}
		return output.print(cmd, statuses, func(w io.Writer) {
			if len(statuses) == 0 {
				cmd.PrintErrln("No operator is installed. 'operon search' lists what can be.")
				return
			}
			printStatuses(w, statuses)
		})
	}
	return cmd
}

func printStatuses(w io.Writer, statuses []admin.Status) {
	fmt.Fprintln(w, "NAMESPACE\tPACKAGE\tVERSION\tSTATE\tCHANNEL\tUPGRADES")
	for _, s := range statuses {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s%s\t%s\t%s\n", s.Namespace, s.Package, cmp.Or(s.Version, "-"), s.State, simulatedMark(s.Simulated()), cmp.Or(s.Channel, "-"), upgradePolicy(s))
	}
	for _, s := range statuses {
		if s.Why != "" {
			fmt.Fprintf(w, "\n%s in namespace %s\n", s.Package, s.Namespace)
			printHealth(w, s.Health)
		}
	}
}

func upgradePolicy(s admin.Status) string {
	switch {
	case s.Approval == "":
		return "none (no Subscription)"
	case s.RolledBack:
		return "held at " + s.Held + " by a rollback"
	}
	return strings.ToLower(string(s.Approval)) + prefixed(", held at ", s.Held)
}

func showOperator(ctx context.Context, cmd *cobra.Command, cluster *kube.Cluster, namespace, pkg string, output outputFlag) error {
	operator, err := admin.FindOperator(ctx, cluster, namespace, pkg)
	if err != nil {
		return err
	}
	s, err := admin.Diagnose(ctx, cluster, operator)
	if err != nil {
		return err
	}
	err = output.print(cmd, s, func(w io.Writer) {
		rows := [][2]string{
			{"Package", s.Package}, {"Namespace", s.Namespace}, {"State", string(s.State)}, {"Version", s.Version}, {"Next", s.Pending},
			{"Previous", s.Previous}, {"Catalog", s.Catalog}, {"Channel", s.Channel}, {"Upgrades", upgradePolicy(s)},
		}
		for _, pod := range s.Pods {
			rows = append(rows, [2]string{"Pod", fmt.Sprintf("%s, ready: %t, restarts: %d%s", pod.Name, pod.Ready, pod.Restarts, simulatedMark(pod.Simulated))})
		}
		for _, row := range rows {
			if row[1] != "" {
				fmt.Fprintf(w, "%s:\t%s\n", row[0], row[1])
			}
		}
		if s.Why != "" {
			fmt.Fprintln(w)
		}
		printHealth(w, s.Health)
	})
	if err == nil && s.State == admin.Stuck {
		return fmt.Errorf("%s is %w", pkg, admin.ErrStuck)
	}
	return err
}
