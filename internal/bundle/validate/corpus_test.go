package validate_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"operon.dev/operon/internal/bundle/validate"
	"operon.dev/operon/internal/testenv"
)

// causes maps the words of operator-sdk's first error to the rule that reports the same fault.
var causes = []struct{ words, rule string }{
	{"spec.preserveUnknownFields", "crd-v1beta1"},
	{"api-approved.kubernetes.io", "crd-protected-group"},
	{"metadata.namespace: Forbidden", "namespace-set"},
	{"invalid service account found", "service-account-clash"},
	{"example must have a provided API", "example-not-provided"},
	{"is present in bundle", "crd-not-owned"},
	{"error decoding example", "examples-syntax"},
	{"invalid character at", "examples-syntax"},
	// operator-sdk loses its place in a file of several objects, and blames the YAML.
	{"unable to parse CRD chaosengines", "several-objects"},
}

func errorRules(report validate.Report) []string {
	var rules []string
	for _, finding := range report.Findings.Of(validate.Error) {
		rules = append(rules, finding.Rule)
	}
	slices.Sort(rules)
	return slices.Compact(rules)
}

func TestCorpusVerdictsAgree(t *testing.T) {
	root := testenv.Corpus(t, "bundles")
	reports, err := validate.All(t.Context(), nil, []string{root})
	if err != nil {
		t.Fatal(err)
	}
	byDir := map[string]validate.Report{}
	for _, report := range reports {
		byDir[report.Location] = report
	}
	table, err := os.ReadFile(testenv.Corpus(t, "reference", "verdicts.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	agreed, onlyV1beta1 := 0, 0
	for line := range strings.Lines(string(table)) {
		columns := strings.SplitN(line, "\t", 3)
		report := byDir[filepath.Join(root, columns[0])]
		rules := errorRules(report)
		cause := slices.IndexFunc(causes, func(c struct{ words, rule string }) bool { return strings.Contains(columns[2], c.words) })
		switch valid := columns[1] == "valid"; {
		case valid && report.Valid, !valid && cause >= 0 && slices.Contains(rules, causes[cause].rule):
			agreed++
		case valid && slices.Equal(rules, []string{"crd-v1beta1"}):
			onlyV1beta1++ // operator-sdk passes these, though no supported Kubernetes takes them
		default:
			t.Errorf("%s: operator-sdk says %s %.150s, we find:\n%.600v", columns[0], columns[1], columns[2], report.Findings.Err())
		}
	}
	if len(reports) != 1008 || agreed != 986 || onlyV1beta1 != 22 {
		t.Errorf("of %d bundles %d agree, and %d differ only by a v1beta1 CRD", len(reports), agreed, onlyV1beta1)
	}
}

func TestCorpusRecentBundlesAreValid(t *testing.T) {
	reports, err := validate.All(t.Context(), nil, []string{testenv.Corpus(t, "recent")})
	if err != nil || len(reports) != 20 {
		t.Fatalf("got %d reports and error %v, want 20", len(reports), err)
	}
	for _, report := range reports {
		if !report.Valid {
			t.Error(report.Findings.Err())
		}
	}
}
