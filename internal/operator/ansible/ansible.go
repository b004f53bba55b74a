// Package ansible is the runtime of Ansible operators. Each pass over a resource is one run of ansible-playbook,
// which reaches the cluster through a proxy.
package ansible

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"operon.dev/operon/internal/operator"
	"operon.dev/operon/internal/operator/ansible/modules"
	"operon.dev/operon/internal/operator/ansible/playbook"
	"operon.dev/operon/internal/operator/ansible/proxy"
	content "operon.dev/operon/internal/project/ansible"
)

// Annotations of a resource.
const (
	periodAnnotation    = "ansible.sdk.operatorframework.io/reconcile-period"
	verbosityAnnotation = "ansible.sdk.operatorframework.io/verbosity"
	artifactsAnnotation = "ansible.sdk.operatorframework.io/max-runner-artifacts"
)

const (
	maxVerbosity     = 7
	defaultArtifacts = 20
)

// Options are the runtime's settings.
type Options struct {
	operator.Options
	// NoOwnership leaves the objects that tasks create unmarked and unwatched.
	NoOwnership bool
	Verbosity   int
	// Args are added to ansible-playbook's.
	Args      []string
	LogEvents LogEvents
	ProxyPort int
	// Timeout, unless it is zero, bounds a run.
	Timeout time.Duration
	// Output takes Ansible's own output, where the environment asks for it.
	Output io.Writer
}

// shared is what the reconcilers of all kinds use.
type shared struct {
	Options
	manager *operator.Manager
	ansible *playbook.Ansible
	proxy   *proxy.Proxy
	metrics *modules.Metrics
}

// Run runs the operator that the working directory holds, until ctx ends.
func Run(ctx context.Context, cluster *rest.Config, o Options) error {
	entries, err := content.ReadWatches(o.WatchesFile)
	if err != nil {
		return err
	}
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	s := &shared{Options: o, metrics: &modules.Metrics{Registry: metrics.Registry}}
	if s.ansible, err = playbook.Open(ctx); err != nil {
		return err
	}
	defer s.ansible.Close()
	if s.manager, err = operator.NewManager(cluster, o.Options); err != nil {
		return err
	}
	if s.proxy, err = proxy.Start(cluster, o.ProxyPort); err != nil {
		return err
	}
	defer s.proxy.Close()
	for _, entry := range entries {
		if err := entry.Locate(content.SearchPath{Dir: dir, Roles: s.ansible.Roles, Collections: s.ansible.Collections}); err != nil {
			return err
		}
		if err := s.control(entry); err != nil {
			return err
		}
	}
	publishMetrics()
	return s.manager.Start(ctx)
}

func (s *shared) control(w content.Watch) (err error) {
	if w.MarkUnsafe != nil && !*w.MarkUnsafe {
		s.Logger.Info("markUnsafe: false has no effect, as text from a resource is never evaluated", "entry", w.Source.String())
	}
	r := &reconciler{shared: s, watch: w}
	controller := operator.Controller{Watch: w.Watch, Runtime: r, PeriodAnnotation: periodAnnotation, OnAnnotations: w.WatchAnnotationsChanges, Forget: r.removeArtifacts}
	if w.Finalizer != nil {
		controller.Finalizer = w.Finalizer.Name
	}
	suffix := strings.ToUpper(strings.ReplaceAll(w.Kind+"_"+w.Group, ".", "_"))
	if controller.Workers, err = numberFromEnv(0, "MAX_CONCURRENT_RECONCILES_"+suffix, "WORKER_"+suffix); err != nil {
		return err
	}
	if r.verbosity, err = numberFromEnv(s.Verbosity, "ANSIBLE_VERBOSITY_"+suffix); err != nil {
		return err
	}
	r.artifacts = cmp.Or(max(w.MaxRunnerArtifacts, 0), defaultArtifacts)
	_, err = s.manager.Control(controller)
	return err
}

// numberFromEnv returns the first of some variables that is set.
func numberFromEnv(fallback int, names ...string) (int, error) {
	for _, name := range names {
		if text := os.Getenv(name); text != "" {
			number, err := strconv.Atoi(text)
			if err != nil || number < 0 {
				return 0, fmt.Errorf("the variable %s is %q, but must be a whole number", name, text)
			}
			return number, nil
		}
	}
	return fallback, nil
}
