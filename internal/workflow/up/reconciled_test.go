package up

import "testing"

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
