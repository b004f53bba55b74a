package build_test

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"operon.dev/operon/internal/project/build"
	"operon.dev/operon/internal/testenv"
)

func TestRevisionSaysWhenTheTreeIsDirty(t *testing.T) {
	t.Parallel()
	p, _ := newProject(t, nil)
	git := func(args ...string) string {
		settings := []string{"-C", p.Dir, "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"}
		return strings.TrimSpace(string(must(exec.Command(testenv.Tool(t, "git"), append(settings, args...)...).Output())))
	}
	git("init")
	if _, err := build.ReadRevision(t.Context(), p.Dir); !errors.Is(err, build.ErrNoRevision) {
		t.Errorf("before the first commit: %v", err)
	}
	git("add", ".")
	git("commit", "-m", "Start")
	must(0, os.WriteFile(p.Path("notes"), nil, 0o644))
	for except, suffix := range map[string]string{"notes": "", "other": "-dirty"} {
		if got, want := must(build.ReadRevision(t.Context(), p.Dir, except)).String(), git("rev-parse", "HEAD")+suffix; got != want {
			t.Errorf("without %s: got %s, want %s", except, got, want)
		}
	}
}
