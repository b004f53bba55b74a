// Package admin is what the command line and the console do to a cluster's operators: find, install, upgrade and
// remove them, and the lifecycle manager itself. It works through OLM's API, so it drives OLM as well.
package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manager/config"
	"operon.dev/operon/internal/manager/manifests"
	"operon.dev/operon/internal/manifest"
)

// Flavor says who serves OLM's API in a cluster.
type Flavor string

// The flavors.
const (
	NoManager Flavor = "none"
	Operon    Flavor = "Operon"
	OLM       Flavor = "OLM"
)

// ErrNoManager is the error for a cluster in which nothing installs operators.
var ErrNoManager = errors.New("the cluster has no lifecycle manager; install one with 'operon olm install'")

// Manager is a cluster's lifecycle manager.
type Manager struct {
	Flavor    Flavor `json:"flavor"`
	Namespace string `json:"namespace,omitempty"`
	// Deployment is the one that resolves Subscriptions.
	Deployment string `json:"deployment,omitempty"`
	Image      string `json:"image,omitempty"`
	// CatalogNamespace holds the catalogs that every namespace sees.
	CatalogNamespace string `json:"catalogNamespace,omitempty"`
	Replicas         int32  `json:"replicas"`
	ReadyReplicas    int32  `json:"readyReplicas"`
}

// FindManager looks for OLM, then for Operon's manager, in every namespace.
func FindManager(ctx context.Context, cluster *kube.Cluster) (Manager, error) {
	for _, sought := range []struct {
		flavor        Flavor
		labels        client.MatchingLabels
		namespaceFlag string
	}{
		{OLM, client.MatchingLabels{"app": "catalog-operator"}, "--namespace"},
		{Operon, manifests.Labels(), "--global-catalog-namespace"},
	} {
		var deployments appsv1.DeploymentList
		if err := cluster.List(ctx, &deployments, sought.labels); err != nil {
			return Manager{}, fmt.Errorf("look for a lifecycle manager in context %s: %w", cluster.Context, err)
		}
		if len(deployments.Items) > 0 {
			deployment := deployments.Items[0]
			container := deployment.Spec.Template.Spec.Containers[0]
			return Manager{
				Flavor: sought.flavor, Namespace: deployment.Namespace, Deployment: deployment.Name, Image: container.Image,
				CatalogNamespace: cmp.Or(flagValue(container.Args, sought.namespaceFlag), deployment.Namespace),
				Replicas:         *deployment.Spec.Replicas, ReadyReplicas: deployment.Status.ReadyReplicas,
			}, nil
		}
	}
	return Manager{Flavor: NoManager}, nil
}

// Outage says why what Subscriptions and CSVs report may be out of date, or is "". It is also "" for a user who cannot tell.
func Outage(ctx context.Context, cluster *kube.Cluster) string {
	switch manager, err := FindManager(ctx, cluster); {
	case err != nil || manager.ReadyReplicas > 0:
		return ""
	case manager.Flavor == NoManager:
		return "no lifecycle manager runs, so nothing is installed, upgraded or repaired; 'operon olm install' starts one"
	}
	return "the lifecycle manager is not ready, so nothing is installed, upgraded or repaired; 'operon olm status' says why"
}

func flagValue(args []string, flag string) string {
	for i, arg := range args {
		if value, ok := strings.CutPrefix(arg, flag+"="); ok {
			return value
		} else if arg == flag && i+1 < len(args) {
			return args[i+1]
		}
	}
	return ""
}

// Await waits until the manager runs, and fails as soon as there is a cause to name.
func (m Manager) Await(ctx context.Context, cluster *kube.Cluster) error {
	if m.Flavor == NoManager {
		return ErrNoManager
	}
	return cluster.AwaitRollout(ctx, client.ObjectKey{Namespace: m.Namespace, Name: m.Deployment})
}

// AllowInsecure lets Operon's manager pull from registries over plain HTTP. Under OLM the nodes decide that.
func (m Manager) AllowInsecure(ctx context.Context, cluster *kube.Cluster, hosts []string, dryRun bool) ([]kube.Change, error) {
	if m.Flavor != Operon {
		return nil, nil
	}
	objects := make([]manifest.Object, len(hosts))
	for i, host := range hosts {
		var err error
		if objects[i], err = config.AllowInsecure(m.Namespace, host); err != nil {
			return nil, err
		}
	}
	return cluster.ApplyAll(ctx, objects, dryRun)
}

// InstallManager installs or updates Operon's manager and waits for it. It never starts one beside another.
func InstallManager(ctx context.Context, cluster *kube.Cluster, options manifests.Options, dryRun bool) ([]kube.Change, error) {
	current, err := FindManager(ctx, cluster)
	switch {
	case err != nil:
		return nil, err
	case current.Flavor == OLM:
		return nil, fmt.Errorf("context %s already runs OLM, in namespace %s; Operon's commands drive that, so nothing needs installing", cluster.Context, current.Namespace)
	case options.Namespace == "":
		options.Namespace = current.Namespace
	case current.Flavor == Operon && current.Namespace != options.Namespace:
		return nil, fmt.Errorf("the manager already runs in namespace %s; to move it, run 'operon olm uninstall' first", current.Namespace)
	}
	if options.GlobalCatalogNamespace == "" {
		options.GlobalCatalogNamespace = current.CatalogNamespace
	}
	if options.Replicas == 0 {
		var nodes corev1.NodeList
		if err := cluster.List(ctx, &nodes, client.Limit(2)); err != nil {
			return nil, err
		}
		options.Replicas = manifests.ReplicasFor(len(nodes.Items))
	}
	objects, err := manifests.Objects(options)
	if err != nil {
		return nil, err
	}
	changes, err := cluster.ApplyAll(ctx, objects, dryRun)
	if err != nil || dryRun {
		return changes, err
	}
	if current, err = FindManager(ctx, cluster); err != nil {
		return changes, err
	}
	return changes, current.Await(ctx, cluster)
}

// UninstallManager removes Operon's manager and nothing else: every operator keeps running.
func UninstallManager(ctx context.Context, cluster *kube.Cluster, namespace string, dryRun bool) ([]kube.Change, error) {
	current, err := FindManager(ctx, cluster)
	switch {
	case err != nil:
		return nil, err
	case current.Flavor == OLM:
		return nil, fmt.Errorf("context %s runs OLM, which Operon did not install; remove it the way that it was installed", cluster.Context)
	case current.Flavor == Operon:
		namespace = current.Namespace
	}
	namespace = cmp.Or(namespace, manifests.Namespace)
	// With two replicas the workload has every object that it can have.
	workload, err := manifests.Workload(manifests.Options{Namespace: namespace, Replicas: 2})
	if err != nil {
		return nil, err
	}
	slices.Reverse(workload)
	changes, err := cluster.DeleteAll(ctx, clientObjects(workload), dryRun)
	if err == nil && !dryRun {
		err = awaitNone(ctx, cluster, &corev1.PodList{}, namespace, manifests.Labels(), "the manager's pods to stop")
	}
	if err != nil {
		return changes, err
	}
	own := []client.Object{
		&corev1.Secret{Namespace: namespace, Name: manifests.Name + "-ca"},
		&coordinationv1.Lease{Namespace: namespace, Name: manifests.Name},
	}
	more, err := cluster.DeleteAll(ctx, own, dryRun)
	return append(changes, more...), err
}

func clientObjects(objects []manifest.Object) []client.Object {
	converted := make([]client.Object, len(objects))
	for i, object := range objects {
		converted[i] = object.Unstructured
	}
	return converted
}
