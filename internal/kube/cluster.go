// Package kube is how commands reach a cluster: connecting as kubectl does, applying, waiting, and finding out
// why a workload does not run.
package kube

import (
	"errors"
	"fmt"
	"sync"

	"github.com/go-logr/logr"
	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	operatorsv2 "github.com/operator-framework/api/pkg/operators/v2"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"operon.dev/operon/internal/version"
)

// Scheme knows Kubernetes' own types, CRDs and OLM's types.
var Scheme = sync.OnceValue(func() *runtime.Scheme {
	s := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(scheme.AddToScheme, apiextensionsv1.AddToScheme,
		v1alpha1.AddToScheme, operatorsv1.AddToScheme, operatorsv2.AddToScheme)
	utilruntime.Must(builder.AddToScheme(s))
	return s
})

// Options choose a cluster as kubectl's flags do. Empty fields fall back on KUBECONFIG and its current context.
type Options struct {
	Kubeconfig, Context, Namespace string
}

// Cluster is an uncached client for one cluster.
type Cluster struct {
	client.WithWatch
	Config *rest.Config
	// Core serves what the generic client cannot: logs and tokens.
	Core corev1client.CoreV1Interface
	// Context names the cluster for people.
	Context string
	// Namespace is the one that the user chose, or else the context's.
	Namespace string
}

// Connect returns the cluster that the options choose. It sends no request.
func Connect(options Options) (*Cluster, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = options.Kubeconfig
	overrides := &clientcmd.ConfigOverrides{CurrentContext: options.Context}
	overrides.Context.Namespace = options.Namespace
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)

	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; start one with 'operon cluster up', or set KUBECONFIG or --context")
	} else if err != nil {
		return nil, fmt.Errorf("read kubeconfig: %w; 'kubectl config get-contexts' lists the contexts", err)
	}
	cluster, err := New(config)
	if err != nil {
		return nil, err
	}
	if cluster.Namespace, _, err = loader.Namespace(); err != nil {
		return nil, err
	}
	if raw, err := loader.RawConfig(); options.Context != "" {
		cluster.Context = options.Context
	} else if err == nil && raw.CurrentContext != "" {
		cluster.Context = raw.CurrentContext
	}
	return cluster, nil
}

// New returns the cluster that config reaches, in the namespace "default".
func New(config *rest.Config) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = "operon/" + version.Operon()
	config.QPS = -1 // The server's priority and fairness does this job better.
	config.WarningHandlerWithContext = rest.NoWarnings{}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	generic, err := client.NewWithWatch(config, client.Options{Scheme: Scheme(), HTTPClient: httpClient})
	if err != nil {
		return nil, err
	}
	core, err := corev1client.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	return &Cluster{WithWatch: generic, Config: config, Core: core, Context: config.Host, Namespace: "default"}, nil
}

// Quiet drops the client libraries' own logging, which in a command would only repeat the errors that they return.
var Quiet = sync.OnceFunc(func() {
	log.SetLogger(logr.Discard())
	utilruntime.ErrorHandlers = nil // They log what a closed port-forward or watch has left undone.
})
