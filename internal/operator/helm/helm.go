// Package helm is the runtime of Helm operators. Helm's SDK renders the charts, and the releases are Helm's own.
// Their objects are applied here, since each one must be checked against who owns it and what its resource may reach.
package helm

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"time"

	"github.com/spf13/cobra"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"operon.dev/operon/internal/operator"
	helmproject "operon.dev/operon/internal/project/helm"
)

const (
	prefix = "helm.sdk.operatorframework.io/"
	// Finalizer holds a resource until its release is uninstalled.
	Finalizer = prefix + "uninstall-release"
	// ChartLabel is on every object of a release.
	ChartLabel = prefix + "chart"
)

// Annotations of a resource. All but the first take a truth.
const (
	periodAnnotation        = prefix + "reconcile-period"
	upgradeForceAnnotation  = prefix + "upgrade-force"
	rollbackForceAnnotation = prefix + "rollback-force"
	uninstallWaitAnnotation = prefix + "uninstall-wait"
	adoptAnnotation         = "operon.dev/adopt-release"
	skipHooksAnnotation     = "operon.dev/skip-delete-hooks"
)

// Options configure an operator.
type Options struct {
	operator.Options
	// SuppressOverrideValues keeps the values of overrides out of events.
	SuppressOverrideValues bool
	// HookTimeout bounds the wait for one hook. Zero means Helm's five minutes.
	HookTimeout time.Duration
}

// NewCommand returns helm-operator.
func NewCommand() *cobra.Command {
	// A pass mostly waits for the API server or a hook, so there are more workers than cores.
	o := Options{Period: time.Minute, Workers: max(16, runtime.NumCPU()), MetricsAddress: ":8080", HealthAddress: ":8081"}
	root, run := operator.NewCommand("helm-operator", &o.Options, func(cmd *cobra.Command, cluster *rest.Config) error {
		return Run(cmd.Context(), cluster, o)
	})
	run.Flags().BoolVar(&o.SuppressOverrideValues, "suppress-override-values", false, "keep the values of overrides out of events")
	run.Flags().DurationVar(&o.HookTimeout, "hook-timeout", defaultHookTimeout, "how long one hook may take")
	root.AddCommand(&cobra.Command{
		Use: "create NAME DIR", Short: "Write Helm's starter chart", Args: cobra.ExactArgs(2), Hidden: true,
		RunE: func(_ *cobra.Command, args []string) error {
			_, err := chartutil.Create(args[0], args[1])
			return err
		},
	})
	return root
}

// Run runs an operator until ctx ends. The paths of charts start at the working directory, or else beside the watches file.
func Run(ctx context.Context, cluster *rest.Config, o Options) error {
	o.HookTimeout = cmp.Or(o.HookTimeout, defaultHookTimeout)
	entries, err := helmproject.ReadWatches(o.WatchesFile, o.WatchesFile)
	if err != nil {
		return err
	}
	m, err := operator.NewManager(cluster, o.Options)
	if err != nil {
		return err
	}
	discover, err := discovery.NewDiscoveryClientForConfigAndClient(cluster, m.GetHTTPClient())
	if err != nil {
		return err
	}
	server := &server{Manager: m, discovery: discover}
	for _, w := range entries {
		r, err := newRuntime(server, w, o, filepath.Dir(o.WatchesFile))
		if err != nil {
			return err
		}
		selector, err := labels.ValidatedSelectorFromSet(labels.Set{ChartLabel: r.chart.Name()})
		if err != nil {
			return w.Source.Errorf("the chart's name must do as a label: %w", err)
		}
		_, err = m.Control(operator.Controller{
			Watch: w.Watch, Runtime: r, Finalizer: Finalizer, OldFinalizers: []string{"uninstall-helm-release"}, PeriodAnnotation: periodAnnotation,
			OnAnnotations: true, Eager: true, DependentSelector: selector.String(), Summarize: unready,
		})
		if err != nil {
			return fmt.Errorf("watch %s: %w", w.Kind, err)
		}
	}
	return m.Start(ctx)
}
