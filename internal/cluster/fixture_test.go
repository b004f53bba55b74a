package cluster_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"

	"operon.dev/operon/internal/cluster/clustertest"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/image/gobuild"
	"operon.dev/operon/internal/testenv"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

var (
	create = metav1.CreateOptions{}
	get    = metav1.GetOptions{}
)

// fixture is one test's namespace.
type fixture struct {
	*testing.T
	*clustertest.Cluster
	client    kubernetes.Interface
	namespace string
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	return fixtureOn(t, clustertest.Shared(t))
}

func fixtureOn(t *testing.T, c *clustertest.Cluster) *fixture {
	return &fixture{T: t, Cluster: c, client: kubernetes.NewForConfigOrDie(c.Config), namespace: c.Namespace(t)}
}

// Context is the test's, and hides the cluster's.
func (f *fixture) Context() context.Context { return f.T.Context() }

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) made(_ any, err error) {
	f.Helper()
	f.must(err)
}

// app builds testdata/app, pushes it to the cluster's registry, and returns its tag.
func (f *fixture) app() string {
	f.Helper()
	built, err := gobuild.Build(f.Context(), gobuild.Options{Home: f.Home, Dir: "testdata/app", Runnable: true})
	f.must(err)
	ref := f.Registry + "/" + f.namespace + ":v1"
	f.made(image.NewClient(image.Options{Home: f.Home}).Push(f.Context(), ref, built))
	return ref
}

// podOf returns a pod named "app", whose container has a readiness probe.
func podOf(ref string, args ...string) *corev1.Pod {
	return &corev1.Pod{
		Name: "app", Labels: map[string]string{"app": "app"},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "app", Image: ref, Args: append([]string{"--health-probe-bind-address=:8081"}, args...),
			ReadinessProbe: healthProbe(),
		}}},
	}
}

func healthProbe() *corev1.Probe {
	return &corev1.Probe{
		HTTPGet:        &corev1.HTTPGetAction{Path: "/healthz", Port: intstr.FromInt32(8081)},
		TimeoutSeconds: 30,
	}
}

func deploymentOf(pod *corev1.Pod) *appsv1.Deployment {
	return &appsv1.Deployment{Name: pod.Name, Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
	}}
}

func mount(pod *corev1.Pod, path string, source corev1.VolumeSource) {
	name := fmt.Sprint("volume-", len(pod.Spec.Volumes))
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	pod.Spec.Containers[0].VolumeMounts = append(pod.Spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path})
}

func (f *fixture) createPod(pod *corev1.Pod) {
	f.Helper()
	f.made(f.client.CoreV1().Pods(f.namespace).Create(f.Context(), pod, create))
}

// awaitPod returns the pod once its first container's status satisfies holds.
func (f *fixture) awaitPod(name string, holds func(corev1.ContainerStatus) bool) (pod *corev1.Pod) {
	f.Helper()
	testenv.Eventually(f, func() (err error) {
		pod, err = f.client.CoreV1().Pods(f.namespace).Get(f.Context(), name, get)
		if err == nil && (len(pod.Status.ContainerStatuses) == 0 || !holds(pod.Status.ContainerStatuses[0])) {
			err = fmt.Errorf("pod %s has %v", name, pod.Status.String())
		}
		return err
	})
	return pod
}

func isReady(s corev1.ContainerStatus) bool { return s.Ready }

func waitsFor(reason string) func(corev1.ContainerStatus) bool {
	return func(s corev1.ContainerStatus) bool { return s.State.Waiting != nil && s.State.Waiting.Reason == reason }
}

// ask puts a question to the app in a pod, through the API server.
func (f *fixture) ask(pod, path, argument string) string {
	f.Helper()
	answer, err := f.client.CoreV1().Pods(f.namespace).ProxyGet("http", pod, "8081", path, map[string]string{"q": argument}).DoRaw(f.Context())
	f.must(err)
	return string(answer)
}

func (f *fixture) openLogs(pod string, options corev1.PodLogOptions) io.Reader {
	f.Helper()
	stream, err := f.client.CoreV1().Pods(f.namespace).GetLogs(pod, &options).Stream(f.Context())
	f.must(err)
	f.Cleanup(func() { stream.Close() })
	return stream
}

func (f *fixture) read(r io.Reader) string {
	f.Helper()
	data, err := io.ReadAll(r)
	f.must(err)
	return string(data)
}

func (f *fixture) contains(text string, wants ...string) {
	f.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			f.Errorf("want %q in:\n%s", want, text)
		}
	}
}

func (f *fixture) eventually(what string, holds func() bool) {
	f.Helper()
	testenv.Eventually(f, func() error {
		if !holds() {
			return fmt.Errorf("waiting until %s", what)
		}
		return nil
	})
}
