package node

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"

	"operon.dev/operon/internal/cluster/process"
	"operon.dev/operon/internal/image"
)

const (
	// The first restart is immediate. These are the pauses of a kubelet with ReduceDefaultCrashLoopBackOffDecay.
	firstBackOff, longestBackOff = time.Second, time.Minute
	// retryPause is how often a container that lacks something looks again.
	retryPause     = 100 * time.Millisecond
	exitStartError = 128
	exitKilled     = 137
)

type container struct {
	pod  *pod
	spec corev1.Container
	init bool
	// program is nil if the container is simulated.
	program *image.Program
	// hasStarted is closed once the container has passed its startup probe.
	hasStarted  chan struct{}
	markStarted func()

	mu               sync.Mutex
	status           corev1.ContainerStatus
	log, previousLog *log
}

func newContainer(p *pod, spec corev1.Container, init bool) *container {
	object := p.object.Load()
	c := &container{pod: p, spec: spec, init: init, hasStarted: make(chan struct{})}
	c.markStarted = sync.OnceFunc(func() { close(c.hasStarted) })
	c.status = corev1.ContainerStatus{Name: spec.Name, Image: spec.Image, Started: new(false), State: waiting("ContainerCreating", "")}
	if host := p.node.host; host != nil {
		if digest, program, ok := host.Find(spec.Image); ok {
			c.program, c.status.ImageID = &program, image.Repository(spec.Image)+"@"+digest
		}
	}
	if c.program == nil {
		// A simulated container is never seen to start, so it is the same after the cluster restarts.
		c.simulate(init && !c.isSidecar() || isJobs(object))
		return c
	}
	if old, ok := podutil.GetContainerStatus(slices.Concat(object.Status.InitContainerStatuses, object.Status.ContainerStatuses), spec.Name); ok {
		c.status.RestartCount, c.status.LastTerminationState = old.RestartCount, old.LastTerminationState
		if running := old.State.Running; running != nil {
			old.State = terminated(exitKilled, "ContainerStatusUnknown", "The embedded cluster stopped.", running.StartedAt)
		}
		if old.State.Terminated != nil {
			c.status.State = old.State
		}
	}
	return c
}

func isJobs(object *corev1.Pod) bool {
	owner := metav1.GetControllerOf(object)
	return owner != nil && owner.Kind == "Job" && owner.APIVersion == "batch/v1"
}

func (c *container) isSidecar() bool {
	return c.init && ptr.Deref(c.spec.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
}

func (c *container) simulate(completed bool) {
	c.markStarted()
	c.status.ContainerID = "simulated://" + c.spec.Name
	c.status.Ready, c.status.Started = !completed || c.init, new(!completed)
	c.status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: c.pod.started}}
	if completed {
		// kubectl shows this reason as the pod's status, and "Completed" would hide that nothing ran.
		c.status.State = terminated(0, "SimulatedCompletion", simulatedMessage, c.pod.started)
	}
	c.log = newLog()
	_, _ = fmt.Fprintf(c.log, "This container is simulated. %s\n", simulatedMessage)
	c.log.Close()
}

// run runs the container, as often as its restart policy says, until ctx ends.
func (c *container) run(ctx context.Context) {
	if c.program == nil {
		if c.snapshot().State.Running != nil {
			<-ctx.Done()
			c.update(func(*corev1.ContainerStatus) { c.simulate(true) })
		}
		return
	}
	defer c.update(func(s *corev1.ContainerStatus) {
		if s.State.Waiting != nil && s.LastTerminationState.Terminated != nil {
			s.State, s.LastTerminationState = s.LastTerminationState, corev1.ContainerState{}
		}
	})
	var backOff time.Duration
	for ctx.Err() == nil {
		if last := c.snapshot().State.Terminated; last != nil {
			if !c.restarts(last.ExitCode) {
				return
			}
			if last.FinishedAt.Sub(last.StartedAt.Time) > 2*longestBackOff {
				backOff = 0
			}
			c.awaitRestart(ctx, backOff)
			backOff = min(max(2*backOff, firstBackOff), longestBackOff)
		}
		if launch := c.awaitLaunch(ctx); launch != nil {
			c.runOnce(ctx, launch)
		}
	}
}

func (c *container) restarts(exitCode int32) bool {
	switch policy := c.pod.object.Load().Spec.RestartPolicy; {
	case c.isSidecar():
		return true
	case policy == corev1.RestartPolicyNever:
		return false
	default:
		return exitCode != 0 || policy == corev1.RestartPolicyAlways && !c.init
	}
}

