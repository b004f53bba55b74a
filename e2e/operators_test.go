package e2e_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/catalog/registry"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/testenv"
)

func TestInstallShowsItsPlanAndUninstallKeepsData(t *testing.T) {
	t.Parallel()
	s := openShop(t, "teashop")
	s.publish(
		s.bundle("kettle", "1.0.0", bundletest.CRD(s.group, "Kettle", "v1"), bundletest.Permissions(bundletest.Rule("", "configmaps", "get"))),
		s.bundle("teapot", "1.0.0", bundletest.Owns(s.widgets("v1:size")), bundletest.RequiresPackage("kettle", ">=1.0.0"),
			bundletest.ClusterPermissions(bundletest.Rule("", "secrets", "list")), bundletest.Annotation("description", "Brews \x1b[2Joolong")))

	if found := s.Start("operon", "search", "OOLONG").Succeeds("teapot", "olm/teashop").Output(); strings.Contains(found, "kettle") || strings.Contains(found, "\x1b") {
		t.Errorf("search printed %q", found)
	}
	s.operon("install", "teapo").Fails("no catalog has package teapo", "the nearest is teapot")
	s.operon("install", "teapot@2").Fails("no operators found with version 2", "It has 1.0.0")
	s.operon("install", "teapot@new").Fails("is not a version or range")
	s.operon("install", "teapot", "--install-mode", "OwnNamespace", "--dry-run").Succeeds("kettle.v1.0.0 (a dependency",
		"In namespace teashop it may:\n    get configmaps", "In the whole cluster it may:\n    list secrets", "Will create Namespace teashop", "Will create OperatorGroup")
	if s.has(&corev1.Namespace{}, "", s.name) {
		t.Fatal("a dry run made the namespace")
	}

	s.operon("install", "teapot", "--approval", "manual").Succeeds("watching all namespaces", "teapot.v1.0.0 is running in namespace teashop (simulated)")
	s.Start("operon", "install", "teapot").Succeeds("teapot.v1.0.0 stays in namespace teashop")
	s.operon("install", "teapot", "--approval", "automatic").Fails("with other settings", "operon upgrade teapot")
	s.awaitStatus("kettle", "1.0.0", admin.Running)
	s.Start("operon", "install", "teapot", "-n", "teashop-rival").Fails("OperatorGroup teashop/operon", "nothing was changed")
	s.Start("operon", "status", "teapot").Succeeds("Running", "manual", "(simulated)")

	s.putWidget("v1", "kept", map[string]any{"size": 1})
	s.operon("uninstall", "kettle", "--dry-run").Succeeds("teapot.v1.0.0 requires kettle")
	s.operon("uninstall", "teapot").Succeeds("Kept: CustomResourceDefinition widgets.teashop.example", "Kept: package kettle", "Kept: namespace teashop")
	s.awaitWidget("v1", "kept", "map[size:1]")
	if s.has(&appsv1.Deployment{}, s.name, "teapot-operator") || !s.has(&v1alpha1.CatalogSource{}, "olm", s.name) {
		t.Error("the operator is left, or its shared catalog is gone")
	}
	s.operon("uninstall", "teapot").Fails("not installed")
	setFinalizers := func(list string) {
		s.Must(s.cluster.Patch(t.Context(), s.widget("v1", "kept"), client.RawPatch(client.Merge.Type(), []byte(`{"metadata":{"finalizers":`+list+`}}`))))
	}
	setFinalizers(`["teashop.example/rinse"]`)
	removal := s.operon("uninstall", "teapot", "--delete-crds").
		Prints("nothing may finalize Widget teashop/kept", "waiting for Widget teashop/kept to go (finalizers: teashop.example/rinse)")
	setFinalizers("null")
	removal.Succeeds("Widget teashop/kept deleted", "CustomResourceDefinition widgets.teashop.example deleted")
	if !s.has(&install.CRD{}, "", bundletest.CRDName(s.group, "Kettle")) {
		t.Error("the dependency's CRD is gone")
	}
}

