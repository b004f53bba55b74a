package subscription

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/resolve"
)

// Conditions that Operon adds to OLM's. Each is present only while it is true.
const (
	// UpgradeBlocked says why a newer version is not installed.
	UpgradeBlocked v1alpha1.SubscriptionConditionType = "UpgradeBlocked"
	// InstalledCSVMissing says that the CSV was deleted.
	InstalledCSVMissing v1alpha1.SubscriptionConditionType = "InstalledCSVMissing"
	// Paused says that the annotation operon.dev/paused is in force.
	Paused v1alpha1.SubscriptionConditionType = "Paused"
)

const maxMessageLength = 4096

// report gathers a Subscription's status.
type report struct {
	v1alpha1.SubscriptionStatus
	old *v1alpha1.SubscriptionStatus
	now *metav1.Time
}

func (r *report) set(kind v1alpha1.SubscriptionConditionType, status corev1.ConditionStatus, reason, message string) {
	condition := v1alpha1.SubscriptionCondition{Type: kind, Status: status, Reason: reason, Message: fmt.Sprintf("%.*s", maxMessageLength, message), LastTransitionTime: r.now}
	if old := r.old.GetCondition(kind); old.Status == status && old.LastTransitionTime != nil {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	r.SetCondition(condition)
}

func (r *report) raise(kind v1alpha1.SubscriptionConditionType, reason, message string) {
	r.set(kind, corev1.ConditionTrue, reason, message)
}

// withStatus returns the Subscription with its new status, or nil if that is the old one.
func (p *pass) withStatus(v *view, removed []*v1alpha1.InstallPlan) *v1alpha1.Subscription {
	now := metav1.NewTime(p.now).Rfc3339Copy()
	r := &report{old: &v.Status, now: &now}
	r.LastUpdated = v.Status.LastUpdated
	p.reportCatalogs(v, r)
	p.reportProgress(v, r, removed)
	if !p.unsure(v) {
		p.reportResolution(v, r)
	}
	reportDeprecations(v, r)
	if equality.Semantic.DeepEqual(r.SubscriptionStatus, v.Status) {
		return nil
	}
	sub := v.DeepCopy()
	sub.Status, sub.Status.LastUpdated = *r.DeepCopy(), now
	return sub
}

// reportCatalogs lists every catalog, but calls the Subscription unhealthy only for its own.
func (p *pass) reportCatalogs(v *view, r *report) {
	for _, c := range p.usable() {
		health := v1alpha1.SubscriptionCatalogHealth{CatalogSourceRef: c.Reference(), Healthy: c.Content != nil, LastUpdated: r.now}
		i := slices.IndexFunc(r.old.CatalogHealth, func(old v1alpha1.SubscriptionCatalogHealth) bool {
			return old.CatalogSourceRef != nil && old.CatalogSourceRef.UID == c.Object.UID
		})
		if i >= 0 && (c.Loading() || r.old.CatalogHealth[i].Healthy == health.Healthy) {
			health = r.old.CatalogHealth[i]
		} else if c.Loading() {
			continue
		}
		r.CatalogHealth = append(r.CatalogHealth, health)
	}
	const kind = v1alpha1.SubscriptionCatalogSourcesUnhealthy
	targeted := "targeted catalogsource " + v.catalogName()
	switch {
	case len(p.usable()) == 0:
		r.raise(kind, v1alpha1.NoCatalogSourcesFound, targeted+" missing")
	case v.catalog == nil:
		r.raise(kind, v1alpha1.UnhealthyCatalogSourceFound, targeted+" missing")
	case v.catalog.Loading():
		r.set(kind, corev1.ConditionUnknown, "CatalogSourceLoading", targeted+" is being read")
	case v.catalog.Content == nil:
		r.raise(kind, v1alpha1.UnhealthyCatalogSourceFound, targeted+" unhealthy")
	default:
		r.set(kind, corev1.ConditionFalse, v1alpha1.AllCatalogSourcesHealthy, targeted+" is healthy")
	}
}

func (p *pass) reportProgress(v *view, r *report, removed []*v1alpha1.InstallPlan) {
	if r.InstalledCSV = v.Status.InstalledCSV; v.running != nil {
		r.InstalledCSV, r.State = v.running.Name, v1alpha1.SubscriptionStateAtLatest
	} else if v.csvMissing() {
		r.raise(InstalledCSVMissing, "ClusterServiceVersionNotFound", r.InstalledCSV+" was deleted; to uninstall the operator, delete the Subscription too")
	}
	r.CurrentCSV = r.InstalledCSV

	in := p.intents[v]
	plan := p.planToShow(v, removed)
	if old := v.Status.InstallPlanRef; plan == nil && old != nil && v.Status.State == v1alpha1.SubscriptionStateAtLatest && in == nil && v.running != nil {
		r.InstallPlanRef, r.Install, r.InstallPlanGeneration = old, v.Status.Install, v.Status.InstallPlanGeneration
		r.raise(v1alpha1.SubscriptionInstallPlanMissing, v1alpha1.ReferencedInstallPlanNotFound, "InstallPlan "+old.Name+" was deleted")
	} else if plan != nil {
		p.reportPlan(v, r, plan)
	}
	if in == nil || in.plan != nil || p.unsure(v) {
		return
	}
	if v.running != nil && v.change() != nil {
		r.State = v1alpha1.SubscriptionStateUpgradeAvailable
	}
	switch {
	case in.pins.err != nil:
		r.raise(v1alpha1.SubscriptionBundleUnpackFailed, "BundleUnpackFailed", in.pins.err.Error())
	case in.wait != nil:
		r.raise(v1alpha1.SubscriptionInstallPlanPending, in.wait.reason, in.wait.message)
	default:
		r.raise(v1alpha1.SubscriptionBundleUnpacking, "UnpackingInProgress", "pulling "+strings.Join(in.names(), ", "))
	}
}

// planToShow returns the plan that is wanted now, or else the latest. It is nil if that one has been deleted.
func (p *pass) planToShow(v *view, removed []*v1alpha1.InstallPlan) *v1alpha1.InstallPlan {
	if in := p.intents[v]; in != nil && in.plan != nil {
		return in.plan
	}
	for _, plan := range v.plans {
		if plan.Spec.Generation < v.Status.InstallPlanGeneration && v.Status.State == v1alpha1.SubscriptionStateAtLatest &&
			!slices.ContainsFunc(v.plans, func(other *v1alpha1.InstallPlan) bool { return other.Spec.Generation == v.Status.InstallPlanGeneration }) {
			return nil
		}
		if !slices.Contains(removed, plan) {
			return plan
		}
	}
	return nil
}

func (p *pass) reportPlan(v *view, r *report, plan *v1alpha1.InstallPlan) {
	r.InstallPlanRef = &corev1.ObjectReference{
		APIVersion: v1alpha1.InstallPlanAPIVersion, Kind: v1alpha1.InstallPlanKind, Namespace: plan.Namespace, Name: plan.Name, UID: plan.UID,
	}
	r.Install, r.InstallPlanGeneration = v1alpha1.NewInstallPlanReference(r.InstallPlanRef), plan.Spec.Generation

	remaining := p.remaining(plan)
	target := v.Status.CurrentCSV
	if c := v.change(); c != nil {
		target = c.Name
	}
	if slices.Contains(remaining, target) {
		r.CurrentCSV, r.State = target, v1alpha1.SubscriptionStateUpgradePending
	}
	installed := plan.Status.GetCondition(v1alpha1.InstallPlanInstalled)
	message := cmp.Or(installed.Message, plan.Status.Message)
	switch phase := plan.Status.Phase; phase {
	case v1alpha1.InstallPlanPhaseComplete:
	case v1alpha1.InstallPlanPhaseFailed:
		r.raise(v1alpha1.SubscriptionInstallPlanFailed, cmp.Or(string(installed.Reason), v1alpha1.InstallPlanFailed), message)
		if p.failsForward() {
			r.State = v1alpha1.SubscriptionStateFailed
		}
	default:
		r.raise(v1alpha1.SubscriptionInstallPlanPending, cmp.Or(string(phase), v1alpha1.InstallPlanNotYetReconciled), message)
	}
}

func (p *pass) reportResolution(v *view, r *report) {
	var unsatisfiable *resolve.Unsatisfiable
	switch {
	case v.paused:
		r.raise(Paused, "Paused", "nothing is installed, upgraded or repaired until the annotation operon.dev/paused is removed")
	case errors.As(v.Err, &unsatisfiable):
		message := v.Err.Error()
		for _, c := range p.usable() {
			if c.Content == nil && v.request.Hold == "" && strings.Contains(message, "requires an operator") {
				message += fmt.Sprintf(" Catalog %s could not be read, and was left out.", c.Key())
			}
		}
		r.raise(v1alpha1.SubscriptionResolutionFailed, "ConstraintsNotSatisfiable", message)
	case v.Err != nil:
		r.raise(v1alpha1.SubscriptionResolutionFailed, "ErrorPreventedResolution", v.Err.Error())
	case errors.As(v.Blocked, &unsatisfiable):
		r.raise(UpgradeBlocked, "ConstraintsNotSatisfiable", unsatisfiable.Reason)
	}
}

func reportDeprecations(v *view, r *report) {
	if v.running == nil || v.catalog == nil || v.catalog.Content == nil {
		return
	}
	pkg := v.catalog.Content.Catalog.Package(v.Spec.Package)
	if pkg == nil {
		return
	}
	var all []string
	for _, d := range []struct {
		kind              v1alpha1.SubscriptionConditionType
		schema, name, key string
	}{
		{v1alpha1.SubscriptionPackageDeprecated, catalog.SchemaPackage, pkg.Name, ""},
		{v1alpha1.SubscriptionChannelDeprecated, catalog.SchemaChannel, v.Spec.Channel, v.Spec.Channel},
		{v1alpha1.SubscriptionBundleDeprecated, catalog.SchemaBundle, v.running.Name, v.running.Name},
	} {
		if message := pkg.Deprecation(d.schema, d.key); message != "" {
			all = append(all, fmt.Sprintf("%s/%s: %s", d.schema, d.name, message))
			r.raise(d.kind, "", all[len(all)-1])
		}
	}
	if len(all) > 0 {
		r.raise(v1alpha1.SubscriptionDeprecated, "", strings.Join(all, "; "))
	}
}