func (c *container) awaitRestart(ctx context.Context, backOff time.Duration) {
	state := waiting("ContainerCreating", "")
	if backOff > 0 {
		state = waiting("CrashLoopBackOff", fmt.Sprintf("back-off %v restarting failed container=%s pod=%s", backOff, c.spec.Name, c.pod.name.Name))
		c.event(corev1.EventTypeWarning, "BackOff", "Back-off restarting failed container "+c.spec.Name)
	}
	c.update(func(s *corev1.ContainerStatus) {
		s.State, s.LastTerminationState = state, s.State
		c.previousLog = c.log
	})
	sleep(ctx, backOff)
}

// awaitLaunch waits until the container has all that it needs. It returns nil if ctx ends first.
func (c *container) awaitLaunch(ctx context.Context) *launch {
	var lastMessage string
	for ; ctx.Err() == nil; sleep(ctx, retryPause) {
		reason, event := "ContainerCreating", "FailedMount"
		err := c.pod.writeVolumes(ctx)
		if err == nil {
			var l *launch
			if l, err = c.prepare(ctx); err == nil {
				return l
			}
			reason, event = "CreateContainerConfigError", "Failed"
		}
		if message := err.Error(); message != lastMessage && ctx.Err() == nil {
			lastMessage = message
			c.event(corev1.EventTypeWarning, event, message)
			c.update(func(s *corev1.ContainerStatus) { s.State = waiting(reason, message) })
		}
	}
	return nil
}

func (c *container) runOnce(ctx context.Context, l *launch) {
	turn := ctx
	if l.exclusive != "" {
		var release func()
		if turn, release = c.takeTurn(ctx, l.exclusive); turn == nil {
			return
		}
		defer release()
	}
	started, output := now(), newLog()
	defer output.Close()
	l.Output = output
	running, err := l.start()
	c.update(func(s *corev1.ContainerStatus) {
		if s.LastTerminationState.Terminated != nil {
			s.RestartCount++
		}
		c.log = output
		s.ContainerID = fmt.Sprintf("process://%s-%s-%d", c.pod.uid, c.spec.Name, s.RestartCount)
		s.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: started}}
		if err != nil {
			s.State = terminated(exitStartError, "StartError", err.Error(), started)
		}
	})
	if err != nil {
		c.event(corev1.EventTypeWarning, "Failed", err.Error())
		return
	}
	c.event(corev1.EventTypeNormal, "Started", "Started container "+c.spec.Name+" as a process")

	exitCode := c.attend(turn, running)
	state := terminated(int32(exitCode), "Completed", "", started)
	if exitCode != 0 {
		state.Terminated.Reason = "Error"
		if c.spec.TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError {
			state.Terminated.Message = output.end(2048)
		}
	}
	if turn.Err() != nil && ctx.Err() == nil {
		state = waiting("ContainerCreating", "") // It gave way to a newer pod, and has not failed.
	}
	c.update(func(s *corev1.ContainerStatus) {
		s.State, s.Started, s.Ready = state, new(false), c.init && exitCode == 0
	})
}

// attend probes the process until it ends, stops it if it is unhealthy or ctx ends, and returns its exit code.
func (c *container) attend(ctx context.Context, running *process.Process) int {
	defer context.AfterFunc(c.pod.killing, running.Kill)()
	ctx, stop := context.WithCancel(ctx)
	var probes sync.WaitGroup
	defer probes.Wait()
	defer stop()
	probes.Go(func() { c.probe(ctx, stop) })
	select {
	case <-running.Done():
	case <-ctx.Done():
		c.event(corev1.EventTypeNormal, "Killing", "Stopping container "+c.spec.Name)
		running.Stop(time.Duration(ptr.Deref(c.pod.object.Load().Spec.TerminationGracePeriodSeconds, 0)) * time.Second)
	}
	return running.ExitCode()
}

func (c *container) update(change func(*corev1.ContainerStatus)) {
	c.mu.Lock()
	change(&c.status)
	c.mu.Unlock()
	c.pod.changed()
}

func (c *container) snapshot() corev1.ContainerStatus {
	c.mu.Lock()
	defer c.mu.Unlock()
	return *c.status.DeepCopy()
}

func (c *container) event(kind, reason, message string) {
	c.pod.node.events.Event(c.pod.object.Load(), kind, reason, message)
}

func waiting(reason, message string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
}

func terminated(exitCode int32, reason, message string, started metav1.Time) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: exitCode, Reason: reason, Message: message, StartedAt: started, FinishedAt: now(),
	}}
}

// sleep returns whether it slept to the end.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
