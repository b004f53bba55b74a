package csv

import (
	"context"
	"errors"
	"slices"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	operatorsv2 "github.com/operator-framework/api/pkg/operators/v2"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/owned"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/rbac"
)

func (p *pass) request() (owned.Request, error) {
	c, err := p.ClientFor(p.group)
	request := owned.Request{Client: c, CSV: p.csv, Predecessors: p.predecessors}
	if p.receipt != nil {
		request.Shared = p.receipt.Shared
	}
	return request, err
}

func (p *pass) apply(ctx context.Context, request owned.Request, objects []manifest.Object) ([]owned.Result, error) {
	results, err := p.Apply(ctx, request, objects)
	p.comeBackIn(owned.LongestWait(results))
	return results, err
}

// install brings the operator's objects to what they should be, unless it is paused, and tells how it stands.
func (p *pass) install(ctx context.Context) (o outcome) {
	if !p.paused() {
		o = p.converge(ctx)
	}
	if o.err == nil {
		o.health, o.err = p.observeHealth(ctx)
	}
	return o
}

func (p *pass) converge(ctx context.Context) (o outcome) {
	request, err := p.request()
	if err != nil {
		return outcome{err: err}
	}
	if o.rotated, err = p.observeCertificates(ctx); err != nil {
		return outcome{err: err}
	}
	objects, err := p.wanted(ctx)
	if err != nil {
		return outcome{err: err}
	}
	condition := conditionObjects(p.csv)
	var results, ownResults []owned.Result
	if err := owned.Parallel(2, func(i int) (err error) {
		if i == 0 {
			results, err = p.apply(ctx, request, objects)
			return err
		}
		// The OperatorCondition is the manager's own business, and optional: a role in its way stops nothing.
		own := owned.Request{Client: p.Direct, CSV: p.csv}
		if ownResults, err = p.Apply(ctx, own, condition); errors.As(err, new(*owned.ConflictError)) {
			ownResults, err = p.Apply(ctx, own, condition[:1])
		}
		return err
	}); err != nil {
		return outcome{err: err}
	}
	p.comeBackIn(owned.LongestWait(ownResults))
	o.changed = slices.ContainsFunc(results, func(r owned.Result) bool { return r.Changed && r.GVK() == install.DeploymentKind })
	if o.err = p.convert(ctx, request.Client); o.err == nil {
		o.err = p.prune(ctx, slices.Concat(owned.Refs(objects), owned.Refs(condition), request.Shared))
	}
	return o
}

// wanted returns the RBAC of the CSV's receipt and the workload of the CSV itself.
func (p *pass) wanted(ctx context.Context) ([]manifest.Object, error) {
	workload, err := install.Workload(p.csv, p.target)
	if err != nil || p.receipt == nil {
		return workload, err
	}
	reach, err := p.Placeable(ctx, p.receipt.Grant.Reach(p.csv, p.target.TargetNamespaces))
	return slices.Concat(p.receipt.Grant.Objects(p.csv), reach, workload), err
}

// conditionObjects returns a CSV's OperatorCondition, then the role that lets the operator write it.
func conditionObjects(csv *CSV) []manifest.Object {
	accounts := install.Accounts(csv)
	if len(accounts) == 0 {
		accounts = []string{"default"}
	}
	condition := install.Built(owned.ConditionKind, &operatorsv2.OperatorCondition{
		Namespace: csv.Namespace, Name: csv.Name,
		Spec: operatorsv2.OperatorConditionSpec{ServiceAccounts: accounts, Deployments: deploymentNames(csv)},
	})
	install.Mark(condition, install.CSVKind.Kind, csv)
	rule := rbac.Rule(owned.ConditionKind.Group, "operatorconditions", "get", "update", "patch")
	rule.ResourceNames = []string{csv.Name}
	return append([]manifest.Object{condition}, install.BoundRole(csv, csv.Namespace, csv.Name, []rbacv1.PolicyRule{rule}, accounts...)...)
}

// prune removes what the CSV no longer wants, and the webhooks and API services of its predecessors that it has not
// taken over, as their server is being replaced.
func (p *pass) prune(ctx context.Context, keep []owned.Ref) error {
	intercepts := func(found owned.Found) bool { return slices.Contains(owned.InterceptingKinds, found.GVK()) }
	kept := map[string]bool{}
	for _, ref := range keep {
		kept[ref.ID()] = true
	}
	if err := p.Remove(ctx, install.Key(p.csv), func(found owned.Found) bool {
		// With no receipt there is no telling which RBAC is wanted.
		return !kept[found.ID()] && found.Applied() && (p.receipt != nil || intercepts(found) || found.GVK() == install.DeploymentKind)
	}); err != nil {
		return err
	}
	for _, name := range p.predecessors {
		if err := p.Remove(ctx, types.NamespacedName{Namespace: p.csv.Namespace, Name: name}, func(found owned.Found) bool {
			return !kept[found.ID()] && intercepts(found)
		}); err != nil {
			return err
		}
	}
	return p.releaseDroppedConversions(ctx)
}

// grantUsers makes the roles through which people use the operator's APIs. They go with the CRD or APIService.
func (p *pass) grantUsers(ctx context.Context) error {
	if !p.mayRestore() {
		return nil
	}
	config := &operatorsv1.OLMConfig{}
	if err := p.Cache.Get(ctx, types.NamespacedName{Name: owned.OLMConfigName}, config); client.IgnoreNotFound(err) != nil {
		return err
	}
	var roles []manifest.Object
	for _, api := range p.receipt.Grant.APIs {
		kind, name := api.Source()
		var source client.Object = &install.CRD{}
		if api.Aggregated {
			source = owned.NewRef(kind, "", name).Metadata()
		} else if _, shipped := p.receipt.CRDs[name]; !shipped {
			continue // Claiming a CRD does not make it the operator's to hand out.
		}
		if err := p.Cache.Get(ctx, types.NamespacedName{Name: name}, source); apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return err
		}
		for _, role := range api.UserRoles(aggregates(config, api)) {
			role.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: name, UID: source.GetUID()}})
			roles = append(roles, role)
		}
	}
	c, err := p.ClientFor(p.group)
	if err != nil {
		return err
	}
	if _, err = p.apply(ctx, owned.Request{Client: c}, roles); apierrors.IsForbidden(err) {
		return nil // They are beyond a scoped account's bounds, and the operator runs without them.
	}
	return err
}

func aggregates(config *operatorsv1.OLMConfig, api install.API) bool {
	features := config.Spec.Features
	return features == nil || !features.RoleAggregation.Disable ||
		slices.Contains(features.RoleAggregation.EnableAPIs, operatorsv1.GroupKind{Group: api.Group, Kind: api.Kind})
}
