package admin

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/manager/packageapi"
)

func TestMatchPutsNamesBeforeKeywordsAndSummaries(t *testing.T) {
	listed := func(name, summary string, keywords ...string) Package {
		return PackageOf(&packageapi.PackageManifest{Name: name, Status: packageapi.PackageStatus{
			Channels: []packageapi.Channel{{CurrentCSVDesc: packageapi.Description{Description: summary, Keywords: keywords}}},
		}})
	}
	packages := []Package{
		listed("backup", "# Saves Redis\nand more"), listed("cache", "", "redis"), listed("my-redis", ""), listed("redis-cluster", "Saves time"), listed("redis", ""), listed("other", ""),
	}
	for query, want := range map[string][]string{
		"REDIS":         {"redis", "redis-cluster", "my-redis", "cache", "backup"},
		" saves  redis": {"redis-cluster", "backup"},
		"more":          nil,
		".*":            nil,
	} {
		var got []string
		for _, p := range Match(packages, query) {
			got = append(got, p.Name)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q finds %v, not %v", query, got, want)
		}
	}
}

func TestDiffShowsNoSecretAndKeepsCRDs(t *testing.T) {
	secret := func(value string) bundletest.Option {
		return bundletest.YAML("{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: " + value + "}}")
	}
	differences := diff(
		bundletest.New(t, "red", "1.0.0", secret("old"), bundletest.CRD("example.com", "Red", "v1"), bundletest.YAML("{apiVersion: v1, kind: ConfigMap, metadata: {name: gone}}")),
		bundletest.New(t, "red", "1.1.0", secret("new")))
	if text := differences[0].Text; !strings.HasPrefix(text, "@@") || !strings.Contains(text, "red:v1.1.0") {
		t.Errorf("the Deployment differs by\n%s", text)
	}
	want := []Difference{{kube.Configured, "Secret login", ""}, {kube.Deleted, "ConfigMap gone", ""}, {kube.Kept, "CustomResourceDefinition reds.example.com", ""}}
	if !slices.Equal(differences[1:], want) {
		t.Errorf("got %v, want %v", differences[1:], want)
	}
}

func TestPermissionsSayWhereTheyHold(t *testing.T) {
	b := bundletest.New(t, "red", "1.0.0", bundletest.Permissions(bundletest.Rule("", "secrets", "get")), bundletest.YAML(`{apiVersion: rbac.authorization.k8s.io/v1,
  kind: ClusterRoleBinding, metadata: {name: all}, roleRef: {kind: ClusterRole, name: cluster-admin}}`))
	for scope, watched := range map[string][]string{wholeCluster: nil, "namespace a": {"a"}, "namespaces a, b": {"b"}} {
		got := permissionsOf(b, install.Target{Namespace: "a", TargetNamespaces: watched})
		if len(got) != 2 || got[0].Scope != wholeCluster || !strings.Contains(got[0].Words, "cluster-admin") || got[1].Scope != scope {
			t.Errorf("watching %v it has %+v", watched, got)
		}
	}
}

// approvals records what is patched to be approved.
type approvals struct {
	client.Writer
	count int
}

func (a *approvals) Patch(_ context.Context, object client.Object, _ client.Patch, _ ...client.PatchOption) error {
	if object.(*v1alpha1.InstallPlan).Spec.Approved {
		a.count++
	}
	return nil
}

func TestOnlyPlansThatWereShownAreApproved(t *testing.T) {
	goal := Goal{CSV: "red.v3", Approved: []string{"red.v2", "base.v1", "red.v3"}}
	for _, c := range []struct {
		holds             string
		approved, refused bool
	}{
		{"base.v1 red.v2", true, false},
		{"red.v3", true, false},
		{"red.v4", false, false},
		{"red.v2 blue.v9", false, true},
	} {
		writer := &approvals{}
		err := goal.unblock(t.Context(), writer, &v1alpha1.InstallPlan{Spec: v1alpha1.InstallPlanSpec{ClusterServiceVersionNames: strings.Fields(c.holds)}})
		if (writer.count == 1) != c.approved || (err != nil) != c.refused {
			t.Errorf("a plan for %s got %d approvals, and the error %v", c.holds, writer.count, err)
		}
	}
}

func TestCommandsAreQuotedForAShell(t *testing.T) {
	if got, want := commandLine("install", "red@>=1 <2", "--channel", "it's $(new)"), `operon install 'red@>=1 <2' --channel 'it'"'"'s $(new)'`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestPlainHTTPIsAllowedOnlyForWhatTheManagerPulls(t *testing.T) {
	r := &runCatalog{
		client: &Client{Flavor: Operon}, release: &release{image: "lab.example/red-bundle"}, sources: []*content.Source{{}},
		request: RunRequest{IndexImage: "public.example/opm", Images: image.Options{UseHTTP: true}},
	}
	if got := r.insecureHosts(); !slices.Equal(got, []string{"lab.example"}) {
		t.Errorf("with a bare opm: %v", got)
	}
	r.sources = append(r.sources, &content.Source{Object: &v1alpha1.CatalogSource{Spec: v1alpha1.CatalogSourceSpec{Image: "index.example/catalog"}}})
	if got := r.insecureHosts(); !slices.Equal(got, []string{"lab.example", "index.example"}) {
		t.Errorf("with a catalog: %v", got)
	}
}
