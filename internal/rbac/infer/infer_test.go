package infer

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/kubernetes/scheme"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/rbac"
)

var trailingComment = regexp.MustCompile(`^\s*[^\s/].* // (.*)$`)

// expected reads the comments that end the lines of a test program.
func expected(t *testing.T, dir string) map[Position]string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, "*.go"))
	if err != nil {
		t.Fatal(err)
	}
	want := map[Position]string{}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for i, line := range strings.Split(string(text), "\n") {
			if m := trailingComment.FindStringSubmatch(line); m != nil {
				want[Position{filepath.Base(file), i + 1}] = m[1]
			}
		}
	}
	return want
}

// byLine puts a result in the words of those comments.
func byLine(result *Result) map[Position]string {
	line := func(site Site) Position {
		if site.Via != nil {
			return *site.Via
		}
		return site.Position
	}
	rules := map[Position][]rbacv1.PolicyRule{}
	for _, need := range result.Needs {
		rules[line(need.Site)] = append(rules[line(need.Site)], need.Rule)
	}
	got := map[Position]string{}
	add := func(at Position, words string) { got[at] = strings.TrimPrefix(got[at]+"; "+words, "; ") }
	for at, rules := range rules {
		for _, rule := range rbac.Merge(rules) {
			add(at, rbac.Explain(rule))
		}
	}
	for _, site := range result.Unknown {
		add(line(site), "unknown")
	}
	return got
}

func TestEachLineNeedsWhatItsCommentSays(t *testing.T) {
	cache := t.TempDir()
	for _, program := range []string{"forms", "settings"} {
		options := Options{Dir: filepath.Join("testdata", program), CacheDir: cache}
		result, err := Infer(t.Context(), options)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(expected(t, options.Dir), byLine(result)); diff != "" {
			t.Errorf("%s (-want +got):\n%s\nunknown: %v", program, diff, result.Unknown)
		}
		t.Run(program+" from the cache, without the go command", func(t *testing.T) {
			t.Setenv("PATH", "")
			again, err := Infer(t.Context(), options)
			if diff := cmp.Diff(result, again); err != nil || diff != "" {
				t.Errorf("%v\n%s", err, diff)
			}
		})
	}
}

func TestLeasesStayOutOfTheClusterRole(t *testing.T) {
	leases, events := rbac.Rule("coordination.k8s.io", "leases", "get"), rbac.Rule("", "events", "create")
	result := Result{Needs: []Need{{Rule: leases, Scope: OwnNamespace}, {Rule: events, Scope: OwnNamespace}, {Rule: events, Scope: Cluster}}}
	got := [][]rbacv1.PolicyRule{result.Rules(Cluster), result.Rules(OwnNamespace)}
	if diff := cmp.Diff([][]rbacv1.PolicyRule{{events}, {leases}}, got); diff != "" {
		t.Error(diff)
	}
}

func TestCodeThatDoesNotCompile(t *testing.T) {
	_, err := Infer(t.Context(), Options{Dir: "testdata", Main: "broken"})
	if _, ok := errors.AsType[*CodeError](err); !ok || !strings.Contains(err.Error(), "broken/main.go:4:2: undefined: missing") {
		t.Errorf("got %v", err)
	}
}

func TestLocalModulesAreTheProgramsOwn(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"go.mod":     "module a.example/app\ngo 1.22\nrequire a.example/lib v0.0.0\nreplace a.example/lib => ./lib\n",
		"main.go":    "\ufeffpackage main\r\nimport \"a.example/lib\"\r\nfunc main() { lib.Run() }\r\n",
		"lib/go.mod": "module a.example/lib\ngo 1.22\n",
		"lib/lib.go": "package lib\nfunc Run() {\n\tmissing()\n}\n",
	} {
		if err := atomicfs.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	// A dependency's function bodies are not read, so only the program's own can fail.
	if _, err := Infer(t.Context(), Options{Dir: dir}); err == nil || !strings.Contains(err.Error(), "lib/lib.go:3") {
		t.Errorf("got %v", err)
	}
}

func TestPluralsOfBuiltInKinds(t *testing.T) {
	for gvk, goType := range scheme.Scheme.AllKnownTypes() {
		if _, stored := goType.FieldByName("ObjectMeta"); !stored {
			continue
		}
		if want, _ := meta.UnsafeGuessKindToResource(gvk); plural(gvk.Kind) != want.Resource {
			t.Errorf("%s: got %s, want %s", gvk, plural(gvk.Kind), want.Resource)
		}
	}
}
