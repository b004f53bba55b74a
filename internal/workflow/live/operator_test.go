package live

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestVariablesAreFilledInOnlyForTheOperator(t *testing.T) {
	container := &corev1.Container{Command: []string{"/manager", "--leader-elect"}, Args: []string{"--token=$(TOKEN)"}}
	written, filled := arguments(container, map[string]string{"TOKEN": "hunter2"}, strings.Clone)
	if !slices.Equal(written, []string{"--token=$(TOKEN)"}) || !slices.Equal(filled, []string{"--token=hunter2"}) {
		t.Errorf("it shows %q, and passes %q", written, filled)
	}
}
