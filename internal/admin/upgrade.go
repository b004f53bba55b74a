package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/manager/membership"
	"operon.dev/operon/internal/resolve"
)

// heldBeforeAnnotation keeps, during a rollback, the range that the user had set, so that the next upgrade stays in it.
const heldBeforeAnnotation = "operon.dev/version-before-rollback"

// UpgradeRequest asks to move an installed operator on, or to change how it moves. The zero value approves the
// upgrade that waits, and ends the hold of a rollback.
type UpgradeRequest struct {
	// Versions is a version or range to go to and hold. The installed version pins the operator.
	Versions string
	// Unpin ends any hold.
	Unpin bool
	// Channel, Catalog and Approval change the Subscription unless they are empty.
	Channel        string
	Catalog        types.NamespacedName
	Approval       v1alpha1.Approval
	AllowFieldLoss bool
}

// settings are those of a Subscription that commands set. Empty ones stay as they are.
type settings struct {
	catalog           types.NamespacedName
	channel, versions string
	approval          v1alpha1.Approval
}

func (s settings) set(sub *v1alpha1.Subscription) {
	if s.catalog.Name != "" && s.catalog != catalogOf(sub) {
		sub.Spec.CatalogSource, sub.Spec.CatalogSourceNamespace = s.catalog.Name, s.catalog.Namespace
	}
	if s.approval != "" && s.approval != sub.GetInstallPlanApproval() {
		sub.Spec.InstallPlanApproval = s.approval
	}
	if sub.Spec.Channel = cmp.Or(s.channel, sub.Spec.Channel); s.versions != "" {
		metav1.SetMetaDataAnnotation(&sub.ObjectMeta, install.VersionAnnotation, s.versions)
	}
}

// holdUnderOLM stands in for the version annotation, which OLM does not read, with manual approval.
func (c *Client) holdUnderOLM(p *Plan, sub *v1alpha1.Subscription, asked v1alpha1.Approval) error {
	held := sub.Annotations[install.VersionAnnotation]
	switch {
	case c.Flavor != OLM || held == "":
	case asked == v1alpha1.ApprovalAutomatic:
		return fmt.Errorf("OLM cannot hold %s at %s while approval is automatic; leave out one of the two", p.Package, held)
	case sub.GetInstallPlanApproval() != v1alpha1.ApprovalManual:
		sub.Spec.InstallPlanApproval = v1alpha1.ApprovalManual
		p.notef("OLM cannot hold a version, so approval is set to manual, which under OLM affects the whole namespace; 'operon upgrade' keeps to %s", held)
	}
	return nil
}

// PlanUpgrade works out where an operator can go, and what that changes and risks. With manual approval and no version
// asked for, that is one step; otherwise it is every step that the manager would take.
func (c *Client) PlanUpgrade(ctx context.Context, operator Operator, r UpgradeRequest) (*Plan, error) {
	if r.Unpin && r.Versions != "" {
		return nil, errors.New("a version cannot be both held and unpinned; leave out one of the two")
	}
	p, s, err := c.reopen(ctx, operator)
	if err != nil {
		return nil, err
	}
	if r.Catalog.Name != "" {
		i := slices.IndexFunc(s.Catalogs, func(source *content.Source) bool { return names(r.Catalog, source.Key()) })
		if i < 0 {
			return nil, fmt.Errorf("namespace %s sees no catalog %s", p.Namespace, strings.TrimPrefix(r.Catalog.String(), "/"))
		}
		r.Catalog = s.Catalogs[i].Key()
	}
	p.Command = commandLine(slices.Concat([]string{"upgrade", withVersions(p.Package, r.Versions), "-n", p.Namespace}, switched("--unpin", r.Unpin),
		option("--catalog", strings.TrimPrefix(r.Catalog.String(), "/")), option("--channel", r.Channel),
		option("--approval", strings.ToLower(string(r.Approval))), switched("--allow-field-loss", r.AllowFieldLoss))...)
	return p, c.planUpgrade(ctx, p, s, r)
}

// reopen starts a plan for an operator that has a Subscription.
func (c *Client) reopen(ctx context.Context, operator Operator, planned ...*content.Source) (*Plan, *scene, error) {
	if operator.Subscription == nil {
		return nil, nil, fmt.Errorf("%s has no Subscription, and so no catalog; give it one with '%s'", operator.Package, operator.command("install"))
	}
	s, err := c.observe(ctx, operator.Namespace, planned...)
	if err != nil {
		return nil, nil, err
	}
	group, err := membership.Of(ctx, c.Cluster, operator.Namespace)
	if err == nil {
		s.target, err = group.Target()
	}
	return &Plan{Package: operator.Package, Namespace: operator.Namespace, operator: operator}, s, err
}

