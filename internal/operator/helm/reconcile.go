package helm

import (
	"context"
	"errors"

	releasecommon "helm.sh/helm/v4/pkg/release/common"
)

// action is what a release needs.
type action int

const (
	// keep it as it is, but for drift.
	keep action = iota
	// compare a release of unknown inputs with the chart, and keep it if they agree.
	compare
	// resume the last revision, which failed or was interrupted, as it was rendered.
	resume
	// advance to a new revision.
	advance
)

// decide chooses by the inputs alone, never by what the chart would render now, which may be different every time.
func decide(h history, inputs string) action {
	last, deployed := h.last(), h.deployed()
	switch {
	case deployed != nil && deployed.inputs() == inputs:
		return keep
	case deployed != nil && deployed == last && deployed.inputs() == "":
		return compare
	case last != nil && last.inputs() == inputs && (last.status().IsPending() || last.status() == releasecommon.StatusFailed):
		return resume
	}
	return advance
}

func (j *job) reconcile(ctx context.Context) error {
	j.initialize()
	if j.settled(j.inputs) || j.pass.Held {
		// A release whose upgrade has failed is still looked after.
		if j.upToDate() {
			j.report()
			return nil
		}
		if j.pass.Held && (j.revision == 0 || j.repairFailed) {
			return nil
		}
	}
	h, err := j.readHistory(ctx)
	if err != nil {
		return j.fail(failure{irreconcilable, "ReconcileError", err})
	}
	if !j.pass.Held {
		j.fault = nil
		err = j.release(ctx, &h)
	}
	if deployed := h.deployed(); deployed == nil {
		j.forget()
	} else if err := errors.Join(err, j.maintain(ctx, deployed)); err != nil {
		return j.fail(err)
	}
	if err != nil {
		return j.fail(err)
	}
	j.report()
	return nil
}

// release brings the history to a deployed revision of the present inputs.
func (j *job) release(ctx context.Context, h *history) error {
	fault := failure{releaseFailed, "UpgradeError", nil}
	if h.deployed() == nil {
		fault.reason = "InstallError"
	}
	next := decide(*h, j.inputs)
	if next == compare {
		if next, fault.cause = j.takeOver(ctx, h.deployed()); fault.cause != nil {
			return fault
		}
	}
	if next != resume {
		fault.cause = j.abandon(ctx, *h)
	}
	if fault.cause == nil && next != keep {
		fault.cause = j.deploy(ctx, h, next == resume)
	}
	if fault.cause = errors.Join(fault.cause, j.tidy(ctx, *h)); fault.cause != nil {
		return fault
	}
	return nil
}
