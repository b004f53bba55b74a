package install

import (
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/rbac"
)

// API is one that an operator provides.
type API struct {
	Group    string `json:"group"`
	Version  string `json:"version"`
	Kind     string `json:"kind"`
	Resource string `json:"resource"`
	// Aggregated is true if an API service provides it, and false if a CRD does.
	Aggregated bool `json:"aggregated,omitempty"`
}

// Source returns the kind and name of the CRD or APIService behind the API.
func (a API) Source() (schema.GroupVersionKind, string) {
	if a.Aggregated {
		return APIServiceKind, a.Version + "." + a.Group
	}
	return CRDKind, a.Resource + "." + a.Group
}

func ownedAPIs(csv *v1alpha1.ClusterServiceVersion) []API {
	var apis []API
	for _, crd := range csv.Spec.CustomResourceDefinitions.Owned {
		resource, group, _ := strings.Cut(crd.Name, ".")
		apis = append(apis, API{Group: group, Version: crd.Version, Kind: crd.Kind, Resource: resource})
	}
	for _, service := range csv.Spec.APIServiceDefinitions.Owned {
		apis = append(apis, API{Group: service.Group, Version: service.Version, Kind: service.Kind, Resource: service.Name, Aggregated: true})
	}
	return apis
}

// levels are Kubernetes' roles for people, with the verbs that each gets on an operator's API.
var levels = []struct {
	name  string
	verbs []string
}{
	{"admin", []string{"*"}},
	{"edit", []string{"create", "update", "patch", "delete"}},
	{"view", []string{"get", "list", "watch"}},
}

// UserRoles returns the ClusterRoles that let people use the API. They belong to its Source, not to a CSV.
// With builtIn, Kubernetes' admin, edit and view roles take them in.
func (a API) UserRoles(builtIn bool) []manifest.Object {
	kind, source := a.Source()
	prefix := source + "-" + a.Version + "-"
	if a.Aggregated {
		prefix = a.Resource + "-" + a.Version + "-"
	}
	role := func(name, level string, rule rbacv1.PolicyRule) manifest.Object {
		labels := map[string]string{groupAggregationLabel(schema.GroupVersionKind{Group: a.Group, Version: a.Version, Kind: a.Kind}, level): "true"}
		if builtIn {
			labels["rbac.authorization.k8s.io/aggregate-to-"+level] = "true"
		}
		object := Built(ClusterRoleKind, &rbacv1.ClusterRole{Name: prefix + name, Labels: labels, Rules: []rbacv1.PolicyRule{rule}})
		Mark(object, kind.Kind, &metav1.ObjectMeta{Name: source})
		return object
	}
	var roles []manifest.Object
	for _, level := range levels {
		roles = append(roles, role(level.name, level.name, rbac.Rule(a.Group, a.Resource, level.verbs...)))
	}
	if !a.Aggregated {
		rule := rbac.Rule(CRDKind.Group, "customresourcedefinitions", "get")
		rule.ResourceNames = []string{source}
		roles = append(roles, role("crdview", "view", rule))
	}
	return roles
}

// GroupRoles returns an OperatorGroup's ClusterRoles, which take in the UserRoles of the APIs that it provides.
func GroupRoles(group types.NamespacedName, apis []schema.GroupVersionKind) []manifest.Object {
	var roles []manifest.Object
	for _, level := range levels {
		suffix := "." + level.name + "-" + base62([]byte(group.String()+"/"+level.name))
		role := &rbacv1.ClusterRole{Name: cut("olm.og."+group.Name, validation.DNS1123SubdomainMaxLength-len(suffix)) + suffix}
		for _, api := range apis {
			if role.AggregationRule == nil {
				role.AggregationRule = &rbacv1.AggregationRule{}
			}
			role.AggregationRule.ClusterRoleSelectors = append(role.AggregationRule.ClusterRoleSelectors,
				metav1.LabelSelector{MatchLabels: map[string]string{groupAggregationLabel(api, level.name): "true"}})
		}
		object := Built(ClusterRoleKind, role)
		if len(apis) > 0 {
			delete(object.Object, "rules") // The cluster fills them in.
		} else {
			object.Object["rules"] = []any{}
		}
		roles = append(roles, object)
	}
	return roles
}

func groupAggregationLabel(api schema.GroupVersionKind, level string) string {
	return "olm.opgroup.permissions/aggregate-to-" + ShortHash(APIName(api)) + "-" + level
}
