package admin

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/catalog/registry"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manager/catalogsource"
	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/resolve"
)

const catalogPodTimeout = time.Minute

// olmSources asks the pod of each catalog that a namespace sees. One that does not answer is returned with its error.
func (c *Client) olmSources(ctx context.Context, namespace string) ([]*content.Source, error) {
	manager, err := FindManager(ctx, c.Cluster)
	if err != nil {
		return nil, err
	}
	var sources []*content.Source
	for _, in := range slices.Compact([]string{namespace, manager.CatalogNamespace}) {
		if in == "" {
			continue
		}
		objects, err := content.ListCatalogSources(ctx, c.Cluster, in)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			sources = append(sources, &content.Source{Object: object})
		}
	}
	var asking sync.WaitGroup
	for _, source := range sources {
		asking.Go(func() {
			var index *resolve.Index
			if index, source.Err = c.askCatalogPod(ctx, source.Object); source.Err == nil {
				source.Content = &content.Content{Index: index}
			}
		})
	}
	asking.Wait()
	return sources, nil
}

// servedCatalog is what a pod answered, which holds for as long as the pod lives.
type servedCatalog struct {
	pod   types.UID
	index *resolve.Index
}

func (c *Client) askCatalogPod(ctx context.Context, source *v1alpha1.CatalogSource) (*resolve.Index, error) {
	ctx, cancel := context.WithTimeout(ctx, catalogPodTimeout)
	defer cancel()
	pod, port, err := c.catalogPod(ctx, source)
	if err != nil {
		return nil, err
	}
	key := client.ObjectKeyFromObject(source)
	if known, ok := c.served.Load(key); ok && known.(servedCatalog).pod == pod.UID {
		return known.(servedCatalog).index, nil
	}
	address, err := c.forward(ctx, pod, port)
	if err != nil {
		return nil, fmt.Errorf("forward a port to its pod %s: %w", pod.Name, err)
	}
	served, err := registry.ReadAddress(ctx, address)
	if err != nil {
		return nil, err
	}
	index := resolve.NewIndex(served)
	c.served.Store(key, servedCatalog{pod.UID, index})
	return index, nil
}

// catalogPod finds what stands behind the address at which OLM reaches a catalog: a Service's name or a pod's IP.
func (c *Client) catalogPod(ctx context.Context, source *v1alpha1.CatalogSource) (pod *corev1.Pod, port string, err error) {
	state := source.Status.GRPCConnectionState
	if state == nil || state.LastObservedState != catalogsource.Ready {
		return nil, "", fmt.Errorf("it is not READY; see 'kubectl get pods -n %s -l olm.catalogSource=%s'", source.Namespace, source.Name)
	}
	host, port, err := net.SplitHostPort(state.Address)
	if err != nil {
		return nil, "", err
	}
	namespace := source.Namespace
	var behind client.ListOption = client.MatchingFields{"status.podIP": host}
	if _, notIP := netip.ParseAddr(host); notIP != nil {
		labels := strings.Split(host, ".")
		if len(labels) > 1 {
			namespace = labels[1]
		}
		var service corev1.Service
		if err := c.Cluster.Get(ctx, client.ObjectKey{Namespace: namespace, Name: labels[0]}, &service); err != nil {
			return nil, "", fmt.Errorf("its address %s cannot be reached through the cluster: %w", state.Address, err)
		}
		if len(service.Spec.Selector) == 0 {
			return nil, "", fmt.Errorf("its Service %s selects no pods", service.Name)
		}
		behind = client.MatchingLabels(service.Spec.Selector)
		if i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return strconv.Itoa(int(p.Port)) == port }); i >= 0 && service.Spec.Ports[i].TargetPort.IntVal != 0 {
			port = service.Spec.Ports[i].TargetPort.String()
		}
	}
	var pods corev1.PodList
	if err := c.Cluster.List(ctx, &pods, client.InNamespace(namespace), behind); err != nil {
		return nil, "", err
	}
	i := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil && kube.PodReady(&pod) })
	if i < 0 {
		return nil, "", fmt.Errorf("no ready pod in namespace %s serves its address %s", namespace, state.Address)
	}
	return &pods.Items[i], port, nil
}

// forward returns an address on loopback that leads to a pod's port until ctx ends.
func (c *Client) forward(ctx context.Context, pod *corev1.Pod, port string) (string, error) {
	transport, upgrader, err := spdy.RoundTripperFor(c.Cluster.Config)
	if err != nil {
		return "", err
	}
	url := c.Cluster.Core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("portforward").URL()
	dialer := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, url)
	ready, ended := make(chan struct{}), make(chan error, 1)
	forwarder, err := portforward.NewOnAddressesForStreamingWithContext(ctx, dialer, []string{"127.0.0.1"}, []string{"0:" + port}, ready, io.Discard, io.Discard)
	if err != nil {
		return "", err
	}
	go func() { ended <- forwarder.ForwardPorts() }()
	select {
	case <-ctx.Done():
		return "", context.Cause(ctx)
	case err := <-ended:
		return "", err
	case <-ready:
	}
	ports, err := forwarder.GetPorts()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("127.0.0.1:%d", ports[0].Local), nil
}
