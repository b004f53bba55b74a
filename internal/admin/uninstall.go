package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/manager/preflight"
	"operon.dev/operon/internal/manager/subscription"
	"operon.dev/operon/internal/progress"
)

// RemovalOptions say what goes beside the operator itself.
type RemovalOptions struct {
	// CRDs deletes the operator's own CRDs with all their resources.
	CRDs bool
	// Group deletes an OperatorGroup that a command made, once no operator is left in its namespace.
	Group bool
}

// Removal is the plan for uninstalling an operator.
type Removal struct {
	// Deleted is in the order of deletion.
	Deleted []kube.Change `json:"deleted"`
	// Kept says, in words, what stays.
	Kept []string `json:"kept"`
	// Warnings tell of what needs the operator, or may hold the removal up.
	Warnings []string `json:"warnings,omitempty"`
	// Command does the same from a shell.
	Command string `json:"command,omitempty"`

	operator Operator
	// resources go first, while the operator can still finalize them, and leftovers last.
	resources, workload, leftovers []client.Object
}

// PlanUninstall is PlanRemoval for a package by name. With a namespace it also finds what an earlier or interrupted
// removal has left there. The error is ErrNotInstalled if there is nothing to delete.
func PlanUninstall(ctx context.Context, cluster *kube.Cluster, namespace, pkg string, options RemovalOptions) (*Removal, error) {
	operator, findErr := FindOperator(ctx, cluster, namespace, pkg)
	if errors.Is(findErr, ErrNotInstalled) {
		operator = Operator{Package: pkg, Namespace: cmp.Or(namespace, cluster.Namespace)}
	} else if findErr != nil {
		return nil, findErr
	}
	removal, err := PlanRemoval(ctx, cluster, operator, options)
	if err == nil && len(removal.Deleted) == 0 {
		return nil, findErr
	}
	return removal, err
}

// PlanRemoval works out what uninstalling would delete and keep. The operator may be partly or wholly gone already.
func PlanRemoval(ctx context.Context, cluster *kube.Cluster, operator Operator, options RemovalOptions) (*Removal, error) {
	r := &Removal{operator: operator, Command: commandLine(slices.Concat([]string{"uninstall", operator.Package, "-n", operator.Namespace},
		switched("--delete-crds", options.CRDs), switched("--delete-operator-groups", options.Group))...)}
	if operator.Subscription != nil {
		r.workload = append(r.workload, operator.Subscription)
	}
	// The oldest goes first, or it would take its successor's place again.
	for _, csv := range slices.Backward(operator.CSVs) {
		r.workload = append(r.workload, csv)
	}
	if err := r.planCRDs(ctx, cluster, options.CRDs); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(r.resources, func(o client.Object) bool { return len(o.GetFinalizers()) > 0 }); i >= 0 && operator.CSV() == nil {
		r.Warnings = append(r.Warnings, "the operator is gone, so nothing may finalize "+nameOf(cluster, r.resources[i])+finalizersOf(r.resources[i])+
			"; if it stays, install the operator again or remove its finalizers")
	}
	if csv := operator.CSV(); csv != nil && !options.CRDs {
		for _, webhook := range csv.Spec.WebhookDefinitions {
			for _, crd := range webhook.ConversionCRDs {
				r.Warnings = append(r.Warnings, "the operator converts the resources of "+crd+"; until it is installed again they may be unreadable, which also holds up the deletion of their namespaces")
			}
		}
	}
	if err := r.planSurroundings(ctx, cluster, options.Group); err != nil {
		return nil, err
	}
	for _, object := range slices.Concat(r.resources, r.workload, r.leftovers) {
		r.Deleted = append(r.Deleted, cluster.Change(kube.Deleted, object))
	}
	return r, nil
}

