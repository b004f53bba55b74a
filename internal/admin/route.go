package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/operator-framework/api/pkg/lib/version"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/types"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/manager/subscription"
	"operon.dev/operon/internal/resolve"
)

// maxHops ends the walk through a catalog whose edges go round.
const maxHops = 500

// scene is a namespace as a plan finds it.
type scene struct {
	subscription.State
	target install.Target
	// planned are the catalogs that the cluster does not have yet.
	planned []*content.Source
	// bundles are at hand already, by their CSVs' names.
	bundles map[string]*bundle.Bundle
}

// observe reads a namespace. Planned catalogs take the place of those of their names.
func (c *Client) observe(ctx context.Context, namespace string, planned ...*content.Source) (*scene, error) {
	sources, err := c.sources(ctx, namespace)
	if err != nil {
		return nil, err
	}
	sources = slices.DeleteFunc(sources, func(s *content.Source) bool { return hasCatalog(planned, s.Key()) })
	state, err := subscription.Observe(ctx, c.Cluster, namespace, append(sources, planned...))
	return &scene{State: state, target: install.Target{Namespace: namespace}, planned: planned}, err
}

// source returns a catalog that the namespace sees, or nil.
func (s *scene) source(catalog types.NamespacedName) *content.Source {
	for _, source := range s.Catalogs {
		if source.Key() == catalog {
			return source
		}
	}
	return nil
}

// route is the InstallPlans that the manager would make for a Subscription, one after the other.
type route struct {
	hops []resolve.Plan
	// blocked is why it goes no further although a higher version could be reached.
	blocked error
}

// walk resolves a Subscription again and again, each time as if the plan before had been carried out.
func (s *scene) walk(sub *v1alpha1.Subscription) (route, error) {
	var r route
	if source := s.source(catalogOf(sub)); source != nil && source.Loading() {
		return r, fmt.Errorf("catalog %s is still being read; try again in a moment", source.Key())
	}
	for state := s.State; len(r.hops) < maxHops; {
		outcome := state.Preview(sub)
		if outcome.Err != nil && len(r.hops) == 0 {
			return r, outcome.Err
		}
		if outcome.Err != nil || len(outcome.Plan) == 0 {
			r.blocked = errors.Join(outcome.Err, outcome.Blocked)
			break
		}
		r.hops = append(r.hops, outcome.Plan)
		state = after(state, outcome.Plan)
	}
	return r, nil
}

// after returns a namespace as a plan leaves it.
func after(state subscription.State, plan resolve.Plan) subscription.State {
	state.CSVs = slices.Clone(state.CSVs)
	for _, change := range plan {
		state.CSVs = slices.DeleteFunc(state.CSVs, func(csv v1alpha1.ClusterServiceVersion) bool {
			return csv.Name == change.Name || change.Replaces != nil && csv.Name == change.Replaces.Name || packageOf(&csv) == change.Package
		})
		properties, _ := content.FormatProperties(change.Properties)
		state.CSVs = append(state.CSVs, v1alpha1.ClusterServiceVersion{
			Name: change.Name, Annotations: map[string]string{install.PropertiesAnnotation: properties},
			Spec: v1alpha1.ClusterServiceVersionSpec{Version: version.OperatorVersion{Version: change.Version}},
		})
	}
	return state
}

// own returns what a hop makes of a package, or nil.
func own(hop resolve.Plan, pkg string) *resolve.Change {
	if i := slices.IndexFunc(hop, func(c resolve.Change) bool { return c.Package == pkg }); i >= 0 {
		return &hop[i]
	}
	return nil
}

// follow makes the hops a plan's steps, and records its Subscription.
func (c *Client) follow(ctx context.Context, p *Plan, s *scene, sub *v1alpha1.Subscription, hops []resolve.Plan) (err error) {
	if csv := p.operator.CSV(); csv != nil {
		p.From, p.To = csv.Name, csv.Name
	}
	for _, hop := range hops {
		if change := own(hop, p.Package); change != nil {
			p.To = change.Name
		}
	}
	p.Watches = s.target.TargetNamespaces
	p.record(ctx, c.Cluster, sub)
	if p.Steps, err = c.describe(ctx, p, s, hops); err != nil {
		return err
	}
	if plan := p.operator.Plan; c.Flavor == OLM && p.operator.awaitsApproval() && len(hops) > 0 {
		for _, name := range plan.Spec.ClusterServiceVersionNames {
			if !slices.ContainsFunc(p.Steps, func(step Step) bool { return step.CSV == name }) && s.source(catalogOf(sub)).Content.Operator(p.Package, name) == nil {
				p.alsoApproved = append(p.alsoApproved, name)
				p.notef("OLM has one InstallPlan for the whole namespace, so approving it also installs %s, which is not checked here", name)
			}
		}
	}
	return nil
}
