package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/membership"
	"operon.dev/operon/internal/manager/preflight"
	"operon.dev/operon/internal/rbac"
	"operon.dev/operon/internal/resolve"
)

// Step is one version that a plan installs.
type Step struct {
	Package  string `json:"package"`
	CSV      string `json:"csv"`
	Version  string `json:"version"`
	Replaces string `json:"replaces,omitempty"`
	Catalog  string `json:"catalog"`
	Channel  string `json:"channel,omitempty"`
	// Dependency marks another package than the plan's.
	Dependency bool `json:"dependency,omitempty"`
	// APIs are spelt Kind.version.group.
	APIs        []string     `json:"apis,omitempty"`
	Images      []string     `json:"images,omitempty"`
	Permissions []Permission `json:"permissions,omitempty"`
	// Findings are its conflicts and risks, worst first.
	Findings []install.Finding `json:"findings,omitempty"`
	// Diff is against the version that it replaces.
	Diff []Difference `json:"diff,omitempty"`

	// Bundle is nil if it could not be read from here, which a finding then says.
	Bundle *bundle.Bundle `json:"-"`
}

// Permission is something that an operator will be allowed.
type Permission struct {
	// Scope is "the whole cluster", "namespace a" or "namespaces a, b".
	Scope string `json:"scope"`
	// Words can follow "may".
	Words string `json:"words"`
	// Rule is nil for a role that the bundle binds and does not ship.
	Rule *rbacv1.PolicyRule `json:"rule,omitempty"`
}

const wholeCluster = "the whole cluster"

