// Package check compares the permissions that an operator's code needs with those that its manifests grant.
package check

import (
	"context"

	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/generate"
)

// Run checks a project as it is on disk. It changes no file of it.
func Run(ctx context.Context, p *project.Project, h home.Home) (*Report, error) {
	needs, err := generate.Infer(ctx, p, h)
	if err != nil {
		return nil, err
	}
	grants, unread, err := readGrants(p)
	if err != nil {
		return nil, err
	}
	markers, err := generate.Markers(p)
	if err != nil {
		return nil, err
	}
	report := compare(needs, grants, markers)
	report.RoleIsInferred, report.UnreadRoles = p.InfersRBAC(), unread
	if p.Language() != "go" {
		for i := range report.Permissions {
			report.Permissions[i].Marker = ""
		}
	}
	return report, nil
}
