package controllers

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/cache"
	"k8s.io/controller-manager/pkg/informerfactory"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/kubernetes/pkg/controller/garbagecollector"
	"k8s.io/kubernetes/pkg/controller/namespace/deletion"
)

const (
	// discoveryLag is how long after a CRD or APIService changes discovery may still be catching up.
	discoveryLag    = 3 * time.Second
	discoveryPeriod = 500 * time.Millisecond
	discoveryIdle   = time.Minute
)

func (s *Set) addGarbageCollector(ctx context.Context) {
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(s.Client.Discovery()))
	collector, err := garbagecollector.NewGarbageCollector(ctx, s.Client, s.metadata, mapper, garbagecollector.DefaultIgnoredResources(),
		informerfactory.NewInformerFactory(s.Informers, s.metadataInformers), s.informersStarted)
	s.errs = append(s.errs, err)

	kinds := &changedKinds{ServerResourcesInterface: s.Client.Discovery(), changed: make(chan struct{}, 1)}
	for _, informer := range []cache.SharedIndexInformer{
		s.metadataInformers.ForResource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")).Informer(),
		s.metadataInformers.ForResource(apiregistrationv1.SchemeGroupVersion.WithResource("apiservices")).Informer(),
	} {
		s.OnChange(informer, func(cache.ObjectName) {
			select {
			case kinds.changed <- struct{}{}:
			default:
			}
		})
	}
	s.runs = append(s.runs,
		func(ctx context.Context) { collector.Run(ctx, workers, 10*time.Second) },
		func(ctx context.Context) { collector.Sync(ctx, kinds, discoveryPeriod) })
}

// changedKinds makes the garbage collector's poll of discovery wait for a reason to look.
// So it follows a new kind at once, where it usually takes up to 30 seconds, and costs nothing when idle.
type changedKinds struct {
	discovery.ServerResourcesInterface
	changed    chan struct{}
	lastChange time.Time
}

func (k *changedKinds) ServerPreferredResources() ([]*metav1.APIResourceList, error) {
	pause := discoveryIdle
	if time.Since(k.lastChange) < discoveryLag {
		pause = 0
	}
	select {
	case <-k.changed:
		k.lastChange = time.Now()
	case <-time.After(pause):
	}
	return k.ServerResourcesInterface.ServerPreferredResources()
}

// addNamespaceDeleter runs Kubernetes' own deleter, without the five seconds that its controller grants to other API servers.
func (s *Set) addNamespaceDeleter(ctx context.Context) {
	core, namespaces := s.Client.CoreV1(), s.Informers.Core().V1().Namespaces()
	deleter := deletion.NewNamespacedResourcesDeleter(ctx, core.Namespaces(), s.metadata, core, s.Client.Discovery().ServerPreferredNamespacedResources, corev1.FinalizerKubernetes)
	s.Reconcile(namespaces.Informer(), func(ctx context.Context, name cache.ObjectName) error {
		if namespace, err := namespaces.Lister().Get(name.Name); err != nil || namespace.DeletionTimestamp == nil {
			return nil
		}
		// Requests that were admitted just before the deletion must land first.
		time.Sleep(200 * time.Millisecond)
		return deleter.Delete(ctx, name.Name)
	})
}
