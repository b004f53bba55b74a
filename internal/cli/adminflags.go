package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"github.com/spf13/cobra"
	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/types"

	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/progress"
)

const completionTimeout = 3 * time.Second

// planFlags are those of a command that plans a change to an operator, shows it, and makes it.
type planFlags struct {
	cluster  *clusterFlags
	change   *changeFlags
	registry *registryFlags
	output   outputFlag
	consent  *consentFlag
	fullDiff bool
}

func addPlanFlags(cmd *cobra.Command) *planFlags {
	return &planFlags{
		cluster: addClusterFlags(cmd), change: addChangeFlags(cmd), registry: addRegistryFlags(cmd.Flags()),
		output: addOutputFlag(cmd), consent: addConsentFlag(cmd),
	}
}

func (f *planFlags) addDiffFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.fullDiff, "diff", false, "also show the long differences between the versions' objects")
}

// run plans a change, shows it and, unless this is a dry run, makes it and waits for the outcome.
func (f *planFlags) run(cmd *cobra.Command, makePlan func(context.Context, *admin.Client) (*admin.Plan, error)) error {
	ctx, cancel := f.change.context(cmd)
	defer cancel()
	client, err := openAdmin(ctx, cmd, f.cluster, f.registry)
	if err != nil {
		return err
	}
	plan, err := makePlan(ctx, client)
	if err != nil {
		return err
	}
	err = client.Rehearse(ctx, plan)
	if f.change.dryRun {
		return errors.Join(f.output.print(cmd, plan, func(w io.Writer) { printPlan(w, plan, f.fullDiff) }), err)
	}
	printPlan(f.output.preamble(cmd), plan, f.fullDiff)
	if err == nil && !plan.Idle() {
		err = f.consent.ask(cmd)
	}
	if err != nil {
		return err
	}

	// The time that the user took to read does not count.
	ctx, cancel = f.change.context(cmd)
	defer cancel()
	var status admin.Status
	err = reporter(cmd).Run("Apply", func(step *progress.Step) error {
		if err = client.Apply(ctx, plan); err == nil {
			status, err = client.Wait(ctx, plan, step)
		}
		return err
	})
	if err != nil {
		return err
	}
	return f.output.print(cmd, map[string]any{"plan": plan, "status": status}, func(w io.Writer) { printOutcome(w, status) })
}

func openAdmin(ctx context.Context, cmd *cobra.Command, flags *clusterFlags, registry *registryFlags) (*admin.Client, error) {
	cluster, err := flags.connect(cmd)
	if err != nil {
		return nil, err
	}
	images, err := registry.client(cmd)
	if err != nil {
		return nil, err
	}
	return admin.Open(ctx, cluster, images)
}

// consentFlag is --yes.
type consentFlag struct{ yes bool }

func addConsentFlag(cmd *cobra.Command) *consentFlag {
	flag := &consentFlag{}
	cmd.Flags().BoolVarP(&flag.yes, "yes", "y", false, "do not ask before going on (only a terminal is ever asked)")
	return flag
}

// ask lets someone at a terminal stop after reading the plan.
func (f *consentFlag) ask(cmd *cobra.Command) error {
	if input, isFile := cmd.InOrStdin().(*os.File); f.yes || !isFile || !term.IsTerminal(int(input.Fd())) {
		return nil
	}
	fmt.Fprint(cmd.ErrOrStderr(), "Go on? [y/N] ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case <-cmd.Context().Done():
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	}
	return errors.New("declined, so nothing was changed")
}

func addCatalogFlag(cmd *cobra.Command, name string, catalog *types.NamespacedName, usage string) {
	cmd.Flags().Func(name, "`[NAMESPACE/]NAME` of "+usage, func(text string) (err error) {
		*catalog, err = admin.ParseCatalog(text)
		return err
	})
}

func addApprovalFlag(cmd *cobra.Command, approval *v1alpha1.Approval) {
	cmd.Flags().Func("approval", "whether later upgrades are `automatic` or manual", func(text string) error {
		for _, known := range []v1alpha1.Approval{v1alpha1.ApprovalAutomatic, v1alpha1.ApprovalManual} {
			if strings.EqualFold(text, string(known)) {
				*approval = known
				return nil
			}
		}
		return errors.New("choose one of automatic, manual")
	})
	_ = cmd.RegisterFlagCompletionFunc("approval", cobra.FixedCompletions([]string{"automatic", "manual"}, cobra.ShellCompDirectiveNoFileComp))
}

// completeInstalled completes a command's one argument with the installed packages.
func completeInstalled(cmd *cobra.Command, flags *clusterFlags) {
	completeFrom(cmd, flags, func(ctx context.Context, cluster *kube.Cluster) (names []string) {
		operators, _ := admin.Operators(ctx, cluster, flags.Namespace)
		for _, operator := range operators {
			names = append(names, operator.Package)
		}
		return names
	})
}

func completeFrom(cmd *cobra.Command, flags *clusterFlags, list func(context.Context, *kube.Cluster) []string) {
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		cluster, err := kube.Connect(flags.Options)
		if err != nil || len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		return list(ctx, cluster), cobra.ShellCompDirectiveNoFileComp
	}
}