func (c *Client) planUpgrade(ctx context.Context, p *Plan, s *scene, r UpgradeRequest) error {
	p.allowFieldLoss = r.AllowFieldLoss
	sub := p.operator.Subscription.DeepCopy()
	asked := r.Versions != "" // The range that comes back after a rollback only limits the steps, and approves none.
	if before := sub.Annotations[heldBeforeAnnotation]; rolledBack(sub) || r.Unpin {
		delete(sub.Annotations, install.VersionAnnotation)
		if !r.Unpin {
			r.Versions = cmp.Or(r.Versions, before)
		}
	}
	delete(sub.Annotations, install.RollbackAnnotation)
	delete(sub.Annotations, heldBeforeAnnotation)
	settings{r.Catalog, r.Channel, r.Versions, r.Approval}.set(sub)
	if err := c.holdUnderOLM(p, sub, r.Approval); err != nil {
		return err
	}
	route, err := s.walk(sub)
	if err != nil {
		return err
	}
	held := sub.Annotations[install.VersionAnnotation]
	free := route
	if held != "" {
		unheld := sub.DeepCopy()
		delete(unheld.Annotations, install.VersionAnnotation)
		free, _ = s.walk(unheld)
	}
	hops := route.hops
	if c.Flavor == OLM && held != "" {
		if hops, err = withinReach(route, free, p.Package); err != nil {
			return err
		}
	}
	if sub.GetInstallPlanApproval() == v1alpha1.ApprovalManual && !asked && len(hops) > 1 {
		p.Later, hops = stops(hops[1:], p.Package), hops[:1]
	}
	if route.blocked != nil {
		p.notef("a higher version is left out: %s", reasonOf(route.blocked))
	}
	if beyond := stops(free.hops, p.Package); len(beyond) > 0 && !slices.Contains(stops(route.hops, p.Package), beyond[len(beyond)-1]) {
		p.notef("%s lies outside %s; to go there, run '%s --unpin'", beyond[len(beyond)-1], held, p.operator.command("upgrade"))
	}
	return c.follow(ctx, p, s, sub, hops)
}

// stops returns the package's CSVs along some hops.
func stops(hops []resolve.Plan, pkg string) (names []string) {
	for _, hop := range hops {
		if change := own(hop, pkg); change != nil {
			names = append(names, change.Name)
		}
	}
	return names
}

// withinReach returns as much of OLM's route, which knows no range, as leads to the end of the wanted one.
func withinReach(wanted, free route, pkg string) ([]resolve.Plan, error) {
	ends := stops(wanted.hops, pkg)
	if len(ends) == 0 {
		return nil, nil
	}
	for i := range free.hops {
		if change := own(free.hops[i], pkg); change != nil && change.Name == ends[len(ends)-1] {
			return free.hops[:i+1], nil
		}
	}
	return nil, fmt.Errorf("OLM skips %s on its way to %s, and cannot be made to stop there; choose one of those versions", ends[len(ends)-1], strings.Join(stops(free.hops, pkg), ", "))
}

// rolledBack tells whether a Subscription's hold is a rollback's, and not one that the user has set since.
func rolledBack(sub *v1alpha1.Subscription) bool {
	target := sub.Annotations[install.RollbackAnnotation]
	return target != "" && target == sub.Annotations[install.VersionAnnotation]
}

// RollbackRequest asks to return to a lower version.
type RollbackRequest struct {
	// Version defaults to the one that ran before.
	Version        string
	AllowFieldLoss bool
}

// PlanRollback works out the return to an earlier version, which is then held. If that version could not read the
// stored resources, the plan has blockers.
func (c *Client) PlanRollback(ctx context.Context, operator Operator, r RollbackRequest) (*Plan, error) {
	csv := operator.CSV()
	switch {
	case c.Flavor == OLM:
		return nil, fmt.Errorf("OLM cannot roll back; run '%s', which keeps the resources, and then 'operon install %s@VERSION'", operator.command("uninstall"), operator.Package)
	case csv == nil:
		return nil, fmt.Errorf("no version of %s is installed in namespace %s yet", operator.Package, operator.Namespace)
	}
	p, s, err := c.reopen(ctx, operator)
	if err != nil {
		return nil, err
	}
	sub := operator.Subscription.DeepCopy()
	version := r.Version
	if version == "" && rolledBack(sub) {
		version = sub.Annotations[install.RollbackAnnotation] // Asking again goes no further back.
	}
	if version = cmp.Or(version, operator.previousVersion()); version == "" {
		return nil, fmt.Errorf("no lower version is on record as having run before %s; name one with 'operon rollback %s@VERSION'", csv.Name, p.Package)
	}
	target, err := semver.Parse(strings.TrimPrefix(version, "v"))
	if err != nil {
		return nil, fmt.Errorf("a rollback goes to one version, such as 1.2.3, which %q is not", version)
	}
	if target.GT(csv.Spec.Version.Version) {
		return nil, fmt.Errorf("%s is higher than the installed %s; go there with 'operon upgrade %s@%s'", target, csv.Spec.Version, p.Package, target)
	}
	if held := sub.Annotations[install.VersionAnnotation]; held != "" && !rolledBack(sub) {
		sub.Annotations[heldBeforeAnnotation] = held
	}
	metav1.SetMetaDataAnnotation(&sub.ObjectMeta, install.VersionAnnotation, target.String())
	sub.Annotations[install.RollbackAnnotation] = target.String()
	route, err := s.walk(sub)
	if err != nil {
		return nil, err
	}
	p.allowFieldLoss, p.awaitsIdle, p.isRollback = r.AllowFieldLoss, true, true
	p.Command = commandLine(append([]string{"rollback", withVersions(p.Package, target.String()), "-n", p.Namespace}, switched("--allow-field-loss", r.AllowFieldLoss)...)...)
	p.notef("it is held at %s until you run '%s'", target, operator.command("upgrade"))
	return p, c.follow(ctx, p, s, sub, route.hops)
}
