package subscription

import (
	"cmp"
	"slices"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/resolve"
)

const (
	// keptPlans is how many plans a Subscription keeps. A rollback finds its bundle in them.
	keptPlans = 5
	// quickPull is how long a bundle may take before the status says that it is on its way.
	quickPull = time.Second
	// quickPlan is how long a plan may run before the status tells of more than its start.
	quickPlan = 5 * time.Second
)

// decision is what to write.
type decision struct {
	// create holds new plans, complete ones that still lack their lookups, and approve those that need it no more.
	create, complete, approve, remove []*v1alpha1.InstallPlan
	dependencies                      []dependencies
	statuses                          []*v1alpha1.Subscription
	// next is when to look again, if no event will say so.
	next time.Time
}

func (d *decision) lookAgain(at time.Time) {
	if !at.IsZero() && (d.next.IsZero() || at.Before(d.next)) {
		d.next = at
	}
}

// wanted returns the bundles that must be pinned before plans can be made.
func (p *pass) wanted() []pinRequest {
	var requests []pinRequest
	for _, in := range p.all() {
		failed := slices.ContainsFunc(in.owners[0].plans, func(plan *v1alpha1.InstallPlan) bool {
			return plan.Status.Phase == v1alpha1.InstallPlanPhaseFailed
		})
		for _, c := range in.changes {
			if p.earlier(c) == nil {
				requests = append(requests, pinRequest{p.catalogOf(c), c.Operator, failed})
			}
		}
	}
	return requests
}

func (p *pass) earlier(c resolve.Change) *v1alpha1.BundleLookup {
	if v := p.byRequest[c.Request]; v != nil {
		return v.earlier
	}
	return nil
}

func (p *pass) catalogOf(c resolve.Change) *content.Source {
	return p.Catalogs[slices.IndexFunc(p.Catalogs, func(s *content.Source) bool {
		return s.Object.Namespace == c.Source.Namespace && s.Object.Name == c.Source.Name
	})]
}

func (p *pass) decide(pins map[pinKey]pinState) decision {
	var d decision
	intents := p.all()
	for _, in := range intents {
		p.pin(in, pins)
		in.plan = p.existing(in)
		d.lookAgain(in.pins.next)
	}
	// Two plans may want one new dependency. The first that can run installs it, and the other then does without.
	claimed := map[string]*intent{}
	claim := func(in *intent, plan *v1alpha1.InstallPlan) {
		if plan.Spec.Approved && plan.Status.Phase != v1alpha1.InstallPlanPhaseFailed {
			for _, name := range in.names() {
				claimed[name] = in
			}
		}
	}
	for _, in := range intents {
		if in.plan != nil {
			claim(in, in.plan)
			p.keepUp(in, &d)
		}
	}
	generation := 0
	if len(p.Plans) > 0 {
		generation = p.Plans[0].Spec.Generation
	}
	quiet := map[*view]bool{}
	for _, in := range intents {
		if in.plan != nil || slices.ContainsFunc(in.owners, p.unsure) {
			continue
		}
		for _, name := range in.names() {
			if other := claimed[name]; other != nil && in.wait == nil {
				in.wait = &wait{reason: "WaitingForDependency", message: "waiting for " + other.owners[0].request.Name + " to install " + name}
			}
		}
		pulling := in.pins.started.Add(quickPull)
		switch {
		case in.wait != nil:
			d.lookAgain(in.wait.until)
			continue
		case in.pinned():
			generation++
			plan := p.newPlan(in, generation)
			d.create = append(d.create, plan)
			claim(in, plan)
		case in.pins.err == nil && p.now.Before(pulling):
			d.lookAgain(pulling)
		default:
			continue
		}
		// The next pass has more to tell.
		for _, owner := range in.owners {
			quiet[owner] = true
		}
	}
	d.remove, d.dependencies = p.obsolete(), p.dependencies()
	for _, v := range p.views {
		if quiet[v] || p.unsure(v) && len(v.Status.Conditions) > 0 {
			continue
		}
		if v.saysInstalling() {
			if until := v.plans[0].CreationTimestamp.Add(quickPlan); p.now.Before(until) {
				d.lookAgain(until)
				continue
			}
		}
		if sub := p.withStatus(v, d.remove); sub != nil {
			d.statuses = append(d.statuses, sub)
		}
	}
	return d
}

