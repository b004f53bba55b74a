// Package membership works out what a namespace's OperatorGroup means for the operators there.
package membership

import (
	"context"
	"fmt"
	"slices"
	"strings"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"operon.dev/operon/internal/install"
)

// Group is an OperatorGroup with the namespaces that it selects now.
type Group struct {
	*operatorsv1.OperatorGroup
	// Targets is sorted. It is [""] for all namespaces, and empty if the selector matches none.
	Targets []string
}

// Problem is why operators cannot run under a namespace's OperatorGroup.
type Problem struct {
	Reason  v1alpha1.ConditionReason
	Message string
}

func (p *Problem) Error() string { return p.Message }

// Of returns the one OperatorGroup of a namespace. The error is a *Problem if there is none, or several.
func Of(ctx context.Context, reader client.Reader, namespace string) (Group, error) {
	var groups operatorsv1.OperatorGroupList
	if err := reader.List(ctx, &groups, client.InNamespace(namespace)); err != nil {
		return Group{}, fmt.Errorf("list OperatorGroups: %w", err)
	}
	switch len(groups.Items) {
	case 0:
		return Group{}, &Problem{v1alpha1.CSVReasonNoOperatorGroup,
			fmt.Sprintf("no operator group found that is managing this namespace; create an OperatorGroup in %s", namespace)}
	case 1:
		return Resolve(ctx, reader, &groups.Items[0])
	}
	var names []string
	for _, group := range groups.Items {
		names = append(names, group.Name)
	}
	slices.Sort(names)
	return Group{}, &Problem{v1alpha1.CSVReasonTooManyOperatorGroups,
		fmt.Sprintf("more than one operator group(s) are managing this namespace count=%d; delete all but one of %s", len(names), strings.Join(names, ", "))}
}

// Resolve finds the namespaces that an OperatorGroup selects. The error is a *Problem if its selector is invalid.
func Resolve(ctx context.Context, reader client.Reader, group *operatorsv1.OperatorGroup) (Group, error) {
	resolved := Group{OperatorGroup: group, Targets: slices.Clone(group.Spec.TargetNamespaces)}
	selector, err := metav1.LabelSelectorAsSelector(group.Spec.Selector)
	switch {
	case len(resolved.Targets) > 0:
	case err != nil:
		return resolved, &Problem{v1alpha1.CSVReasonNoTargetNamespaces, fmt.Sprintf("the selector of OperatorGroup %s is invalid: %v", group.Name, err)}
	case group.Spec.Selector == nil || selector.Empty():
		resolved.Targets = []string{metav1.NamespaceAll}
	default:
		namespaces := Namespaces()
		if err := reader.List(ctx, namespaces, client.MatchingLabelsSelector{Selector: selector}); err != nil {
			return resolved, fmt.Errorf("list namespaces: %w", err)
		}
		for _, namespace := range namespaces.Items {
			resolved.Targets = append(resolved.Targets, namespace.Name)
		}
	}
	slices.Sort(resolved.Targets)
	resolved.Targets = slices.Compact(resolved.Targets)
	return resolved, nil
}

// Namespace returns the form in which the manager reads and watches a namespace.
func Namespace() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{APIVersion: corev1.SchemeGroupVersion.String(), Kind: "Namespace"}
}

// Namespaces returns an empty list of Namespace.
func Namespaces() *metav1.PartialObjectMetadataList {
	return &metav1.PartialObjectMetadataList{APIVersion: corev1.SchemeGroupVersion.String(), Kind: "NamespaceList"}
}

// Global reports whether the group targets all namespaces.
func (g Group) Global() bool { return slices.Equal(g.Targets, []string{metav1.NamespaceAll}) }

// Intersects reports whether two groups share a namespace, their own ones included.
func (g Group) Intersects(other Group) bool {
	return g.Global() || other.Global() || slices.ContainsFunc(append([]string{g.Namespace}, g.Targets...), func(namespace string) bool {
		_, targeted := slices.BinarySearch(other.Targets, namespace)
		return targeted || namespace == other.Namespace
	})
}

// Target returns where the group's operators run. The error is a *Problem if it selects no namespace.
func (g Group) Target() (install.Target, error) {
	target := install.Target{Namespace: g.Namespace, Group: g.Name}
	if len(g.Targets) == 0 {
		return target, &Problem{v1alpha1.CSVReasonNoTargetNamespaces,
			fmt.Sprintf("no targetNamespaces are matched operatorgroups namespace selection; label a namespace to match OperatorGroup %s", g.Name)}
	}
	if g.Global() {
		return target, nil
	}
	target.TargetNamespaces = g.Targets
	var err error
	target.NamespaceSelector, err = g.NamespaceLabelSelector()
	return target, err
}

// ListedAPIs returns the APIs in the group's olm.providedAPIs annotation.
func (g Group) ListedAPIs() []string {
	return strings.FieldsFunc(g.Annotations[install.ProvidedAPIsAnnotation], func(r rune) bool { return r == ',' || r == ' ' })
}

// GroupChanged lets through the events of an OperatorGroup that bear on its members. Its list of provided APIs follows
// from them unless it is static, so one install does not wake every other operator.
var GroupChanged = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	old, group := e.ObjectOld.(*operatorsv1.OperatorGroup), e.ObjectNew.(*operatorsv1.OperatorGroup)
	return old.UID != group.UID || old.Generation != group.Generation || group.Spec.StaticProvidedAPIs || !equality.Semantic.DeepEqual(old.Status, group.Status)
}}

// Rejected reports whether a CSV has failed one of its group's checks, and so is no member.
func Rejected(csv *v1alpha1.ClusterServiceVersion) bool {
	return csv.Status.Phase == v1alpha1.CSVPhaseFailed && csv.IsUncopiable()
}