func TestUpgradeApprovesWhatItShowsAndRollbackHolds(t *testing.T) {
	t.Parallel()
	s := openShop(t, "ladder")
	narrow, wide := bundletest.Owns(s.widgets("v1:size")), bundletest.Owns(s.widgets("v1:size,color"))
	s.publish(s.bundle("ladder", "1.0.0", narrow))
	s.operon("install", "ladder@1.x", "--approval", "manual").Succeeds("held at 1.x")
	s.operon("rollback", "ladder").Fails("no lower version is on record")

	s.publish(s.bundle("ladder", "1.1.0", wide, bundletest.ClusterPermissions(bundletest.Rule("", "nodes", "delete"))),
		s.bundle("ladder", "1.2.0", wide), s.bundle("ladder", "2.0.0", wide), s.bundle("ladder", "2.1.0", wide))
	if status := s.awaitStatus("ladder", "1.0.0", admin.NeedsApproval); status.Pending != "ladder.v1.1.0" || !strings.Contains(status.Remedy, "operon upgrade ladder") {
		t.Errorf("the status is %+v", status)
	}
	s.operon("install", "ladder@1.x").Succeeds("ladder.v1.1.0 waits for approval")
	s.operon("upgrade", "ladder", "--dry-run").Succeeds("new permission in the whole cluster: delete nodes", "+    - image: registry.example/ladder:v1.1.0",
		"approval of its own: ladder.v1.2.0", "ladder.v2.1.0 lies outside 1.x")
	s.awaitStatus("ladder", "1.0.0", admin.NeedsApproval)
	s.operon("upgrade", "ladder").Succeeds("Go from ladder.v1.0.0 to ladder.v1.1.0")
	s.awaitStatus("ladder", "1.1.0", admin.NeedsApproval)

	s.putWidget("v1", "red", map[string]any{"size": 1, "color": 2})
	s.operon("rollback", "ladder").Fails("Widget ladder/red", "spec.color", "--allow-field-loss", "nothing was changed")
	if status := s.awaitStatus("ladder", "1.1.0", admin.NeedsApproval); status.Held != "1.x" {
		t.Errorf("a refused rollback left the hold %q", status.Held)
	}
	s.operon("rollback", "ladder", "--allow-field-loss").Succeeds("ladder.v1.0.0 is")
	s.awaitStatus("ladder", "1.0.0", admin.Running)
	s.operon("rollback", "ladder").Succeeds("ladder.v1.0.0 stays")
	s.operon("status").Succeeds("held at 1.0.0 by a rollback")

	// The range from before the rollback comes back, and each step within it still needs its own approval.
	s.operon("upgrade", "ladder", "--dry-run").Succeeds("Go from ladder.v1.0.0 to ladder.v1.1.0", "held at 1.x", "approval of its own: ladder.v1.2.0")
	s.operon("upgrade", "ladder", "--approval", "automatic").Succeeds("Go from ladder.v1.0.0 to ladder.v1.2.0", "held at 1.x")
	s.operon("upgrade", "ladder@1.0.0").Fails("operon rollback")
	s.operon("upgrade", "ladder@1.2.0").Succeeds("ladder.v1.2.0 stays", "held at 1.2.0")
	var result struct{ Status admin.Status }
	s.Must(json.Unmarshal([]byte(s.operon("upgrade", "ladder@2.x", "--approval", "manual", "-o", "json").Succeeds().Stdout()), &result))
	if result.Status.Version != "2.1.0" {
		t.Errorf("two manual steps ended at %+v", result.Status)
	}
}

