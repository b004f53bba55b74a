package e2e_test

import (
	"os"
	"strings"
	"testing"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/project/projecttest"
	"operon.dev/operon/internal/testenv"
)

func unpackTestdata(u *harness.User, name string) {
	u.T.Helper()
	archive, err := os.ReadFile("testdata/" + name)
	u.Must(err)
	projecttest.At(u.T, u.Dir).Unpack(string(archive))
}

// A team's guide to operator-sdk, from init to tests, with the same make targets.
func TestWalkthroughGoOperator(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "make")
	u := harness.SharedUser(t)
	u.Dir = u.Path("example-operator")
	u.Must(os.Mkdir(u.Dir, 0o755))
	u.Operon("init", "--domain", "example.com", "--repo", "github.com/shotty01/example-operator")
	u.Operon("create", "api", "--group", "test", "--version", "v1beta1", "--kind", "ExampleConfig", "--resource", "--controller", "--namespaced=false")
	projecttest.At(t, u.Dir).AddThirdPartyModule()
	u.Operon("create", "api", "--group", "hive", "--version", "v1", "--kind", "Bee", "--external-api-path", "third.example/api/v1", "--external-api-domain", "third.example", "--make=false")
	const types, controller = "api/v1beta1/exampleconfig_types.go", "internal/controller/exampleconfig_controller.go"
	u.Edit(types, "Foo string `json:\"foo,omitempty\"`", "Namespace string `json:\"namespace,omitempty\"`")
	unpackTestdata(u, "walkthrough_go.txtar")
	u.Run("make", "generate", "manifests")
	u.Start("make", "install").Succeeds("CustomResourceDefinition exampleconfigs.test.example.com created")
	sample := applyText(u, u.Read("config/samples/test_v1beta1_exampleconfig.yaml"))
	report := objectNamed("v1", "ConfigMap", "default/walkthrough")
	crd := objectNamed("apiextensions.k8s.io/v1", "CustomResourceDefinition", "exampleconfigs.test.example.com")

	// This is `make run`, but for make, which would not pass the test's Ctrl-C on.
	run := u.Start("operon", "run").Prints("as service account example-operator-system/example-operator-controller-manager")
	awaitText(u, report, "edition: first")
	awaitText(u, sample, "test.example.com/cleanup")
	u.Edit(controller, `"first"`, "second")
	run.Prints("exampleconfig_controller.go", "undefined: second", "Waiting for a change.")
	u.Must(u.Cluster().Delete(t.Context(), report.Unstructured))
	awaitText(u, report, "edition: first")
	u.Edit(types, "Namespace string", "Edition string `json:\"edition,omitempty\"`\n\tNamespace string")
	u.Edit(controller, ": second", `: "second" + config.Spec.Edition`)
	awaitText(u, crd, "edition:")
	awaitText(u, report, "edition: second")
	if output := run.Interrupt().Succeeds().Output(); strings.Contains(output, "Denied") {
		t.Errorf("the inferred role falls short:\n%s", output)
	}

	image := "IMG=" + u.Registry() + "/example-operator:v0.0.1"
	u.Run("make", "docker-build", "docker-push", "deploy", image)
	u.Must(u.Cluster().Delete(t.Context(), report.Unstructured))
	awaitText(u, report, "edition: second")
	u.Run("make", "undeploy")
	expectObjects(u, false, objectNamed("apps/v1", "Deployment", "example-operator-system/example-operator-controller-manager"))
	expectObjects(u, true, objectNamed("v1", "Namespace", "example-operator-system"), crd, sample, report)

	u.Start("make", "test").Succeeds("ok  \tgithub.com/shotty01/example-operator/internal/controller")
}

// existingProject copies a project in one of operator-sdk's layouts, under a name and API group of its own.
func existingProject(u *harness.User, layout, name string) {
	rename := strings.NewReplacer("shop.example.org", name+".example.org", "widgets-", name+"-", "projectName: widgets", "projectName: "+name)
	for file, content := range projecttest.Existing(u.T, layout).Files() {
		u.Write(rename.Replace(file), rename.Replace(content))
	}
}

