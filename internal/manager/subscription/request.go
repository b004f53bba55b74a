package subscription

import (
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/resolve"
)

// view is one Subscription with what belongs to it, and how it resolves.
type view struct {
	*v1alpha1.Subscription
	// catalog is nil if it does not exist for this namespace.
	catalog *content.Source
	// running is nil if nothing is installed.
	running *installed
	// plans are those that it owns, newest first.
	plans []*v1alpha1.InstallPlan

	request resolve.Request
	resolve.Outcome
	paused bool
	// rollback and restore say why request.Exactly is set.
	rollback, restore bool
	// earlier is how a completed plan pinned request.Exactly, if one did.
	earlier *v1alpha1.BundleLookup
}

// resolve returns a view of each Subscription, in their order.
func (s State) resolve() []*view {
	problem := resolve.Problem{Namespace: s.Namespace}
	usable := s.usable()
	sources := map[*content.Source]*resolve.Source{}
	for _, c := range usable {
		if c.Content != nil {
			sources[c] = &resolve.Source{Name: c.Object.Name, Namespace: c.Object.Namespace, Priority: c.Object.Spec.Priority, Index: c.Content.Index}
			problem.Sources = append(problem.Sources, sources[c])
		}
	}
	running := s.installed()
	for _, o := range running {
		problem.Installed = append(problem.Installed, o.Operator)
	}
	views := s.views(running)
	for _, v := range views {
		v.catalog = catalogOf(v.Subscription, usable)
		v.Err = v.ask(sources[v.catalog])
		problem.Requests = append(problem.Requests, v.request)
	}
	for i, outcome := range resolve.Resolve(problem) {
		if views[i].Err == nil {
			views[i].Outcome = outcome
		}
	}
	return views
}

// views gives each Subscription its plans and its CSV: the one that its status names, or else its package's.
// The second is how a new Subscription adopts an operator, and how an old one follows an upgrade.
func (s State) views(running []*installed) []*view {
	views := make([]*view, len(s.Subscriptions))
	for i := range views {
		views[i] = &view{Subscription: &s.Subscriptions[i]}
		for j := range s.Plans {
			if owns(views[i].Subscription, &s.Plans[j]) {
				views[i].plans = append(views[i].plans, &s.Plans[j])
			}
		}
	}
	free := slices.Clone(running)
	for _, belongs := range []func(*view, *installed) bool{
		func(v *view, o *installed) bool { return o.Name == v.Status.InstalledCSV },
		func(v *view, o *installed) bool { return o.Package == v.Spec.Package },
	} {
		for _, v := range views {
			if v.running != nil {
				continue
			}
			if i := slices.IndexFunc(free, func(o *installed) bool { return belongs(v, o) }); i >= 0 {
				v.running = free[i]
				free = slices.Delete(free, i, i+1)
			}
		}
	}
	return views
}

func owns(sub *v1alpha1.Subscription, plan *v1alpha1.InstallPlan) bool {
	return slices.ContainsFunc(plan.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == sub.UID })
}

// ask fills in the request. One that cannot be made is held, so that the others resolve around it.
func (v *view) ask(source *resolve.Source) (err error) {
	r := &v.request
	*r = resolve.Request{Name: "subscription " + v.Name, Package: v.Spec.Package, Source: source, Channel: v.Spec.Channel}
	if v.running != nil {
		r.Installed = v.running.Operator
	} else if v.Status.InstalledCSV == "" {
		r.Start = v.Spec.StartingCSV
	}
	if v.paused = install.Paused(v.Subscription) || v.running != nil && install.Paused(v.running.csv); v.paused {
		r.Hold = "it is paused"
		return nil
	}
	if r.Versions, err = resolve.ParseRange(v.Annotations[install.VersionAnnotation]); err != nil {
		r.Hold = "its version annotation is invalid"
		return fmt.Errorf("annotation %s: %w", install.VersionAnnotation, err)
	}
	if source == nil {
		r.Hold = "its catalog is not available"
		switch {
		case v.catalog == nil:
			return &resolve.Unsatisfiable{Reason: fmt.Sprintf("no operators found from catalog %s, referenced by %s. "+
				"Create that CatalogSource; it must be in this namespace or in the global one, unless the OperatorGroup excludes that.", v.catalogName(), r.Name)}
		case v.catalog.Err != nil:
			return fmt.Errorf("error using catalogsource %s: %w", v.catalogName(), v.catalog.Err)
		}
		return nil
	}
	if target, ok := v.rollbackTarget(); ok {
		if v.rollback = v.recall(func(o *resolve.Operator) bool { return o.Version.EQ(target) }); !v.rollback {
			r.Hold = "the version of its rollback cannot be found"
			return &resolve.Unsatisfiable{Reason: fmt.Sprintf("no operators found with version %s of package %s, neither in catalog %s nor in the earlier plans of %s. Choose another version.",
				target, v.Spec.Package, v.catalogName(), r.Name)}
		}
	} else if v.running == nil && v.Status.InstalledCSV != "" {
		v.restore = v.recall(func(o *resolve.Operator) bool {
			return o.Name == v.Status.InstalledCSV && r.Versions.Contains(o.Version)
		})
	}
	return nil
}

func (v *view) catalogName() string {
	return v.Spec.CatalogSourceNamespace + "/" + v.Spec.CatalogSource
}

// rollbackTarget returns the lower version that both annotations name.
func (v *view) rollbackTarget() (semver.Version, bool) {
	parse := func(key string) (semver.Version, error) {
		return semver.Parse(strings.TrimPrefix(strings.TrimSpace(v.Annotations[key]), "v"))
	}
	held, errHeld := parse(install.VersionAnnotation)
	target, errTarget := parse(install.RollbackAnnotation)
	return target, v.running != nil && errHeld == nil && errTarget == nil && held.EQ(target) && target.LT(v.running.Version)
}

// recall asks for exactly one bundle: the one that was installed before, or else the catalog's.
func (v *view) recall(wanted func(*resolve.Operator) bool) bool {
	want := func(o *resolve.Operator) bool {
		if o.Package == v.Spec.Package && wanted(o) {
			v.request.Exactly = &resolve.Offer{Operator: o, Source: v.request.Source, Channel: v.Spec.Channel}
		}
		return v.request.Exactly != nil
	}
	for _, plan := range v.plans {
		if plan.Status.Phase != v1alpha1.InstallPlanPhaseComplete {
			continue
		}
		for i, lookup := range plan.Status.BundleLookups {
			properties, _ := content.ParseProperties(lookup.Properties)
			if o, err := resolve.NewOperator(lookup.Identifier, properties); err == nil && lookup.CatalogSourceRef != nil && want(o) {
				v.earlier = &plan.Status.BundleLookups[i]
				return true
			}
		}
	}
	return slices.ContainsFunc(v.request.Source.Operators(v.Spec.Package), want)
}
