package manager

import (
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrl "sigs.k8s.io/controller-runtime/pkg/manager"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/config"
)

// cacheOptions keep the manager's main cache to OLM's own kinds, without what only people read.
func cacheOptions() cache.Options {
	original, _ := labels.NewRequirement(install.CopiedFromLabel, selection.DoesNotExist, nil) // The key is valid.
	return cache.Options{
		DefaultTransform: cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{
			&v1alpha1.ClusterServiceVersion{}: {Label: labels.NewSelector().Add(*original), Transform: slimCSV},
			// Those that hold a catalog, as metadata.
			&corev1.ConfigMap{}: {Label: labels.SelectorFromSet(labels.Set{install.ManagedLabel: "true"})},
		},
	}
}

// slimCSV drops most of a CSV's bytes. What is cached must therefore be patched, never written back whole.
func slimCSV(object any) (any, error) {
	if csv, ok := object.(*v1alpha1.ClusterServiceVersion); ok {
		csv.Spec.Description, csv.Spec.Icon = "", nil
	}
	return cache.TransformStripManagedFields()(object)
}

// newSettingsCache watches the ConfigMaps of the manager's configuration.
func newSettingsCache(mgr ctrl.Manager, namespace string) (cache.Cache, error) {
	settings, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultNamespaces:    map[string]cache.Config{namespace: {}},
		DefaultLabelSelector: labels.SelectorFromSet(labels.Set{config.Label: "true"}),
	})
	if err != nil {
		return nil, err
	}
	return settings, mgr.Add(everyReplica{settings})
}

// everyReplica makes something run whether or not this replica leads.
type everyReplica struct{ ctrl.Runnable }

func (everyReplica) NeedLeaderElection() bool { return false }