func TestStatusSaysWhyAnOperatorIsStuck(t *testing.T) {
	t.Parallel()
	s := openShop(t, "stuck")
	s.makeNamespace(s.name)
	s.catalogNamespace = s.name
	late := s.bundle("late", "1.0.0")
	s.list(late, s.registry+"/stuck/late-bundle:v1.0.0")
	s.publish(s.bundle("groupless", "1.0.0"), s.bundle("futurist", "1.0.0", bundletest.CSV(func(csv *v1alpha1.ClusterServiceVersion) { csv.Spec.MinKubeVersion = "9.0.0" })))

	s.operon("install", "late").Fails("stuck/late-bundle:v1.0.0")
	s.operon("install", "futurist").Fails("minKubeVersion", "nothing was changed")
	s.Start("operon", "install", "groupless", "-n", "default").Fails("serves only its own namespace")
	if s.has(&operatorsv1.OperatorGroup{}, s.name, "operon") {
		t.Error("a refused install left an OperatorGroup")
	}
	for _, pkg := range []string{"late", "groupless", "absent"} {
		applyText(s.User, `{apiVersion: operators.coreos.com/v1alpha1, kind: Subscription, metadata: {namespace: stuck, name: `+pkg+`}, spec: {name: `+pkg+`, source: stuck, sourceNamespace: stuck}}`)
		s.awaitStatus(pkg, "", admin.Stuck)
	}
	testenv.Eventually(t, func() error {
		if status := s.awaitStatus("late", "", admin.Stuck); !strings.Contains(status.Why, "late-bundle:v1.0.0") {
			return errors.New(status.Why)
		}
		return nil
	})
	s.operon("status").Succeeds("create an OperatorGroup in stuck", "push that image")
	s.operon("status", "absent").Fails("no operators found in package absent", "absent is stuck")

	s.Start("operon", "install", "groupless").Succeeds("Will create OperatorGroup stuck/operon", "groupless.v1.0.0 is running")
	s.pushBundle(late)
	s.awaitStatus("late", "1.0.0", admin.Running)
}

func TestAReaderSeesPlansAndChangesNothing(t *testing.T) {
	t.Parallel()
	s := openShop(t, "window")
	s.publish(s.bundle("pane", "1.0.0"), s.bundle("pane", "1.1.0"), s.bundle("sill", "1.0.0"))
	s.operon("install", "pane@1.0.0", "--install-mode", "OwnNamespace").Succeeds()
	applyText(s.User, `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: window, name: reader},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}, subjects: [{kind: User, name: reader}]}`)
	config, err := clientcmd.LoadFromFile(s.Kubeconfig)
	s.Must(err)
	context := config.Contexts[config.CurrentContext]
	context.Namespace, config.AuthInfos[context.AuthInfo].Impersonate = s.name, "reader"
	s.Must(clientcmd.WriteToFile(*config, s.Path("reader")))
	s.Env = append(s.Env, "KUBECONFIG="+s.Path("reader"))

	s.Start("operon", "status").Succeeds("pane", "Running")
	s.Start("operon", "search", "sill").Succeeds("olm/window")
	s.Start("operon", "install", "sill").Fails("Install sill.v1.0.0 in namespace window", `User "reader" cannot create`)
	s.Start("operon", "upgrade", "pane", "--unpin").Fails("Go from pane.v1.0.0 to pane.v1.1.0", `User "reader" cannot patch`)
	s.Start("operon", "uninstall", "pane").Fails(`User "reader" cannot delete`)
	s.awaitStatus("pane", "1.0.0", admin.Running)
}

func TestTwoCatalogsWithOnePackageNeedAChoice(t *testing.T) {
	t.Parallel()
	s, other := openShop(t, "twin"), openShop(t, "twin-other")
	ownOnly := bundletest.InstallModes(v1alpha1.InstallModeTypeOwnNamespace)
	s.publish(s.bundle("twin", "1.0.0", ownOnly), s.bundle("twin", "2.0.0", ownOnly, bundletest.Channels("fast")))
	other.publish(other.bundle("twin", "9.0.0"))
	s.Start("operon", "install", "twin").Fails("both have package twin", "--catalog")
	s.Start("operon", "install", "twin@1", "--catalog", "twin", "--dry-run").Succeeds("Install twin.v1.0.0 in namespace twin, watching twin", "channel stable")
	s.Start("operon", "install", "twin", "--catalog", "olm/twin-other", "--dry-run").Succeeds("Install twin.v9.0.0 in namespace operators")
	s.Start("operon", "search", "twin", "--catalog", "twin", "--versions").Succeeds("fast", "2.0.0")

	_, address := startServing(s.User, "operon", "catalog", "serve", "--source", "olm/twin-other")
	served, err := registry.ReadAddress(t.Context(), address)
	if s.Must(err); served.Package("twin").Bundle("twin.v9.0.0") == nil {
		t.Errorf("the server has %v", served.Packages)
	}
	s.Start("operon", "catalog", "serve", "--source", "olm/absent").Fails("not found")
}