func (r *Removal) planCRDs(ctx context.Context, cluster *kube.Cluster, remove bool) error {
	names, err := r.ownedCRDs(ctx, cluster, remove)
	if err != nil {
		return err
	}
	var everywhere []Operator
	if remove {
		if everywhere, err = Operators(ctx, cluster, ""); err != nil {
			return err
		}
	}
	for _, name := range names {
		if !remove {
			r.Kept = append(r.Kept, "CustomResourceDefinition "+name+" and its resources")
			continue
		}
		if user := r.otherUser(everywhere, name); user != "" {
			return fmt.Errorf("CustomResourceDefinition %s is also used by %s; uninstall that first, or leave out --delete-crds", name, user)
		}
		crd := &install.CRD{}
		if found, err := cluster.Find(ctx, client.ObjectKey{Name: name}, crd); err != nil {
			return err
		} else if !found {
			continue
		}
		r.leftovers = append(r.leftovers, crd)
		if version := install.StorageVersion(crd); install.Serves(crd, version) {
			err = preflight.Each(ctx, cluster, crd, version, func(resource *unstructured.Unstructured) error {
				r.resources = append(r.resources, resource)
				return nil
			})
		}
		if err != nil {
			return fmt.Errorf("list the resources of %s: %w; if they need the operator's conversion webhook, install it again first", name, err)
		}
	}
	return nil
}

