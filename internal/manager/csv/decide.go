package csv

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/installplan"
	"operon.dev/operon/internal/manager/membership"
	"operon.dev/operon/internal/manager/owned"
)

const (
	installTimeout = 5 * time.Minute
	messageLimit   = 2048
)

// snapshot is all that the decision about a CSV rests on.
type snapshot struct {
	csv *CSV
	// receipt is nil for a CSV that was applied by hand, and plan is the one that has yet to finish installing it.
	receipt      *owned.Receipt
	plan         *v1alpha1.InstallPlan
	subscription *v1alpha1.Subscription

	group  membership.Group
	target install.Target
	// rejection is why the group does not admit the CSV.
	rejection *membership.Problem

	predecessors []string
	successors   []*CSV
	// rival says which other CSV of the namespace owns one of its CRDs.
	rival string
	// veto says why a predecessor does not want to be upgraded.
	veto string

	unmet []string
	// unwatchedUnmet is true if no event will tell when all of unmet is met.
	unwatchedUnmet bool
}

func (s snapshot) paused() bool {
	return install.Paused(s.csv) || s.subscription != nil && install.Paused(s.subscription)
}

// admitted reports whether the CSV is the one that should run, as far as its plan, its group and its successors go.
func (s snapshot) admitted() bool {
	return s.plan == nil && s.rejection == nil && len(s.successors) == 0 && s.csv.Status.Phase != v1alpha1.CSVPhaseDeleting
}

func (s snapshot) mayRestore() bool { return s.admitted() && s.receipt != nil && !s.paused() }

type state struct {
	phase   v1alpha1.ClusterServiceVersionPhase
	reason  v1alpha1.ConditionReason
	message string
}

func stateOf(csv *CSV) state { return state{csv.Status.Phase, csv.Status.Reason, csv.Status.Message} }

type action int

const (
	// hold changes nothing but the status.
	hold action = iota
	// run installs or repairs the operator. The state follows from the outcome.
	run
	// maintain repairs an operator whose successor has not begun.
	maintain
	// evict stops an operator whose APIs another one serves.
	evict
	// retire deletes a CSV that has been replaced.
	retire
)

type decision struct {
	action action
	state
}

func decide(s snapshot) decision {
	csv := s.csv
	failed := func(reason v1alpha1.ConditionReason, message string) decision {
		return decision{hold, state{v1alpha1.CSVPhaseFailed, reason, message}}
	}
	pending := func(reason v1alpha1.ConditionReason, message string) decision {
		return decision{hold, state{v1alpha1.CSVPhasePending, reason, message}}
	}

	if len(s.successors) > 0 || csv.Status.Phase == v1alpha1.CSVPhaseDeleting {
		return decideReplaced(s)
	}
	if s.plan != nil {
		if trouble := installplan.Trouble(s.plan); trouble != "" && !started(csv) {
			return pending(v1alpha1.CSVReasonRequirementsNotMet, "InstallPlan "+s.plan.Name+" has not finished: "+trouble)
		}
		return decision{hold, stateOf(csv)}
	}
	if s.rejection != nil {
		rejected := failed(s.rejection.Reason, s.rejection.Message)
		if s.rejection.Reason == v1alpha1.CSVReasonInterOperatorGroupOwnerConflict && !s.paused() {
			rejected.action = evict
		}
		return rejected
	}
	if err := install.CheckStrategy(csv); err != nil {
		return failed(v1alpha1.CSVReasonInvalidStrategy, "install strategy invalid: "+err.Error())
	}
	if err := install.CheckWebhooks(csv); err != nil {
		return failed(v1alpha1.CSVReasonInvalidWebhookDescription, err.Error())
	}
	switch {
	case s.veto != "" && !started(csv):
		return pending(v1alpha1.CSVReasonOperatorConditionNotUpgradeable, "operator is not upgradeable: "+s.veto)
	case len(s.unmet) > 0:
		return pending(v1alpha1.CSVReasonRequirementsNotMet, "one or more requirements couldn't be found: "+strings.Join(s.unmet, "; "))
	case s.rival != "":
		return failed(v1alpha1.CSVReasonOwnerConflict, s.rival)
	case s.paused() && !started(csv):
		return pending(v1alpha1.CSVReasonRequirementsUnknown, "paused; remove the annotation "+install.PausedAnnotation+" to install it")
	}
	return decision{action: run}
}

// decideReplaced takes no account of the CSV's own health, so that a broken version never blocks its fix.
func decideReplaced(s snapshot) decision {
	superseded := s.csv.Status.Phase == v1alpha1.CSVPhaseDeleting || slices.ContainsFunc(s.successors, func(successor *CSV) bool {
		return successor.Status.Phase == v1alpha1.CSVPhaseSucceeded
	})
	// The oldest goes first, or the chain would break.
	if superseded && len(s.predecessors) == 0 {
		return decision{retire, state{v1alpha1.CSVPhaseDeleting, v1alpha1.CSVReasonReplaced, "has been replaced by a newer ClusterServiceVersion that has successfully installed."}}
	}
	if len(s.successors) == 0 {
		return decision{hold, stateOf(s.csv)}
	}
	var next []string
	for _, successor := range s.successors {
		if successor.Spec.Replaces == s.csv.Name {
			next = append(next, successor.Name)
		}
	}
	slices.Sort(next)
	replacing := decision{hold, state{v1alpha1.CSVPhaseReplacing, v1alpha1.CSVReasonBeingReplaced, "being replaced by csv: " + strings.Join(next, ", ")}}
	if started(s.csv) && s.plan == nil && s.rejection == nil && !s.paused() && !slices.ContainsFunc(s.successors, started) {
		replacing.action = maintain
	}
	return replacing
}

