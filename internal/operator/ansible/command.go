package ansible

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/google/shlex"
	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"operon.dev/operon/internal/operator"
)

// NewCommand returns the command "ansible-operator".
func NewCommand() *cobra.Command {
	o := Options{Period: 10 * time.Hour, Workers: runtime.GOMAXPROCS(0), MetricsAddress: ":8443", HealthAddress: ":6789"}
	var injectOwner bool
	var roles, collections, args, logged string
	root, cmd := operator.NewCommand("ansible-operator", &o.Options, func(cmd *cobra.Command, cluster *rest.Config) (err error) {
		o.NoOwnership = !injectOwner
		if o.LogEvents = LogEvents(strings.ToLower(logged)); !slices.Contains([]LogEvents{LogTasks, LogEverything, LogNothing}, o.LogEvents) {
			return fmt.Errorf("--ansible-log-events is %q, but must be tasks, everything or nothing", logged)
		}
		if len(args) > 1 && args[0] == '\'' && args[len(args)-1] == '\'' {
			args = args[1 : len(args)-1]
		}
		if o.Args, err = shlex.Split(args); err != nil {
			return fmt.Errorf("--ansible-args: %w", err)
		}
		for variable, value := range map[string]string{"ANSIBLE_ROLES_PATH": roles, "ANSIBLE_COLLECTIONS_PATH": collections} {
			if value != "" {
				err = errors.Join(err, os.Setenv(variable, value))
			}
		}
		if err != nil {
			return err
		}
		o.Output = cmd.OutOrStdout()
		return Run(cmd.Context(), cluster, o)
	})
	flags := cmd.Flags()
	flags.BoolVar(&injectOwner, "inject-owner-ref", true, "mark the objects that tasks create as their resource's, and watch them")
	flags.IntVar(&o.Verbosity, "ansible-verbosity", 2, "number of -v for ansible-playbook")
	flags.StringVar(&roles, "ansible-roles-path", "", "sets ANSIBLE_ROLES_PATH")
	flags.StringVar(&collections, "ansible-collections-path", "", "sets ANSIBLE_COLLECTIONS_PATH")
	flags.StringVar(&args, "ansible-args", "", "further arguments for ansible-playbook, split as a shell would")
	flags.StringVar(&logged, "ansible-log-events", string(LogTasks), "what to log of a run: tasks, everything or nothing")
	flags.IntVar(&o.ProxyPort, "proxy-port", 0, "loopback port of the API proxy (default: any that is free)")
	flags.DurationVar(&o.Timeout, "run-timeout", 2*time.Hour, "how long one run may take; 0 for no limit")
	flags.String("leader-elect-resource-lock", "", "")
	_ = flags.MarkDeprecated("leader-elect-resource-lock", "it has no effect, as the lock is always a Lease")
	return root
}
