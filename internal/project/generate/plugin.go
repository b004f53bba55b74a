package generate

import (
	"context"
	"fmt"
	"path/filepath"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/plugin"
	"operon.dev/operon/internal/project/source"
	"operon.dev/operon/internal/rbac/infer"
)

const (
	roleFile         = "config/rbac/role.yaml"
	pluginRoleNotice = "# Written by `operon generate`. To allow more, add rules to extra.yaml.\n"
)

// runPlugin is Run for a project without Go code. In one that another tool scaffolded, all files are the author's.
func runPlugin(ctx context.Context, p *project.Project, kind plugin.Plugin) (result Result, err error) {
	files := map[string][]byte{}
	if p.Native() {
		var generated map[string][]byte
		if generated, result.Warnings, err = kind.Generate(ctx, p); err != nil {
			return result, err
		}
		for file, data := range generated {
			files[p.Path(file)] = data
		}
	}
	if p.InfersRBAC() {
		needs, err := plugin.Needs(ctx, p, kind)
		if err != nil {
			return result, fmt.Errorf("the role is not updated: %w", err)
		}
		for _, site := range needs.Unknown {
			result.Warnings = append(result.Warnings, fmt.Sprintf("%s; allow what that needs in %s", site, plugin.ExtraRoleFile))
		}
		if files[p.Path(roleFile)], err = roles(needs); err != nil {
			return result, err
		}
	}
	g := &generator{project: p, tree: &source.Tree{Dir: filepath.Clean(p.Dir)}}
	return result, g.write(files, nil, &result)
}

func roles(needs *infer.Result) ([]byte, error) {
	typeOf := func(kind string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}
	}
	everywhere, err := manifest.From(&rbacv1.ClusterRole{
		TypeMeta: typeOf("ClusterRole"), Name: "manager-role", Rules: append([]rbacv1.PolicyRule{}, needs.Rules(infer.Cluster)...),
	})
	if err != nil {
		return nil, err
	}
	own, err := manifest.From(&rbacv1.Role{
		TypeMeta: typeOf("Role"), Name: "manager-role", Namespace: "system", Rules: append([]rbacv1.PolicyRule{}, needs.Rules(infer.OwnNamespace)...),
	})
	if err != nil {
		return nil, err
	}
	data, err := manifest.Marshal(everywhere, own)
	return append([]byte(pluginRoleNotice), data...), err
}
