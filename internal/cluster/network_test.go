package cluster_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/dynamic"

	"operon.dev/operon/internal/certs"
	"operon.dev/operon/internal/cluster/clustertest"
	"operon.dev/operon/internal/cluster/process"
	"operon.dev/operon/internal/testenv"
)

// serve runs ref behind a Service and a webhook for the namespace's ConfigMaps, as an operator-sdk project would be.
func (f *fixture) serve(ref string, args ...string) (authority []byte) {
	expiry := time.Now().Add(time.Hour)
	ca, err := certs.NewAuthority("test", expiry)
	f.must(err)
	pair, err := ca.IssueServer(certs.ServiceHosts("app", f.namespace), expiry)
	f.must(err)
	named := metav1.ObjectMeta{Name: "app"}
	f.made(f.client.CoreV1().Secrets(f.namespace).Create(f.Context(), &corev1.Secret{ObjectMeta: named, Data: map[string][]byte{"tls.crt": pair.Cert, "tls.key": pair.Key}}, create))
	pod := podOf(ref, args...)
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: "webhook", ContainerPort: 9443}}
	mount(pod, "/tmp/k8s-webhook-server/serving-certs", corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "app"}})
	f.made(f.client.AppsV1().Deployments(f.namespace).Create(f.Context(), deploymentOf(pod), create))
	f.made(f.client.CoreV1().Services(f.namespace).Create(f.Context(), &corev1.Service{ObjectMeta: named, Spec: corev1.ServiceSpec{
		Selector: pod.Labels,
		Ports:    []corev1.ServicePort{{Name: "https", Port: 443, TargetPort: intstr.FromString("webhook")}, {Name: "http", Port: 80, TargetPort: intstr.FromInt32(8081)}},
	}}, create))
	f.made(f.client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(f.Context(), &admissionv1.ValidatingWebhookConfiguration{
		Name: f.namespace,
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name:                    "app.example.com",
			AdmissionReviewVersions: []string{"v1"},
			SideEffects:             new(admissionv1.SideEffectClassNone),
			ObjectSelector:          &metav1.LabelSelector{MatchLabels: map[string]string{"for": f.namespace}},
			ClientConfig:            admissionv1.WebhookClientConfig{CABundle: ca.Cert, Service: &admissionv1.ServiceReference{Namespace: f.namespace, Name: "app", Path: new("/refuse")}},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				APIGroups:  []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"},
			}},
		}},
	}, create))
	return ca.Cert
}

func (f *fixture) awaitWebhookAnswer(want string) {
	f.Helper()
	testenv.Eventually(f, func() error {
		object := &corev1.ConfigMap{GenerateName: "x", Labels: map[string]string{"for": f.namespace}}
		if _, err := f.client.CoreV1().ConfigMaps(f.namespace).Create(f.Context(), object, create); !strings.Contains(fmt.Sprint(err), want) {
			return fmt.Errorf("want %q, got %v", want, err) //nolint:errorlint // It may be nil.
		}
		return nil
	})
}

// awaitAPIService registers the Service as an API, and waits until the API server says want of it.
func (f *fixture) awaitAPIService(authority []byte, want string) {
	f.Helper()
	services := dynamic.NewForConfigOrDie(f.Config).Resource(schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"})
	name := "v1." + f.namespace + ".example.com"
	f.made(services.Create(f.Context(), &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": map[string]any{"name": name},
		"spec": map[string]any{
			"group": f.namespace + ".example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
			"caBundle": authority, "service": map[string]any{"namespace": f.namespace, "name": "app"},
		},
	}}, create))
	// An API that does not answer would hold up the deletion of every namespace.
	defer func() { f.must(services.Delete(f.Context(), name, metav1.DeleteOptions{})) }()
	testenv.Eventually(f, func() error {
		service, err := services.Get(f.Context(), name, get)
		if err == nil && !strings.Contains(fmt.Sprint(service.Object["status"]), want) {
			err = fmt.Errorf("want %q in %v", want, service.Object["status"])
		}
		return err
	})
}

// rollOut replaces the Deployment's pod, which Kubernetes does by starting the new one first.
func (f *fixture) rollOut() (pod string) {
	f.Helper()
	deployments := f.client.AppsV1().Deployments(f.namespace)
	f.made(deployments.Patch(f.Context(), "app", "application/merge-patch+json", []byte(`{"spec":{"template":{"metadata":{"annotations":{"version":"2"}}}}}`), metav1.PatchOptions{}))
	f.eventually("only the new pod is left", func() bool {
		pods, err := f.client.CoreV1().Pods(f.namespace).List(f.Context(), metav1.ListOptions{})
		f.must(err)
		pod = pods.Items[0].Name
		return len(pods.Items) == 1 && pods.Items[0].Annotations["version"] == "2"
	})
	if restarts := f.awaitPod(pod, isReady).Status.ContainerStatuses[0].RestartCount; restarts > 0 {
		f.Errorf("the new pod was restarted %d times", restarts)
	}
	return pod
}

func TestProcessAnswersWebhooksAndAPIsThroughARollout(t *testing.T) {
	f := newFixture(t)
	authority := f.serve(f.app())
	f.awaitWebhookAnswer("refused by the app")
	pod := f.rollOut()
	f.awaitWebhookAnswer("refused by the app")
	f.awaitAPIService(authority, "all checks passed")
	if process.CanRedirect() {
		service, err := f.client.CoreV1().Services(f.namespace).Get(f.Context(), "app", get)
		f.must(err)
		f.contains(f.ask(pod, "get", "http://"+service.Spec.ClusterIP+"/args"), "/manager")
	}
}

func TestSimulatedPodAnswersNothing(t *testing.T) {
	f := newFixture(t)
	authority := f.serve("example.com/operator:v1")
	f.awaitWebhookAnswer("is simulated, so nothing answers")
	f.awaitAPIService(authority, "is simulated, so nothing answers")
}

func TestFixedPortAndLeaderElectionWithoutRedirection(t *testing.T) {
	t.Setenv(process.RedirectVariable, "false")
	f := fixtureOn(t, clustertest.Start(t))
	f.serve(f.app(), "--leader-elect")
	f.awaitWebhookAnswer("refused by the app")
	args := f.ask(f.rollOut(), "args", "")
	f.contains(args, "--health-probe-bind-address=127.0.0.1:", "--leader-elect=false")
	f.awaitWebhookAnswer("refused by the app")
}
