// Package node is the embedded cluster's scheduler and kubelet. A container whose image was built under this home
// runs as a process. Every other one is simulated, and marked so.
package node

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	discoverylisters "k8s.io/client-go/listers/discovery/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"operon.dev/operon/internal/cluster/server/controllers"
	"operon.dev/operon/internal/image"
)

const (
	nodeName = "operon"
	// shutdownGrace is the most time that a pod gets to end when the cluster stops.
	shutdownGrace = 5 * time.Second
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// Host is what a node needs to run processes.
type Host struct {
	// Dir holds the pods' files. It is emptied at the start.
	Dir string
	// Find returns the digest and program of an image that may run.
	Find func(ref string) (digest string, program image.Program, ok bool)
	// Server has the address and authority of the API server.
	Server *rest.Config
	// DockerConfig is put in each process's home, as a cloud's node has credentials for its registry.
	DockerConfig []byte
	// Hold stays open for as long as a process is left.
	Hold *os.File
	// TLS secures the endpoint from which the API server reads logs.
	TLS *tls.Config
}

// Node runs the cluster's pods.
type Node struct {
	host    *Host
	version string

	client     kubernetes.Interface
	events     record.EventRecorder
	podList    corelisters.PodLister
	secrets    corelisters.SecretLister
	configMaps corelisters.ConfigMapLister
	services   corelisters.ServiceLister
	slices     discoverylisters.EndpointSliceLister
	enqueue    func(cache.ObjectName)
	turns      turns

	mu       sync.Mutex
	running  bool
	stopping bool
	pods     map[cache.ObjectName]*pod
	// addresses has the pod IPs in use. That of a pod that is not taken up yet maps to nil.
	addresses map[netip.Addr]*pod
	lastIP    netip.Addr
	admitted  int
}

// New returns a node of a Kubernetes version. With no host it simulates every pod.
func New(version string, host *Host) *Node {
	return &Node{host: host, version: version, pods: map[cache.ObjectName]*pod{}, addresses: map[netip.Addr]*pod{}}
}

// Start starts the node along with the controllers, and returns once no pod's status is left over from the last start.
func (n *Node) Start(ctx context.Context, set *controllers.Set) error {
	n.attach(ctx, set)
	port := 0
	if n.host != nil {
		var err error
		if port, err = n.serve(); err != nil {
			return err
		}
		if err := os.RemoveAll(n.host.Dir); err != nil {
			return err
		}
	}
	if err := n.register(ctx, port); err != nil {
		return fmt.Errorf("register the node: %w", err)
	}
	old, err := n.client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + nodeName})
	if err != nil {
		return err
	}
	for _, object := range old.Items {
		if ip, err := netip.ParseAddr(object.Status.PodIP); err == nil {
			n.addresses[ip] = nil
		}
	}
	if err := set.Start(ctx); err != nil {
		return err
	}
	n.mu.Lock()
	n.running = true
	n.mu.Unlock()
	// Tokens are renewed as their pods are looked at.
	go wait.UntilWithContext(ctx, func(context.Context) { n.revisit(metav1.NamespaceAll) }, time.Minute)
	// A webhook that is down may keep a status from being written, which is no reason to fail.
	_ = wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, 10*time.Second, true, func(context.Context) (bool, error) {
		for _, object := range old.Items {
			name := cache.MetaObjectToName(&object)
			if p := n.pod(name); !isFinished(&object) && object.DeletionTimestamp == nil && (p == nil || !p.reported.Load()) {
				return false, nil
			}
		}
		return true, nil
	})
	return nil
}

func (n *Node) attach(ctx context.Context, set *controllers.Set) {
	core := set.Informers.Core().V1()
	n.client = set.Client
	n.podList, n.secrets, n.configMaps, n.services = core.Pods().Lister(), core.Secrets().Lister(), core.ConfigMaps().Lister(), core.Services().Lister()
	n.slices = set.Informers.Discovery().V1().EndpointSlices().Lister()
	n.enqueue = set.Reconcile(core.Pods().Informer(), n.sync)
	for _, informer := range []cache.SharedIndexInformer{core.Secrets().Informer(), core.ConfigMaps().Informer()} {
		set.OnChange(informer, func(name cache.ObjectName) { n.revisit(name.Namespace) })
	}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: n.client.CoreV1().Events("")})
	n.events = broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "kubelet", Host: nodeName})
}

// Stop ends all processes. Their pods stay, and run again at the next start.
func (n *Node) Stop() {
	n.mu.Lock()
	n.stopping = true
	var pods []*pod
	for _, p := range n.pods {
		pods = append(pods, p)
		p.stop(shutdownGrace)
	}
	n.mu.Unlock()
	for _, p := range pods {
		<-p.done
	}
}

