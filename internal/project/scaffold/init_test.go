package scaffold_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	podsecurity "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"operon.dev/operon/internal/project/projecttest"
	"operon.dev/operon/internal/project/scaffold"
)

func TestNewProject(t *testing.T) {
	t.Parallel()
	p := projecttest.New(t)
	p.CreateAPI("cache", "v1", "Doo")
	c := generated(t, p)

	if files := p.Files(); len(files) > 25 {
		t.Errorf("the project has %d files, want at most 25", len(files))
	}
	var names []string
	for _, object := range append(c.Objects, append(c.Samples, *c.Base)...) {
		names = append(names, object.String())
		if strings.HasSuffix(object.GetKind(), "RoleBinding") {
			var binding rbacv1.RoleBinding
			if err := object.As(&binding); err != nil {
				t.Fatal(err)
			}
			subject := rbacv1.Subject{Kind: "ServiceAccount", Name: "doo-controller-manager", Namespace: "doo-system"}
			if binding.RoleRef.Name != "doo-manager-role" || binding.Subjects[0] != subject {
				t.Errorf("%s binds %v to %v", object, binding.RoleRef, binding.Subjects)
			}
		}
	}
	want := []string{
		"Namespace doo-system", "CustomResourceDefinition doos.cache.example.com", "ServiceAccount doo-controller-manager",
		"Role doo-manager-role", "ClusterRole doo-manager-role", "ClusterRole doo-metrics-reader",
		"RoleBinding doo-manager-rolebinding", "ClusterRoleBinding doo-manager-rolebinding",
		"Service doo-metrics-service", "Deployment doo-controller-manager",
		"Doo doo-sample", "ClusterServiceVersion doo.v0.0.0",
	}
	if diff := cmp.Diff(want, names); diff != "" {
		t.Errorf("objects (-want +got):\n%s", diff)
	}

	pod := find[appsv1.Deployment](t, c, "Deployment doo-controller-manager").Spec.Template
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		t.Fatal(err)
	}
	restricted := podsecurity.LevelVersion{Level: podsecurity.LevelRestricted, Version: podsecurity.LatestVersion()}
	if result := policy.AggregateCheckResults(evaluator.EvaluatePod(restricted, &pod.ObjectMeta, &pod.Spec)); !result.Allowed {
		t.Errorf("the pod is not restricted: %s", result.ForbiddenDetail())
	}
	if pod.Spec.SecurityContext.RunAsUser != nil || pod.Spec.Containers[0].SecurityContext.RunAsUser != nil {
		t.Error("the pod fixes its user")
	}
	if image := pod.Spec.Containers[0].Image; image != testImage {
		t.Errorf("the image is %s, want %s", image, testImage)
	}
}

func TestInitKeepsWhatIsThere(t *testing.T) {
	t.Parallel()
	p := projecttest.At(t, filepath.Join(t.TempDir(), "Widgets"))
	p.Write("README.md", "mine\n")
	p.Write("go.mod", "// Mine too.\nmodule example.org/w\n\ngo 1.22\n")
	_, result, err := scaffold.Init(p.Dir, scaffold.InitOptions{Domain: "example.org", Owner: "Acme: Inc */"})
	if err != nil {
		t.Fatal(err)
	}
	if p = p.Reloaded(); p.Name != "widgets" || p.Repo != "example.org/w" {
		t.Errorf("the project is %s in %s", p.Name, p.Repo)
	}
	if p.Read("README.md") != "mine\n" || !strings.Contains(p.Read("go.mod"), "// Mine too.") {
		t.Error("a file was replaced")
	}
	if diff := cmp.Diff([]string{"README.md exists, and is kept as it is"}, result.Notices); diff != "" {
		t.Errorf("notices (-want +got):\n%s", diff)
	}
	if provider := generated(t, p).Base.Object["spec"].(map[string]any)["provider"]; !cmp.Equal(provider, map[string]any{"name": "Acme: Inc */"}) {
		t.Errorf("the provider is %v", provider)
	}
}

func TestInitRefusesAndWritesNothing(t *testing.T) {
	t.Parallel()
	valid := scaffold.InitOptions{Domain: "example.com", Repo: "example.com/doo"}
	for want, test := range map[string]struct {
		options scaffold.InitOptions
		file    string
	}{
		"name the Go module with --repo":        {options: scaffold.InitOptions{Domain: "example.com"}},
		"--repo: malformed import path":         {options: scaffold.InitOptions{Domain: "example.com", Repo: "https://example.com/doo"}},
		`--domain "Example.com" is not`:         {options: scaffold.InitOptions{Domain: "Example.com", Repo: "doo"}},
		`"my_op" cannot name a project`:         {options: scaffold.InitOptions{Domain: "example.com", Repo: "doo", Name: "my_op"}},
		"must be one line":                      {options: scaffold.InitOptions{Domain: "example.com", Repo: "doo", Owner: "a\nb"}},
		"is a project already":                  {valid, "PROJECT"},
		"cmd/main.go is in the way":             {valid, "cmd/main.go"},
		"but go.mod declares example.com/other": {valid, "go.mod"},
	} {
		p := projecttest.At(t, t.TempDir())
		if test.file != "" {
			p.Write(test.file, "module example.com/other\n")
		}
		before := p.Files()
		if _, _, err := scaffold.Init(p.Dir, test.options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
		if diff := cmp.Diff(before, p.Files()); diff != "" {
			t.Errorf("%s: files changed:\n%s", want, diff)
		}
	}
}
