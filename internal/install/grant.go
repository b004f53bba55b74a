package install

import (
	"cmp"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/rbac"
)

const defaultAccount = "default"

// Permission is a service account's rules.
type Permission = v1alpha1.StrategyDeploymentPermissions

// Grant is the part of a bundle from which all generated RBAC follows. The manager stores it, so that no role ever
// comes from a CSV in the cluster, which others can write. Its methods take only the name and labels of their CSV.
type Grant struct {
	// ServiceAccounts are those to create: all that the CSV names and the bundle does not ship, except "default".
	ServiceAccounts    []string     `json:"serviceAccounts,omitempty"`
	Permissions        []Permission `json:"permissions,omitempty"`
	ClusterPermissions []Permission `json:"clusterPermissions,omitempty"`
	// Servers gives the service account of each Deployment that serves webhooks or APIs.
	Servers map[string]string `json:"servers,omitempty"`
	APIs    []API             `json:"apis,omitempty"`
}

// GrantOf returns what a bundle asks for.
func GrantOf(b *bundle.Bundle) Grant {
	strategy := b.CSV.Spec.InstallStrategy.StrategySpec
	grant := Grant{Permissions: strategy.Permissions, ClusterPermissions: strategy.ClusterPermissions, APIs: ownedAPIs(b.CSV), Servers: map[string]string{}}
	serving := ServingDeployments(b.CSV)
	for _, deployment := range strategy.DeploymentSpecs {
		if slices.Contains(serving, deployment.Name) {
			grant.Servers[deployment.Name] = accountOf(deployment)
		}
	}
	shipped := b.OfKind(ServiceAccountKind.Kind)
	grant.ServiceAccounts = slices.DeleteFunc(Accounts(b.CSV), func(name string) bool {
		return name == defaultAccount || slices.ContainsFunc(shipped, func(o manifest.Object) bool { return o.GetName() == name })
	})
	return grant
}

// Accounts returns the service accounts that a CSV names, for permissions or for pods, sorted.
func Accounts(csv *v1alpha1.ClusterServiceVersion) []string {
	accounts := PermittedAccounts(csv)
	for _, deployment := range csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs {
		accounts = append(accounts, accountOf(deployment))
	}
	return sortedSet(accounts)
}

// PermittedAccounts returns the service accounts that a CSV gives permissions to, sorted.
func PermittedAccounts(csv *v1alpha1.ClusterServiceVersion) []string {
	var accounts []string
	strategy := csv.Spec.InstallStrategy.StrategySpec
	for _, permission := range slices.Concat(strategy.Permissions, strategy.ClusterPermissions) {
		accounts = append(accounts, permission.ServiceAccountName)
	}
	return sortedSet(accounts)
}

// Rules returns the rules that permissions give to one service account.
func Rules(permissions []Permission, account string) []rbacv1.PolicyRule {
	var rules []rbacv1.PolicyRule
	for _, permission := range permissions {
		if permission.ServiceAccountName == account {
			rules = append(rules, permission.Rules...)
		}
	}
	return rules
}

// Objects returns the service accounts, roles and bindings that do not depend on what the operator watches.
func (g Grant) Objects(csv *v1alpha1.ClusterServiceVersion) []manifest.Object {
	var objects []manifest.Object
	for _, name := range g.ServiceAccounts {
		objects = append(objects, madeFor(csv, ServiceAccountKind, &corev1.ServiceAccount{Namespace: csv.Namespace, Name: name}))
	}
	for _, permission := range g.Permissions {
		objects = append(objects, BoundRole(csv, csv.Namespace, roleName(csv, permission), permission.Rules, permission.ServiceAccountName)...)
	}
	for _, permission := range g.ClusterPermissions {
		name := hashedName(csv.Name, roleContent{csv.Name, csv.Namespace, permission})
		objects = append(objects, BoundRole(csv, "", name, permission.Rules, permission.ServiceAccountName)...)
	}
	return objects
}

// Reach returns the roles and bindings that extend the permissions to the watched namespaces (none means all), and
// those that let servers check who calls them.
func (g Grant) Reach(csv *v1alpha1.ClusterServiceVersion, watched []string) []manifest.Object {
	var objects []manifest.Object
	for _, permission := range g.Permissions {
		name := roleName(csv, permission)
		if len(watched) == 0 {
			rules := append(slices.Clone(permission.Rules), rbac.Rule("", "namespaces", "get", "list", "watch"))
			objects = append(objects, BoundRole(csv, "", name, rules, permission.ServiceAccountName)...)
		}
		for _, namespace := range watched {
			if namespace != csv.Namespace {
				objects = append(objects, BoundRole(csv, namespace, name, permission.Rules, permission.ServiceAccountName)...)
			}
		}
	}
	for _, deployment := range sortedKeys(g.Servers) {
		// Unlike OLM's, these names hold the namespace, so that two installs do not collide.
		name, account := serviceName(deployment)+"."+csv.Namespace, g.Servers[deployment]
		objects = append(objects,
			binding(csv, "", name+"-system:auth-delegator", ClusterRoleKind.Kind, "system:auth-delegator", account),
			binding(csv, metav1.NamespaceSystem, name+"-auth-reader", RoleKind.Kind, "extension-apiserver-authentication-reader", account))
	}
	return objects
}

// roleContent is what OLM hashes into a role's name.
type roleContent struct {
	Name       string     `json:"name,omitempty"`
	Namespace  string     `json:"namespace,omitempty"`
	Permission Permission `json:"permission"`
}

func roleName(csv *v1alpha1.ClusterServiceVersion, permission Permission) string {
	return hashedName(csv.Name+"-"+permission.ServiceAccountName, roleContent{Name: csv.Name, Permission: permission})
}

// BoundRole returns a role and its binding to service accounts of the CSV's namespace. With no namespace of their own
// they are cluster-wide.
func BoundRole(csv *v1alpha1.ClusterServiceVersion, namespace, name string, rules []rbacv1.PolicyRule, accounts ...string) []manifest.Object {
	kind := RoleKind
	if namespace == "" {
		kind = ClusterRoleKind
	}
	meta := metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{PermissionsHashLabel: Hash(rules)}}
	return []manifest.Object{
		madeFor(csv, kind, &rbacv1.Role{ObjectMeta: meta, Rules: rules}),
		binding(csv, namespace, name, kind.Kind, name, accounts...),
	}
}

func binding(csv *v1alpha1.ClusterServiceVersion, namespace, name, roleKind, role string, accounts ...string) manifest.Object {
	content := struct {
		RoleRef  rbacv1.RoleRef
		Subjects []rbacv1.Subject
	}{RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: roleKind, Name: role}}
	for _, account := range accounts {
		content.Subjects = append(content.Subjects, rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: csv.Namespace, Name: account})
	}
	kind := RoleBindingKind
	if namespace == "" {
		kind = ClusterRoleBindingKind
	}
	meta := metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{PermissionsHashLabel: Hash(content)}}
	return madeFor(csv, kind, &rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: content.RoleRef, Subjects: content.Subjects})
}

func accountOf(deployment v1alpha1.StrategyDeploymentSpec) string {
	pod := deployment.Spec.Template.Spec
	return cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount, defaultAccount)
}
