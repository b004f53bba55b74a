package generate_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/config"
	"operon.dev/operon/internal/project/generate"
	"operon.dev/operon/internal/project/projecttest"
	"operon.dev/operon/internal/rbac"
	"operon.dev/operon/internal/testenv"
)

const (
	types      = "api/v1/widget_types.go"
	controller = "internal/controller/widget_controller.go"
	deepCopy   = "api/v1/zz_generated.deepcopy.go"
	crd        = "config/crd/bases/shop.example.org_widgets.yaml"
	role       = "config/rbac/role.yaml"
)

// workspace is a project with a home of its own.
type workspace struct {
	projecttest.Project
	t    *testing.T
	home home.Home
}

func in(t *testing.T, p projecttest.Project) workspace { return workspace{p, t, home.At(t.TempDir())} }

func (w workspace) try() (generate.Result, error) {
	return generate.Run(w.t.Context(), w.Reloaded().Project, generate.Options{Home: w.home})
}

// writes runs generate, which must write just these files.
func (w workspace) writes(files ...string) generate.Result {
	w.t.Helper()
	result, err := w.try()
	if err != nil {
		w.t.Fatal(err)
	}
	if diff := cmp.Diff(files, result.Written); diff != "" {
		w.t.Fatalf("written files (-want +got):\n%s", diff)
	}
	return result
}

func (w workspace) fails(want string) {
	w.t.Helper()
	if _, err := w.try(); err == nil || !strings.Contains(err.Error(), want) {
		w.t.Errorf("got error %v, want %q", err, want)
	}
}

func TestWritesOnlyWhatChanged(t *testing.T) {
	w := in(t, projecttest.Existing(t, "go/v4"))
	w.writes(deepCopy, crd, role)
	w.Holds(deepCopy, "// Made by the widget works.")
	_, version, _ := strings.Cut(projecttest.At(t, testenv.Root()).Read("go.mod"), "sigs.k8s.io/controller-tools ")
	w.Holds(crd, "controller-gen.kubebuilder.io/version: "+strings.Fields(version)[0]+"\n")

	w.Edit(types, "the number of parts", "how big it is")
	w.writes(crd)
	w.Edit("hack/header.txt", "works", "works\r")
	w.Write("hack/header.txt", "\ufeff"+w.Read("hack/header.txt"))
	w.writes()
	w.Edit(crd, "how big", "by hand")
	w.Remove(deepCopy)
	w.writes(deepCopy, crd)

	t.Run("neither no change nor a controller's needs the go command", func(t *testing.T) {
		t.Setenv("PATH", "")
		w.writes()
		w.Edit(controller, "patch\n", "patch;delete\n")
		w.writes(role)
	})
}

func TestSeesChangesInImportedTypes(t *testing.T) {
	t.Parallel()
	w := in(t, projecttest.Existing(t, "go/v4"))
	w.Unpack(`
-- ../shared/go.mod --
module example.org/shared
-- ../shared/colour.go --
package shared

// +kubebuilder:validation:Enum=red
type Colour string
-- pkg/paint/paint.go --
package paint

import "example.org/shared"

type Paint struct {
	Colour shared.Colour ` + "`json:\"colour\"`" + `
}
`)
	w.Write("go.mod", w.Read("go.mod")+"require example.org/shared v0.0.0\nreplace example.org/shared => ../shared\n")
	w.Edit(types, "\ntype WidgetSpec struct {", "import \"example.org/widgets/pkg/paint\"\ntype WidgetSpec struct {\nPaint paint.Paint `json:\"paint\"`")
	w.writes(deepCopy, crd, role)
	w.Edit("../shared/colour.go", "=red", "=red;green")
	w.writes(crd)
	w.Holds(crd, "- green")
}

func TestPrunesOnlyItsOwnFiles(t *testing.T) {
	t.Parallel()
	w := in(t, projecttest.Existing(t, "go/v4"))
	w.writes(deepCopy, crd, role)
	const copied = "config/crd/bases/other.example.org_things.yaml"
	w.Write(copied, w.Read(crd))
	w.Edit(role, "patch", "create")
	w.Remove("api/v1/widget_types.go", controller)

	result := w.writes("config/crd/kustomization.yaml")
	if diff := cmp.Diff([]string{deepCopy, crd}, result.Removed); diff != "" || !w.Has(copied) || !w.Has(role) {
		t.Errorf("a copied and an edited file should stay (-want +got):\n%s", diff)
	}
}

