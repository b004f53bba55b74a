// Package manager is the lifecycle manager: one process that serves OLM's APIs. Each subpackage is the controller of
// one kind, or something that they share.
package manager

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-containerregistry/pkg/authn"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrl "sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"operon.dev/operon/internal/certs"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/manager/manifests"
	"operon.dev/operon/internal/version"
)

// leaseRequestTimeout lets a lease be renewed on a second try within its deadline of ten seconds.
const leaseRequestTimeout = 5 * time.Second

// Options configure Run.
type Options struct {
	// Namespace is the manager's own, which holds its lease, certificate and configuration.
	Namespace string
	// GlobalCatalogNamespace holds the catalogs that every namespace sees. It defaults to Namespace.
	GlobalCatalogNamespace string

	// LeaderElection makes replicas take turns. A process that has the Identity of one that died takes over at once,
	// so two that may run together must not share it. It defaults to a random one.
	LeaderElection bool
	Identity       string

	// Each address is HOST:PORT, or empty for no such server.
	HealthAddress, MetricsAddress, PackageAddress string

	// MaxCatalogBytes bounds a catalog's unpacked size.
	MaxCatalogBytes int64
	// Clouds are the credentials that the configuration may turn on, by name.
	Clouds map[string]authn.Keychain
	Logger logr.Logger
}

// Run runs the manager until ctx ends or it loses its lease.
func Run(ctx context.Context, config *rest.Config, options Options) error {
	options.Namespace = cmp.Or(options.Namespace, manifests.Namespace)
	options.GlobalCatalogNamespace = cmp.Or(options.GlobalCatalogNamespace, options.Namespace)
	options.Identity = cmp.Or(options.Identity, string(uuid.NewUUID()))
	config = rest.CopyConfig(config)
	config.UserAgent = manifests.Name + "/" + version.Operon()
	config.QPS = -1 // The server's priority and fairness does this job better.

	mgr, err := newManager(config, options)
	if err != nil {
		return fmt.Errorf("set up the manager: %w", err)
	}
	// A restarted container finds its bundles again.
	dir := filepath.Join(os.TempDir(), manifests.Name+"-"+options.Identity)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("make the cache directory: %w", err)
	}
	defer os.RemoveAll(dir)
	store := content.NewStore(content.Options{
		Cached: mgr.GetCache(), Live: mgr.GetAPIReader(), Dir: dir,
		Namespace: options.Namespace, GlobalNamespace: options.GlobalCatalogNamespace,
		Clouds: options.Clouds, MaxCatalogBytes: options.MaxCatalogBytes,
	})
	if err := setupControllers(ctx, mgr, store, options); err != nil {
		return fmt.Errorf("set up the controllers: %w", err)
	}
	return mgr.Start(ctx)
}

func newManager(config *rest.Config, options Options) (ctrl.Manager, error) {
	lock, err := leaseLock(config, options)
	if err != nil {
		return nil, err
	}
	metrics, err := metricsOptions(options)
	if err != nil {
		return nil, err
	}
	mgr, err := ctrl.New(config, ctrl.Options{
		Scheme: kube.Scheme(), Cache: cacheOptions(), Logger: options.Logger,
		LeaderElection: options.LeaderElection, LeaderElectionID: manifests.Name,
		LeaderElectionResourceLockInterface: lock, LeaderElectionReleaseOnCancel: true,
		HealthProbeBindAddress: options.HealthAddress, Metrics: metrics,
		// Tests run one manager after another in a process.
		Controller: ctrlconfig.Controller{SkipNameValidation: new(true)},
	})
	if err != nil {
		return nil, err
	}
	if err := mgr.AddHealthzCheck("ping", healthz.Ping); err != nil {
		return nil, err
	}
	// Only the kinds watched from the start count: one that a bundle ships may never be listed.
	var synced atomic.Bool
	return mgr, mgr.AddReadyzCheck("cache", func(r *http.Request) error {
		if !synced.Load() && !mgr.GetCache().WaitForCacheSync(r.Context()) {
			return errors.New("the cache has not synced")
		}
		synced.Store(true)
		return nil
	})
}

func leaseLock(config *rest.Config, options Options) (resourcelock.Interface, error) {
	config = rest.CopyConfig(config)
	config.Timeout = leaseRequestTimeout
	leases, err := coordinationv1.NewForConfig(config)
	return &resourcelock.LeaseLock{
		LeaseMeta: metav1.ObjectMeta{Namespace: options.Namespace, Name: manifests.Name}, Client: leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: options.Identity},
	}, err
}

// metricsOptions serve metrics to those who may get /metrics, since they name every tenant's operators.
func metricsOptions(options Options) (metricsserver.Options, error) {
	if options.MetricsAddress == "" {
		return metricsserver.Options{BindAddress: "0"}, nil
	}
	// The library would make an RSA key, which can take a second.
	notAfter := time.Now().AddDate(10, 0, 0)
	authority, err := certs.NewAuthority(manifests.Name, notAfter)
	if err != nil {
		return metricsserver.Options{}, err
	}
	pair, err := authority.IssueServer(certs.ServiceHosts(manifests.Name, options.Namespace), notAfter)
	if err != nil {
		return metricsserver.Options{}, err
	}
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	return metricsserver.Options{
		BindAddress: options.MetricsAddress, SecureServing: true, FilterProvider: filters.WithAuthenticationAndAuthorization,
		TLSOpts: []func(*tls.Config){func(c *tls.Config) {
			c.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &certificate, nil }
		}},
	}, err
}
