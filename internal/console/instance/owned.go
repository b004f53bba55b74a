package instance

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/rbac"
)

// Owned is an object that a resource owns, itself or through others. It holds none of the object's data.
type Owned struct {
	Kind, Namespace, Name string
	UID                   types.UID
	Created               time.Time
	// Depth is 0 for an object that the resource itself owns.
	Depth int
	// State and Why are set for workloads.
	State, Why string
	Simulated  bool
}

// workloads are read whole, for their state. They are always looked at, since Kubernetes makes some of them.
var workloads = []schema.GroupVersionResource{
	{Resource: "pods"}, {Resource: "persistentvolumeclaims"},
	{Group: "apps", Resource: "deployments"}, {Group: "apps", Resource: "replicasets"}, {Group: "apps", Resource: "statefulsets"},
	{Group: "apps", Resource: "daemonsets"}, {Group: "batch", Resource: "jobs"},
}

// usual are looked at as well, since a wildcard in a role names nothing.
var usual = []schema.GroupVersionResource{
	{Resource: "services"}, {Resource: "configmaps"}, {Resource: "secrets"}, {Resource: "serviceaccounts"},
	{Group: "batch", Resource: "cronjobs"}, {Group: "networking.k8s.io", Resource: "ingresses"},
}

// OwnableKinds returns the kinds that an operator's resources may own: the usual ones, and all that it may create.
func OwnableKinds(cluster *kube.Cluster, csv *v1alpha1.ClusterServiceVersion) (kinds []schema.GroupVersionKind) {
	resources := slices.Concat(workloads, usual)
	strategy := csv.Spec.InstallStrategy.StrategySpec
	for _, permission := range slices.Concat(strategy.Permissions, strategy.ClusterPermissions) {
		for _, rule := range rbac.Split(permission.Rules...) {
			if len(rule.Resources) > 0 && len(rule.APIGroups) > 0 && (rule.Verbs[0] == "create" || rule.Verbs[0] == "*") && rule.Resources[0] != "events" {
				resources = append(resources, schema.GroupVersionResource{Group: rule.APIGroups[0], Resource: rule.Resources[0]})
			}
		}
	}
	for _, resource := range resources {
		if !plainResource.MatchString(resource.GroupResource().String()) {
			continue
		}
		if kind, err := cluster.RESTMapper().KindFor(resource); err == nil && !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

var plainResource = regexp.MustCompile(`^[a-z0-9.-]+$`)

// Owns returns the tree of objects below a resource, each after its owner, and the kinds that the user may not list.
func (r Resource) Owns(ctx context.Context, cluster *kube.Cluster, kinds []schema.GroupVersionKind) (tree []Owned, hidden []string) {
	lists, errs := make([][]client.Object, len(kinds)), make([]error, len(kinds))
	var group sync.WaitGroup
	for i, kind := range kinds {
		group.Go(func() { lists[i], errs[i] = list(ctx, cluster, kind, r.GetNamespace()) })
	}
	group.Wait()
	children := map[types.UID][]Owned{}
	for i, objects := range lists {
		if apierrors.IsForbidden(errs[i]) {
			hidden = append(hidden, kinds[i].Kind)
		}
		for _, object := range objects {
			for _, owner := range object.GetOwnerReferences() {
				children[owner.UID] = append(children[owner.UID], describe(kinds[i].Kind, object))
			}
		}
	}
	var descend func(owner types.UID, depth int)
	descend = func(owner types.UID, depth int) {
		below := children[owner]
		delete(children, owner) // Owners may form a cycle.
		slices.SortFunc(below, func(a, b Owned) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
		for _, child := range below {
			child.Depth = depth
			tree = append(tree, child)
			descend(child.UID, depth+1)
		}
	}
	descend(r.GetUID(), 0)
	return tree, hidden
}

func list(ctx context.Context, cluster *kube.Cluster, kind schema.GroupVersionKind, namespace string) (objects []client.Object, err error) {
	mapping, err := cluster.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil || namespace != "" && mapping.Scope.Name() == meta.RESTScopeNameRoot {
		return nil, err // What is in a namespace can own nothing outside it.
	}
	var items client.ObjectList = kube.ListOf(kind)
	if !slices.Contains(workloads, mapping.Resource.GroupResource().WithVersion("")) {
		items = &metav1.PartialObjectMetadataList{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind}
	}
	if err := cluster.List(ctx, items, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	err = meta.EachListItem(items, func(item runtime.Object) error {
		objects = append(objects, item.(client.Object))
		return nil
	})
	return objects, err
}

func describe(kind string, object client.Object) Owned {
	owned := Owned{
		Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(), Created: object.GetCreationTimestamp().Time,
		Simulated: kind == "Pod" && object.GetAnnotations()[kube.SimulatedAnnotation] == "true",
	}
	if whole, ok := object.(*unstructured.Unstructured); ok {
		if result, err := status.Compute(whole); err == nil && result.Status == status.CurrentStatus {
			owned.State = "Ready"
		} else if err == nil {
			owned.State, owned.Why = string(result.Status), result.Message
		}
	}
	return owned
}
