package check

import (
	"cmp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/config"
	"operon.dev/operon/internal/rbac"
)

// A grant is a rule that a role gives the operator.
type grant struct {
	rule rbacv1.PolicyRule
	// namespace is empty if it holds everywhere; own says that it is the operator's.
	namespace string
	own       bool
	source    string
}

// readGrants returns what the manifests bind to the operator's account, and the roles that they bind but do not hold.
func readGrants(p *project.Project) (grants []grant, unread []string, err error) {
	manifests, err := config.Load(p, config.Options{})
	if err != nil {
		return nil, nil, err
	}
	deployment, _, err := manifests.Operator()
	if err != nil {
		return nil, nil, err
	}
	account, _, _ := unstructured.NestedString(deployment.Object, "spec", "template", "spec", "serviceAccountName")
	roles, sources, err := decodeAll[rbacv1.ClusterRole](manifests.Objects, "Role")
	if err != nil {
		return nil, nil, err
	}
	bindings, bindingSources, err := decodeAll[rbacv1.RoleBinding](manifests.Objects, "RoleBinding")
	if err != nil {
		return nil, nil, err
	}
	for i, binding := range bindings {
		if !slices.ContainsFunc(binding.Subjects, func(s rbacv1.Subject) bool {
			namespace := cmp.Or(s.Namespace, binding.Namespace)
			elsewhere := namespace != "" && deployment.GetNamespace() != "" && namespace != deployment.GetNamespace()
			return s.Kind == rbacv1.ServiceAccountKind && s.Name == cmp.Or(account, "default") && !elsewhere
		}) {
			continue
		}
		var scope grant
		if binding.Kind == "RoleBinding" {
			scope.namespace = cmp.Or(binding.Namespace, deployment.GetNamespace(), "default")
			scope.own = scope.namespace == cmp.Or(deployment.GetNamespace(), "default")
		}
		add := func(rules []rbacv1.PolicyRule, from manifest.Source) {
			for _, rule := range rules {
				scope.rule, scope.source = rule, from.String()
				grants = append(grants, scope)
			}
		}
		bound, builtIn := rbac.Bound(binding, roles), rbac.BuiltIn(binding.RoleRef.Name)
		for _, role := range bound {
			add(roles[role].Rules, sources[role])
		}
		if bound == nil && builtIn == nil {
			unread = append(unread, binding.RoleRef.Kind+" "+binding.RoleRef.Name)
		} else if bound == nil {
			add(builtIn, bindingSources[i])
		}
	}
	return grants, unread, nil
}

// decodeAll returns the objects of an RBAC kind and of its cluster-wide twin.
func decodeAll[T any](objects []manifest.Object, kind string) (decoded []*T, sources []manifest.Source, err error) {
	for _, object := range objects {
		if gvk := object.GroupVersionKind(); gvk.Group != rbacv1.GroupName || strings.TrimPrefix(gvk.Kind, "Cluster") != kind {
			continue
		}
		typed := new(T)
		if err := object.Decode(typed); err != nil {
			return nil, nil, err
		}
		decoded, sources = append(decoded, typed), append(sources, object.Source)
	}
	return decoded, sources, nil
}
