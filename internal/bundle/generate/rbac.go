package generate

import (
	"maps"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/rbac"
)

// role is a Role or ClusterRole of the input.
type role struct {
	object manifest.Object
	rbacv1.ClusterRole
	// A role that is folded into the CSV is shipped as a file only if something else needs it.
	folded, needed bool
}

// rbacFolder moves what the operator's accounts are granted into the CSV.
type rbacFolder struct {
	*generator
	roles               []*role
	accounts            []string
	namespaced, cluster grants
}

// grants holds rules by account.
type grants map[string][]rbacv1.PolicyRule

func (g *generator) foldRBAC() error {
	f := &rbacFolder{generator: g, accounts: slices.Clone(g.ExtraServiceAccounts), namespaced: grants{}, cluster: grants{}}
	for _, d := range g.deployments {
		f.accounts = append(f.accounts, d.account())
	}
	for _, object := range slices.Concat(g.find(rbacv1.GroupName, "Role"), g.find(rbacv1.GroupName, "ClusterRole")) {
		r := &role{object: object}
		if err := g.decode(object, &r.ClusterRole); err != nil {
			return err
		}
		f.roles = append(f.roles, r)
	}
	for _, object := range slices.Concat(g.find(rbacv1.GroupName, "RoleBinding"), g.find(rbacv1.GroupName, "ClusterRoleBinding")) {
		if err := f.foldBinding(object); err != nil {
			return err
		}
	}
	for _, r := range f.roles {
		if r.folded && !r.needed && !extendsOtherRoles(r) {
			g.drop(r.object)
		}
	}
	if err := f.foldAccounts(); err != nil {
		return err
	}
	strategy := &g.csv.Spec.InstallStrategy.StrategySpec
	strategy.Permissions = f.replace(strategy.Permissions, f.namespaced)
	strategy.ClusterPermissions = f.replace(strategy.ClusterPermissions, f.cluster)
	return nil
}

// extendsOtherRoles reports whether a role also feeds the cluster's own admin, edit or view roles.
func extendsOtherRoles(r *role) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(r.Labels)), func(key string) bool {
		return strings.HasPrefix(key, "rbac.authorization.k8s.io/aggregate-to-")
	})
}

func (f *rbacFolder) foldBinding(object manifest.Object) error {
	var binding rbacv1.RoleBinding // the two kinds of binding have one shape
	if err := f.decode(object, &binding); err != nil {
		return err
	}
	clusterWide := binding.Kind == "ClusterRoleBinding"
	roles := f.bound(binding)
	rules := rbac.BuiltIn(binding.RoleRef.Name)
	if len(roles) > 0 || !clusterWide {
		rules = nil
	}
	for _, r := range roles {
		rules = append(rules, r.Rules...)
	}
	into := f.namespaced
	if clusterWide {
		into = f.cluster
	}
	var others []rbacv1.Subject
	for _, subject := range binding.Subjects {
		if subject.Kind == rbacv1.ServiceAccountKind && slices.Contains(f.accounts, subject.Name) && (len(roles) > 0 || rules != nil) {
			into[subject.Name] = append(into[subject.Name], rules...)
		} else {
			others = append(others, subject)
		}
	}
	folded := len(others) < len(binding.Subjects)
	for _, r := range roles {
		r.folded, r.needed = r.folded || folded, r.needed || len(others) > 0 || !folded
		if folded && r.AggregationRule != nil {
			f.warn(r.object, "the CSV grants what it aggregates from these manifests; ClusterRoles added to the cluster will not extend that")
		}
	}
	if folded && len(others) == 0 {
		f.warnOfOtherNamespace(object)
		f.drop(object)
		return nil
	}
	return f.shipBinding(object, binding, others)
}

// shipBinding keeps a binding as a file, for the subjects whose grants the CSV cannot hold.
func (f *rbacFolder) shipBinding(object manifest.Object, binding rbacv1.RoleBinding, subjects []rbacv1.Subject) error {
	for i, subject := range subjects {
		if subject.Kind != rbacv1.ServiceAccountKind || subject.Namespace == "" {
			continue
		}
		if !f.installs(subject) {
			if subject.Namespace == f.namespace || subject.Namespace == scaffoldNamespace {
				f.warn(object, "it grants its role to %s in namespace %s, which the bundle does not install; correct the subject, or add that account to the manifests",
					subject.Name, subject.Namespace)
			}
			continue
		}
		if binding.Kind == "RoleBinding" {
			subjects[i].Namespace = "" // which means the binding's own
			continue
		}
		f.warn(object, "it grants ClusterRole %s to %s only if the operator is installed in namespace %s; "+
			"to have it work anywhere, add the role to the manifests and the account to --extra-service-accounts",
			binding.RoleRef.Name, subject.Name, subject.Namespace)
	}
	binding.Subjects = subjects
	edited, err := manifest.From(&binding)
	if err == nil && len(subjects) > 0 {
		object.Object["subjects"] = edited.Object["subjects"]
	}
	return err
}