func TestRenamedKindInAFreshClone(t *testing.T) {
	t.Parallel()
	p := projecttest.New(t)
	delete(p.Plugins, project.PluginInferRBAC)
	p.Plugins[project.PluginScaffold] = map[string]any{"crdOptions": "maxDescLen=0"}
	p.CreateAPI("cache", "v1", "Doo")
	in(t, p).writes("api/v1/zz_generated.deepcopy.go", "config/crd/bases/cache.example.com_doos.yaml", "config/rbac/kustomization.yaml", role)
	p.Write("api/v1/doo_types.go", strings.ReplaceAll(p.Read("api/v1/doo_types.go"), "Doo", "Dah"))

	const renamed = "config/crd/bases/cache.example.com_dahs.yaml"
	result := in(t, p).writes("api/v1/zz_generated.deepcopy.go", renamed, "config/crd/kustomization.yaml")
	if _, err := config.Load(p.Project, config.Options{}); err != nil || len(result.Removed) != 1 {
		t.Errorf("removed %v, and then: %v", result.Removed, err)
	}
	if strings.Contains(p.Read(renamed), "description") {
		t.Error("crdOptions was not honoured")
	}
}

func TestRoleIsInferredAndMarkersAddToIt(t *testing.T) {
	t.Parallel()
	const file = "internal/controller/doo_controller.go"
	w := in(t, projecttest.New(t))
	w.CreateAPI("cache", "v1", "Doo")
	if _, err := w.try(); err != nil {
		t.Fatal(err)
	}
	w.Holds(role, "- leases", "- tokenreviews", "- doos/status")

	w.Edit(file, "// TODO: create or update what the spec asks for.", "_ = r.Delete(ctx, doo)")
	w.writes(role)
	w.Holds(role, "- delete")

	w.Edit(file, "_ = r.Delete(ctx, doo)", "other, _ := r.Scheme.New(doo.GroupVersionKind().GroupVersion().WithKind(doo.Spec.Foo))\n_ = r.Delete(ctx, other.(client.Object))")
	for range 2 {
		if result, err := w.try(); err != nil || len(result.Warnings) != 1 || !strings.HasPrefix(result.Warnings[0], file+":") {
			t.Fatalf("each run should name the call of unknown type; got %q, %v", result.Warnings, err)
		}
	}
	w.Edit(file, "other.(client.Object))", "other.(client.Object)) // +operon:rbac:covered")
	// The marker counts in a doc comment too, where controller-gen passes over it.
	w.Edit(file, "// Reconcile moves", "// +kubebuilder:rbac:groups=core,resources=pods,verbs=delete\n// Reconcile moves")
	if result := w.writes(role); len(result.Warnings) > 0 {
		t.Errorf("warnings despite a marker: %q", result.Warnings)
	}
	w.Holds(role, "- pods", "- doos/status")

	before := w.Read(role)
	w.Edit("api/v1/doo_types.go", "Foo string", "Bar []string")
	w.fails(file + ":")
	w.Holds("api/v1/zz_generated.deepcopy.go", "in.Bar")
	if w.Read(role) != before {
		t.Error("code that does not compile changed the role")
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ file, old, new, want string }{
		"syntax":          {types, "Size int", "Size int int", types + ":8:"},
		"unknown type":    {types, "Size int", "Size innt", types + ":8:"},
		"float":           {types, "Size int", "Size float64", types + ":8:"},
		"missing module":  {types, "import ", "import _ \"example.org/widgets/absent\"\nimport ", types + ":3:"},
		"schema marker":   {types, "// Size is", "// +kubebuilder:validation:Minimum=low\n// Size is", types + ":6:"},
		"rbac marker":     {controller, "verbs=", "verb=", controller + ":14:"},
		"option":          {"Makefile", "?= crd", "?= crd:colour=red", "Makefile:7: controller-gen option"},
		"computed option": {"Makefile", "?= crd", "?= $(shell cat options)", "Makefile:7: cannot tell"},
		"header":          {"Makefile", "header.txt", "absent.txt", "hack/absent.txt: no such file"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := in(t, projecttest.Existing(t, "go/v4"))
			w.Edit(test.file, test.old, test.new)
			w.fails(test.want)
			if test.file != controller && (w.Has(crd) || w.Has(deepCopy)) {
				t.Error("files were written")
			}
		})
	}
}

func TestMarkers(t *testing.T) {
	t.Parallel()
	w := in(t, projecttest.Existing(t, "go/v3"))
	const file = "controllers/widget_controller.go"
	w.Edit(file, "type WidgetReconciler", "// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=get\ntype WidgetReconciler")
	w.Write("controllers/more.go", "package controllers\n\n// +kubebuilder:rbac:groups=core,resources=pods,verbs=get,namespace=a\n")
	w.Write("controllers/off.go", "//go:build ignore\n\npackage controllers\n\n// +kubebuilder:rbac:groups=core,resources=secrets,verbs=get\n")

	got, err := generate.Markers(w.Project.Project)
	want := []generate.Marker{
		{Rule: rbac.Rule("", "pods", "get"), Namespace: "a", Source: manifest.Source{File: "controllers/more.go", Line: 3}},
		{Rule: rbac.Rule("shop.example.org", "widgets", "get", "list", "watch", "patch"), Source: manifest.Source{File: file, Line: 15}},
		{Rule: rbac.Rule("apps", "deployments", "get"), Source: manifest.Source{File: file, Line: 12}},
	}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Errorf("markers (-want +got): %v\n%s", err, diff)
	}
	if warnings := w.writes(deepCopy, crd, role).Warnings; len(warnings) != 1 || !strings.HasPrefix(warnings[0], file+":12: Operon counts a marker") {
		t.Errorf("warnings: %q", warnings)
	}
	w.Holds(role, "- deployments")
}

