package live

import (
	"net"
	"net/netip"
	"sync"

	"operon.dev/operon/internal/cluster/process"
	"operon.dev/operon/internal/progress"
)

// ports keeps the operator on loopback, and moves a port only if it is taken.
type ports struct {
	report *progress.Reporter
	// real has the port that the operator got for each that it has asked for.
	real sync.Map
}

// address returns where the operator listens in place of port, if it has come that far.
func (p *ports) address(port uint16) (_ netip.AddrPort, known bool) {
	if real, ok := p.real.Load(port); ok {
		return netip.AddrPortFrom(loopback, real.(uint16)), true
	}
	return netip.AddrPortFrom(loopback, port), !process.CanRedirect()
}

func (p *ports) Listen(port uint16) (uint16, error) {
	address, _ := p.address(port)
	if probe, err := net.Listen("tcp", address.String()); err == nil {
		p.real.Store(port, address.Port())
		return address.Port(), probe.Close()
	}
	free, err := process.FreePort()
	if err == nil {
		p.real.Store(port, free)
		p.report.Infof("Port %d is taken, so the operator gets %d.", port, free)
	}
	return free, err
}

func (p *ports) Connect(address netip.AddrPort) (netip.AddrPort, error) {
	// A server that checks itself names no host. One that is named is the user's, and may be what has taken the port.
	if real, known := p.address(address.Port()); known && address.Addr().IsUnspecified() {
		return real, nil
	}
	return address, nil
}
