package progress_test

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"operon.dev/operon/internal/progress"
)

func TestPlainLinesGiveOutcomeAndTime(t *testing.T) {
	var out strings.Builder
	reporter := progress.New(&out)
	_ = reporter.Run("Compile", func(step *progress.Step) error {
		reporter.Warnf("slow %s", "disk")
		step.Resultf("%d files", 3)
		return nil
	})
	refused := errors.New("refused")
	if err := reporter.Run("Push", func(*progress.Step) error { return refused }); !errors.Is(err, refused) {
		t.Errorf("Run returned %v", err)
	}
	for _, want := range []string{`(?m)^warning: slow disk$`, `(?m)^✓ Compile +\d+\.\ds  3 files$`, `(?m)^✗ Push +\d+\.\ds$`} {
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("no line matches %s in:\n%s", want, &out)
		}
	}
}

func TestTextCannotSteerATerminalOrShowAPassword(t *testing.T) {
	for text, want := range map[string]string{
		"old\r\x1b[2Knew":                  "old[2Knew",
		`get "https://me:pw@example.com"`:  `get "https://me:xxxxx@example.com"`,
		"me:pw@127.0.0.1:5000/a:v1: wrong": "me:xxxxx@127.0.0.1:5000/a:v1: wrong",
		"busybox:1@sha256:12ab is gone":    "busybox:1@sha256:12ab is gone",
		"localhost:5000/a:v1@sha256:123":   "localhost:5000/a:v1@sha256:123",
		"mail: me@example.com, red@1.0.0":  "mail: me@example.com, red@1.0.0",
	} {
		var out strings.Builder
		if progress.New(&out).Infof("%s", text); out.String() != want+"\n" {
			t.Errorf("%q is printed as %q", text, &out)
		}
	}
}
