package csv

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/owned"
	"operon.dev/operon/internal/manager/preflight"
	"operon.dev/operon/internal/rbac"
)

const (
	present      = v1alpha1.RequirementStatusReasonPresent
	notPresent   = v1alpha1.RequirementStatusReasonNotPresent
	notSatisfied = v1alpha1.RequirementStatusReasonPresentNotSatisfied
	notAvailable = v1alpha1.RequirementStatusReasonNotAvailable
	// deploymentFound is the status of an API service that the CSV itself provides.
	deploymentFound = "DeploymentFound"
	// noNamespace is a name that no namespace can have, so only cluster-wide rules hold in it.
	noNamespace = "_"
)

type requirement = v1alpha1.RequirementStatus

func newRequirement(kind schema.GroupVersionKind, name string, status v1alpha1.StatusReason, message string) requirement {
	return requirement{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Name: name, Status: status, Message: message}
}

// observeRequirements sets the CSV's requirementStatus, and notes what is unmet.
func (p *pass) observeRequirements(ctx context.Context) error {
	var all []requirement
	for _, kind := range []struct {
		check   func(context.Context) ([]requirement, error)
		watched bool
	}{{p.kubeVersion, false}, {p.crds, true}, {p.apiServices, true}, {p.nativeAPIs, false}, {p.accounts, false}} {
		requirements, err := kind.check(ctx)
		if err != nil {
			return err
		}
		for _, r := range requirements {
			// A CRD is listed once for each version.
			if text := strings.TrimSpace(r.Kind+" "+r.Name) + ": " + r.Message; r.Status != present && r.Status != deploymentFound && !slices.Contains(p.unmet, text) {
				p.unmet = append(p.unmet, text)
				p.unwatchedUnmet = p.unwatchedUnmet || !kind.watched
			}
		}
		all = append(all, requirements...)
	}
	p.csv.Status.RequirementStatus = all
	return nil
}

func (p *pass) kubeVersion(ctx context.Context) ([]requirement, error) {
	if p.csv.Spec.MinKubeVersion == "" {
		return nil, nil
	}
	met := newRequirement(install.CSVKind, p.csv.Name, present, fmt.Sprintf("CSV minKubeVersion (%s) less than server version", p.csv.Spec.MinKubeVersion))
	if slices.ContainsFunc(p.saved.RequirementStatus, func(r requirement) bool { return r.Message == met.Message }) {
		return []requirement{met}, nil // Clusters do not get older.
	}
	server, err := preflight.KubeVersion(ctx, p.Config)
	if err != nil {
		return nil, err
	}
	if err := install.CheckMinKubeVersion(p.csv, server); err != nil {
		met.Status, met.Message = notSatisfied, err.Error()
	}
	return []requirement{met}, nil
}

func (p *pass) crds(ctx context.Context) ([]requirement, error) {
	var all []requirement
	for _, wanted := range p.csv.GetAllCRDDescriptions() {
		crd := &install.CRD{}
		err := p.Cache.Get(ctx, types.NamespacedName{Name: wanted.Name}, crd)
		r := newRequirement(install.CRDKind, wanted.Name, present, "CRD is present and Established condition is true")
		switch r.UUID = string(crd.UID); {
		case apierrors.IsNotFound(err):
			r.Status, r.Message = notPresent, "CRD is not present"
		case err != nil:
			return nil, err
		case !install.Serves(crd, wanted.Version):
			r.Status, r.Message = notPresent, "CRD version "+wanted.Version+" not served"
		case !owned.Established(crd):
			r.Status, r.Message = notAvailable, "CRD is present but the Established condition is False (not available)"
		}
		all = append(all, r)
	}
	return all, nil
}

func (p *pass) apiServices(ctx context.Context) ([]requirement, error) {
	var all []requirement
	for _, wanted := range p.csv.GetRequiredAPIServiceDescriptions() {
		r := newRequirement(install.APIServiceKind, wanted.GetName(), present, "")
		switch trouble, err := p.apiServiceTrouble(ctx, wanted.GetName()); {
		case apierrors.IsNotFound(err):
			r.Status, r.Message = notPresent, "APIService is not present"
		case err != nil:
			return nil, err
		case trouble != "":
			r.Status, r.Message = notPresent, "APIService is not available: "+trouble
		}
		all = append(all, r)
	}
	for _, provided := range p.csv.GetOwnedAPIServiceDescriptions() {
		r := newRequirement(install.APIServiceKind, provided.GetName(), deploymentFound, "")
		if !slices.Contains(deploymentNames(p.csv), provided.DeploymentName) {
			r.Status, r.Message = "DeploymentNotFound", "the install strategy has no deployment "+provided.DeploymentName
		}
		all = append(all, r)
	}
	return all, nil
}

