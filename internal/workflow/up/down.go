package up

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/cluster"
	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/project"
)

// PlanDown returns the cluster that Run would use, and the removal of what Run installed there.
// Both are nil if nothing was ever installed.
func PlanDown(ctx context.Context, h home.Home, dir string, options kube.Options, deleteCRDs bool) (*kube.Cluster, *admin.Removal, error) {
	p, err := project.Load(dir)
	if err != nil {
		return nil, nil, err
	}
	if embedded, err := useEmbedded(h, options); err != nil {
		return nil, nil, err
	} else if embedded {
		if _, err := os.Stat(cluster.DirOf(h).Kubeconfig()); errors.Is(err, fs.ErrNotExist) {
			return nil, nil, nil
		}
		// A stopped cluster would bring the operator back when it next starts.
		info, err := cluster.Up(ctx, h, cluster.Options{})
		if err != nil {
			return nil, nil, err
		}
		options.Kubeconfig, options.Context = info.Kubeconfig, info.Context
	}
	target, err := kube.Connect(options)
	if err != nil {
		return nil, nil, err
	}
	operator, err := findOwn(ctx, target, namespaceOf(p, options), p.Name)
	if errors.Is(err, admin.ErrNoManager) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	removal, err := admin.PlanRemoval(ctx, target, operator, admin.RemovalOptions{CRDs: deleteCRDs, Group: true})
	return target, removal, err
}
