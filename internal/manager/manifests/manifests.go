// Package manifests holds the objects that make a cluster run the lifecycle manager.
package manifests

import (
	"cmp"
	"slices"

	"github.com/operator-framework/api/crds"
	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manager/config"
	"operon.dev/operon/internal/manifest"
)

const (
	// Name is that of the manager's Deployment, Service, account, role and lease.
	Name = "operon-manager"
	// Namespace is where the manager runs unless told otherwise.
	Namespace = "olm"
	// OperatorsNamespace is for operators that watch all namespaces, and GlobalGroup is its OperatorGroup.
	OperatorsNamespace = "operators"
	GlobalGroup        = "global-operators"
)

// Options say how the manager runs.
type Options struct {
	// Image holds operon-runtime.
	Image string
	// Namespace defaults to "olm", and GlobalCatalogNamespace to Namespace.
	Namespace, GlobalCatalogNamespace string
	// Replicas defaults to one. A cluster of several nodes should have two; see ReplicasFor.
	Replicas int32
	// ImagePullSecrets are for Image, in Namespace.
	ImagePullSecrets []string
	// InsecureRegistries are the HOST[:PORT]s that catalogs and bundles may come from over plain HTTP.
	InsecureRegistries []string
}

// ReplicasFor returns how many replicas suit a cluster. While none serves the package API no namespace can be deleted,
// so the loss of one node must not take all of them.
func ReplicasFor(nodes int) int32 { return int32(min(max(nodes, 1), 2)) }

func (o Options) withDefaults() Options {
	o.Namespace, o.Replicas = cmp.Or(o.Namespace, Namespace), cmp.Or(o.Replicas, 1)
	o.GlobalCatalogNamespace = cmp.Or(o.GlobalCatalogNamespace, o.Namespace)
	return o
}

// Objects returns all that an installation applies: Foundation, then Workload.
func Objects(options Options) ([]manifest.Object, error) {
	foundation, err := Foundation(options)
	if err != nil {
		return nil, err
	}
	workload, err := Workload(options)
	return append(foundation, workload...), err
}

// Foundation returns what users' objects rest on, and what therefore stays when the manager is removed:
// the CRDs, the namespaces, the global OperatorGroup, the roles and guards for OLM's kinds, and the configuration.
func Foundation(options Options) ([]manifest.Object, error) {
	options = options.withDefaults()
	home := &corev1.Namespace{Name: options.Namespace}
	typed := []client.Object{
		crds.CatalogSource(), crds.ClusterServiceVersion(), crds.InstallPlan(), crds.OLMConfig(),
		crds.OperatorCondition(), crds.OperatorGroup(), crds.Operator(), crds.Subscription(),
		home,
	}
	for _, name := range slices.Compact([]string{OperatorsNamespace, options.GlobalCatalogNamespace}) {
		if name != home.Name {
			typed = append(typed, &corev1.Namespace{Name: name})
		}
	}
	typed = append(typed, &operatorsv1.OperatorGroup{Namespace: OperatorsNamespace, Name: GlobalGroup})
	typed = append(typed, &operatorsv1.OLMConfig{Name: "cluster"})
	objects, err := convert(slices.Concat(typed, userRoles(), guards()))
	if err != nil {
		return nil, err
	}
	for _, registry := range options.InsecureRegistries {
		allow, err := config.AllowInsecure(options.Namespace, registry)
		if err != nil {
			return nil, err
		}
		objects = append(objects, allow)
	}
	return objects, nil
}

// Workload returns the manager itself, in the order of applying. Removing it leaves every operator running.
// The APIService must go first: while it leads nowhere, no namespace can be deleted.
func Workload(options Options) ([]manifest.Object, error) {
	options = options.withDefaults()
	typed := append(managerRights(options), service(options), deployment(options))
	if options.Replicas > 1 {
		typed = append(typed, disruptionBudget(options))
	}
	objects, err := convert(typed)
	return append(objects, APIService(options.Namespace, PackagesPort)), err
}

func convert(typed []client.Object) ([]manifest.Object, error) {
	objects := make([]manifest.Object, len(typed))
	for i, object := range typed {
		err := setKind(object)
		if err == nil {
			objects[i], err = manifest.From(object)
		}
		if err != nil {
			return nil, err
		}
	}
	return objects, nil
}

func setKind(object runtime.Object) error {
	kind, err := apiutil.GVKForObject(object, kube.Scheme())
	object.GetObjectKind().SetGroupVersionKind(kind)
	return err
}
