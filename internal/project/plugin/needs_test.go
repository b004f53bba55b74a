package plugin

import "testing"

func TestFlagsCountInCommandAndArgs(t *testing.T) {
	for field, want := range map[string]bool{"command": true, "args": true, "other": false} {
		container := map[string]any{field: []any{"run", "--leader-elect=true"}}
		deployment := map[string]any{"spec": map[string]any{"template": map[string]any{"spec": map[string]any{"containers": []any{container}}}}}
		if got := hasFlag(deployment, "--leader-elect"); got != want {
			t.Errorf("in %s: got %t", field, got)
		}
	}
}
