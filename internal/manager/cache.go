package manager

import (
	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	operatorsv2 "github.com/operator-framework/api/pkg/operators/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	ctrl "sigs.k8s.io/controller-runtime/pkg/manager"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/config"
	"operon.dev/operon/internal/manager/manifests"
	"operon.dev/operon/internal/manager/owned"
	"operon.dev/operon/internal/manager/packageserver"
)

// CRDs are large, and far quicker to read as protobuf.
func init() { utilruntime.Must(apiutil.AddToProtobufScheme(apiextensionsv1.AddToScheme)) }

// cacheOptions keep the manager's main cache to what it manages, without what only people read. Of any kind that is
// not listed here it holds the objects labelled olm.managed.
func cacheOptions() cache.Options {
	original, _ := labels.NewRequirement(install.CopiedFromLabel, selection.DoesNotExist, nil) // The key is valid.
	all := cache.ByObject{Label: labels.Everything()}
	return cache.Options{
		DefaultLabelSelector: labels.SelectorFromSet(labels.Set{install.ManagedLabel: "true"}),
		DefaultTransform:     slim,
		ByObject: map[client.Object]cache.ByObject{
			&v1alpha1.ClusterServiceVersion{}: {Label: labels.NewSelector().Add(*original)},
			&v1alpha1.CatalogSource{}:         all,
			&v1alpha1.Subscription{}:          all,
			&v1alpha1.InstallPlan{}:           all,
			&operatorsv1.OperatorGroup{}:      all,
			&operatorsv1.Operator{}:           all,
			&operatorsv1.OLMConfig{}:          all,
			&operatorsv2.OperatorCondition{}:  all,
			&install.CRD{}:                    all,
			// These two as metadata.
			&corev1.Namespace{}: all,
			owned.NewRef(install.APIServiceKind, "", "").Metadata(): all,
		},
	}
}

// slim drops most of an object's bytes. What is cached must therefore be patched, never written back whole.
func slim(object any) (any, error) {
	switch object := object.(type) {
	case *v1alpha1.ClusterServiceVersion:
		object.Spec.Description, object.Spec.Icon = "", nil
		definitions := object.Spec.CustomResourceDefinitions
		for _, crds := range [][]v1alpha1.CRDDescription{definitions.Owned, definitions.Required} {
			for i, crd := range crds {
				crds[i] = v1alpha1.CRDDescription{Name: crd.Name, Version: crd.Version, Kind: crd.Kind}
			}
		}
	case *install.CRD:
		for i := range object.Spec.Versions {
			object.Spec.Versions[i].Schema, object.Spec.Versions[i].AdditionalPrinterColumns = nil, nil
		}
	case *appsv1.Deployment:
		object.Spec.Template = corev1.PodTemplateSpec{}
	}
	if object, ok := object.(client.Object); ok {
		object.SetManagedFields(nil)
		if annotations := object.GetAnnotations(); annotations[corev1.LastAppliedConfigAnnotation] != "" {
			delete(annotations, corev1.LastAppliedConfigAnnotation)
			object.SetAnnotations(annotations)
		}
	}
	return object, nil
}

// newOwnCache watches the manager's own objects: its configuration, its certificate authority and its APIService.
func newOwnCache(mgr ctrl.Manager, namespace string) (cache.Cache, error) {
	home := func() map[string]cache.Config { return map[string]cache.Config{namespace: {}} }
	named := func(name string) fields.Selector { return fields.OneTermEqualSelector("metadata.name", name) }
	own, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		ByObject: map[client.Object]cache.ByObject{
			&corev1.ConfigMap{}:       {Namespaces: home(), Label: labels.SelectorFromSet(labels.Set{config.Label: "true"})},
			&corev1.Secret{}:          {Namespaces: home(), Field: named(packageserver.SecretName)},
			manifests.NewAPIService(): {Field: named(manifests.APIServiceName)},
		},
	})
	if err != nil {
		return nil, err
	}
	return own, mgr.Add(everyReplica{own})
}

// everyReplica makes something run whether or not this replica leads.
type everyReplica struct{ ctrl.Runnable }

func (everyReplica) NeedLeaderElection() bool { return false }
