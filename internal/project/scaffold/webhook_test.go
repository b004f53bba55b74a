package scaffold_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"operon.dev/operon/internal/project/config"
	"operon.dev/operon/internal/project/projecttest"
	"operon.dev/operon/internal/project/scaffold"
)

func createWebhook(t *testing.T, p projecttest.Project, options scaffold.WebhookOptions) {
	t.Helper()
	if _, err := scaffold.CreateWebhook(t.Context(), p.Reloaded().Project, options); err != nil {
		t.Fatal(err)
	}
}

// checkWebhookObjects checks that webhooks of all three kinds lead to the operator's pod.
func checkWebhookObjects(t *testing.T, c *config.Config, name, converted string) {
	t.Helper()
	service := find[corev1.Service](t, c, "Service "+name+"-webhook-service")
	mutating := find[admissionv1.MutatingWebhookConfiguration](t, c, "MutatingWebhookConfiguration "+name+"-mutating-webhook-configuration").Webhooks[0].ClientConfig.Service
	validating := find[admissionv1.ValidatingWebhookConfiguration](t, c, "ValidatingWebhookConfiguration "+name+"-validating-webhook-configuration").Webhooks[0].ClientConfig.Service
	conversion := find[crd](t, c, "CustomResourceDefinition "+converted).Spec.Conversion.Webhook.ClientConfig.Service
	for _, target := range [][2]string{{mutating.Namespace, mutating.Name}, {validating.Namespace, validating.Name}, {conversion.Namespace, conversion.Name}} {
		if target != [2]string{service.Namespace, service.Name} {
			t.Errorf("a webhook calls %v, not %s/%s", target, service.Namespace, service.Name)
		}
	}
	pod := find[appsv1.Deployment](t, c, "Deployment "+name+"-controller-manager").Spec.Template
	if !cmp.Equal(pod.Labels, service.Spec.Selector) || len(pod.Spec.Containers[0].VolumeMounts) != 1 || len(pod.Spec.Containers[0].Args) < 2 {
		t.Errorf("the Service selects %v, and the pod is %v", service.Spec.Selector, pod)
	}
}

func TestWebhooksOneAtATime(t *testing.T) {
	t.Parallel()
	p, doo := projecttest.New(t), kind("cache", "v1", "Doo")
	p.CreateAPI("cache", "v1", "Doo")
	p.CreateAPI("cache", "v2", "Doo")
	createWebhook(t, p, scaffold.WebhookOptions{KindOptions: doo, Conversion: true})
	generated(t, p.Reloaded())
	createWebhook(t, p, scaffold.WebhookOptions{KindOptions: doo, Defaulting: true})
	createWebhook(t, p, scaffold.WebhookOptions{KindOptions: doo, Validation: true})
	createWebhook(t, p, scaffold.WebhookOptions{KindOptions: kind("core", "v1", "Pod"), Defaulting: true})
	p = p.Reloaded()
	p.CreateAPI("cache", "v3", "Doo")
	c := generated(t, p)
	p.Compiles()

	checkWebhookObjects(t, c, "doo", "doos.cache.example.com")
	p.Holds("config/webhook/manifests.yaml", "path: /mutate--v1-pod", "path: /validate-cache-example-com-v1-doo")
	p.Holds("config/webhook/manifests.yaml", "failurePolicy: Ignore\n  name: mpod", "failurePolicy: Fail\n  name: mdoo")
	p.Holds("api/v3/doo_conversion.go", "ConvertFrom")
	p.Holds("PROJECT", "spoke:\n    - v2\n    - v3\n")
	p.Holds("config/manifests/bases/doo.clusterserviceversion.yaml", "MultiNamespace\n    supported: false", "AllNamespaces\n    supported: true")
	if n := strings.Count(p.Read("cmd/main.go"), "StartedChecker"); n != 1 {
		t.Errorf("main.go has %d ready checks for webhooks", n)
	}
}

func TestWebhooksSuitTheProjectsRuntime(t *testing.T) {
	t.Parallel()
	for version, want := range map[string]string{
		"v0.11.0": "ValidateCreate(ctx context.Context, widget runtime.Object) error",
		"v0.20.4": "ValidateCreate(ctx context.Context, widget runtime.Object) (admission.Warnings, error)",
		"v0.23.0": "ValidateCreate(ctx context.Context, widget *shopv1.Widget) (admission.Warnings, error)",
	} {
		p := projecttest.Existing(t, "go/v4")
		p.Write("go.mod", "module example.org/widgets\n\nrequire sigs.k8s.io/controller-runtime "+version+"\n")
		createWebhook(t, p, scaffold.WebhookOptions{KindOptions: kind("shop", "v1", "Widget"), Validation: true})
		p.Holds("internal/webhook/v1/widget_webhook.go", want)
	}
}

func TestCreateWebhookRefusesAndWritesNothing(t *testing.T) {
	t.Parallel()
	p, doo := projecttest.New(t), kind("cache", "v1", "Doo")
	for _, version := range []string{"v1", "v2", "v3"} {
		p.CreateAPI("cache", version, "Doo")
	}
	p.CreateAPI("cache", "v1", "Single")
	createWebhook(t, p, scaffold.WebhookOptions{KindOptions: doo, Defaulting: true})
	before := p.Files()
	for want, options := range map[string]scaffold.WebhookOptions{
		"choose at least one":                 {KindOptions: doo},
		"lists that webhook":                  {KindOptions: doo, Defaulting: true},
		"--spoke goes with":                   {KindOptions: doo, Validation: true, Spokes: []string{"v2"}},
		"give --spoke v2,v3":                  {KindOptions: doo, Conversion: true, Spokes: []string{"v2"}},
		"with several versions":               {KindOptions: kind("cache", "v1", "Single"), Conversion: true},
		"neither this project nor Kubernetes": {KindOptions: kind("cache", "v9", "Doo"), Defaulting: true},
	} {
		if _, err := scaffold.CreateWebhook(t.Context(), p.Reloaded().Project, options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
		if diff := cmp.Diff(before, p.Files()); diff != "" {
			t.Fatalf("%s: files changed:\n%s", want, diff)
		}
	}
}
