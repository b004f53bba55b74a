package ansible

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/plugin"
)

// Plugin is the [plugin.Plugin] of Ansible projects.
type Plugin struct{}

// Runtime describes the operator's pod.
func (Plugin) Runtime() plugin.Runtime {
	return plugin.Runtime{
		Name: "ansible", Title: "Ansible", Sources: "`watches.yaml` names the role or playbook that runs for each kind.",
		HealthPort: 6789, MemoryRequest: "256Mi", MemoryLimit: "768Mi", Done: "Successful", Frugal: true,
		Env: []corev1.EnvVar{{Name: "ANSIBLE_GATHERING", Value: "explicit"}},
	}
}

// Generate returns nothing: only the role follows from the tasks.
func (Plugin) Generate(context.Context, *project.Project) (map[string][]byte, []string, error) {
	return nil, nil, nil
}
