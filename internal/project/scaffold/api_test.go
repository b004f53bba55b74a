package scaffold_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"operon.dev/operon/internal/project/projecttest"
	"operon.dev/operon/internal/project/scaffold"
	"operon.dev/operon/internal/rbac"
)

type crd = apiextensionsv1.CustomResourceDefinition

func kind(group, version, kind string) scaffold.KindOptions {
	return scaffold.KindOptions{Group: group, Version: version, Kind: kind}
}

func createAPI(t *testing.T, p projecttest.Project, options scaffold.APIOptions) scaffold.Result {
	t.Helper()
	result, err := scaffold.CreateAPI(t.Context(), p.Reloaded().Project, options)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestEveryFormOfKind(t *testing.T) {
	t.Parallel()
	p := projecttest.New(t)
	p.AddThirdPartyModule()
	p.CreateAPI("cache", "v1", "Doo")
	p.CreateAPI("cache", "v1", "Type")
	second := p.CreateAPI("cache", "v2", "Doo")
	p.CreateAPI("apps", "v1", "Deployment")
	p.CreateAPI("meta", "v1", "Doo")
	p.CreateAPI("rbac", "v1", "Grant")
	p.CreateAPI("cache", "v3", "Later")
	irregular := kind("my-zoo", "v1alpha1", "Octopus")
	irregular.Plural = "octopodes"
	createAPI(t, p, scaffold.APIOptions{KindOptions: irregular})
	createAPI(t, p, scaffold.APIOptions{KindOptions: kind("my-zoo", "v1alpha1", "Octopus"), Controller: true})
	external := scaffold.KindOptions{Group: "hive", Version: "v1", Kind: "Bee", ExternalPath: "third.example/api/v1", ExternalDomain: "third.example"}
	createAPI(t, p, scaffold.APIOptions{KindOptions: external, Controller: true})
	external.Kind = "Queen"
	standIn := createAPI(t, p, scaffold.APIOptions{KindOptions: external})

	p = p.Reloaded()
	c := generated(t, p)
	p.Compiles()

	if !strings.Contains(strings.Join(second.Notices, "\n"), "Doo keeps its controller for v1") || !strings.Contains(standIn.Notices[0], "is a stand-in") {
		t.Errorf("notices: %q, %q", second.Notices, standIn.Notices)
	}
	for _, file := range []string{
		"api/v1/type_types.go", "api/v3/later_types.go", "api/meta/v1/doo_types.go", "api/my-zoo/v1alpha1/octopus_types.go",
		"internal/controller/deployment_controller.go", "internal/controller/meta/doo_controller.go", "internal/controller/hive/bee_controller.go",
	} {
		if !p.Has(file) {
			t.Errorf("%s is missing", file)
		}
	}
	p.Holds("internal/controller/suite_test.go", "hivev1.AddToScheme", "cachev2.AddToScheme")
	p.Holds("config/crd/external/hive.third.example_bees.yaml", "- bz")
	if len(c.ExternalCRDs) != 2 || len(c.Samples) != 7 {
		t.Errorf("got the external CRDs %v and the samples %v", c.ExternalCRDs, c.Samples)
	}
	if versions := find[crd](t, c, "CustomResourceDefinition doos.cache.example.com").Spec.Versions; len(versions) != 2 || !versions[0].Storage {
		t.Errorf("Doo has the versions %v", versions)
	}
	if scope := find[crd](t, c, "CustomResourceDefinition octopodes.my-zoo.example.com").Spec.Scope; scope != apiextensionsv1.ClusterScoped {
		t.Errorf("Octopus has the scope %s", scope)
	}
	want := []rbacv1.PolicyRule{
		rbac.Rule("apps", "deployments", "list", "watch"), rbac.Rule("hive.third.example", "bees", "list", "watch"),
		rbac.Rule("my-zoo.example.com", "octopodes/status", "update"), rbac.Rule("meta.example.com", "doos", "list", "watch"),
	}
	if missing := rbac.Missing(find[rbacv1.ClusterRole](t, c, "ClusterRole doo-manager-role").Rules, want); len(missing) > 0 {
		t.Errorf("the role lacks %v", missing)
	}
}

func TestEditsAreKept(t *testing.T) {
	t.Parallel()
	p := projecttest.New(t)
	p.CreateAPI("cache", "v1", "Doo")
	p.Edit("api/v1/doo_types.go", "Foo string", "Mine string")
	p.Edit("internal/controller/doo_controller.go", "// TODO", "// Mine")
	p.Write("cmd/main.go", strings.ReplaceAll(p.Read("cmd/main.go"), "\n", "\r\n"))
	want := p.Files()
	p.Remove("config/samples/cache_v1_doo.yaml")

	options := scaffold.APIOptions{KindOptions: kind("cache", "v1", "Doo"), Controller: true, Namespaced: true}
	options.Force = true
	createAPI(t, p, options)
	if diff := cmp.Diff(want, p.Files()); diff != "" {
		t.Errorf("--force should only bring the sample back (-want +got):\n%s", diff)
	}

	p.CreateAPI("cache", "v1", "Second")
	p.Holds("cmd/main.go", "SecondReconciler{\r\n")

	p.Edit("cmd/main.go", "// +kubebuilder:scaffold:builder", "")
	before := p.Read("cmd/main.go")
	result := p.CreateAPI("cache", "v1", "Third")
	if p.Read("cmd/main.go") != before || len(result.Notices) != 1 || !strings.Contains(result.Notices[0], "&controller.ThirdReconciler{") {
		t.Errorf("without its marker, main.go should stay and the lines be shown; got %q", result.Notices)
	}
}

func TestCreateAPIRefusesAndWritesNothing(t *testing.T) {
	t.Parallel()
	p := projecttest.New(t)
	p.CreateAPI("cache", "v1", "Doo")
	before := p.Files()
	external := scaffold.KindOptions{Group: "hive", Version: "v1", Kind: "Bee", ExternalPath: "absent.example/api", ExternalDomain: "example"}
	for want, options := range map[string]scaffold.APIOptions{
		"name the kind with":                   {},
		`--kind "doo" must be`:                 {KindOptions: kind("cache", "v1", "doo")},
		`--version "../v1" is not`:             {KindOptions: kind("cache", "../v1", "Bar")},
		`--group "Cache" is not`:               {KindOptions: kind("Cache", "v1", "Bar")},
		"lists Doo v1 already":                 {KindOptions: kind("cache", "v1", "Doo"), Controller: true},
		"share a scope":                        {KindOptions: kind("cache", "v2", "Doo")},
		"would have the same name":             {KindOptions: kind("cache", "v1", "DOO")},
		"api/v1/doo_types.go declares a type":  {KindOptions: kind("cache", "v1", "DooSpec")},
		"neither this project nor Kubernetes":  {KindOptions: kind("apps", "v1", "Nothing"), Resource: new(false), Controller: true},
		"is defined there: add --resource=fal": {KindOptions: external, Resource: new(true)},
		"Check --external-api-path":            {KindOptions: external},
	} {
		if _, err := scaffold.CreateAPI(t.Context(), p.Reloaded().Project, options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
		if diff := cmp.Diff(before, p.Files()); diff != "" {
			t.Fatalf("%s: files changed:\n%s", want, diff)
		}
	}
}

func TestExistingProjectsGrow(t *testing.T) {
	t.Parallel()
	for layout, files := range map[string][]string{
		"go/v4": {"internal/controller/gadget_controller.go", "api/ship/v1/crate_types.go", "internal/webhook/shop/v1/widget_webhook.go"},
		"go/v3": {"controllers/gadget_controller.go", "apis/ship/v1/crate_types.go", "api/v1/widget_webhook.go"},
	} {
		t.Run(layout, func(t *testing.T) {
			t.Parallel()
			p := projecttest.Existing(t, layout)
			p.CreateAPI("shop", "v1", "Gadget")
			p.CreateAPI("shop", "v2", "Widget")
			p.CreateAPI("ship", "v1", "Crate")
			createWebhook(t, p, scaffold.WebhookOptions{KindOptions: kind("shop", "v1", "Widget"), Defaulting: true, Validation: true, Conversion: true})
			c := generated(t, p.Reloaded())
			p.Compiles()

			if missing := slices.DeleteFunc(files, p.Has); len(missing) > 0 {
				t.Errorf("missing files: %v", missing)
			}
			p.Holds("PROJECT", "# Kept by tools.\n", "cliVersion: 4.6.0", "scorecard.sdk.operatorframework.io/v2: {}", "multigroup: true")
			p.Holds("config/default/kustomization.yaml", "# Uncomment for webhooks.\n#- ../webhook\n")
			checkWebhookObjects(t, c, "widgets", "widgets.shop.example.org")
			if rules := find[rbacv1.ClusterRole](t, c, "ClusterRole widgets-manager-role").Rules; !rbac.Covers(rules, rbac.Rule("ship.example.org", "crates/status", "update")) {
				t.Errorf("the role is %v", rules)
			}
			if len(c.Samples) != 4 {
				t.Errorf("the samples are %v", c.Samples)
			}
		})
	}
}
