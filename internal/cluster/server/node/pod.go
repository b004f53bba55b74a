package node

import (
	"context"
	"net/netip"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

// pod is the node's side of one Pod.
type pod struct {
	node    *Node
	name    cache.ObjectName
	uid     types.UID
	ip      netip.Addr
	dir     string
	started metav1.Time
	// serial is higher for a pod that was taken up later.
	serial int
	// containers starts with the init containers.
	containers []*container
	volumes    volumes
	ports      ports

	object   atomic.Pointer[corev1.Pod]
	reported atomic.Bool

	// terminating ends when the containers are asked to end, and killing when their time is up.
	terminating, killing context.Context
	terminate, kill      context.CancelFunc
	done                 chan struct{}
}

func newPod(n *Node, object *corev1.Pod) *pod {
	p := &pod{
		node:    n,
		name:    cache.MetaObjectToName(object),
		uid:     object.UID,
		started: ptr.Deref(object.Status.StartTime, now()),
		done:    make(chan struct{}),
	}
	p.object.Store(object)
	p.killing, p.kill = context.WithCancel(context.Background())
	p.terminating, p.terminate = context.WithCancel(p.killing)
	for i, spec := range slices.Concat(object.Spec.InitContainers, object.Spec.Containers) {
		p.containers = append(p.containers, newContainer(p, spec, i < len(object.Spec.InitContainers)))
	}
	if !p.simulated() {
		p.dir = filepath.Join(n.host.Dir, string(p.uid))
	}
	return p
}

// simulated tells whether nothing of the pod runs.
func (p *pod) simulated() bool {
	return !slices.ContainsFunc(p.containers, func(c *container) bool { return c.program != nil })
}

func (p *pod) start() {
	if p.object.Load().DeletionTimestamp != nil {
		p.terminate()
	}
	if p.simulated() && p.terminating.Err() == nil {
		p.node.events.Event(p.object.Load(), corev1.EventTypeNormal, simulatedReason, simulatedMessage)
	}
	go func() {
		defer p.changed()
		defer close(p.done)
		p.run()
	}()
}

func (p *pod) run() {
	var sidecars, main sync.WaitGroup
	sidecarsNeeded, endSidecars := context.WithCancel(p.killing)
	defer sidecars.Wait()
	defer endSidecars()
	defer main.Wait()
	for _, c := range p.containers {
		switch {
		case !c.init:
			main.Go(func() { c.run(p.terminating) })
		case c.isSidecar():
			sidecars.Go(func() { c.run(sidecarsNeeded) })
			select {
			case <-c.hasStarted:
			case <-p.terminating.Done():
				return
			}
		default:
			if c.run(p.terminating); !succeeded(c.snapshot()) {
				return
			}
		}
	}
}

// update follows a change of the Pod, or of what it mounts.
func (p *pod) update(ctx context.Context, object *corev1.Pod) {
	p.object.Store(object)
	if object.DeletionTimestamp != nil {
		p.stop(time.Duration(ptr.Deref(object.DeletionGracePeriodSeconds, 0)) * time.Second)
	} else if !p.simulated() && !p.ended() {
		// A volume that has lost its source keeps its content, and a container that has yet to start says what it lacks.
		_ = p.writeVolumes(ctx)
	}
}

// stop asks the containers to end, and kills them after grace, or sooner if an earlier call said so.
func (p *pod) stop(grace time.Duration) {
	p.terminate()
	time.AfterFunc(grace, p.kill)
}

func (p *pod) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// changed has the pod's status written.
func (p *pod) changed() { p.node.enqueue(p.name) }

// now is rounded as the API rounds it, so that a status that was written compares equal to the one that is read back.
func now() metav1.Time { return metav1.Now().Rfc3339Copy() }