// A blog's notes on a go/v3 project: a permission is missing, and the Dockerfile lacks a package.
func TestWalkthroughMissingPermission(t *testing.T) {
	t.Parallel()
	u := harness.SharedUser(t)
	existingProject(u, "go/v3", "notes")
	unpackTestdata(u, "walkthrough_rbac.txtar")
	const controller = "controllers/widget_controller.go"
	u.Edit(controller, "\tshopv1 ", "\t\"example.org/widgets/utilities\"\n\tshopv1 ")
	u.Edit(controller, "\twidget := ", "\tutilities.Expose(ctx, r.Client, req.NamespacedName)\n\twidget := ")
	u.Operon("generate")
	const marker = `// +kubebuilder:rbac:groups="",resources=services,verbs=create`
	u.Start("operon", "check").Fails("utilities/service.go:14", marker)

	run := u.Start("operon", "run").Prints("as service account notes-system/notes-controller-manager")
	widget := func(name string) {
		applyText(u, "{apiVersion: notes.example.org/v1, kind: Widget, metadata: {name: "+name+", namespace: notes-system}}")
	}
	widget("first")
	run.Prints("Denied: ", marker)
	u.Edit(controller, "type WidgetReconciler", marker+"\n\ntype WidgetReconciler")
	awaitText(u, objectNamed("v1", "Service", "notes-system/first"), "port: 80")
	run.Interrupt().Succeeds("ClusterRole notes-manager-role configured")

	image := u.Registry() + "/application-controller:v11"
	u.Operon("build", "--tag", image)
	u.Operon("push", image)
	u.Operon("deploy", "--image", image)
	widget("second")
	awaitText(u, objectNamed("v1", "Service", "notes-system/second"), "port: 80")
	awaitText(u, objectNamed("coordination.k8s.io/v1", "Lease", "notes-system/widgets.example.org"), "holderIdentity: ")
	u.Operon("undeploy", "--delete-crds")
}

func TestExistingProjectRunsAndIsTested(t *testing.T) {
	t.Parallel()
	u := harness.SharedUser(t)
	existingProject(u, "go/v4", "asis")
	unpackTestdata(u, "existing_suites.txtar")
	crd := objectNamed("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.asis.example.org")
	u.Operon("generate")
	const role = "config/rbac/role.yaml"
	edited := u.Read(role) + "# Edited by hand.\n"
	u.Write(role, edited)

	u.Start("env", "USE_EXISTING_CLUSTER=true", "operon", "test", "-v").
		Succeeds("--- PASS: TestOwnControlPlane", "--- PASS: TestCurrentContext", "Leaving out ./test/e2e")
	expectObjects(u, false, crd)
	if u.Read(role) != edited {
		t.Errorf("test changed %s", role)
	}
	server := "server: " + u.Cluster().Config.Host + "\n"
	if output := u.Start("operon", "test", "./test/e2e").Fails("the end-to-end suite ran").Output(); strings.Contains(output, server) {
		t.Errorf("the suite got the user's cluster:\n%s", output)
	}
	u.Start("operon", "test", "--context", u.Cluster().Context, "./test/e2e").Fails(server)

	run := u.Start("operon", "run").Prints("Generated "+role, "as service account asis-system/asis-controller-manager")
	widget := applyText(u, "{apiVersion: asis.example.org/v1, kind: Widget, metadata: {name: a, namespace: asis-system}}")
	awaitText(u, widget, "seen:")
	u.Start("operon", "run").Fails("another 'operon run'")
	run.Interrupt().Succeeds()

	// Its kustomization names an image that was not built here.
	u.Start("operon", "deploy").Succeeds("is only simulated")
	u.Operon("undeploy")
	expectObjects(u, true, crd, widget)
}