// ownedCRDs returns the CRDs that the CSVs own, never those that they only require. With no CSV left,
// and if they are to be deleted, it goes by their marks. The label alone is no proof: required CRDs have it too.
func (r *Removal) ownedCRDs(ctx context.Context, cluster *kube.Cluster, remove bool) (names []string, err error) {
	for _, csv := range r.operator.CSVs {
		for _, owned := range csv.Spec.CustomResourceDefinitions.Owned {
			names = append(names, owned.Name)
		}
	}
	if remove && len(r.operator.CSVs) == 0 {
		crds := &metav1.PartialObjectMetadataList{}
		crds.SetGroupVersionKind(install.CRDKind)
		err = cluster.List(ctx, crds, client.HasLabels{install.ComponentLabel(install.OperatorName(r.operator.Package, r.operator.Namespace))})
		for _, crd := range crds.Items {
			if slices.ContainsFunc(install.Alongside(&crd), r.cameFromPackage) || r.appliedOnlyForPackage(&crd) {
				names = append(names, crd.Name)
			} else {
				r.Kept = append(r.Kept, "CustomResourceDefinition "+crd.Name+", since nothing shows any more that the operator owned it; 'kubectl delete crd' removes it")
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

func (r *Removal) cameFromPackage(csv client.ObjectKey) bool {
	return csv.Namespace == r.operator.Namespace && strings.HasPrefix(csv.Name, r.operator.Package+".")
}

// appliedOnlyForPackage tells whether Operon's manager applied a CRD, and no other package has ever had to do with it.
func (r *Removal) appliedOnlyForPackage(crd metav1.Object) bool {
	return crd.GetAnnotations()[install.HashAnnotation] != "" && !slices.ContainsFunc(install.ComponentLabels(crd), func(label string) bool {
		return !strings.HasPrefix(label, install.ComponentLabelPrefix+r.operator.Package+".")
	})
}

func (r *Removal) otherUser(operators []Operator, crd string) string {
	for _, other := range operators {
		for _, csv := range other.CSVs {
			if (other.Package != r.operator.Package || other.Namespace != r.operator.Namespace) &&
				slices.ContainsFunc(csv.GetAllCRDDescriptions(), func(d v1alpha1.CRDDescription) bool { return d.Name == crd }) {
				return csv.Name + " in namespace " + csv.Namespace
			}
		}
	}
	return ""
}

func (r *Removal) planSurroundings(ctx context.Context, cluster *kube.Cluster, removeGroup bool) error {
	namespace, pkg := r.operator.Namespace, r.operator.Package
	neighbours, err := Operators(ctx, cluster, namespace)
	if err != nil {
		return err
	}
	neighbours = slices.DeleteFunc(neighbours, func(o Operator) bool { return o.Package == pkg })
	for _, neighbour := range neighbours {
		if neighbour.needs(r.operator) {
			r.Warnings = append(r.Warnings, neighbour.CSV().Name+" requires "+pkg+", so the lifecycle manager will install it again while that one is subscribed to")
		}
		if sub := neighbour.Subscription; sub != nil && sub.Annotations[subscription.GeneratedByAnnotation] != "" {
			r.Kept = append(r.Kept, "package "+neighbour.Package+", which was installed as a dependency")
		}
	}

	sources, err := content.ListCatalogSources(ctx, cluster, namespace)
	if err != nil {
		return err
	}
	behind, err := editions(ctx, cluster, namespace, pkg)
	if err != nil {
		return err
	}
	for _, source := range sources {
		if !madeFor(source, pkg) {
			continue
		}
		if slices.ContainsFunc(neighbours, func(o Operator) bool { return o.subscribesTo(source) }) {
			r.Kept = append(r.Kept, "CatalogSource "+source.Name+", which another operator subscribes to")
			behind = slices.DeleteFunc(behind, func(o client.Object) bool { return o.GetName() == source.Labels[editionLabel] })
		} else {
			r.leftovers = append(r.leftovers, source)
		}
	}
	r.leftovers = append(r.leftovers, behind...)

	var groups operatorsv1.OperatorGroupList
	if err := cluster.List(ctx, &groups, client.InNamespace(namespace), client.HasLabels{MadeForLabel}); err != nil {
		return err
	}
	for _, group := range groups.Items {
		if removeGroup && len(neighbours) == 0 {
			r.leftovers = append(r.leftovers, &group)
		} else {
			r.Kept = append(r.Kept, "OperatorGroup "+namespace+"/"+group.Name)
		}
	}
	r.Kept = append(r.Kept, "namespace "+namespace)
	return nil
}

// needs tells whether an operator requires another's package or one of its APIs.
func (o Operator) needs(other Operator) bool {
	if o.CSV() == nil || other.CSV() == nil {
		return false
	}
	facts, provided := factsOf(o.CSV()), factsOf(other.CSV()).Provides
	return slices.ContainsFunc(facts.RequiredPackages, func(r catalog.PackageRange) bool { return r.PackageName == other.Package }) ||
		slices.ContainsFunc(facts.RequiredAPIs, func(api catalog.GVK) bool { return slices.Contains(provided, api) })
}

func (o Operator) subscribesTo(source *v1alpha1.CatalogSource) bool {
	return o.Subscription != nil && catalogOf(o.Subscription) == client.ObjectKeyFromObject(source)
}

// Run deletes what the plan says, and waits until the operator has stopped and holds no rights. The step may be nil.
func (r *Removal) Run(ctx context.Context, cluster *kube.Cluster, step *progress.Step) error {
	selectors, err := r.podSelectors(ctx, cluster)
	if err != nil {
		return err
	}
	for _, objects := range [][]client.Object{r.resources, r.workload, r.leftovers} {
		if _, err := cluster.DeleteAll(ctx, objects, false); err != nil {
			return err
		}
		for _, object := range objects {
			if step != nil {
				step.Statusf("waiting for %s to go%s", nameOf(cluster, object), finalizersOf(object))
			}
			if err := cluster.AwaitGone(ctx, object); err != nil {
				return err
			}
		}
	}
	if step != nil {
		step.Statusf("waiting for the operator to stop and lose its permissions")
	}
	for _, selector := range selectors {
		if err := awaitNone(ctx, cluster, &corev1.PodList{}, r.operator.Namespace, selector, "the operator's pods to stop"); err != nil {
			return err
		}
	}
	for _, csv := range r.operator.CSVs {
		owned := install.OwnerLabels(v1alpha1.ClusterServiceVersionKind, client.ObjectKeyFromObject(csv))
		err := awaitNone(ctx, cluster, &rbacv1.ClusterRoleBindingList{}, "", owned, "the lifecycle manager to revoke the operator's permissions")
		if err != nil && !apierrors.IsForbidden(err) {
			return err
		}
	}
	return nil
}

func nameOf(cluster *kube.Cluster, object client.Object) string {
	return cluster.Change(kube.Deleted, object).Kind + " " + path.Join(object.GetNamespace(), object.GetName())
}

func finalizersOf(object client.Object) string {
	if len(object.GetFinalizers()) == 0 {
		return ""
	}
	return " (finalizers: " + strings.Join(object.GetFinalizers(), ", ") + ")"
}

// podSelectors go by ReplicaSet, since a Deployment's own selector may match its neighbours' pods too.
func (r *Removal) podSelectors(ctx context.Context, cluster *kube.Cluster) (selectors []map[string]string, err error) {
	var replicaSets appsv1.ReplicaSetList
	if err := cluster.List(ctx, &replicaSets, client.InNamespace(r.operator.Namespace)); err != nil {
		return nil, err
	}
	for _, csv := range r.operator.CSVs {
		for _, deployment := range csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs {
			for _, replicaSet := range replicaSets.Items {
				if owner := metav1.GetControllerOf(&replicaSet); owner != nil && owner.Name == deployment.Name {
					selectors = append(selectors, replicaSet.Spec.Selector.MatchLabels)
				}
			}
		}
	}
	return selectors, nil
}
