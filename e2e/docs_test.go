package e2e_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/image/imagetest"
	"operon.dev/operon/internal/testenv"
)

var (
	shellBlock = regexp.MustCompile("(?ms)^```sh\n(.*?)^```$")
	localLink  = regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`)
)

func eachPage(t *testing.T, test func(t *testing.T, path, text string)) {
	pages, _ := filepath.Glob(filepath.Join(testenv.Root(), "docs", "*.md"))
	for _, path := range append(pages, filepath.Join(testenv.Root(), "README.md")) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			test(t, path, string(text))
		})
	}
}

// A page's sh blocks run in order, as one script of a new user in an empty directory.
func TestCommandsInTheDocsWork(t *testing.T) {
	eachPage(t, func(t *testing.T, _, text string) {
		var script strings.Builder
		for _, block := range shellBlock.FindAllStringSubmatch(text, -1) {
			script.WriteString(block[1])
		}
		if script.Len() == 0 {
			return
		}
		t.Parallel()
		if strings.Contains(script.String(), "--plugins ansible") {
			testenv.Tool(t, "ansible-playbook")
		}
		for _, tool := range []string{"kubectl", "helm", "git", "grpcurl", "skopeo"} {
			if regexp.MustCompile(`(?m)(^|[|(&;] ?)` + tool + ` `).MatchString(script.String()) {
				testenv.Tool(t, tool)
			}
		}
		u := harness.NewUser(t)
		u.Env = append(u.Env, "REGISTRY="+imagetest.Start(t).Host, "EXAMPLES="+filepath.Join(testenv.Root(), "examples"))
		u.Run("bash", "-exo", "pipefail", "-c", script.String())
	})
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	eachPage(t, func(t *testing.T, path, text string) {
		for _, link := range localLink.FindAllStringSubmatch(text, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), link[1])); err != nil {
				t.Error(err)
			}
		}
	})
}
