package manager_test

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/manager/managertest"
	"operon.dev/operon/internal/manager/manifests"
	"operon.dev/operon/internal/manager/packageapi"
	"operon.dev/operon/internal/manager/subscription"
	"operon.dev/operon/internal/testenv"
)

func TestPackageManifests(t *testing.T) {
	n := newTenant(t)
	const picture = "<svg/>"
	withIcon := bundletest.CSV(func(csv *v1alpha1.ClusterServiceVersion) {
		csv.Labels = map[string]string{"operatorframework.io/arch.arm64": "supported", "catalog": "forged"}
		csv.Spec.Icon = []v1alpha1.Icon{{MediaType: "image/svg+xml", Data: base64.StdEncoding.EncodeToString([]byte(picture))}}
	})
	c := n.Catalog(mainCatalog).Add(n.bundle("red", "1.0.0", withIcon), n.bundle("red", "1.1.0", bundletest.Replaces("1.0.0"), withIcon), n.bundle("blue", "1.0.0"))
	c.Serve(func(source *v1alpha1.CatalogSource) { source.Labels = map[string]string{"team": "a"} })
	api := n.Packages(t)

	found, err := api.PackageManifests(t.Context(), n.Name, "red")
	if err != nil || len(found) != 1 {
		t.Fatal(found, err)
	}
	if diff := cmp.Diff(map[string]string{
		"catalog": mainCatalog, "catalog-namespace": n.Name, "provider": "Example", "provider-url": "", "team": "a",
		"operatorframework.io/os.linux": "supported", "operatorframework.io/arch.arm64": "supported",
	}, found[0].Labels); diff != "" {
		t.Error(diff)
	}
	status := found[0].Status
	head := status.Channels[0]
	if diff := cmp.Diff([]packageapi.Entry{{Name: "red.v1.1.0", Version: "1.1.0"}, {Name: "red.v1.0.0", Version: "1.0.0"}}, head.Entries); diff != "" {
		t.Error(diff)
	}
	if status.DefaultChannel != "stable" || head.CurrentCSV != "red.v1.1.0" || head.CurrentCSVDesc.Description != "The red operator." ||
		!slices.Contains(head.CurrentCSVDesc.RelatedImages, "registry.example/red:v1.1.0") {
		t.Errorf("status: %+v", status)
	}

	for pkg, want := range map[string]string{"red": picture, "blue": "viewBox"} {
		if icon, err := api.Icon(t.Context(), n.Name, n.Key(mainCatalog), pkg); err != nil || icon.MediaType != "image/svg+xml" || !holdsAll(string(icon.Data), want) {
			t.Errorf("icon of %s: %s %s %v", pkg, icon.MediaType, icon.Data, err)
		}
	}
	if _, err := api.Icon(t.Context(), n.Name, types.NamespacedName{}, "absent"); !apierrors.IsNotFound(err) {
		t.Errorf("icon of no package: %v", err)
	}

	source := c.Serve(func(source *v1alpha1.CatalogSource) { source.Spec.DisplayName = "Renamed" })
	if found, err := api.PackageManifests(t.Context(), n.Name, "red"); err != nil || found[0].Status.CatalogSourceDisplayName != "Renamed" {
		t.Error(found, err)
	}
	n.Delete(source)
	testenv.Eventually(t, func() error {
		if found, err := api.PackageManifests(t.Context(), n.Name, "red"); err != nil || len(found) > 0 {
			return fmt.Errorf("%d packages, error %w", len(found), err)
		}
		return nil
	})
}

func TestKubectlGetsPackageManifests(t *testing.T) {
	program := testenv.Tool(t, "kubectl")
	n := newTenant(t)
	n.Catalog(mainCatalog).Add(n.bundle("red", "1.0.0")).Serve(func(source *v1alpha1.CatalogSource) { source.Spec.DisplayName = "Paints" })
	n.Packages(t)
	for want, args := range map[string][]string{
		"red    Paints":            {"get", "packagemanifests", "-l", "catalog=" + mainCatalog},
		n.Name + "   red":          {"get", "packagemanifests", "-A", "-l", "catalog-namespace=" + n.Name},
		"red.v1.0.0":               {"get", "packagemanifest", "red", "-o", "jsonpath={.status.channels[0].currentCSV}"},
		"Default Channel:  stable": {"describe", "packagemanifest", "red"},
		`"absent" not found`:       {"get", "packagemanifest", "absent"},
		"field label not":          {"get", "packagemanifests", "--field-selector", "status.packageName=red"},
	} {
		testenv.Eventually(t, func() error {
			out, _ := exec.Command(program, append(args, "--kubeconfig", n.Embedded.Kubeconfig, "--cache-dir", t.TempDir(), "-n", n.Name)...).CombinedOutput()
			if !holdsAll(string(out), want) {
				return fmt.Errorf("kubectl %v printed no %q:\n%s", args, want, out)
			}
			return nil
		})
	}
}

