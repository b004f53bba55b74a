//go:build peers

package project_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project/config"
	"operon.dev/operon/internal/project/descriptors"
	"operon.dev/operon/internal/project/generate"
	"operon.dev/operon/internal/project/projecttest"
	"operon.dev/operon/internal/project/scaffold"
	"operon.dev/operon/internal/testenv"
)

// eachProject gives a test two copies of each project: the built-in ones, and those that OPERON_TEST_PROJECTS lists like PATH.
func eachProject(t *testing.T, test func(t *testing.T, ours, theirs projecttest.Project)) {
	dirs := filepath.SplitList(os.Getenv("OPERON_TEST_PROJECTS"))
	for _, dir := range append(dirs, projecttest.Existing(t, "go/v3").Dir, projecttest.Existing(t, "go/v4").Dir) {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			clone := func() projecttest.Project {
				p := projecttest.At(t, t.TempDir())
				if err := os.CopyFS(p.Dir, os.DirFS(dir)); err != nil {
					t.Fatal(err)
				}
				return p.Reloaded()
			}
			ours := clone()
			if _, err := generate.Run(t.Context(), ours.Project, generate.Options{}); err != nil {
				t.Fatal(err)
			}
			test(t, ours, clone())
		})
	}
}

func run(t *testing.T, p projecttest.Project, program string, args ...string) []byte {
	t.Helper()
	cmd := exec.Command(testenv.Tool(t, program), args...)
	cmd.Dir, cmd.Stderr = p.Dir, t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, out)
	}
	return out
}

func TestGenerateEqualsControllerGen(t *testing.T) {
	eachProject(t, func(t *testing.T, ours, theirs projecttest.Project) {
		tool := testenv.Tool(t, "controller-gen")
		run(t, theirs, "make", "generate", "manifests", "-o", "controller-gen", "-o", tool, "CONTROLLER_GEN="+tool, "CRD_OPTIONS=crd")
		if diff := cmp.Diff(theirs.Files(), ours.Files()); diff != "" {
			t.Errorf("files (-controller-gen +operon):\n%s", diff)
		}
	})
}

func TestConfigEqualsKustomize(t *testing.T) {
	eachProject(t, func(t *testing.T, p, _ projecttest.Project) {
		want, err := manifest.Parse("kustomize", run(t, p, "kustomize", "build", config.DefaultDir))
		if err != nil {
			t.Fatal(err)
		}
		got, err := config.Load(p.Project, config.Options{})
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got.Objects, cmpopts.IgnoreTypes(manifest.Source{})); diff != "" {
			t.Errorf("objects (-kustomize +operon):\n%s", diff)
		}
	})
}

func TestDescriptorsEqualOperatorSDKs(t *testing.T) {
	eachProject(t, func(t *testing.T, ours, theirs projecttest.Project) {
		// operator-sdk refuses its own earlier layout.
		theirs.Write("PROJECT", strings.Replace(theirs.Read("PROJECT"), "go.kubebuilder.io/v3", "go.kubebuilder.io/v4", 1))
		file := config.BaseFile(config.ManifestsDir, ours.Name)
		ours.Remove(file)
		theirs.Remove(file)
		run(t, theirs, "operator-sdk", "generate", "kustomize", "manifests", "-q", "--interactive=false")
		if _, err := scaffold.UpdateBase(ours.Project, scaffold.BaseOptions{InputDir: config.ManifestsDir, OutputDir: config.ManifestsDir, APIsDir: "api"}); err != nil {
			t.Fatal(err)
		}
		owned := func(p projecttest.Project) []any {
			base, err := config.ParseBase(file, []byte(p.Read(file)))
			if err != nil {
				t.Fatal(err)
			}
			entries, _, _ := unstructured.NestedSlice(base.Object, descriptors.OwnedPath...)
			return entries
		}
		if diff := cmp.Diff(owned(theirs), owned(ours)); diff != "" {
			t.Errorf("owned kinds (-operator-sdk +operon):\n%s", diff)
		}
	})
}
