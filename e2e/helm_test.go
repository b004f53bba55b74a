package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/testenv"
)

// chartObject is an object in the namespace "default" that a Helm operator looks after.
type chartObject struct {
	*harness.User
	apiVersion, kind, name string
}

func (o chartObject) empty() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(schema.FromAPIVersionAndKind(o.apiVersion, o.kind))
	object.SetNamespace("default")
	object.SetName(o.name)
	return object
}

// show fills in a JSONPath template, or returns "absent".
func (o chartObject) show(template string) string {
	o.T.Helper()
	live, path := o.empty(), jsonpath.New("").AllowMissingKeys(true)
	found, err := o.Cluster().Find(o.T.Context(), client.ObjectKeyFromObject(live), live)
	if o.Must(err); !found {
		return "absent"
	}
	var out strings.Builder
	o.Must(path.Parse(template))
	o.Must(path.Execute(&out, live.Object))
	return out.String()
}

func (o chartObject) await(template, want string) {
	o.T.Helper()
	testenv.Eventually(o.T, func() error {
		if got := o.show(template); got != want {
			return fmt.Errorf("%s %s: %s is %q, want %q; its status is %s", o.kind, o.name, template, got, want, o.show("{.status}"))
		}
		return nil
	})
}

func (o chartObject) patch(text string) {
	o.T.Helper()
	o.Must(o.Cluster().Patch(o.T.Context(), o.empty(), client.RawPatch(client.Merge.Type(), []byte(text))))
}

func (o chartObject) delete() { o.T.Helper(); o.Must(o.Cluster().Delete(o.T.Context(), o.empty())) }

const revisionAndReady = `{.status.deployedRelease.revision} {.status.conditions[?(@.type=="Ready")].status}`

func TestAnyClusterHelmExample(t *testing.T) {
	u := harness.SharedUser(t)
	u.CopyExample("site")
	if out := u.Operon("generate"); !strings.Contains(out, "up to date") {
		t.Errorf("the example's generated files are stale: %s", out)
	}
	u.Operon("check", "--strict")
	if harness.Real() {
		u.Edit("config/samples/web_v1_site.yaml", "docker.io/library/busybox:1.37", u.Registry()+"/busybox:latest")
	}
	named := func(apiVersion, kind string) chartObject { return chartObject{u, apiVersion, kind, "site-sample"} }
	site, page, server := named("web.example.com/v1", "Site"), named("v1", "ConfigMap"), named("apps/v1", "Deployment")
	ingress := named("networking.k8s.io/v1", "Ingress")
	serves := func(text string) {
		t.Helper()
		page.await(`{.data.index\.html}`, text)
		server.await("{.status.availableReplicas}", "1")
		if harness.Real() {
			testenv.Eventually(t, func() error {
				body, err := u.Cluster().Core.Services("default").ProxyGet("http", "site-sample", "http", "/", nil).DoRaw(t.Context())
				if string(body) != text {
					return fmt.Errorf("the pod serves %q: %w", body, err)
				}
				return nil
			})
		}
	}

	u.Up().Succeeds("site.v0.0.1 is running", "Site default/site-sample is reconciled")
	site.await(revisionAndReady, "1 True")
	serves("Hello from a Helm operator")

	site.patch(`{"spec": {"greeting": "Changed", "ingress": {"enabled": true}}}`)
	site.await(revisionAndReady, "2 True")
	ingress.await("{.spec.rules[0].host}", "site.example.com")
	serves("Changed")

	page.patch(`{"data": {"index.html": "Defaced"}}`)
	server.delete()
	serves("Changed")
	site.await(revisionAndReady, "2 True")

	u.Edit("helm-charts/site/templates/page.yaml", "| html |", "| upper | html |")
	u.Edit("helm-charts/site/templates/server.yaml", "| sha256sum |", "| upper | sha256sum |")
	u.Up().Succeeds("site.v0.0.2 is running")
	site.await(revisionAndReady, "3 True")
	serves("CHANGED")

	site.delete()
	for _, object := range []chartObject{site, page, server, ingress, named("v1", "Service")} {
		object.await("{.kind}", "absent")
	}
	u.Down("--delete-crds").Succeeds()
}

func TestHelmProjectRunsLocallyAndFollowsEdits(t *testing.T) {
	u := harness.SharedUser(t)
	u.Operon("init", "--plugins", "helm", "--project-name", "starter", "--domain", "example.com", "--group", "starter", "--version", "v1", "--kind", "Starter")
	run := u.Start("operon", "run").Prints("Starting workers")
	sample := chartObject{u, "starter.example.com/v1", "Starter", "first"}
	u.Must(u.Cluster().Create(t.Context(), sample.empty()))
	sample.await(revisionAndReady, "1 True")

	// A new kind needs a permission, which the edit brings with it.
	u.Write("helm-charts/starter/templates/quota.yaml", "apiVersion: v1\nkind: PodTemplate\nmetadata:\n  name: added\ntemplate: {spec: {containers: [{name: a, image: a}]}}\n")
	sample.await(revisionAndReady, "2 True")
	sample.delete()
	sample.await("{.kind}", "absent")
	run.Interrupt()
}

func TestHelmProjectTestNamesAFailingSample(t *testing.T) {
	u := harness.SharedUser(t)
	u.CopyExample("site")
	u.Edit("config/samples/web_v1_site.yaml", "replicas: 1", "replicas: -1")
	u.Start("operon", "test").Fails("web_v1_site.yaml", "InstallError", "spec.replicas")
}
