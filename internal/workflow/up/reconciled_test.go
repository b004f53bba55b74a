package up

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"operon.dev/operon/internal/manifest"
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

func TestOnlyTheOperatorsStatusForThePresentSpecCounts(t *testing.T) {
	const none = "is applied, but has no status from the operator for its present spec so far"
	for _, test := range []struct{ name, writer, status, want string }{
		{"no status", "nobody", "null", none},
		{"the CRD's default", "nobody", "{phase: Pending}", none},
		{"the sample's own", "operon", "{phase: Pending}", none},
		{"for an older spec", "manager", "{observedGeneration: 1}", none},
		{"for this spec", "manager", "{observedGeneration: 2}", "is reconciled"},
		{"with no generation", "manager", "{phase: Done}", "is reconciled"},
		{"not ready", "manager", "{conditions: [{type: Ready, status: 'False'}]}", "is reconciled, but not ready"},
	} {
		field := "f:status"
		if test.writer == "nobody" {
			field = "f:spec"
		}
		objects, err := manifest.Parse("sample.yaml", []byte("{apiVersion: a.example/v1, kind: Doo, status: "+test.status+
			", metadata: {name: one, generation: 2, managedFields: [{manager: "+test.writer+", fieldsV1: {'"+field+"': {}}}]}}"))
		if err != nil {
			t.Fatal(err)
		}
		sample := observe(objects[0].Unstructured)
		if got, _, _ := strings.Cut(sample.String(), "\n"); got != "Doo one "+test.want || (summary([]Sample{sample}) == "0 of 1 reconciled") != (test.want == none) {
			t.Errorf("%s: %s (%s)", test.name, got, summary([]Sample{sample}))
		}
	}
}