// installs reports whether the bundle brings a service account with it.
func (f *rbacFolder) installs(account rbacv1.Subject) bool {
	if f.namespace != "" && account.Namespace != f.namespace && account.Namespace != scaffoldNamespace {
		return false
	}
	return slices.Contains(f.accounts, account.Name) ||
		slices.ContainsFunc(f.find("", "ServiceAccount"), func(o manifest.Object) bool { return o.GetName() == account.Name })
}

// bound returns the input role that a binding names, then all that it aggregates.
func (f *rbacFolder) bound(binding rbacv1.RoleBinding) []*role {
	var all []*rbacv1.ClusterRole
	for _, r := range f.roles {
		all = append(all, &r.ClusterRole)
	}
	var found []*role
	for _, i := range rbac.Bound(&binding, all) {
		found = append(found, f.roles[i])
	}
	return found
}

// foldAccounts takes out the accounts that OLM creates, and moves their settings to the pods.
func (f *rbacFolder) foldAccounts() error {
	for _, object := range f.find("", "ServiceAccount") {
		if !slices.Contains(f.accounts, object.GetName()) {
			continue
		}
		var account corev1.ServiceAccount
		if err := f.decode(object, &account); err != nil {
			return err
		}
		f.drop(object)
		f.moveToPods(object, account)
		if keys := annotationKeys(object); keys != "" {
			f.warn(object, "left out its annotations (%s), as OLM creates the account itself; have the operator or its administrator set them", keys)
		}
		if len(account.Secrets) > 0 {
			f.warn(object, "left out its list of secrets, as OLM creates the account itself; mount them in the pod instead")
		}
	}
	// OLM creates only the accounts that the CSV lists permissions for.
	for _, account := range f.accounts {
		if account != "default" && len(f.namespaced[account]) == 0 && len(f.cluster[account]) == 0 {
			f.namespaced[account] = []rbacv1.PolicyRule{}
		}
	}
	return nil
}

func (f *rbacFolder) moveToPods(object manifest.Object, account corev1.ServiceAccount) {
	if len(account.ImagePullSecrets) == 0 && account.AutomountServiceAccountToken == nil {
		return
	}
	used := false
	for _, d := range f.deployments {
		if d.account() != account.Name {
			continue
		}
		used = true
		// As in Kubernetes, a pod's own settings win.
		pod := &d.pod.Spec
		if len(pod.ImagePullSecrets) == 0 {
			pod.ImagePullSecrets = account.ImagePullSecrets
		}
		if pod.AutomountServiceAccountToken == nil {
			pod.AutomountServiceAccountToken = account.AutomountServiceAccountToken
		}
	}
	if used {
		f.mention(object, "its pull secrets and token setting moved to the pods that use it, as OLM creates the account itself")
	} else {
		f.warn(object, "left out its pull secrets and token setting, as OLM creates the account itself; set them on the pods that use it")
	}
}

// replace returns the permissions for the CSV, and names what only the base granted.
func (f *rbacFolder) replace(base []v1alpha1.StrategyDeploymentPermissions, granted grants) []v1alpha1.StrategyDeploymentPermissions {
	for _, permission := range base {
		account := permission.ServiceAccountName
		for _, rule := range rbac.Missing(slices.Concat(granted[account], f.cluster[account]), permission.Rules) {
			f.warn(f.base, "left out its permission for %s to %s, as permissions come from the manifests; add it to a role there", account, rbac.Explain(rule))
		}
	}
	var permissions []v1alpha1.StrategyDeploymentPermissions
	for _, account := range slices.Sorted(maps.Keys(granted)) {
		if granted[account] != nil {
			permissions = append(permissions, v1alpha1.StrategyDeploymentPermissions{ServiceAccountName: account, Rules: granted[account]})
		}
	}
	return permissions
}