// describe fetches and judges the bundles of the hops. Only the first hop can be held against the stored resources.
func (c *Client) describe(ctx context.Context, p *Plan, s *scene, hops []resolve.Plan) ([]Step, error) {
	changes := slices.Concat(hops...)
	steps, unread := make([]Step, len(changes)), make([]error, len(changes))
	group, fetching := errgroup.WithContext(ctx)
	group.SetLimit(concurrentReads)
	for i, change := range changes {
		steps[i] = stepOf(change, p.Package)
		group.Go(func() (err error) {
			// A finished plan's bundle is used again only by a rollback or a repair, which ask for no record.
			plans := slices.DeleteFunc(slices.Clone(s.Plans), func(plan v1alpha1.InstallPlan) bool {
				return change.Record != nil && plan.Status.Phase != v1alpha1.InstallPlanPhaseRequiresApproval
			})
			steps[i].Bundle, unread[i] = c.fetch(fetching, s, change.Offer, plans)
			// What OLM's nodes can pull may be out of this machine's reach, and a reader may not see bundles.
			if c.Flavor == OLM || apierrors.IsForbidden(unread[i]) {
				return nil
			}
			return unread[i]
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for i := range steps {
		step := &steps[i]
		if step.Bundle == nil {
			step.Findings = []install.Finding{{
				Severity: install.Warning, Check: install.CheckInstallable, Subject: "bundle " + step.CSV,
				Reason: "its permissions and risks are not shown, since it cannot be read from here: " + unread[i].Error(),
			}}
			continue
		}
		step.Images, step.Permissions = step.Bundle.Images(), permissionsOf(step.Bundle, s.target)
		var old *bundle.Bundle
		if at := slices.IndexFunc(steps[:i], func(earlier Step) bool { return earlier.CSV == step.Replaces }); at >= 0 {
			old = steps[at].Bundle
			step.Findings = foresee(old, step.Bundle, s.target)
		} else {
			old = c.installedBundle(ctx, s, changes[i])
			if err := c.judge(ctx, p, s, old, step); err != nil {
				return nil, err
			}
		}
		step.Diff = diff(old, step.Bundle)
	}
	return steps, nil
}

func stepOf(change resolve.Change, pkg string) Step {
	step := Step{
		Package: change.Package, CSV: change.Name, Version: change.Version.String(),
		Catalog: change.Source.String(), Channel: change.Channel, Dependency: change.Package != pkg,
	}
	if change.Replaces != nil {
		step.Replaces = change.Replaces.Name
	}
	for _, api := range change.Provides {
		step.APIs = append(step.APIs, apiName(api))
	}
	slices.Sort(step.APIs)
	return step
}

func apiName(api catalog.GVK) string { return api.Kind + "." + api.Version + "." + api.Group }

// installedBundle returns what a change replaces, or nil. Of a bundle that is no longer to be had it returns the CSV alone.
func (c *Client) installedBundle(ctx context.Context, s *scene, change resolve.Change) *bundle.Bundle {
	if change.Replaces == nil {
		return nil
	}
	offer := resolve.Offer{Operator: change.Replaces, Source: change.Source}
	if listed := change.Source.Operator(change.Package, offer.Name); listed != nil {
		offer.Operator = listed
	}
	if b, err := c.fetch(ctx, s, offer, s.Plans); err == nil {
		return b
	}
	i := slices.IndexFunc(s.CSVs, func(csv v1alpha1.ClusterServiceVersion) bool { return csv.Name == offer.Name })
	return &bundle.Bundle{CSV: &s.CSVs[i]}
}

// foresee judges a step that follows another. What would block it depends on the cluster as it will be by then.
func foresee(old, next *bundle.Bundle, target install.Target) []install.Finding {
	findings := install.Judge(old, next, install.Live{Target: &target})
	for i := range findings {
		if findings[i].Severity == install.Blocker {
			findings[i].Severity = install.Breaking
		}
	}
	return findings
}

// hopeless are the checks that leave a first install waiting for good. The manager would make the CSV all the same.
var hopeless = []install.Check{install.CheckInstallable, install.CheckKubeVersion, install.CheckNativeAPIs, install.CheckModes, install.CheckAdmission}

func (c *Client) judge(ctx context.Context, p *Plan, s *scene, old *bundle.Bundle, step *Step) error {
	live, err := preflight.GatherFor(ctx, c.Cluster, c.Cluster.Config, step.Bundle, s.target)
	if apierrors.IsForbidden(err) || err == nil && forbidsReading(live) {
		step.Findings = append(foresee(old, step.Bundle, s.target), install.Finding{
			Severity: install.Deferred, Check: install.CheckStoredResources, Subject: bundle.CSVKind + " " + step.CSV,
			Reason: "you may not read its CRDs or their resources, so only the lifecycle manager can check those",
		})
		return nil
	} else if err != nil {
		return err
	}
	step.Findings = append(c.conflicts(ctx, s.target, step), install.Judge(old, step.Bundle, live)...)
	for i := range step.Findings {
		switch f := &step.Findings[i]; {
		case old == nil && f.Severity == install.Breaking && slices.Contains(hopeless, f.Check):
			f.Severity = install.Blocker
		case f.Check == install.CheckFieldLoss && f.Severity == install.Blocker && p.allowFieldLoss:
			f.Severity, f.Remedy = install.Breaking, ""
		case f.Check == install.CheckFieldLoss && f.Severity == install.Blocker:
			f.Remedy = "remove those fields from it, or accept the loss with --allow-field-loss"
		case c.Flavor == OLM && f.Severity == install.Warning && (f.Check == install.CheckDeployments || f.Check == install.CheckStoredVersions):
			f.Severity, f.Remedy = install.Blocker, "OLM cannot do this, so do it by hand first"
		}
	}
	slices.SortStableFunc(step.Findings, func(a, b install.Finding) int { return a.Severity.Compare(b.Severity) })
	return nil
}

func forbidsReading(live install.Live) bool {
	for _, crd := range live.CRDs {
		for _, why := range crd.Unreadable {
			if _, denied := rbac.ParseDenial(why); denied {
				return true
			}
		}
	}
	return false
}

// conflicts finds the operators of other namespaces that provide the step's APIs to some of the same namespaces.
// Where the groups cannot be read, the manager still refuses the CSV.
func (c *Client) conflicts(ctx context.Context, target install.Target, step *Step) (findings []install.Finding) {
	var groups operatorsv1.OperatorGroupList
	_ = c.Cluster.List(ctx, &groups)
	own := membership.Group{OperatorGroup: &operatorsv1.OperatorGroup{}, Targets: target.TargetNamespaces}
	if own.Namespace = target.Namespace; len(own.Targets) == 0 {
		own.Targets = []string{""}
	}
	for i := range groups.Items {
		other := membership.Group{OperatorGroup: &groups.Items[i], Targets: groups.Items[i].Status.Namespaces}
		shared := slices.DeleteFunc(other.ListedAPIs(), func(api string) bool { return !slices.Contains(step.APIs, api) })
		if other.Namespace != target.Namespace && len(shared) > 0 && own.Intersects(other) {
			findings = append(findings, install.Finding{
				Severity: install.Blocker, Check: install.CheckAPIs, Subject: "OperatorGroup " + other.Namespace + "/" + other.Name,
				Reason: "it provides " + strings.Join(shared, ", ") + " to some of the same namespaces already",
				Remedy: "use the operator that runs there, or watch other namespaces with --install-mode",
			})
		}
	}
	return findings
}

func permissionsOf(b *bundle.Bundle, target install.Target) []Permission {
	namespaced, cluster, outsideRoles := install.Rights(b)
	watched := slices.Compact(slices.Sorted(slices.Values(append([]string{target.Namespace}, target.TargetNamespaces...))))
	scope := "namespace " + target.Namespace
	switch {
	case len(target.TargetNamespaces) == 0:
		cluster, namespaced = slices.Concat(cluster, namespaced), nil
	case len(watched) > 1:
		scope = "namespaces " + strings.Join(watched, ", ")
	}
	var permissions []Permission
	for _, role := range outsideRoles {
		permission := Permission{Scope: "namespace " + target.Namespace, Words: fmt.Sprintf("do all that is granted by %s", role)}
		if strings.HasSuffix(role, install.ClusterRoleBindingKind.Kind) {
			permission.Scope = wholeCluster
		}
		permissions = append(permissions, permission)
	}
	for _, rule := range rbac.Merge(cluster) {
		permissions = append(permissions, Permission{wholeCluster, rbac.Explain(rule), &rule})
	}
	for _, rule := range rbac.Missing(cluster, namespaced) {
		permissions = append(permissions, Permission{scope, rbac.Explain(rule), &rule})
	}
	return permissions
}
