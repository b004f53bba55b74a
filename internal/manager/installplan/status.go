package installplan

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"operon.dev/operon/internal/manager/owned"
)

const (
	// patience is how long errors that may pass by themselves leave a plan in the phase Installing.
	patience     = time.Minute
	messageLimit = 4096
)

// refusal is an error that trying again will not cure before something else changes.
type refusal struct{ error }

func (r *refusal) Unwrap() error { return r.error }

func refuse(format string, args ...any) error { return &refusal{fmt.Errorf(format, args...)} }

// holdup is a reason to wait that is no fault of the plan's.
type holdup struct{ error }

func holdUp(format string, args ...any) error { return &holdup{fmt.Errorf(format, args...)} }

// Trouble returns why a plan has failed or waits, or "".
func Trouble(plan *v1alpha1.InstallPlan) string {
	if installed := plan.Status.GetCondition(v1alpha1.InstallPlanInstalled); installed.Status == corev1.ConditionFalse {
		return installed.Message
	}
	return ""
}

// Running reports whether a plan is being carried out, with nothing in its way.
func Running(plan *v1alpha1.InstallPlan) bool {
	return plan.Status.Phase == v1alpha1.InstallPlanPhaseInstalling && Trouble(plan) == ""
}

// conclude sets the status that an attempt's outcome calls for. Notes are what its checks found worth telling.
func conclude(plan *v1alpha1.InstallPlan, err error, notes []string, now metav1.Time) {
	status := &plan.Status
	if err == nil {
		if len(notes) > 0 || !plan.Spec.Approved || Trouble(plan) != "" || strings.HasPrefix(status.Message, retrying) {
			status.Message = owned.Shorten(strings.Join(notes, "\n"), messageLimit)
		}
		if plan.Spec.Approved {
			status.Phase = v1alpha1.InstallPlanPhaseComplete
			status.SetCondition(v1alpha1.ConditionMet(v1alpha1.InstallPlanInstalled, &now))
		} else {
			status.Phase, status.Conditions = v1alpha1.InstallPlanPhaseRequiresApproval, nil
		}
		return
	}

	message := owned.Shorten(err.Error(), messageLimit)
	phase, reason := v1alpha1.InstallPlanPhaseInstalling, v1alpha1.InstallPlanReasonComponentFailed
	var refused *refusal
	var held *holdup
	switch {
	case errors.As(err, &refused), apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		phase = v1alpha1.InstallPlanPhaseFailed
	case errors.As(err, &held):
		reason = v1alpha1.InstallPlanReasonInstallCheckFailed
	case apierrors.IsForbidden(err):
		message = retrying + message
	case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err):
		return // Someone wrote in between. The next attempt follows at once.
	case status.StartTime != nil && now.Sub(status.StartTime.Time) > patience:
		phase = v1alpha1.InstallPlanPhaseFailed
	default:
		status.Phase, status.Message, status.Conditions = phase, retrying+message, nil
		return
	}
	status.Phase, status.Message = phase, message
	if was := status.GetCondition(v1alpha1.InstallPlanInstalled); was.Reason != reason || was.Message != message {
		status.SetCondition(v1alpha1.ConditionFailed(v1alpha1.InstallPlanInstalled, reason, message, &now))
	}
}

// nextTry returns how long a plan in trouble waits for an event before it is tried again: as long as it has had that
// trouble, within bounds. A try may read every resource of its CRDs.
func nextTry(plan *v1alpha1.InstallPlan, now time.Time) time.Duration {
	since := cmp.Or(plan.Status.GetCondition(v1alpha1.InstallPlanInstalled).LastUpdateTime, &metav1.Time{})
	return min(max(now.Sub(since.Time), time.Second), 15*time.Second)
}

const retrying = "retrying execution due to error: "

// notePull records on a lookup whether its bundle could be fetched.
func notePull(lookup *v1alpha1.BundleLookup, err error, now metav1.Time) {
	if err == nil {
		lookup.Conditions = nil
	} else if message := owned.Shorten(err.Error(), messageLimit); lookup.GetCondition(v1alpha1.BundleLookupFailed).Message != message {
		lookup.SetCondition(v1alpha1.BundleLookupCondition{
			Type: v1alpha1.BundleLookupFailed, Status: corev1.ConditionTrue, Reason: "BundleUnpackFailed", Message: message,
			LastUpdateTime: &now, LastTransitionTime: &now,
		})
	}
}
