package server

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/spf13/pflag"
	apiextensionsapiserver "k8s.io/apiextensions-apiserver/pkg/apiserver"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	"k8s.io/apiserver/pkg/server/egressselector"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/component-base/cli/globalflag"
	"k8s.io/component-base/compatibility"
	"k8s.io/component-base/logs"
	aggregatorscheme "k8s.io/kube-aggregator/pkg/apiserver/scheme"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/controlplane"
	controlplaneapiserver "k8s.io/kubernetes/pkg/controlplane/apiserver"
	"k8s.io/kubernetes/pkg/generated/openapi"
	"k8s.io/kubernetes/plugin/pkg/admission/gc"

	"operon.dev/operon/internal/version"
)

// kubernetesVersion is the version of the Kubernetes that is linked in.
var kubernetesVersion = version.Of("k8s.io/kubernetes")

// apiServerOptions reads kube-apiserver's own flags.
func apiServerOptions(args []string) (*options.ServerRunOptions, error) {
	o := options.NewServerRunOptions()
	// By default the server looks for a network interface to advertise, and fails on a machine that is offline.
	o.GenericServerRunOptions.AdvertiseAddress = net.ParseIP(loopback)
	o.EndpointReconcilerType = "none"
	flags := pflag.NewFlagSet("kube-apiserver", pflag.ContinueOnError)
	for _, set := range o.Flags().FlagSets {
		flags.AddFlagSet(set)
	}
	globalflag.AddGlobalFlags(flags, flags.Name(), logs.SkipLoggingConfigurationFlags())
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	// envtest reads the help to learn which flags there are.
	if flags.Changed("help") {
		flags.PrintDefaults()
		return nil, pflag.ErrHelp
	}
	return o, o.GenericServerRunOptions.ComponentGlobalsRegistry.Set()
}

// admitForControllers sets admission up for a cluster that has the embedded controllers and node.
func admitForControllers(o *options.ServerRunOptions) {
	plugins := o.Admission.GenericAdmission
	plugins.EnablePlugins = append(plugins.EnablePlugins, gc.PluginName)
	// These leave taints and finalizers for controllers that are not here.
	plugins.DisablePlugins = append(plugins.DisablePlugins, "TaintNodesByCondition", "StorageObjectInUseProtection")
}

// apiServer is a kube-apiserver that is ready to run.
type apiServer struct {
	run func(context.Context) error
	// self connects with every permission.
	self *rest.Config
}

// newAPIServer assembles kube-apiserver. If dial is not nil, it makes the connections to pods and Services.
func newAPIServer(ctx context.Context, o *options.ServerRunOptions, dial utilnet.DialFunc) (*apiServer, error) {
	rest.SetDefaultWarningHandler(rest.NoWarnings{})
	completed, err := o.Complete(ctx)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(completed.Validate()...); err != nil {
		return nil, err
	}
	config, err := apiServerConfig(completed, dial)
	if err != nil {
		return nil, err
	}
	completedConfig, err := config.Complete()
	if err != nil {
		return nil, err
	}
	chain, err := app.CreateServerChain(completedConfig)
	if err != nil {
		return nil, err
	}
	prepared, err := chain.PrepareRun()
	if err != nil {
		return nil, err
	}
	return &apiServer{run: prepared.Run, self: rest.CopyConfig(chain.GenericAPIServer.LoopbackClientConfig)}, nil
}

// apiServerConfig does what app.NewConfig does, but adjusts the generic configuration before the rest is derived from it.
func apiServerConfig(o options.CompletedOptions, dial utilnet.DialFunc) (*app.Config, error) {
	schemes := []*runtime.Scheme{legacyscheme.Scheme, apiextensionsapiserver.Scheme, aggregatorscheme.Scheme}
	generic, informers, storage, err := controlplaneapiserver.BuildGenericConfig(
		o.CompletedOptions, schemes, controlplane.DefaultAPIResourceConfigSource(), openapi.GetOpenAPIDefinitions, nil)
	if err != nil {
		return nil, err
	}
	generic.EffectiveVersion = trueVersion{generic.EffectiveVersion}
	if dial != nil {
		generic.EgressSelector = egressselector.NewEgressSelectorWithMap(map[egressselector.EgressType]utilnet.DialFunc{egressselector.Cluster: dial})
	}
	plugins := o.Admission.GenericAdmission
	plugins.Decorators = slices.Insert(plugins.Decorators, 0, seeNewOwnerKinds(generic.LoopbackClientConfig))

	kube, services, initializers, err := app.CreateKubeAPIServerConfig(o, generic, informers, storage)
	if err != nil {
		return nil, err
	}
	proxy := kube.ControlPlane.ProxyTransport
	webhooks := webhook.NewDefaultAuthenticationInfoResolverWrapper(proxy, generic.EgressSelector, generic.LoopbackClientConfig, generic.TracerProvider)
	config := &app.Config{Options: o, KubeAPIs: kube}
	config.ApiExtensions, err = controlplaneapiserver.CreateAPIExtensionsConfig(*generic, informers, initializers, o.CompletedOptions, o.MasterCount, services, webhooks)
	if err != nil {
		return nil, err
	}
	config.Aggregator, err = controlplaneapiserver.CreateAggregatorConfig(*generic, o.CompletedOptions, informers, services, proxy, kube.ControlPlane.PeerProxy, initializers)
	return config, err
}

func (s *apiServer) waitUntilReady(ctx context.Context) error {
	client, err := discovery.NewDiscoveryClientForConfig(s.self)
	if err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		var status int
		client.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).StatusCode(&status)
		return status == http.StatusOK, nil
	})
}

// trueVersion supplies the version that Kubernetes' own build would have given to the linker.
type trueVersion struct{ compatibility.EffectiveVersion }

func (v trueVersion) Info() *apiversion.Info {
	info := v.EffectiveVersion.Info()
	info.GitVersion, info.GitCommit = kubernetesVersion, ""
	return info
}

// seeNewOwnerKinds lets the check of owner references know a kind as soon as its CRD is served.
// Left alone, it refuses such owners for up to 30 seconds.
func seeNewOwnerKinds(self *rest.Config) admission.Decorator {
	return admission.DecoratorFunc(func(plugin admission.Interface, name string) admission.Interface {
		if wants, ok := plugin.(initializer.WantsRESTMapper); ok && name == gc.PluginName {
			kinds := memory.NewMemCacheClient(discovery.NewDiscoveryClientForConfigOrDie(self))
			wants.SetRESTMapper(refreshingMapper{restmapper.NewDeferredDiscoveryRESTMapper(kinds)})
		}
		return plugin
	})
}

type refreshingMapper struct{ meta.ResettableRESTMapper }

func (m refreshingMapper) RESTMappings(kind schema.GroupKind, versions ...string) ([]*meta.RESTMapping, error) {
	if mappings, err := m.ResettableRESTMapper.RESTMappings(kind, versions...); err == nil {
		return mappings, nil
	}
	m.Reset()
	return m.ResettableRESTMapper.RESTMappings(kind, versions...)
}
