package live

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/workflow/deploy"
)

// holdTimeout is how long a call waits for an operator that is restarting. The API server waits 10 seconds by default.
const holdTimeout = 10 * time.Second

// webhooks brings the API server's calls to the operator, at addresses that last through its restarts.
type webhooks struct {
	// host is this machine to the API server, and bind the local address to listen on, or "" for all.
	host, bind string
	keys       deploy.Keys
	ports      *ports
	// doors has the address that leads to each of the operator's ports.
	doors map[uint16]string
}

func (s *session) openWebhooks(ctx context.Context) (_ *webhooks, err error) {
	w := &webhooks{host: s.WebhookHost, ports: &s.ports, doors: map[uint16]string{}}
	if w.host == "" {
		if w.host, err = addressFacing(s.Cluster.Config); err != nil {
			return nil, err
		}
	}
	if probe, err := net.Listen("tcp", net.JoinHostPort(w.host, "0")); err == nil {
		w.bind = w.host
		_ = probe.Close()
	}
	if w.keys, err = deploy.Issue([]string{w.host}); err != nil {
		return nil, err
	}
	if !s.embedded || s.WebhookHost != "" {
		if err := s.checkReach(ctx, w); err != nil {
			return nil, fmt.Errorf("%w\nName this machine as the cluster sees it with --webhook-host (host.docker.internal, for one in Docker Desktop), or pass --no-webhooks", err)
		}
	}
	return w, nil
}

// addressFacing returns this machine's address on the route to the API server. It sends nothing.
func addressFacing(config *rest.Config) (string, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return "", err
	}
	route, err := net.Dial("udp", net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443")))
	if err != nil {
		return "", err
	}
	defer route.Close()
	return route.LocalAddr().(*net.UDPAddr).IP.String(), nil
}

// listen passes each connection to handle until ctx ends, and returns the address for the API server.
func (w *webhooks) listen(ctx context.Context, handle func(net.Conn)) (string, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(w.bind, "0"))
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return net.JoinHostPort(w.host, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)), nil
}

// receive points a caller at this machine in place of its Service.
func (w *webhooks) receive(ctx context.Context, caller deploy.Caller, pod *corev1.Pod) error {
	port, err := targetPort(caller, pod)
	if err != nil {
		return err
	}
	if w.doors[port] == "" {
		if w.doors[port], err = w.listen(ctx, func(conn net.Conn) { w.forward(ctx, conn, port) }); err != nil {
			return err
		}
	}
	path, _, _ := unstructured.NestedString(caller.Config, "service", "path")
	delete(caller.Config, "service")
	caller.Config["url"] = (&url.URL{Scheme: "https", Host: w.doors[port], Path: path}).String()
	caller.Trust(w.keys.Authority())
	return nil
}

func (w *webhooks) forward(ctx context.Context, caller net.Conn, port uint16) {
	var operator net.Conn
	if wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, holdTimeout, true, func(context.Context) (_ bool, err error) {
		address, listening := w.ports.address(port)
		if listening {
			operator, err = net.Dial("tcp", address.String())
		}
		return listening && err == nil, nil
	}) != nil {
		return
	}
	go func() {
		defer operator.Close()
		_, _ = io.Copy(operator, caller)
	}()
	_, _ = io.Copy(caller, operator)
}

// targetPort returns the operator's port behind the Service's that a caller names.
func targetPort(caller deploy.Caller, pod *corev1.Pod) (uint16, error) {
	var service corev1.Service
	if err := caller.Service.As(&service); err != nil {
		return 0, err
	}
	called, _, _ := unstructured.NestedInt64(caller.Config, "service", "port")
	called = cmp.Or(called, 443)
	for _, port := range service.Spec.Ports {
		if int64(port.Port) != called {
			continue
		}
		if port.TargetPort.Type == intstr.Int {
			return uint16(cmp.Or(port.TargetPort.IntVal, port.Port)), nil
		}
		declared := pod.Spec.Containers[0].Ports
		if i := slices.IndexFunc(declared, func(p corev1.ContainerPort) bool { return p.Name == port.TargetPort.StrVal }); i >= 0 {
			return uint16(declared[i].ContainerPort), nil
		}
	}
	return 0, caller.Service.Errorf("%s calls its port %d, which leads to no port of the operator", caller.Object, called)
}

// checkReach has the API server call this machine, before real webhooks that it could not call would block the user's resources.
func (s *session) checkReach(ctx context.Context, w *webhooks) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	var reached atomic.Bool
	address, err := w.listen(ctx, func(net.Conn) { reached.Store(true) })
	if err != nil {
		return err
	}
	name := "operon-run-" + strings.ToLower(rand.Text())
	marked := metav1.ObjectMeta{Name: name, Labels: map[string]string{"operon.dev/reach-check": name}}
	check := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: marked, Webhooks: []admissionv1.ValidatingWebhook{{
		Name:                    "reach-check.operon.dev",
		ClientConfig:            admissionv1.WebhookClientConfig{URL: new("https://" + address)},
		ObjectSelector:          &metav1.LabelSelector{MatchLabels: marked.Labels},
		TimeoutSeconds:          new(int32(3)),
		SideEffects:             new(admissionv1.SideEffectClassNone),
		AdmissionReviewVersions: []string{"v1"},
		Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			APIGroups:  []string{""}, APIVersions: []string{"v1"}, Resources: []string{"namespaces"},
		}},
	}}}
	if err := s.Cluster.Create(ctx, check); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Cluster.Delete(context.WithoutCancel(ctx), check)) }()
	// A dry run passes until the API server has seen the webhook.
	return wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		err := s.Cluster.Create(ctx, &corev1.Namespace{ObjectMeta: marked}, client.DryRunAll)
		if err != nil && !reached.Load() {
			return false, fmt.Errorf("the API server cannot call the webhooks at %s: %w", address, err)
		}
		return reached.Load(), nil
	})
}
