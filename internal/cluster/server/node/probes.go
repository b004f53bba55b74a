package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/kubernetes/pkg/probe"
	grpcprobe "k8s.io/kubernetes/pkg/probe/grpc"
	httpprobe "k8s.io/kubernetes/pkg/probe/http"
	tcpprobe "k8s.io/kubernetes/pkg/probe/tcp"
)

var httpProber = httpprobe.New(false)

// probe keeps the container's Started and Ready true to its probes until ctx ends, and calls restart if it is unhealthy.
// Startup and readiness probes skip their initial delay and repeat quickly until they pass, so a pod is ready as soon as its program is.
func (c *container) probe(ctx context.Context, restart func()) {
	if startup := c.spec.StartupProbe; startup != nil {
		limit := seconds(startup.InitialDelaySeconds + startup.FailureThreshold*startup.PeriodSeconds)
		limited, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		if !c.awaitPass(limited, "Startup", startup) {
			restart()
			return
		}
	}
	c.markStarted()
	c.update(func(s *corev1.ContainerStatus) { s.Started = new(true) })
	if liveness := c.spec.LivenessProbe; liveness != nil {
		go func() {
			if sleep(ctx, seconds(liveness.InitialDelaySeconds)) && c.awaitFailure(ctx, "Liveness", liveness) {
				restart()
			}
		}()
	}
	if c.init && !c.isSidecar() {
		return
	}
	readiness := c.spec.ReadinessProbe
	for readiness == nil || c.awaitPass(ctx, "Readiness", readiness) {
		c.update(func(s *corev1.ContainerStatus) { s.Ready = true })
		if readiness == nil || !c.awaitFailure(ctx, "Readiness", readiness) {
			return
		}
		c.update(func(s *corev1.ContainerStatus) { s.Ready = false })
	}
}

// awaitPass returns true once the probe passes, or false if ctx ends first.
func (c *container) awaitPass(ctx context.Context, kind string, p *corev1.Probe) bool {
	start := time.Now()
	nextEvent := start.Add(seconds(p.InitialDelaySeconds + p.PeriodSeconds))
	for {
		err := c.check(p)
		if err == nil {
			return true
		}
		if time.Now().After(nextEvent) {
			nextEvent = time.Now().Add(seconds(p.PeriodSeconds))
			c.event(corev1.EventTypeWarning, "Unhealthy", fmt.Sprintf("%s probe failed: %v", kind, err))
		}
		if !sleep(ctx, min(10*time.Millisecond+time.Since(start)/20, time.Second)) {
			return false
		}
	}
}

// awaitFailure returns true once the probe has failed too often in a row, or false if ctx ends first.
func (c *container) awaitFailure(ctx context.Context, kind string, p *corev1.Probe) bool {
	for failures := int32(0); failures < p.FailureThreshold; {
		if !sleep(ctx, seconds(p.PeriodSeconds)) {
			return false
		}
		if err := c.check(p); err != nil {
			failures++
			c.event(corev1.EventTypeWarning, "Unhealthy", fmt.Sprintf("%s probe failed: %v", kind, err))
		} else {
			failures = 0
		}
	}
	return true
}

// check runs a probe once. One that runs a command passes, as an image's other programs cannot run here.
func (c *container) check(p *corev1.Probe) error {
	target, ok := probePort(p)
	if !ok {
		return nil
	}
	declared, err := probe.ResolveContainerPort(target, &c.spec)
	if err != nil {
		return err
	}
	port, err := c.pod.hostPort(uint16(declared))
	if err != nil {
		return err
	}
	var result probe.Result
	var output string
	switch timeout := seconds(p.TimeoutSeconds); {
	case p.HTTPGet != nil:
		action := *p.HTTPGet
		action.Host, action.Port = "", intstr.FromInt32(int32(port))
		request, requestErr := httpprobe.NewRequestForHTTPGetAction(&action, &c.spec, loopback.String(), "probe")
		if requestErr != nil {
			return requestErr
		}
		result, output, err = httpProber.Probe(request, timeout)
	case p.TCPSocket != nil:
		result, output, err = tcpprobe.New().Probe(loopback.String(), int(port), timeout)
	default:
		result, output, err = grpcprobe.New().Probe(loopback.String(), *cmp.Or(p.GRPC.Service, new("")), int(port), timeout, grpcprobe.ProbeOptions{})
	}
	if err == nil && result == probe.Failure {
		err = errors.New(output)
	}
	return err
}

func probePort(p *corev1.Probe) (port intstr.IntOrString, ok bool) {
	switch {
	case p == nil:
	case p.HTTPGet != nil:
		return p.HTTPGet.Port, true
	case p.TCPSocket != nil:
		return p.TCPSocket.Port, true
	case p.GRPC != nil:
		return intstr.FromInt32(p.GRPC.Port), true
	}
	return port, false
}

func seconds(count int32) time.Duration { return time.Duration(count) * time.Second }
