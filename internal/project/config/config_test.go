package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	appsv1 "k8s.io/api/apps/v1"

	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project/config"
	"operon.dev/operon/internal/project/projecttest"
)

// existing returns a project with stand-ins for its generated files.
func existing(t *testing.T) projecttest.Project {
	p := projecttest.Existing(t, "go/v4")
	p.Unpack(`
-- config/crd/bases/shop.example.org_widgets.yaml --
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.shop.example.org}
spec: {group: shop.example.org, names: {kind: Widget}}
-- config/rbac/role.yaml --
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: manager-role}
`)
	return p
}

func load(t *testing.T, p projecttest.Project, options config.Options) *config.Config {
	t.Helper()
	c, err := config.Load(p.Project, options)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestSortsWhatABundleNeeds(t *testing.T) {
	t.Parallel()
	p := existing(t)
	if c := load(t, p, config.Options{Bundle: true}); c.Base != nil || c.Scorecard == nil {
		t.Errorf("before the first bundle: base %v, scorecard %v", c.Base, c.Scorecard)
	}
	p.Write(config.BaseFile(config.ManifestsDir, p.Name), "apiVersion: operators.coreos.com/v1alpha1\nkind: ClusterServiceVersion\nmetadata: {name: widgets.v0.0.0}\nspec: {customresourcedefinitions: null}\n")
	before := p.Files()
	bundle, deploy := load(t, p, config.Options{Bundle: true, Image: "example/w:1"}), load(t, p, config.Options{Image: "example/w:1"})

	if diff := cmp.Diff(deploy.Objects, bundle.Objects); diff != "" || len(deploy.Objects) != 8 {
		t.Errorf("%d objects (-deploy +bundle):\n%s", len(deploy.Objects), diff)
	}
	if got := fmt.Sprint(deploy.Samples, bundle.Samples, deploy.Base == nil, bundle.Base); got != "[Widget widget-sample] [Widget widget-sample] true ClusterServiceVersion widgets.v0.0.0" {
		t.Error(got)
	}
	if base, _ := manifest.Marshal(*bundle.Base); !strings.Contains(string(base), "description: Size is the number of parts.") {
		t.Errorf("the base lacks descriptors:\n%s", base)
	}
	operator, _, _ := bundle.Operator()
	if operator.Source.File != "config/manager/manager.yaml" || operator.GetAnnotations() != nil {
		t.Errorf("the Deployment is from %s and has the annotations %v", operator.Source, operator.GetAnnotations())
	}
	if diff := cmp.Diff(before, p.Files()); diff != "" {
		t.Errorf("files changed:\n%s", diff)
	}
}

func TestSetsTheOperatorsImageAlone(t *testing.T) {
	t.Parallel()
	digest := "@sha256:" + strings.Repeat("a", 64)
	for _, overlay := range []string{"", "images: [{name: 'localhost:5000/w', newTag: stale}]\n"} {
		for _, image := range []string{"", "localhost:5000/w", "localhost:5000/w:1", "localhost:5000/w" + digest, "localhost:5000/w:1" + digest} {
			p := existing(t)
			p.Edit("config/manager/manager.yaml", "      containers:\n", "      initContainers: [{name: setup, image: controller}]\n      containers:\n")
			p.Write("config/manager/manager.yaml", p.Read("config/manager/manager.yaml")+"      - {name: proxy, image: proxy:2}\n")
			p.Edit("config/manager/manager.yaml", "{name: proxy, image: proxy:2}", `{name: proxy, image: "proxy:2"}`)
			p.Edit("config/default/kustomization.yaml", "namespace:", overlay+"namespace:")
			object, name, err := load(t, p, config.Options{Image: image}).Operator()
			var deployment appsv1.Deployment
			if err != nil || name != "manager" || object.As(&deployment) != nil {
				t.Fatalf("the operator is %s: %v", name, err)
			}
			if image == "" {
				image = "registry.example/widgets:v0.1.0"
			}
			pod := deployment.Spec.Template.Spec
			if diff := cmp.Diff([]string{image, image, "proxy:2"}, []string{pod.InitContainers[0].Image, pod.Containers[0].Image, pod.Containers[1].Image}); diff != "" {
				t.Errorf("images with the overlay %q (-want +got):\n%s", overlay, diff)
			}
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	want := load(t, existing(t), config.Options{Bundle: true})
	for name, save := range map[string]func(string) string{
		"CRLF": func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"BOM":  func(text string) string { return "\ufeff" + text },
		"UTF-16": func(text string) string {
			text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
			return text
		},
		"separators": func(text string) string { return "# Comment\n---\n" + text + "---\n" },
	} {
		p := existing(t)
		for file, text := range p.Files() {
			if manifest.HasExtension(file) || file == "PROJECT" {
				p.Write(file, save(text))
			}
		}
		got, err := config.Load(p.Reloaded().Project, config.Options{Bundle: true})
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%.500s", name, err, diff)
		}
	}
}

func TestMistakesNameTheirFile(t *testing.T) {
	t.Parallel()
	for want, test := range map[string]struct{ file, old, new string }{
		"config/manager/manager.yaml:9: invalid YAML":     {"config/manager/manager.yaml", "  name: controller-manager", "  name: a: b"},
		"config/rbac/kustomization.yaml:2: invalid YAML":  {"config/rbac/kustomization.yaml", "- account", "\t- account"},
		`config/rbac/kustomization.yaml: invalid Kustomi`: {"config/rbac/kustomization.yaml", "resources", "resource"},
		"config/rbac/absent.yaml":                         {"config/rbac/kustomization.yaml", "account", "absent"},
		"config/samples/shop_v1_widget.yaml:6: invalid":   {"config/samples/shop_v1_widget.yaml", "size: 3", "size: 3: 4"},
		`exactly one container of a Deployment`:           {"config/manager/manager.yaml", "      - name: manager\n", "      - {name: other, image: a}\n      - name: operator\n"},
	} {
		p := existing(t)
		p.Edit(test.file, test.old, test.new)
		p.Edit("config/manager/manager.yaml", "controller:latest", "b")
		p.Edit("config/default/manager_args_patch.yaml", "args/-", "workingDir")
		if _, err := config.Load(p.Project, config.Options{Image: "w:1"}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
}

func TestDeprecatedFieldsWork(t *testing.T) {
	t.Parallel()
	p := existing(t)
	p.Edit("config/default/kustomization.yaml", "namespace:", `commonLabels: {team: db}
vars: [{name: ACCOUNT, objref: {apiVersion: v1, kind: ServiceAccount, name: controller-manager}}]
patchesJson6902:
- target: {group: apps, version: v1, kind: Deployment, name: controller-manager}
  patch: '- {op: add, path: /spec/template/spec/containers/0/args/-, value: "--as=$(ACCOUNT)"}'
namespace:`)
	operator, _, _ := load(t, p, config.Options{}).Operator()
	if text, _ := manifest.Marshal(operator); !strings.Contains(string(text), "--as=widgets-controller-manager") || !strings.Contains(string(text), "team: db") {
		t.Errorf("the Deployment is:\n%s", text)
	}
}
