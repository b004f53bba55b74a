package operator

import (
	"cmp"
	"errors"
	"flag"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"operon.dev/operon/internal/project/watches"
	"operon.dev/operon/internal/version"
)

// Options are the settings that both runtimes have. With the zero value nothing listens and there is no election.
type Options struct {
	WatchesFile string
	// Period is the time between the passes over a resource that nothing else calls for. Zero means none.
	Period time.Duration
	// Workers is how many resources of one kind are reconciled at a time.
	Workers int
	// Namespaces are those that are watched. None means all.
	Namespaces []string

	MetricsAddress, HealthAddress            string
	SecureMetrics, MetricsRequireRBAC, HTTP2 bool

	LeaderElection                            bool
	LeaderElectionID, LeaderElectionNamespace string
	// These three have controller-runtime's defaults if they are zero.
	LeaseDuration, RenewDeadline, ShutdownTimeout time.Duration

	Logger logr.Logger
}

// NewCommand returns a runtime's command, such as "helm-operator", and its "run", to which the runtime adds flags of
// its own. The flags fill in o, whose values are their defaults. Then run is called.
func NewCommand(name string, o *Options, run func(*cobra.Command, *rest.Config) error) (root, runCommand *cobra.Command) {
	cmd := &cobra.Command{Use: "run", Short: "Run the operator", Args: cobra.NoArgs}
	flags := cmd.Flags()
	flags.StringVar(&o.WatchesFile, "watches-file", "./"+watches.FileName, "the file that says what to do for each kind")
	flags.DurationVar(&o.Period, "reconcile-period", o.Period, "time between passes over a resource")
	flags.IntVar(&o.Workers, "max-concurrent-reconciles", o.Workers, "resources of one kind to reconcile at a time")
	flags.StringVar(&o.MetricsAddress, "metrics-bind-address", o.MetricsAddress, "where to serve /metrics; 0 for nowhere")
	flags.BoolVar(&o.SecureMetrics, "metrics-secure", false, "serve metrics over HTTPS")
	flags.BoolVar(&o.MetricsRequireRBAC, "metrics-require-rbac", false, "serve metrics only to those who may get /metrics")
	flags.StringVar(&o.HealthAddress, "health-probe-bind-address", o.HealthAddress, "where to serve /healthz and /readyz; 0 for nowhere")
	flags.BoolVar(&o.HTTP2, "enable-http2", false, "offer HTTP/2 on the metrics port")
	flags.BoolVar(&o.LeaderElection, "leader-elect", false, "let one replica at a time make changes")
	flags.StringVar(&o.LeaderElectionID, "leader-election-id", "", "name of the Lease")
	flags.StringVar(&o.LeaderElectionNamespace, "leader-election-namespace", "", "namespace of the Lease (default: the pod's)")
	flags.DurationVar(&o.LeaseDuration, "leader-elect-lease-duration", 15*time.Second, "how long others wait for a silent leader")
	flags.DurationVar(&o.RenewDeadline, "leader-elect-renew-deadline", 10*time.Second, "how long the leader tries to renew before it exits")
	flags.DurationVar(&o.ShutdownTimeout, "graceful-shutdown-timeout", 30*time.Second, "how long to wait for running passes on exit")
	for old, current := range map[string]string{"metrics-addr": "metrics-bind-address", "enable-leader-election": "leader-elect"} {
		alias := *flags.Lookup(current)
		alias.Name, alias.Deprecated, alias.Hidden = old, "use --"+current, true
		flags.AddFlag(&alias)
		cmd.MarkFlagsMutuallyExclusive(old, current)
	}
	var logging zap.Options
	standard := flag.NewFlagSet(name, flag.ContinueOnError)
	logging.BindFlags(standard)
	config.RegisterFlags(standard)
	flags.AddGoFlagSet(standard)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if o.MetricsRequireRBAC && !o.SecureMetrics {
			return errors.New("--metrics-require-rbac needs --metrics-secure, or tokens would travel in the clear")
		}
		o.Logger = zap.New(zap.UseFlagOptions(&logging), zap.WriteTo(cmd.ErrOrStderr()))
		log.SetLogger(o.Logger)
		klog.SetLogger(o.Logger)
		o.Namespaces = strings.FieldsFunc(os.Getenv("WATCH_NAMESPACE"), func(r rune) bool { return r == ',' || r == ' ' })
		o.LeaderElectionID = cmp.Or(o.LeaderElectionID, os.Getenv("OPERATOR_NAME"))
		o.LeaderElectionNamespace = cmp.Or(o.LeaderElectionNamespace, os.Getenv("POD_NAMESPACE"))
		cluster, err := config.GetConfig()
		if err != nil {
			return err
		}
		publishBuildInfo(name)
		return run(cmd, cluster)
	}

	root = &cobra.Command{Use: name, Short: "Stand in for " + name}
	root.AddCommand(cmd, &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := cmd.OutOrStdout().Write([]byte(name + " version: Operon " + version.Operon() + "\n"))
			return err
		},
	})
	return root, cmd
}
