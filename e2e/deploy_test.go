package e2e_test

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project/projecttest"
	"operon.dev/operon/internal/testenv"
)

// objectNamed returns an object that has only an identity. The name is NAME or NAMESPACE/NAME.
func objectNamed(apiVersion, kind, name string) manifest.Object {
	object := manifest.Object{Unstructured: &unstructured.Unstructured{}}
	object.SetAPIVersion(apiVersion)
	object.SetKind(kind)
	object.SetName(name)
	if namespace, name, ok := strings.Cut(name, "/"); ok {
		object.SetNamespace(namespace)
		object.SetName(name)
	}
	return object
}

// expectObjects fails the test unless each object exists and is not being deleted or, if not present, is gone.
func expectObjects(u *harness.User, present bool, objects ...manifest.Object) {
	u.T.Helper()
	cluster := u.Cluster()
	for _, object := range objects {
		live := object.DeepCopy()
		found, err := cluster.Find(u.T.Context(), client.ObjectKeyFromObject(object), live)
		u.Must(err)
		if found != present || live.GetDeletionTimestamp() != nil {
			u.T.Errorf("%s: found %v, want %v; deleted at %v", object, found, present, live.GetDeletionTimestamp())
		}
	}
}

// One operator with webhooks of all three kinds goes onto the cluster in each of the ways that need no OLM.
func TestAnyClusterWebhooksWithoutOLM(t *testing.T) {
	t.Parallel()
	u := harness.SharedUser(t)
	scaffoldDoo(u, "hooks")
	u.Operon("create", "api", "--group", "cache", "--version", "v2", "--kind", "Doo", "--make=false")
	u.Operon("create", "webhook", "--group", "cache", "--version", "v1", "--kind", "Doo", "--defaulting", "--programmatic-validation", "--conversion", "--make=false")
	const hooks = "internal/webhook/v1/doo_webhook.go"
	u.Edit(hooks, `"context"`, "\"context\"\n\t\"errors\"")
	u.Edit(hooks, "// TODO: set the fields that are empty.", `if doo.Spec.Foo == "" { doo.Spec.Foo = "defaulted" }`)
	u.Edit(hooks, "// TODO: check what the CRD's schema cannot.", `if doo.Spec.Foo == "bad" { return nil, errors.New("foo is bad") }`)
	u.Edit("api/v2/doo_conversion.go", "src := hub.", "defer func() { dst.Spec.Foo += \" in v2\" }()\n\tsrc := hub.")
	image := u.Registry() + "/hooks:v1"
	u.Operon("build", "--tag", image, "--push", "--use-http")

	const rbac = "rbac.authorization.k8s.io/v1"
	crd := objectNamed("apiextensions.k8s.io/v1", "CustomResourceDefinition", "doos.cache.hooks.example.com")
	role := objectNamed(rbac, "ClusterRole", "hooks-manager-role")
	registered := []manifest.Object{
		objectNamed("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "hooks-mutating-webhook-configuration"),
		objectNamed("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "hooks-validating-webhook-configuration"),
	}
	t.Cleanup(func() {
		namespace := func(name string) client.Object { return objectNamed("v1", "Namespace", name).Unstructured }
		_, _ = u.Cluster().DeleteAll(context.Background(), []client.Object{crd.Unstructured,
			namespace("hooks-system"), namespace("hooks-shared"), namespace("hooks-chart"), namespace("hooks-file")}, false)
	})
	webhooksWork := func(u *harness.User, name string) manifest.Object {
		u.T.Helper()
		cluster, ctx := u.Cluster(), u.T.Context()
		doo := objectNamed("cache.hooks.example.com/v1", "Doo", name)
		bad := doo.DeepCopy()
		bad.Object["spec"] = map[string]any{"foo": "bad"}
		testenv.Eventually(u.T, func() error {
			if err := cluster.Create(ctx, bad.DeepCopy(), client.DryRunAll); err == nil || !strings.Contains(err.Error(), "foo is bad") {
				return fmt.Errorf("creating a bad Doo gave: %w", err)
			}
			return cluster.Create(ctx, doo.DeepCopy())
		})
		awaitText(u, doo, "foo: defaulted\n", "type: Ready")
		awaitText(u, objectNamed("cache.hooks.example.com/v2", "Doo", name), "foo: defaulted in v2\n")
		return doo
	}

	t.Run("run", func(t *testing.T) {
		u := u.For(t)
		u.Start("operon", "run", "--dry-run").Succeeds("ValidatingWebhookConfiguration hooks-validating-webhook-configuration created (dry run)")
		expectObjects(u, false, crd)
		if plan := u.Run("env", "ENABLE_WEBHOOKS=false", "operon", "run", "--dry-run"); strings.Contains(plan, "WebhookConfiguration") {
			t.Errorf("webhooks that the operator will not serve are registered:\n%s", plan)
		}
		run := u.Start("operon", "run").Prints("as service account hooks-system/hooks-controller-manager")
		webhooksWork(u, "hooks-system/run")
		run.Interrupt().Succeeds()
		expectObjects(u, false, registered...)
		awaitText(u, crd, "name: hooks-webhook-service")
		u.Operon("undeploy")
		expectObjects(u, false, role)
	})

	t.Run("deploy, and undeploy leaves data alone", func(t *testing.T) {
		u := u.For(t)
		namespace := applyText(u, "{apiVersion: v1, kind: Namespace, metadata: {name: hooks-shared}}")
		unrelated := applyText(u, "{apiVersion: v1, kind: ConfigMap, metadata: {name: unrelated, namespace: hooks-shared}}")
		deployment := objectNamed("apps/v1", "Deployment", "hooks-shared/hooks-controller-manager")
		deploy := func(args ...string) *harness.Process {
			return u.Start("operon", append([]string{"deploy", "--image", image, "--use-http", "-n", "hooks-shared"}, args...)...)
		}
		u.Write("config/default/extra.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}}")
		u.Edit("config/default/kustomization.yaml", "resources:\n", "resources:\n- extra.yaml\n")
		before := projecttest.At(t, u.Dir).Files()
		deploy("--dry-run").Succeeds("Deployment hooks-shared/hooks-controller-manager created (dry run)")
		expectObjects(u, false, deployment, role)
		deploy().Succeeds("Deployment hooks-shared/hooks-controller-manager created")
		doo := webhooksWork(u, "hooks-shared/deployed")
		if !maps.Equal(before, projecttest.At(t, u.Dir).Files()) {
			t.Error("deploy changed the project's files")
		}
		deploy().Succeeds("Nothing to change.")
		u.Start("operon", "deploy", "--crds-only", "-n", "hooks-shared").Succeeds("Nothing to change.")
		u.Edit("config/default/kustomization.yaml", "- extra.yaml\n", "")
		deploy().Succeeds("ConfigMap hooks-shared/hooks-extra deleted")
		u.Start("operon", "run", "-n", "hooks-shared").Fails("on the cluster already", "operon undeploy -n hooks-shared")
		u.Start("operon", "undeploy").Fails("pass -n hooks-shared")
		u.Start("operon", "undeploy", "-n", "hooks-shared", "--dry-run").Succeeds("deleted (dry run)")
		expectObjects(u, true, deployment)

		u.Start("operon", "undeploy", "-n", "hooks-shared").Succeeds("Namespace hooks-shared kept")
		expectObjects(u, false, append(registered, deployment, role,
			objectNamed(rbac, "ClusterRoleBinding", "hooks-manager-rolebinding"),
			objectNamed("v1", "ServiceAccount", "hooks-shared/hooks-controller-manager"),
			objectNamed("v1", "Secret", "hooks-shared/webhook-server-cert"))...)
		expectObjects(u, true, namespace, unrelated, crd, doo)

		u.Operon("undeploy", "-n", "hooks-shared", "--delete-crds")
		expectObjects(u, false, crd)
		expectObjects(u, true, namespace, unrelated)
	})

	t.Run("chart", func(t *testing.T) {
		u, helm := u.For(t), testenv.Tool(t, "helm")
		u.Operon("generate", "chart", "--image", image, "--version", "1.2.3")
		u.Start(helm, "lint", "--strict", "dist/chart").Succeeds("0 chart(s) failed")
		u.Run(helm, "install", "hooks", "dist/chart", "-n", "hooks-chart", "--create-namespace")
		doo := webhooksWork(u, "hooks-chart/charted")

		secret := objectNamed("v1", "Secret", "hooks-chart/webhook-server-cert")
		u.Must(u.Cluster().Get(t.Context(), client.ObjectKeyFromObject(secret), secret.Unstructured))
		key, _, _ := unstructured.NestedString(secret.Object, "data", "tls.key")
		u.Run(helm, "upgrade", "hooks", "dist/chart", "-n", "hooks-chart", "--set", "resources.limits.memory=300Mi")
		awaitText(u, secret, key)
		awaitText(u, objectNamed("apps/v1", "Deployment", "hooks-chart/hooks-controller-manager"), "memory: 300Mi")
		if strings.Contains(u.Run(helm, "get", "values", "--all", "hooks", "-n", "hooks-chart"), key) {
			t.Error("the release's values hold the private key")
		}
		u.Start("operon", "undeploy", "-n", "hooks-chart").Fails("helm uninstall hooks -n hooks-chart")
		u.Run(helm, "uninstall", "hooks", "-n", "hooks-chart")
		expectObjects(u, false, append(registered, role)...)
		expectObjects(u, true, crd, doo)
		u.Operon("undeploy", "--delete-crds")
	})

	t.Run("install.yaml", func(t *testing.T) {
		u, kubectl := u.For(t), testenv.Tool(t, "kubectl")
		u.Start("operon", "generate", "installer", "--image", image, "-n", "hooks-file", "--embed-certificates").Succeeds("private key")
		u.Run(kubectl, "apply", "--server-side", "-f", "dist/install.yaml")
		doo := webhooksWork(u, "hooks-file/applied")
		u.Start("operon", "undeploy", "-n", "hooks-file").Succeeds("Deployment hooks-file/hooks-controller-manager deleted")
		expectObjects(u, false, append(registered, role)...)
		expectObjects(u, true, crd, doo)
	})
}