func TestHonoursTheMakefile(t *testing.T) {
	t.Parallel()
	w := in(t, projecttest.Existing(t, "go/v4"))
	w.Edit(types, "Size int", "Size float64")
	w.Write("tools.mk", "OUT := $(CURDIR)/deploy\nOPTIONS = crd:allowDangerousTypes=true\n")
	w.Write("Makefile", strings.ReplaceAll(`include tools.mk
OPTIONS += paths="{./api/..., ./absent/...}" # both
PARTS = crds
manifests: $(PARTS)
	@echo roles
	go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.18.0 rbac:roleName=boss,fileName=boss.yaml \
		paths=example.org/widgets/internal/... output:dir=${OUT}
	./hack/tidy.sh
crds:
	$(CONTROLLER_GEN) $(OPTIONS) output:crd:artifacts:config=$(OUT)/crds applyconfiguration
generate:
	cd api && bin/controller-gen object paths=./...
other:
	$(CONTROLLER_GEN) crd paths=./... output:crd:dir=elsewhere
`, "\n", "\r\n"))

	result := w.writes(deepCopy, "deploy/boss.yaml", "deploy/crds/shop.example.org_widgets.yaml")
	w.Holds("deploy/boss.yaml", "name: boss")
	want := []string{
		"Makefile:10: Operon does not run applyconfiguration; run make for that",
		"Makefile:8: Operon does not run `./hack/tidy.sh`; run make for that",
	}
	if diff := cmp.Diff(want, result.Warnings); diff != "" {
		t.Errorf("warnings (-want +got):\n%s", diff)
	}
}

func TestNamesATargetThatLeavesTheWorkToAScript(t *testing.T) {
	t.Parallel()
	for _, other := range []string{"generate:\n\tcontroller-gen rbac:roleName=a\n", "generate:\n\t$(OPERON) generate\n"} {
		w := in(t, projecttest.At(t, t.TempDir()))
		w.Unpack("-- PROJECT --\nversion: 3\n-- go.mod --\nmodule example.com/op\n-- Makefile --\nmanifests:\n\thack/crds.sh\n" + other)
		if diff := cmp.Diff([]string{"Makefile:2: Operon does not run `hack/crds.sh`; run make for that"}, w.writes().Warnings); diff != "" {
			t.Errorf("beside %q (-want +got):\n%s", other, diff)
		}
	}
}

func TestSaysWhenTheMakefileMakesNoDeepCopyCode(t *testing.T) {
	t.Parallel()
	w := in(t, projecttest.Existing(t, "go/v4"))
	// For make too, the recipe now belongs to .PHONY.
	w.Write("Makefile", "manifests:\n\tcontroller-gen rbac:roleName=a paths=./...\ngenerate:\n.PHONY: generate\n\tcontroller-gen object paths=./...\n")
	if warnings := w.writes(role).Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], "deep-copy code is not updated") {
		t.Errorf("warnings: %q", warnings)
	}
}

func TestThroughASymbolicLink(t *testing.T) {
	t.Parallel()
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink(projecttest.Existing(t, "go/v4").Dir, link); err != nil {
		t.Fatal(err)
	}
	in(t, projecttest.At(t, link)).writes(deepCopy, crd, role)
}

func TestRoleFollowsTheDockerfilesBuildTags(t *testing.T) {
	t.Parallel()
	w := in(t, projecttest.At(t, t.TempDir()))
	w.Unpack(`
-- PROJECT --
version: "3"
plugins: {rbac.operon.dev/v1: {}}
-- go.mod --
module example.com/op
-- main.go --
package main

func main() {}
-- fips.go --
//go:build fips

package main

var _ = onlyWithTheTag
`)
	w.Project = w.Reloaded()
	if _, err := w.try(); err != nil {
		t.Fatal(err)
	}
	w.Write("Dockerfile", "FROM golang\nCOPY . .\nRUN go build -tags fips -o manager .\n")
	w.fails("fips.go:5")
}

func TestAddressesAreStringsInSchemas(t *testing.T) {
	t.Parallel()
	w := in(t, projecttest.Existing(t, "go/v4"))
	w.Edit(types, "import ", "import \"net\"\nimport ")
	w.Edit(types, "// Size is", "Peers []net.IP `json:\"peers\"`\n// Size is")
	w.writes(deepCopy, crd, role)
	w.Holds(crd, "peers:\n                items:\n                  type: string\n")
	w.Holds(deepCopy, ".IP, len(*in))", "copy(*out, *in)")
}
