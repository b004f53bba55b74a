package subscription

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/resolve"
)

const (
	// settleTime bounds how long a version may take to start before the next step of an upgrade goes ahead anyway.
	settleTime = 5 * time.Minute
	// restoreDelay lets someone who deletes a CSV and then its Subscription uninstall the operator.
	restoreDelay = 5 * time.Second
)

// intent is a plan that resolution calls for.
type intent struct {
	changes resolve.Plan
	// owners are several when their operators can only change together.
	owners []*view
	// wait is set while the plan must not be made.
	wait *wait

	// The rest is filled in once the bundles have been asked for.
	lookups []v1alpha1.BundleLookup
	pins    pinState
	// plan is the InstallPlan that says the same, if there is one.
	plan *v1alpha1.InstallPlan
}

// wait is why a plan is not made yet.
type wait struct {
	reason, message string
	// until is when to look again, if no event will say so.
	until time.Time
}

// pass is one look at a namespace.
type pass struct {
	State
	now     time.Time
	views   []*view
	intents map[*view]*intent
	// byRequest finds the view that a change belongs to.
	byRequest map[string]*view
	running   map[string]bool
}

func newPass(s State, now time.Time) *pass {
	p := &pass{State: s, now: now, views: s.resolve(), intents: map[*view]*intent{}, byRequest: map[string]*view{}, running: map[string]bool{}}
	for _, o := range s.installed() {
		p.running[o.Name] = true
	}
	for _, v := range p.views {
		p.byRequest[v.request.Name] = v
	}
	for _, v := range p.views {
		if len(v.Plan) > 0 && p.intents[v] == nil {
			in := p.intend(v)
			for _, owner := range in.owners {
				p.intents[owner] = in
			}
		}
	}
	return p
}

// change returns what becomes of the Subscription's own operator, or nil if it stays.
func (v *view) change() *resolve.Change {
	for i := range v.Plan {
		if v.Plan[i].Request == v.request.Name {
			return &v.Plan[i]
		}
	}
	return nil
}

func (p *pass) intend(v *view) *intent {
	in := &intent{changes: v.Plan, owners: []*view{v}}
	for _, c := range v.Plan {
		other := p.byRequest[c.Request]
		switch {
		case other == nil || other == v:
		case v.change() == nil || len(other.Plan) < len(v.Plan):
			// The other can go without this one, so it has its own plan, approval and fate.
			return &intent{changes: v.Plan, owners: []*view{v}, wait: &wait{
				reason: "WaitingForDependency", message: fmt.Sprintf("waiting for %s to install %s", other.request.Name, c.Name),
			}}
		default:
			in.owners = append(in.owners, other)
		}
	}
	for _, owner := range in.owners {
		in.wait = cmp.Or(in.wait, p.settling(owner), p.restoring(owner))
	}
	return in
}

// settling gives each step of an upgrade its turn to run. It never holds back a version that was published after
// that step was planned, since that may be the fix for it.
func (p *pass) settling(v *view) *wait {
	if v.running == nil || v.change() == nil || v.rollback {
		return nil
	}
	csv := v.running.csv
	until := csv.CreationTimestamp.Add(settleTime)
	if phase := csv.Status.Phase; phase == v1alpha1.CSVPhaseSucceeded || phase == v1alpha1.CSVPhaseFailed || !p.now.Before(until) {
		return nil
	}
	for _, plan := range v.plans {
		if plan.Annotations[newestAnnotation] == v.newest() && slices.Contains(plan.Spec.ClusterServiceVersionNames, csv.Name) {
			return &wait{"WaitingForPreviousVersion", fmt.Sprintf("%s follows once %s has started", v.change().Name, csv.Name), until}
		}
	}
	return nil
}

// newest names the highest version of the package in the Subscription's catalog.
func (v *view) newest() string {
	if all := v.request.Source.Operators(v.Spec.Package); len(all) > 0 {
		return all[0].Name
	}
	return ""
}

func (p *pass) restoring(v *view) *wait {
	if !v.csvMissing() {
		return nil
	}
	since := p.now
	if noticed := v.Status.GetCondition(InstalledCSVMissing).LastTransitionTime; noticed != nil {
		since = noticed.Time
	}
	// The stored time is cut to the second.
	if until := since.Add(restoreDelay + time.Second); p.now.Before(until) {
		return &wait{"Reinstalling", v.Status.InstalledCSV + " is about to be installed again", until}
	}
	return nil
}

func (v *view) csvMissing() bool { return v.running == nil && v.Status.InstalledCSV != "" }

// unsure reports whether the outcome could change once a catalog has loaded.
func (p *pass) unsure(v *view) bool {
	if v.catalog != nil && v.catalog.Loading() {
		return true
	}
	open := v.Err != nil && v.request.Hold == "" || v.Blocked != nil || len(v.Plan) > 1 || len(v.Plan) == 1 && v.change() == nil
	return open && slices.ContainsFunc(p.usable(), (*content.Source).Loading)
}

// all returns each intent once, in the order of the Subscriptions.
func (p *pass) all() []*intent {
	var all []*intent
	for _, v := range p.views {
		if in := p.intents[v]; in != nil && in.owners[0] == v {
			all = append(all, in)
		}
	}
	return all
}

// automatic reports whether the plan needs nobody's approval. Putting back what was approved before does not.
func (in *intent) automatic() bool {
	return !slices.ContainsFunc(in.owners, func(v *view) bool {
		return v.GetInstallPlanApproval() == v1alpha1.ApprovalManual && (!v.restore || v.earlier == nil || len(in.changes) > 1)
	})
}

func (in *intent) names() []string {
	names := make([]string, len(in.changes))
	for i, c := range in.changes {
		names[i] = c.Name
	}
	return names
}