// capacity is nominal: nothing is measured against it.
var capacity = corev1.ResourceList{
	corev1.ResourceCPU:              *resource.NewQuantity(int64(runtime.NumCPU()), resource.DecimalSI),
	corev1.ResourceMemory:           resource.MustParse("64Gi"),
	corev1.ResourceEphemeralStorage: resource.MustParse("1Ti"),
	corev1.ResourcePods:             resource.MustParse("10000"),
}

func (n *Node) register(ctx context.Context, port int) error {
	nodes := n.client.CoreV1().Nodes()
	node, err := nodes.Get(ctx, nodeName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		labels := map[string]string{corev1.LabelHostname: nodeName, corev1.LabelOSStable: "linux", corev1.LabelArchStable: runtime.GOARCH}
		node, err = nodes.Create(ctx, &corev1.Node{Name: nodeName, Labels: labels}, metav1.CreateOptions{})
	}
	if err != nil {
		return err
	}
	now := metav1.Now()
	node.Status = corev1.NodeStatus{
		Capacity:        capacity,
		Allocatable:     capacity,
		Conditions:      []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "Embedded", LastHeartbeatTime: now, LastTransitionTime: now}},
		Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: loopback.String()}, {Type: corev1.NodeHostName, Address: nodeName}},
		DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(port)}},
		NodeInfo:        corev1.NodeSystemInfo{KubeletVersion: n.version, OperatingSystem: "linux", Architecture: runtime.GOARCH, ContainerRuntimeVersion: "operon://processes"},
	}
	_, err = nodes.UpdateStatus(ctx, node, metav1.UpdateOptions{})
	return err
}

func (n *Node) pod(name cache.ObjectName) *pod {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.pods[name]
}

// revisit brings the volumes of a namespace's processes up to date.
func (n *Node) revisit(namespace string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for name, p := range n.pods {
		if !p.simulated() && (namespace == metav1.NamespaceAll || namespace == name.Namespace) {
			n.enqueue(name)
		}
	}
}

// sync takes one pod a step further. It is never called twice at once for one name.
func (n *Node) sync(ctx context.Context, name cache.ObjectName) error {
	object, _ := n.podList.Pods(name.Namespace).Get(name.Name)
	p := n.pod(name)
	if p != nil && (object == nil || object.UID != p.uid) {
		p.stop(0)
		<-p.done
		n.forget(p)
		p = nil
	}
	switch {
	case object == nil:
		return nil
	case object.Spec.NodeName == "":
		return n.schedule(ctx, object)
	case object.Spec.NodeName != nodeName:
		return nil
	case p == nil && isFinished(object):
		return n.finishDeletion(ctx, object)
	case p == nil:
		if p = n.admit(object); p == nil {
			return nil
		}
	}
	p.update(ctx, object)
	ended := p.ended()
	if err := n.report(ctx, p, object); err != nil || !ended {
		return err
	}
	return n.finishDeletion(ctx, object)
}

func (n *Node) schedule(ctx context.Context, object *corev1.Pod) error {
	if len(object.Spec.SchedulingGates) > 0 || object.DeletionTimestamp != nil {
		return nil
	}
	return n.client.CoreV1().Pods(object.Namespace).Bind(ctx, &corev1.Binding{
		Name: object.Name, UID: object.UID,
		Target: corev1.ObjectReference{Kind: "Node", Name: nodeName},
	}, metav1.CreateOptions{})
}

// admit takes a pod up, unless the node is stopping.
func (n *Node) admit(object *corev1.Pod) *pod {
	p := newPod(n, object)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.stopping {
		return nil
	}
	if ip, err := netip.ParseAddr(object.Status.PodIP); err == nil {
		p.ip = ip
	} else {
		p.ip = n.freeAddress()
	}
	n.admitted++
	p.serial = n.admitted
	n.pods[p.name], n.addresses[p.ip] = p, p
	p.start()
	return p
}

func (n *Node) forget(p *pod) {
	n.mu.Lock()
	delete(n.pods, p.name)
	delete(n.addresses, p.ip)
	n.mu.Unlock()
	if p.dir != "" {
		_ = os.RemoveAll(p.dir)
	}
}

func (n *Node) finishDeletion(ctx context.Context, object *corev1.Pod) error {
	if object.DeletionTimestamp == nil {
		return nil
	}
	options := metav1.NewPreconditionDeleteOptions(string(object.UID))
	options.GracePeriodSeconds = new(int64)
	if err := n.client.CoreV1().Pods(object.Namespace).Delete(ctx, object.Name, *options); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

func isFinished(object *corev1.Pod) bool {
	return object.Status.Phase == corev1.PodSucceeded || object.Status.Phase == corev1.PodFailed
}
