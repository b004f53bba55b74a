package ansible

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"operon.dev/operon/internal/operator"
	"operon.dev/operon/internal/operator/ansible/playbook"
)

// The types of conditions. Running stays true after a good run, with the reason Successful.
const (
	running    = "Running"
	successful = "Successful"
	failure    = "Failure"
)

// markRunning leaves Successful alone if the spec is the one that it is about.
func markRunning(pass *operator.Pass) {
	pass.SetCondition(operator.Condition{Type: running, Status: metav1.ConditionTrue, Reason: running, Message: "Running reconciliation"})
	if _, ok := pass.Condition(successful); ok && pass.Status()["observedGeneration"] != any(pass.Resource.GetGeneration()) {
		pass.SetCondition(operator.Condition{Type: successful, Status: metav1.ConditionFalse, Reason: running})
	}
}

func markFinished(pass *operator.Pass, stats *playbook.Stats, err error) {
	var result map[string]any
	if stats != nil {
		result = map[string]any{"ansibleResult": map[string]any{
			"ok": stats.OK, "changed": stats.Changed, "skipped": stats.Skipped, "failures": stats.Failures + stats.Unreachable,
			"completion": stats.Completion.UTC().Format("2006-01-02T15:04:05.000000-07:00"),
		}}
	}
	pass.SetObserved()
	if err != nil {
		pass.SetCondition(operator.Condition{Type: running, Status: metav1.ConditionFalse, Reason: "Failed"})
		pass.SetCondition(operator.Condition{Type: successful, Status: metav1.ConditionFalse, Reason: "Failed"})
		pass.SetCondition(operator.Condition{Type: failure, Status: metav1.ConditionTrue, Reason: "Failed", Message: err.Error(), Extra: result})
		return
	}
	pass.SetCondition(operator.Condition{Type: running, Status: metav1.ConditionTrue, Reason: successful, Message: "Awaiting next reconciliation", Extra: result})
	pass.SetCondition(operator.Condition{Type: successful, Status: metav1.ConditionTrue, Reason: successful, Message: "Last reconciliation succeeded"})
	pass.SetCondition(operator.Condition{Type: failure, Status: metav1.ConditionFalse, Reason: successful})
}
