// Package plugins lists the kinds of project other than Go.
package plugins

import (
	"fmt"
	"strings"

	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/ansible"
	"operon.dev/operon/internal/project/helm"
	"operon.dev/operon/internal/project/plugin"
)

// All has one of each.
var All = []plugin.Plugin{
	helm.Plugin{},
	ansible.Plugin{},
}

// For returns a project's plugin, or nil for a Go project.
func For(p *project.Project) plugin.Plugin { return named(p.Language()) }

func named(name string) plugin.Plugin {
	for _, candidate := range All {
		if candidate.Runtime().Name == name {
			return candidate
		}
	}
	return nil
}

// Choose returns the plugin that the values of --plugins name, or nil for Go.
func Choose(keys []string) (chosen plugin.Plugin, err error) {
	var language string
	for _, key := range keys {
		name, _, _ := strings.Cut(strings.ReplaceAll(key, "/", "."), ".")
		switch {
		case name == "kustomize" || name == "manifests" || name == "scorecard":
		case name != "go" && named(name) == nil:
			return nil, fmt.Errorf("the plugin %q is not available: choose go, helm or ansible", key)
		case language != "" && language != name:
			return nil, fmt.Errorf("--plugins names both %s and %s: a project is of one kind", language, name)
		default:
			language = name
		}
	}
	return named(language), nil
}