func TestRunBundleUpgradeAndCleanup(t *testing.T) {
	t.Parallel()
	s := openShop(t, "trial")
	runBundleThrough(s)

	s.publish(s.bundle("listed", "1.0.0"))
	s.operon("install", "listed").Succeeds()
	s.operon("run", "bundle-upgrade", bundletest.Dir(t, s.bundle("listed", "1.1.0")), "--service-account", "x", "--ca-secret-name", "x").
		Succeeds("leaves catalog olm/trial", "does not say that it replaces", "--service-account has no effect", "it is ignored", "listed.v1.1.0 is running")
	s.operon("rollback", "listed").Succeeds("listed.v1.0.0 is running")
}

// runBundleThrough does what holds over Operon's manager and OLM alike.
func runBundleThrough(s *shop, flags ...string) {
	run := func(verb, bundleImage string) *harness.Process {
		return s.operon(append([]string{"run", verb, bundleImage}, flags...)...)
	}
	crd := bundletest.Owns(s.widgets("v1:size"))
	first, second := s.pushBundle(s.bundle("trial", "1.0.0", crd)), s.pushBundle(s.bundle("trial", "1.1.0", crd, bundletest.Replaces("1.0.0")))
	run("bundle-upgrade", second).Fails("operon run bundle")
	run("bundle", first).Succeeds("trial.v1.0.0 is running")
	run("bundle", first).Succeeds("trial.v1.0.0 stays")
	run("bundle", second).Fails("operon run bundle-upgrade")
	s.putWidget("v1", "kept", map[string]any{"size": 1})
	run("bundle-upgrade", second).Succeeds("trial.v1.1.0 is running")
	run("bundle-upgrade", second).Succeeds("trial.v1.1.0 stays")
	run("bundle-upgrade", first).Fails("no higher than")

	s.operon("cleanup", "trial").Succeeds("CatalogSource "+s.name+"/trial-catalog deleted", "Kept: CustomResourceDefinition")
	s.awaitWidget("v1", "kept", "map[size:1]")
	var left corev1.ConfigMapList
	if s.Must(s.cluster.List(s.T.Context(), &left, client.InNamespace(s.name), client.HasLabels{admin.MadeForLabel})); len(left.Items) > 0 {
		s.T.Errorf("ConfigMap %s is left", left.Items[0].Name)
	}
	s.operon("cleanup", "trial", "--delete-all").Succeeds("CustomResourceDefinition widgets."+s.group+" deleted", "OperatorGroup "+s.name+"/operon deleted")
	s.operon("cleanup", "trial").Succeeds("not installed")
}

func TestRunBundleTakesDependenciesFromAnIndex(t *testing.T) {
	t.Parallel()
	s := openShop(t, "indexed")
	base := s.bundle("plinth", "1.0.0")
	s.list(base, s.pushBundle(base))
	index, err := s.catalog.Image()
	statue := s.pushBundle(s.bundle("statue", "1.0.0", bundletest.RequiresPackage("plinth", ">=1.0.0")))
	s.operon("run", "bundle", statue).Fails("plinth")
	s.operon("run", "bundle", statue, "--index-image", s.push("index:latest", index, err)).Succeeds("plinth.v1.0.0 (a dependency", "statue.v1.0.0 is running")
}

// Case 15.
func TestRunBundleInstallsABundleAboveOneMiB(t *testing.T) {
	t.Parallel()
	s := openShop(t, "heavy")
	random := rand.NewChaCha8([32]byte{15})
	kinds := []string{"A", "B", "C", "D", "E", "F"}
	var options []bundletest.Option
	for _, kind := range kinds {
		padding := make([]byte, 300_000)
		_, _ = random.Read(padding)
		crd := bundletest.NewCRD(s.group, kind, "v1")
		crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Description = base64.StdEncoding.EncodeToString(padding)
		options = append(options, bundletest.Owns(crd))
	}
	s.operon("run", "bundle", s.pushBundle(s.bundle("heavy", "1.0.0", options...))).Succeeds("heavy.v1.0.0 is running")
	for _, kind := range kinds {
		if crd := (&install.CRD{}); !s.has(crd, "", bundletest.CRDName(s.group, kind)) || !apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) {
			t.Errorf("the CRD of %s is not established", kind)
		}
	}
	s.operon("cleanup", "heavy", "--delete-all").Succeeds()
}