func (p *pass) nativeAPIs(context.Context) ([]requirement, error) {
	var all []requirement
	for _, api := range p.csv.Spec.NativeAPIs {
		r := newRequirement(schema.GroupVersionKind(api), api.Version+"."+api.Group, present, "Native API exists")
		if served, err := preflight.Served(p.Direct, schema.GroupVersionKind(api)); err != nil {
			return nil, err
		} else if !served {
			r.Status, r.Message = notPresent, "Native API does not exist"
		}
		all = append(all, r)
	}
	return all, nil
}

// accounts checks that the CSV's service accounts have the rights that it lists. What its receipt grants counts as
// there, since the manager sees to that itself.
func (p *pass) accounts(ctx context.Context) ([]requirement, error) {
	strategy := p.csv.Spec.InstallStrategy.StrategySpec
	var grant install.Grant
	if p.receipt != nil {
		grant = p.receipt.Grant
	}
	watched := append([]string{p.csv.Namespace}, p.target.TargetNamespaces...)
	if len(p.target.TargetNamespaces) == 0 {
		watched = []string{noNamespace}
	}
	var all []requirement
	for _, account := range install.PermittedAccounts(p.csv) {
		r := newRequirement(install.ServiceAccountKind, account, present, "")
		ref := owned.NewRef(install.ServiceAccountKind, p.csv.Namespace, account)
		if p.receipt == nil || !slices.Contains(p.receipt.Shared, ref) && account != "default" {
			if current, err := p.Current(ctx, ref); err != nil {
				return nil, err
			} else if current == nil {
				r.Status, r.Message = notPresent, "Service account does not exist"
				all = append(all, r)
				continue
			}
		}
		held := rights{pass: p, account: account}
		for _, scope := range []struct {
			name            string
			wanted, granted []install.Permission
			namespaces      []string
		}{
			{"namespaced", strategy.Permissions, grant.Permissions, watched},
			{"cluster", strategy.ClusterPermissions, grant.ClusterPermissions, []string{noNamespace}},
		} {
			granted, wanted := install.Rules(scope.granted, account), install.Rules(scope.wanted, account)
			unedited := install.Hash(granted) == install.Hash(wanted)
			for _, rule := range wanted {
				allowed := unedited || rbac.Covers(granted, rule)
				text, err := json.Marshal(rule)
				if err == nil && !allowed {
					allowed, err = held.cover(ctx, scope.namespaces, rule)
				}
				if err != nil {
					return nil, err
				}
				dependent := v1alpha1.DependentStatus{Group: rbacv1.GroupName, Version: "v1", Kind: "PolicyRule",
					Status: v1alpha1.DependentStatusReasonSatisfied, Message: scope.name + " rule:" + string(text)}
				if !allowed {
					dependent.Status = v1alpha1.DependentStatusReasonNotSatisfied
					if r.Status == present {
						r.Status, r.Message = notSatisfied, "Policy rule not satisfied for service account; let it "+rbac.Explain(rule)
					}
				}
				r.Dependents = append(r.Dependents, dependent)
			}
		}
		all = append(all, r)
	}
	return all, nil
}

// rights asks the API server, once for each namespace, what a service account may do.
type rights struct {
	pass    *pass
	account string
	known   map[string][]rbacv1.PolicyRule
}

func (r *rights) cover(ctx context.Context, namespaces []string, rule rbacv1.PolicyRule) (bool, error) {
	for _, namespace := range namespaces {
		if _, asked := r.known[namespace]; !asked {
			if err := r.ask(ctx, namespace); err != nil {
				return false, fmt.Errorf("review the rights of service account %s: %w", r.account, err)
			}
		}
		if !rbac.Covers(r.known[namespace], rule) {
			return false, nil
		}
	}
	return true, nil
}

func (r *rights) ask(ctx context.Context, namespace string) error {
	c, err := r.pass.As(r.pass.csv.Namespace, r.account)
	if err != nil {
		return err
	}
	review := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace}}
	if err := c.Create(ctx, review); err != nil {
		return err
	}
	var rules []rbacv1.PolicyRule
	for _, rule := range review.Status.ResourceRules {
		rules = append(rules, rbacv1.PolicyRule{Verbs: rule.Verbs, APIGroups: rule.APIGroups, Resources: rule.Resources, ResourceNames: rule.ResourceNames})
	}
	for _, rule := range review.Status.NonResourceRules {
		rules = append(rules, rbacv1.PolicyRule{Verbs: rule.Verbs, NonResourceURLs: rule.NonResourceURLs})
	}
	if r.known == nil {
		r.known = map[string][]rbacv1.PolicyRule{}
	}
	r.known[namespace] = rules
	return nil
}
