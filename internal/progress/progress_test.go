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
