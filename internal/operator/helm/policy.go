package helm

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	helmproject "operon.dev/operon/internal/project/helm"
	"operon.dev/operon/internal/project/helm/survey"
	"operon.dev/operon/internal/rbac"
)

// This file keeps whoever may edit a namespaced resource from gaining the operator's rights through its values.

// allowed returns the list of watches.yaml or, without one, what the templates do with a kind of this scope.
func (r *kindRuntime) allowed(clusterScoped bool) *helmproject.Allow {
	if r.watch.Allow != nil {
		return r.watch.Allow
	}
	return helmproject.AllowedBy(r.survey, func(schema.GroupKind) bool { return clusterScoped })
}

func (j *job) atHome(namespace string) bool { return j.owner.CanBeReferenced(namespace) }

func (j *job) mayLookUp(mapping *meta.RESTMapping, namespace string) error {
	kind := mapping.GroupVersionKind.GroupKind()
	if !clusterScoped(mapping) {
		namespace = cmp.Or(namespace, survey.AllNamespaces)
	}
	if j.atHome(namespace) || helmproject.Reaches(j.allowed(clusterScoped(mapping)).Lookups, kind, namespace) {
		return nil
	}
	return j.refusal("this lookup", "lookups", kind, namespace)
}

func (j *job) refusal(what, list string, kind schema.GroupKind, namespace string) error {
	reach := helmproject.Reach{Group: kind.Group, Kind: kind.Kind}
	if namespace != "" {
		reach.Namespaces = []string{namespace}
	}
	return fmt.Errorf("%s is outside namespace %s, and allow.%s in the operator's watches.yaml lacks %s", what, j.namespace, list, reach)
}

// mayMake checks an object that has been located. Own reports whether a role is the release's.
func (j *job) mayMake(o *object, own func(role identity) bool) error {
	if j.atHome(o.GetNamespace()) {
		return nil
	}
	allow := j.allowed(clusterScoped(o.mapping))
	if !helmproject.Reaches(allow.Objects, o.kind(), o.GetNamespace()) {
		return j.refusal(o.String(), "objects", o.kind(), o.GetNamespace())
	}
	if o.kind().Group != rbacv1.GroupName {
		return nil
	}
	// Where the chart has a role and a binding, values could otherwise have them give away all that the operator holds.
	var fields struct {
		Rules           []rbacv1.PolicyRule     `json:"rules"`
		RoleRef         *rbacv1.RoleRef         `json:"roleRef"`
		AggregationRule *rbacv1.AggregationRule `json:"aggregationRule"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &fields); err != nil {
		return fmt.Errorf("%s: %w", o, err)
	}
	if fields.AggregationRule != nil && !j.survey.Aggregates {
		return fmt.Errorf("%s would aggregate other roles, which none in the chart's templates does", o)
	}
	granted := slices.Clone(allow.Rules)
	for _, grant := range j.survey.Grants {
		granted = append(granted, grant.Rule)
	}
	if !rbac.Covers(granted, fields.Rules...) {
		missing := append(rbac.Missing(granted, fields.Rules), rbacv1.PolicyRule{})
		return fmt.Errorf("%s would allow to %s, which neither the chart's templates nor allow.rules in the operator's watches.yaml do", o, rbac.Explain(missing[0]))
	}
	ref := fields.RoleRef
	if ref == nil || slices.Contains(allow.Roles, ref.Name) ||
		slices.ContainsFunc(j.survey.Bindings, func(b survey.Binding) bool { return b.Kind == ref.Kind && b.Name == ref.Name }) ||
		own(roleOf(o, *ref)) {
		return nil
	}
	return fmt.Errorf("%s binds %s %s, which is not part of the release, and which allow.roles in the operator's watches.yaml lacks", o, ref.Kind, ref.Name)
}

func roleOf(binding *object, ref rbacv1.RoleRef) identity {
	role := identity{Group: rbacv1.GroupName, Kind: ref.Kind, name: ref.Name}
	if ref.Kind == "Role" {
		role.namespace = binding.GetNamespace()
	}
	return role
}

// admit checks objects before any is written, so that a refusal leaves nothing half done.
func (j *job) admit(objects []*object) error {
	for _, o := range objects {
		// A kind that the release itself defines is checked when its turn comes.
		if err := j.locate(o); err != nil && (!meta.IsNoMatchError(err) || !defines(objects, o.kind())) {
			return err
		}
	}
	for _, o := range objects {
		if o.mapping != nil {
			if err := j.mayMake(o, func(role identity) bool { return find(objects, role) != nil }); err != nil {
				return err
			}
		}
	}
	return nil
}

// mayWrite is the check just before a write. By then a role that is bound must exist and be the release's.
func (j *job) mayWrite(ctx context.Context, o *object) error {
	return j.mayMake(o, func(role identity) bool {
		mapping, err := j.mapping(role.WithVersion(""))
		if err != nil {
			return false
		}
		live, err := j.client(mapping, role.namespace).Get(ctx, role.name, metav1.GetOptions{})
		return err == nil && j.owner.Owns(live)
	})
}

func defines(objects []*object, kind schema.GroupKind) bool {
	return slices.ContainsFunc(objects, func(o *object) bool { return o.kind() == helmproject.CRDKind && definedKind(o.Object) == kind })
}
