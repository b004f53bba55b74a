package node

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/probe"
)

// This file is for machines that cannot redirect a process's system calls, such as Macs.

var (
	addressSetting = regexp.MustCompile(`(?i)addr|bind|listen`)
	portSetting    = regexp.MustCompile(`(?i)port$`)
	localAddress   = regexp.MustCompile(`^(?:0\.0\.0\.0|127\.0\.0\.1|localhost|\[::\])?:([1-9]\d*)$`)
)

// adapt moves the ports that args and env name, and turns off a leader election that could not find its namespace.
// It returns why the container cannot run beside another version of itself, or "".
func (c *container) adapt(args []string, env map[string]string) (exclusive string, err error) {
	declared, moved := c.declaredPorts(), map[uint16]bool{}
	move := func(setting, value string) string {
		number, prefix := value, ""
		if match := localAddress.FindStringSubmatch(value); match != nil && addressSetting.MatchString(setting) {
			number, prefix = match[1], loopback.String()+":"
		}
		port, parseErr := strconv.ParseUint(number, 10, 16)
		if parseErr != nil || prefix == "" && (!portSetting.MatchString(setting) || !slices.Contains(declared, uint16(port))) {
			return value
		}
		real, listenErr := c.pod.Listen(uint16(port))
		if listenErr != nil {
			err = listenErr
		}
		moved[uint16(port)] = true
		return prefix + strconv.Itoa(int(real))
	}
	for i := 1; i < len(args); i++ {
		if flag, value, ok := strings.Cut(args[i], "="); ok {
			args[i] = flag + "=" + move(flag, value)
		} else if strings.HasPrefix(args[i-1], "-") && !strings.Contains(args[i-1], "=") {
			args[i] = move(args[i-1], args[i])
		}
		if (args[i] == "--leader-elect" || args[i] == "--leader-elect=true") && env["POD_NAMESPACE"] == "" {
			args[i], exclusive = "--leader-elect=false", "it runs without leader election"
			c.event(corev1.EventTypeWarning, "LeaderElectionOff", "On this machine a process cannot read its namespace from the service account's directory, so only the newest pod runs, without leader election")
		}
	}
	for name, value := range env {
		env[name] = move(name, value)
	}
	for _, port := range declared {
		if !moved[port] {
			c.pod.ports.set(port, port)
			exclusive = fmt.Sprintf("no argument moves its port %d", port)
		}
	}
	return exclusive, err
}

func (c *container) declaredPorts() (ports []uint16) {
	for _, port := range c.spec.Ports {
		ports = append(ports, uint16(port.ContainerPort))
	}
	for _, p := range []*corev1.Probe{c.spec.StartupProbe, c.spec.ReadinessProbe, c.spec.LivenessProbe} {
		if target, ok := probePort(p); ok {
			if port, err := probe.ResolveContainerPort(target, &c.spec); err == nil {
				ports = append(ports, uint16(port))
			}
		}
	}
	return ports
}

// turns lets one version of a container run at a time. The newest goes first, or a rollout would never end.
type turns struct {
	sync.Mutex
	// wanted has, for each container, those that want to run, oldest first.
	wanted map[string][]*turn
}

type turn struct {
	pod *pod
	// yield is set while the container runs.
	yield context.CancelFunc
}

// takeTurn waits for the container's turn, and returns a context that ends when it must give way. That is nil if ctx ends first.
func (c *container) takeTurn(ctx context.Context, why string) (_ context.Context, release func()) {
	t, object := &c.pod.node.turns, c.pod.object.Load()
	key := object.Namespace + "/" + object.Spec.ServiceAccountName + "/" + c.spec.Name
	mine := &turn{pod: c.pod}
	edit := func(change func([]*turn) []*turn) {
		t.Lock()
		defer t.Unlock()
		if t.wanted == nil {
			t.wanted = map[string][]*turn{}
		}
		t.wanted[key] = change(t.wanted[key])
	}
	edit(func(queue []*turn) []*turn {
		queue = append(queue, mine)
		slices.SortFunc(queue, func(a, b *turn) int { return cmp.Compare(a.pod.serial, b.pod.serial) })
		return queue
	})
	ctx, yield := context.WithCancel(ctx)
	release = func() {
		yield()
		edit(func(queue []*turn) []*turn { return slices.DeleteFunc(queue, func(t *turn) bool { return t == mine }) })
	}
	for ; ctx.Err() == nil; sleep(ctx, retryPause) {
		var taken bool
		edit(func(queue []*turn) []*turn {
			if taken = queue[len(queue)-1] == mine; taken {
				for _, older := range queue {
					if older.yield != nil {
						older.yield()
						taken = false
					}
				}
			}
			if taken {
				mine.yield = yield
			}
			return queue
		})
		if taken {
			return ctx, release
		}
		c.update(func(s *corev1.ContainerStatus) {
			s.State = waiting("WaitingForTurn", "only the newest pod of this container can run on this machine, because "+why)
		})
	}
	release()
	return nil, nil
}
