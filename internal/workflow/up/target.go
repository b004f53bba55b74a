package up

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/cluster"
	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manager/manifests"
	"operon.dev/operon/internal/progress"
)

// target is the cluster that a project goes to.
type target struct {
	cluster   *kube.Cluster
	embedded  bool
	namespace string
	platforms []v1.Platform
}

// useEmbedded tells whether options leave the choice of cluster open or name the embedded one.
// The current context never counts: trying something out must not touch production.
func useEmbedded(h home.Home, options kube.Options) (bool, error) {
	if options.Context == "" && options.Kubeconfig != "" {
		return false, errors.New("--kubeconfig alone does not choose a cluster; name one with --context")
	}
	return options.Context == "" || options.Context == cluster.ContextName(h), nil
}

func (r *run) connect(ctx context.Context, step *progress.Step) error {
	embedded, err := useEmbedded(r.Images.Home, r.Cluster)
	if err != nil {
		return err
	}
	r.target = &target{embedded: embedded, namespace: namespaceOf(r.project, r.Cluster)}
	r.images = image.NewClient(r.Images)
	options := r.Cluster
	if embedded {
		info, err := cluster.Up(ctx, r.Images.Home, cluster.Options{})
		if err != nil {
			return err
		}
		for _, notice := range info.Notices {
			r.Progress.Warnf("%s", notice)
		}
		if _, err := cluster.AddContext(info); err != nil {
			r.Progress.Warnf("context %s was not added to your kubeconfig: %v", info.Context, err)
		}
		options.Kubeconfig, options.Context, r.Registry = info.Kubeconfig, info.Context, cmp.Or(r.Registry, info.Registry)
		step.Resultf("context %s (embedded)", info.Context)
	} else if r.Registry == "" {
		return fmt.Errorf("context %s needs a registry to pull from; name one that this machine can push to with --registry", options.Context)
	} else {
		step.Resultf("context %s", options.Context)
	}
	if r.cluster, err = kube.Connect(options); err != nil {
		return err
	}

	// Both are asked now, so that nobody waits for the compiler to learn that one is out of reach.
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	r.Registry = strings.TrimSuffix(r.Registry, "/")
	if _, err := r.images.Published(ctx, r.Registry+"/"+r.project.Name+":latest"); err != nil && !errors.Is(err, image.ErrNotFound) && !errors.Is(err, image.ErrDenied) {
		return err
	}
	r.platforms, err = admin.Platforms(ctx, r.cluster, embedded)
	return err
}

// ensureManager installs Operon's manager where there is none, and keeps the embedded cluster's at this version.
// Any other belongs to the cluster's administrator, and is used as it is.
func (r *run) ensureManager(ctx context.Context, step *progress.Step) (changes []kube.Change, err error) {
	if r.manager, err = admin.FindManager(ctx, r.cluster); err != nil {
		return nil, err
	}
	if r.manager.Flavor == admin.OLM {
		step.Resultf("OLM, in namespace %s", r.manager.Namespace)
		return nil, nil
	}
	var options manifests.Options
	if r.manager.Flavor == admin.NoManager || r.embedded {
		setup := admin.ManagerSetup{Registry: r.Registry, Images: r.Images}
		if options, err = setup.Prepare(ctx, r.cluster, r.DryRun); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	if options.Image != "" && (options.Image != r.manager.Image || r.manager.ReadyReplicas == 0) {
		if changes, err = admin.InstallManager(ctx, r.cluster, options, r.DryRun); err != nil {
			return nil, err
		}
	} else if r.manager.ReadyReplicas == 0 {
		if err := r.manager.Await(ctx, r.cluster); err != nil {
			return nil, fmt.Errorf("%w\n'operon olm install' installs the manager anew", err)
		}
	}
	r.manager.Flavor, r.manager.Namespace = admin.Operon, cmp.Or(r.manager.Namespace, manifests.Namespace)
	step.Resultf("Operon, in namespace %s", r.manager.Namespace)
	allowed, err := r.manager.AllowInsecure(ctx, r.cluster, admin.InsecureHosts(r.Images, r.Registry), r.DryRun)
	return append(changes, allowed...), err
}
