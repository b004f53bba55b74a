package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"operon.dev/operon/internal/cluster/process"
)

// Pod and Service addresses exist only as names. A connection to one goes to the loopback port of the process behind it.

var podNetwork = netip.MustParsePrefix("10.244.0.0/16")

// ports maps the ports that a pod's programs ask for to those that they get.
type ports struct {
	sync.Mutex
	real map[uint16]uint16
}

func (p *ports) set(port, real uint16) {
	p.Lock()
	defer p.Unlock()
	if p.real == nil {
		p.real = map[uint16]uint16{}
	}
	p.real[port] = real
}

// Listen gives the pod a free loopback port in place of port.
func (p *pod) Listen(port uint16) (uint16, error) {
	p.ports.Lock()
	moved := slices.Contains(slices.Collect(maps.Values(p.ports.real)), port)
	p.ports.Unlock()
	if moved {
		return port, nil // A signal made the program repeat a call that was rewritten already.
	}
	real, err := process.FreePort()
	if err == nil {
		p.ports.set(port, real)
	}
	return real, err
}

// Connect returns where a connection from the pod really goes.
func (p *pod) Connect(address netip.AddrPort) (netip.AddrPort, error) {
	if ip := address.Addr(); !ip.IsLoopback() && !ip.IsUnspecified() {
		return p.node.route(address)
	}
	if real, err := p.hostPort(address.Port()); err == nil {
		return netip.AddrPortFrom(loopback, real), nil
	}
	return address, nil
}

func (p *pod) hostPort(port uint16) (uint16, error) {
	if p.simulated() {
		return 0, fmt.Errorf("pod %s is simulated, so nothing answers: the embedded cluster runs only images that Operon built on this machine", p.name)
	}
	p.ports.Lock()
	defer p.ports.Unlock()
	if real, ok := p.ports.real[port]; ok {
		return real, nil
	}
	return 0, fmt.Errorf("connection refused: nothing in pod %s listens on port %d", p.name, port)
}

// Dial makes the API server's connections to Services, pods and the node.
func (n *Node) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if parsed, err := netip.ParseAddrPort(address); err == nil {
		if parsed, err = n.route(parsed); err != nil {
			return nil, err
		}
		address = parsed.String()
	}
	return (&net.Dialer{}).DialContext(ctx, network, address)
}

// route returns the real address behind that of a Service or pod. Any other is real already.
func (n *Node) route(address netip.AddrPort) (netip.AddrPort, error) {
	n.mu.Lock()
	running := n.running
	n.mu.Unlock()
	if !running {
		// Until the Services are known, one of their addresses could be taken for a machine on the user's network.
		return address, errors.New("the embedded cluster is still starting")
	}
	services, _ := n.services.List(labels.Everything())
	i := slices.IndexFunc(services, func(s *corev1.Service) bool { return s.Spec.ClusterIP == address.Addr().String() })
	if i < 0 {
		return n.routeToPod(address)
	}
	err := fmt.Errorf("no endpoints available for service %q", services[i].Namespace+"/"+services[i].Name)
	for _, endpoint := range n.endpoints(services[i], address.Port()) {
		var real netip.AddrPort
		if real, err = n.routeToPod(endpoint); err == nil {
			return real, nil
		}
	}
	return address, err
}

func (n *Node) routeToPod(address netip.AddrPort) (netip.AddrPort, error) {
	n.mu.Lock()
	p, known := n.addresses[address.Addr()]
	n.mu.Unlock()
	switch {
	case p != nil:
		port, err := p.hostPort(address.Port())
		return netip.AddrPortFrom(loopback, port), err
	case known || podNetwork.Contains(address.Addr()):
		return address, fmt.Errorf("no pod runs at %s", address.Addr())
	}
	return address, nil
}

// endpoints returns the ready addresses behind a Service's port.
func (n *Node) endpoints(service *corev1.Service, port uint16) (addresses []netip.AddrPort) {
	i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == int32(port) })
	if i < 0 {
		return nil
	}
	all, _ := n.slices.EndpointSlices(service.Namespace).List(labels.SelectorFromSet(labels.Set{discoveryv1.LabelServiceName: service.Name}))
	for _, slice := range all {
		for _, target := range slice.Ports {
			if ptr.Deref(target.Name, "") != service.Spec.Ports[i].Name || target.Port == nil {
				continue
			}
			for _, endpoint := range slice.Endpoints {
				if ip, err := netip.ParseAddr(endpoint.Addresses[0]); err == nil && ptr.Deref(endpoint.Conditions.Ready, true) {
					addresses = append(addresses, netip.AddrPortFrom(ip, uint16(*target.Port)))
				}
			}
		}
	}
	return addresses
}

// freeAddress goes round the network, so that a pod does not inherit the address of one that has just gone.
func (n *Node) freeAddress() netip.Addr {
	for {
		if n.lastIP = n.lastIP.Next(); !podNetwork.Contains(n.lastIP) {
			n.lastIP = podNetwork.Addr().Next()
		}
		if _, used := n.addresses[n.lastIP]; !used || len(n.addresses) >= 1<<16-1 {
			return n.lastIP
		}
	}
}
