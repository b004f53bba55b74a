// The memcached operator.
package main

import (
	"flag"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	cachev1alpha1 "example.com/memcached/api/v1alpha1"
	"example.com/memcached/internal/controller"
	// +kubebuilder:scaffold:imports
)

var (
	scheme   = runtime.NewScheme()
	setupLog = ctrl.Log.WithName("setup")
)

func init() {
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	utilruntime.Must(cachev1alpha1.AddToScheme(scheme))
	// +kubebuilder:scaffold:scheme
}

func main() {
	probeAddress := flag.String("health-probe-bind-address", ":8081", "address of /healthz and /readyz")
	metricsAddress := flag.String("metrics-bind-address", "0", "address of /metrics, or 0 for none")
	webhookPort := flag.Int("webhook-port", 9443, "port of the webhooks, if there are any")
	leaderElect := flag.Bool("leader-elect", false, "reconcile only while holding the lease in POD_NAMESPACE")
	var logLevel slog.Level
	flag.TextVar(&logLevel, "log-level", slog.LevelInfo, "debug, info or error")
	flag.Parse()
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: logLevel})))

	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Scheme:                 scheme,
		Cache:                  cache.Options{DefaultNamespaces: watchedNamespaces()},
		HealthProbeBindAddress: *probeAddress,
		WebhookServer:          webhook.NewServer(webhook.Options{Port: *webhookPort}),
		Metrics: metricsserver.Options{
			BindAddress:    *metricsAddress,
			SecureServing:  true,
			FilterProvider: authorizeMetrics,
		},

		LeaderElection:          *leaderElect,
		LeaderElectionID:        "memcached.example.com",
		LeaderElectionNamespace: os.Getenv("POD_NAMESPACE"),
		// For a quick handover the old pod gives up its lease, which is safe as long as main returns
		// when the manager stops, while the new pod fills its caches and asks for the lease often.
		LeaderElectionReleaseOnCancel: true,
		RetryPeriod:                   new(400 * time.Millisecond),
		Controller:                    config.Controller{EnableWarmup: new(true)},
	})
	must(err, "Cannot create the manager")
	must(mgr.AddHealthzCheck("ping", healthz.Ping), "Cannot add the health check")
	must(mgr.AddReadyzCheck("ping", healthz.Ping), "Cannot add the ready check")

	must((&controller.MemcachedReconciler{
		Client: mgr.GetClient(),
		Scheme: mgr.GetScheme(),
	}).SetupWithManager(mgr), "Cannot set up the Memcached controller")
	// +kubebuilder:scaffold:builder

	must(mgr.Start(ctrl.SetupSignalHandler()), "The manager failed")
}

// watchedNamespaces reads the comma-separated WATCH_NAMESPACE. None means all.
func watchedNamespaces() map[string]cache.Config {
	list := os.Getenv("WATCH_NAMESPACE")
	if list == "" {
		return nil
	}
	namespaces := map[string]cache.Config{}
	for name := range strings.SplitSeq(list, ",") {
		namespaces[strings.TrimSpace(name)] = cache.Config{}
	}
	return namespaces
}

// authorizeMetrics serves only those whom the cluster allows to get /metrics. It does the job of controller-runtime's
// metrics/filters, which links much of an API server and so adds two thirds to the size of this program.
func authorizeMetrics(restConfig *rest.Config, httpClient *http.Client) (metricsserver.Filter, error) {
	c, err := client.New(restConfig, client.Options{HTTPClient: httpClient})
	check := func(r *http.Request) (int, error) {
		token, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		if token == "" {
			return http.StatusUnauthorized, nil
		}
		identity := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
		if err := c.Create(r.Context(), identity); err != nil || !identity.Status.Authenticated {
			return http.StatusUnauthorized, err
		}
		user := identity.Status.User
		access := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
			NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: strings.ToLower(r.Method), Path: r.URL.Path},
		}}
		for key, values := range user.Extra {
			access.Spec.Extra[key] = authorizationv1.ExtraValue(values)
		}
		if err := c.Create(r.Context(), access); err != nil || !access.Status.Allowed {
			return http.StatusForbidden, err
		}
		return http.StatusOK, nil
	}
	return func(log logr.Logger, next http.Handler) (http.Handler, error) {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch status, err := check(r); {
			case err != nil:
				log.Error(err, "Cannot review a request for metrics")
				w.WriteHeader(http.StatusInternalServerError)
			case status != http.StatusOK:
				http.Error(w, http.StatusText(status), status)
			default:
				next.ServeHTTP(w, r)
			}
		}), nil
	}, err
}

func must(err error, message string) {
	if err != nil {
		setupLog.Error(err, message)
		os.Exit(1)
	}
}
