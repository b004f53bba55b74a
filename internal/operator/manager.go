// Package operator is the loop that the Helm and Ansible runtimes share: flags and set-up, watches of resources and
// their dependents, finalizers, ownership, status and back-off. A runtime implements [Runtime], and gives
// [Manager.Control] one [Controller] for each entry of watches.yaml.
package operator

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// Manager runs an operator's loops. Its Start returns when the context ends or the lease is lost.
// The embedded manager's cache is not used, and holds nothing.
type Manager struct {
	manager.Manager
	Options Options
	// Dynamic and Core are not cached.
	Dynamic dynamic.Interface
	Core    corev1client.CoreV1Interface

	events record.EventBroadcaster
}

// NewManager sends no request.
func NewManager(cluster *rest.Config, o Options) (*Manager, error) {
	o.Namespaces = slices.Compact(slices.Sorted(slices.Values(o.Namespaces)))
	metrics := metricsserver.Options{BindAddress: cmp.Or(o.MetricsAddress, "0"), SecureServing: o.SecureMetrics}
	if o.MetricsRequireRBAC {
		metrics.FilterProvider = filters.WithAuthenticationAndAuthorization
	}
	if !o.HTTP2 {
		metrics.TLSOpts = append(metrics.TLSOpts, func(c *tls.Config) { c.NextProtos = []string{"http/1.1"} })
	}
	inner, err := manager.New(cluster, manager.Options{
		Logger: o.Logger, Metrics: metrics, HealthProbeBindAddress: o.HealthAddress,
		LeaderElection: o.LeaderElection, LeaderElectionID: o.LeaderElectionID, LeaderElectionNamespace: o.LeaderElectionNamespace,
		LeaderElectionReleaseOnCancel: true,
		LeaseDuration:                 unlessZero(o.LeaseDuration), RenewDeadline: unlessZero(o.RenewDeadline),
		GracefulShutdownTimeout: unlessZero(o.ShutdownTimeout),
		Controller:              config.Controller{SkipNameValidation: new(true)},
	})
	if err != nil {
		return nil, fmt.Errorf("set up the operator: %w", err)
	}
	m := &Manager{Manager: inner, Options: o}
	if m.Dynamic, err = dynamic.NewForConfigAndClient(m.GetConfig(), m.GetHTTPClient()); err != nil {
		return nil, err
	}
	if m.Core, err = corev1client.NewForConfigAndClient(m.GetConfig(), m.GetHTTPClient()); err != nil {
		return nil, err
	}
	m.events = record.NewBroadcaster()
	return m, errors.Join(m.AddHealthzCheck("ping", healthz.Ping), m.AddReadyzCheck("ping", healthz.Ping))
}

// Start runs the loops.
func (m *Manager) Start(ctx context.Context) error {
	m.events.StartRecordingToSink(&optionalEvents{EventSink: &corev1client.EventSinkImpl{Interface: m.Core.Events("")}, log: m.GetLogger()})
	defer m.events.Shutdown()
	return m.Manager.Start(ctx)
}

func (m *Manager) recorder(name string) record.EventRecorder {
	return m.events.NewRecorder(m.GetScheme(), corev1.EventSource{Component: name})
}

func unlessZero(d time.Duration) *time.Duration {
	if d == 0 {
		return nil
	}
	return &d
}