// started reports whether the manager has ever begun to run a CSV.
func started(csv *CSV) bool {
	return slices.ContainsFunc(csv.Status.Conditions, func(c v1alpha1.ClusterServiceVersionCondition) bool {
		return c.Phase == v1alpha1.CSVPhaseInstallReady || c.Phase == v1alpha1.CSVPhaseInstalling || c.Phase == v1alpha1.CSVPhaseSucceeded
	})
}

// outcome is how an operator stands after its objects were applied.
type outcome struct {
	err error
	// changed is true if a Deployment was just changed, and rotated if that was for a new certificate.
	changed, rotated bool
	health
}

// conclude returns the state that an outcome calls for. A broken operator stays Failed, and does not cycle.
func conclude(csv *CSV, o outcome, now time.Time) state {
	was := stateOf(csv)
	failed := func(reason v1alpha1.ConditionReason, message string) state {
		return state{v1alpha1.CSVPhaseFailed, reason, message}
	}
	installing := state{v1alpha1.CSVPhaseInstalling, v1alpha1.CSVReasonWaiting, "installing: " + o.waiting}
	underWay := was.phase == v1alpha1.CSVPhaseInstalling
	gaveUp := was.reason == v1alpha1.CSVReasonInstallCheckFailed || was.reason == v1alpha1.CSVReasonAPIServiceInstallFailed
	unhealthy := was.reason == v1alpha1.CSVReasonComponentUnhealthy || was.reason == v1alpha1.CSVReasonAPIServiceResourceIssue
	stalled, ailing := v1alpha1.CSVReasonInstallCheckFailed, v1alpha1.CSVReasonComponentUnhealthy
	if o.apiService {
		stalled, ailing = v1alpha1.CSVReasonAPIServiceInstallFailed, v1alpha1.CSVReasonAPIServiceResourceIssue
	}
	switch {
	case errors.As(o.err, new(*owned.ConflictError)):
		return failed(v1alpha1.CSVReasonOwnerConflict, o.err.Error())
	case apierrors.IsForbidden(o.err):
		return failed(v1alpha1.CSVReasonComponentFailedNoRetry, "install strategy failed: "+o.err.Error())
	case o.err != nil && was.phase == v1alpha1.CSVPhaseSucceeded && !apierrors.IsInvalid(o.err):
		return was // A hiccup of the API server says nothing about the operator.
	case o.err != nil:
		return failed(v1alpha1.CSVReasonComponentFailed, "install strategy failed: "+o.err.Error())
	case o.rotated && was.phase == v1alpha1.CSVPhaseSucceeded:
		return state{v1alpha1.CSVPhasePending, v1alpha1.CSVReasonNeedsCertRotation, "CA certificate expires soon; rotating it"}
	case o.waiting == "" && (underWay || gaveUp || unhealthy || was.phase == v1alpha1.CSVPhaseSucceeded):
		return state{v1alpha1.CSVPhaseSucceeded, v1alpha1.CSVReasonInstallSuccessful, "install strategy completed with no errors"}
	case o.waiting == "":
		// Predecessors must see that this one has begun before their objects go.
		return state{v1alpha1.CSVPhaseInstalling, v1alpha1.CSVReasonInstallSuccessful, "waiting for install components to report healthy"}
	case o.changed:
		return installing
	case o.deadlineExceeded, gaveUp, underWay && csv.Status.LastTransitionTime != nil && now.Sub(csv.Status.LastTransitionTime.Time) > installTimeout:
		return failed(stalled, "install timeout: "+o.waiting)
	case (unhealthy || was.phase == v1alpha1.CSVPhaseSucceeded) && !o.rolling:
		return failed(ailing, o.waiting)
	}
	return installing
}

// path returns the states that lead from a CSV's present one to another, as OLM passes through them.
func path(csv *CSV, to state) []state {
	from := stateOf(csv)
	if to.phase == from.phase && (to.phase != v1alpha1.CSVPhaseFailed || to.reason == from.reason) {
		return []state{to}
	}
	var steps []state
	applied := to.phase == v1alpha1.CSVPhaseInstalling || to.reason == v1alpha1.CSVReasonComponentFailed || to.reason == v1alpha1.CSVReasonComponentFailedNoRetry
	switch {
	case from.phase == v1alpha1.CSVPhaseNone:
		steps = append(steps, state{v1alpha1.CSVPhasePending, v1alpha1.CSVReasonRequirementsUnknown, "requirements not yet checked"})
	case from.phase == v1alpha1.CSVPhaseSucceeded && to.reason == v1alpha1.CSVReasonRequirementsNotMet:
		steps = append(steps, state{v1alpha1.CSVPhaseFailed, to.reason, to.message})
	case to.phase == v1alpha1.CSVPhaseDeleting && from.phase != v1alpha1.CSVPhaseReplacing:
		steps = append(steps, state{v1alpha1.CSVPhaseReplacing, v1alpha1.CSVReasonBeingReplaced, "being replaced"})
	case applied && (from.phase == v1alpha1.CSVPhaseFailed || from.phase == v1alpha1.CSVPhaseReplacing):
		steps = append(steps, state{v1alpha1.CSVPhasePending, v1alpha1.CSVReasonNeedsReinstall, fmt.Sprintf("installing again after %s", from.reason)})
	}
	if applied && from.phase != v1alpha1.CSVPhaseInstalling {
		steps = append(steps, state{v1alpha1.CSVPhaseInstallReady, v1alpha1.CSVReasonRequirementsMet, "all requirements found, attempting install"})
	}
	return append(steps, to)
}
