package up

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAFailedReleaseCountsUnlessItIsBeingTriedAgain(t *testing.T) {
	sample := Sample{Reconciled: true, Conditions: []metav1.Condition{{Type: "ReleaseFailed", Status: metav1.ConditionTrue}}}
	if sample.failure("ReleaseFailed") == nil {
		t.Error("the failure is not seen")
	}
	sample.Conditions = append(sample.Conditions, metav1.Condition{Type: "Ready", Reason: "Progressing", Message: "The pre-install hook Job a/b is running."})
	if err := sample.failure("ReleaseFailed"); err != nil || !sample.running() {
		t.Errorf("the hook is not waited for: %v", err)
	}
}

func TestOnlyASamplesOwnErrorCountsAgainstIt(t *testing.T) {
	sample := Sample{Kind: "Database", Name: "database"}
	for line, want := range map[string]bool{
		`Reconciler error {"controllerKind": "Database", "name": "database", "error": "no disk"}`:          true,
		`msg="Reconciler error" controllerKind=Database name=database err="no disk"`:                       true,
		`Reconciler error {"error": "Database default/database: no disk"}`:                                 true,
		`Reconciler error {"controllerKind": "Database", "name": "database-two"}`:                          false,
		`Reconciler error {"controllerKind": "DatabaseCluster", "name": "database", "error": "no quorum"}`: false,
	} {
		if got := sample.namedIn(line); got != want {
			t.Errorf("%s: got %v", line, got)
		}
	}
}
