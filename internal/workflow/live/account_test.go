package live

import (
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/rbac"
)

func TestAdviceFitsTheProject(t *testing.T) {
	denial := rbac.Denial{Cause: rbac.NotAllowed, Rules: []rbacv1.PolicyRule{rbac.Rule("", "events", "create")}}
	helm := project.Layout{"helm.sdk.operatorframework.io/v1"}
	for want, p := range map[string]*project.Project{
		"+kubebuilder:rbac":      {Dir: t.TempDir()},
		"config/rbac/role.yaml":  {Layout: helm},
		"config/rbac/extra.yaml": {Layout: helm, Plugins: map[string]map[string]any{project.PluginInferRBAC: nil}},
	} {
		if got := advice(p, denial); !strings.Contains(got, want) {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}