// saysInstalling reports whether the latest plan is running smoothly, and the status says so already.
func (v *view) saysInstalling() bool {
	const installing = v1alpha1.InstallPlanPhaseInstalling
	ref := v.Status.InstallPlanRef
	return len(v.plans) > 0 && v.plans[0].Status.Phase == installing && v.plans[0].Status.Message == "" &&
		ref != nil && ref.UID == v.plans[0].UID && v.Status.GetCondition(v1alpha1.SubscriptionInstallPlanPending).Reason == string(installing)
}

// pin gives an intent its lookups. One whose bundle is not there yet has no properties.
func (p *pass) pin(in *intent, pins map[pinKey]pinState) {
	for _, c := range in.changes {
		lookup := p.earlier(c)
		if lookup == nil {
			state := pins[pinRequest{source: p.catalogOf(c), operator: c.Operator}.key()]
			if lookup = state.lookup; lookup == nil {
				lookup = &v1alpha1.BundleLookup{Identifier: c.Name, CatalogSourceRef: p.catalogOf(c).Reference()}
				in.pins.err, in.pins.started = cmp.Or(in.pins.err, state.err), state.started
			}
			in.pins.next = cmp.Or(in.pins.next, state.next)
		}
		pinned := v1alpha1.BundleLookup{Identifier: c.Name, Path: lookup.Path, Properties: lookup.Properties, CatalogSourceRef: lookup.CatalogSourceRef}
		if c.Replaces != nil {
			pinned.Replaces = c.Replaces.Name
		}
		in.lookups = append(in.lookups, pinned)
	}
}

func (in *intent) pinned() bool {
	return !slices.ContainsFunc(in.lookups, func(l v1alpha1.BundleLookup) bool { return l.Properties == "" })
}

// remaining returns the CSVs that an unfinished plan is still to install.
func (p *pass) remaining(plan *v1alpha1.InstallPlan) []string {
	if plan.Status.Phase == v1alpha1.InstallPlanPhaseComplete {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(plan.Spec.ClusterServiceVersionNames), func(name string) bool { return p.running[name] })
}

// existing returns the plan that is still to do just what is intended, or nil.
func (p *pass) existing(in *intent) *v1alpha1.InstallPlan {
	wanted := slices.Sorted(slices.Values(in.names()))
	for _, plan := range in.owners[0].plans {
		differs := func(planned v1alpha1.BundleLookup) bool {
			return slices.ContainsFunc(in.lookups, func(l v1alpha1.BundleLookup) bool {
				return l.Identifier == planned.Identifier && !sameBundle(l, planned)
			})
		}
		if slices.Equal(wanted, slices.Sorted(slices.Values(p.remaining(plan)))) && !slices.ContainsFunc(plan.Status.BundleLookups, differs) {
			return plan
		}
	}
	return nil
}

func sameBundle(wanted, planned v1alpha1.BundleLookup) bool {
	a, b := wanted.CatalogSourceRef, planned.CatalogSourceRef
	return wanted.Replaces == planned.Replaces && b != nil && a.Namespace == b.Namespace && a.Name == b.Name &&
		(wanted.Properties == "" || wanted.Path == planned.Path && wanted.Properties == planned.Properties)
}

// keepUp finishes a plan whose making was cut short, and lets one go whose Subscription no longer asks for approval.
func (p *pass) keepUp(in *intent, d *decision) {
	plan := in.plan.DeepCopy()
	switch {
	case len(plan.Status.BundleLookups) == 0 && in.pinned():
		setLookups(plan, in.lookups)
		d.complete = append(d.complete, plan)
	case !plan.Spec.Approved && in.automatic():
		d.approve = append(d.approve, plan)
	}
}

// obsolete returns the unfinished plans that nobody wants any more, and the oldest finished ones.
func (p *pass) obsolete() []*v1alpha1.InstallPlan {
	needed, owned := map[*v1alpha1.InstallPlan]bool{}, map[*v1alpha1.InstallPlan]bool{}
	for _, v := range p.views {
		kept := 0
		for _, plan := range v.plans {
			owned[plan] = true
			inProgress := plan.Spec.Approved && plan.Status.Phase != v1alpha1.InstallPlanPhaseFailed
			switch in := p.intents[v]; {
			case len(p.remaining(plan)) == 0:
				kept++
				needed[plan] = needed[plan] || kept <= keptPlans
			case in != nil && in.plan == plan, v.request.Hold != "", p.unsure(v), v.Err != nil && inProgress:
				needed[plan] = true
			}
		}
	}
	var obsolete []*v1alpha1.InstallPlan
	for i := range p.Plans {
		if plan := &p.Plans[i]; owned[plan] && !needed[plan] {
			obsolete = append(obsolete, plan)
		}
	}
	return obsolete
}