// as returns a client for a user who has one of Kubernetes' roles in the namespace.
func (n tenant) as(role string) *packageapi.Client {
	user := n.Name + "-" + role
	n.Create(&rbacv1.RoleBinding{
		Name:    user,
		RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
	})
	config := rest.CopyConfig(n.Embedded.Config)
	config.Impersonate.UserName = user
	api, err := packageapi.NewClient(config)
	n.Must(err)
	testenv.Eventually(n.T, func() error {
		_, err := api.Catalogs(n.T.Context(), n.Name)
		return err
	})
	return api
}

func TestContentIsServedUnderTheCallersRights(t *testing.T) {
	n, ctx := newTenant(t), t.Context()
	n.Publish(n.bundle("lib", "1.0.0"), n.bundle("app", "1.0.0", bundletest.RequiresPackage("lib", "1.0.0")))
	other := tenant{n.Env.Namespace(t)}
	other.Catalog("theirs").Add(n.bundle("private", "1.0.0")).Serve()
	viewer, editor := n.as("view"), n.as("edit")

	sources, err := viewer.Sources(ctx, n.Name)
	n.Must(err)
	state, err := subscription.Observe(ctx, n.Client, n.Name, sources)
	n.Must(err)
	preview := state.Preview(&v1alpha1.Subscription{
		Namespace: n.Name, Name: "app",
		Spec: &v1alpha1.SubscriptionSpec{Package: "app", CatalogSource: mainCatalog, CatalogSourceNamespace: n.Name},
	})
	if preview.Err != nil || len(preview.Plan) != 2 || preview.Plan[0].Name != "lib.v1.0.0" {
		t.Errorf("preview: %+v", preview)
	}
	if c, err := viewer.Catalog(ctx, n.Name, n.Key(mainCatalog), "lib"); err != nil || len(c.Packages) != 1 || c.Validate() != nil {
		t.Errorf("one package of the catalog: %v, %v", c, err)
	}
	if b, err := editor.Bundle(ctx, n.Name, n.Key(mainCatalog), "app", "app.v1.0.0"); err != nil || b.Name() != "app.v1.0.0" || len(b.Dependencies) != 1 {
		t.Errorf("bundle: %v, %v", b, err)
	}
	n.Subscribe("app", managertest.Manual)
	plan := n.AwaitPlan("app", "app.v1.0.0", v1alpha1.InstallPlanPhaseRequiresApproval)
	if b, err := editor.PlanBundle(ctx, n.Name, plan.Name, "lib.v1.0.0"); err != nil || b.Name() != "lib.v1.0.0" {
		t.Errorf("plan's bundle: %v, %v", b, err)
	}

	if _, err := viewer.Bundle(ctx, n.Name, n.Key(mainCatalog), "app", "app.v1.0.0"); !apierrors.IsForbidden(err) {
		t.Errorf("a viewer asking for a bundle: %v", err)
	}
	if _, err := editor.Catalog(ctx, other.Name, other.Key("theirs")); !apierrors.IsForbidden(err) {
		t.Errorf("asking in another namespace: %v", err)
	}
	if _, err := editor.Catalog(ctx, n.Name, other.Key("theirs")); !apierrors.IsNotFound(err) {
		t.Errorf("asking for another namespace's catalog: %v", err)
	}
}

func TestThePackageAPIAnswersOnlyTheAPIServer(t *testing.T) {
	n := newTenant(t)
	n.Packages(t)
	request, err := http.NewRequest(http.MethodGet, "https://"+n.Options.PackageAddress+"/apis/"+manifests.PackagesGroup+"/v1/packagemanifests", nil)
	n.Must(err)
	request.Header.Set("X-Remote-User", "admin")
	response, err := (&http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}).RoundTrip(request)
	n.Must(err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusUnauthorized {
		t.Errorf("status %s", response.Status)
	}
}

func TestANamespaceWithAnOperatorDeletes(t *testing.T) {
	n := newTenant(t)
	n.Packages(t)
	n.Publish(n.bundle("red", "1.0.0"))
	n.Subscribe("red")
	n.runs("red", "red.v1.0.0")
	n.Delete(&corev1.Namespace{Name: n.Name})
	managertest.AwaitGone[corev1.Namespace](n.Namespace, n.Name)
}
