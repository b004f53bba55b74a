package validate

import (
	"net/url"
	"path/filepath"
	"slices"

	"operon.dev/operon/internal/version"
)

// Passed reports whether every bundle is valid.
func Passed(reports []Report) bool {
	return !slices.ContainsFunc(reports, func(r Report) bool { return !r.Valid })
}

type object = map[string]any

// Alpha1 returns the reports in the shape of operator-sdk's json-alpha1 output.
func Alpha1(reports []Report) any {
	outputs := []object{}
	for _, report := range reports {
		for _, finding := range report.Findings {
			outputs = append(outputs, object{"type": finding.Severity, "message": finding.String()})
		}
	}
	return object{"passed": Passed(reports), "outputs": outputs}
}

// SARIF returns the reports as a SARIF 2.1.0 log, which code-review tools show beside the lines.
func SARIF(reports []Report) any {
	results, rules, seen := []object{}, []object{}, map[string]bool{}
	for _, report := range reports {
		for _, finding := range report.Findings {
			if !seen[finding.Rule] {
				seen[finding.Rule], rules = true, append(rules, object{"id": finding.Rule})
			}
			results = append(results, sarifResult(finding))
		}
	}
	return object{
		"$schema": "https://json.schemastore.org/sarif-2.1.0.json",
		"version": "2.1.0",
		"runs": []object{{
			"tool":    object{"driver": object{"name": "operon", "version": version.Operon(), "rules": rules}},
			"results": results,
		}},
	}
}

func sarifResult(finding Finding) object {
	uri := url.URL{Path: filepath.ToSlash(finding.File)}
	if filepath.IsAbs(finding.File) {
		uri.Scheme = "file"
	}
	location := object{"artifactLocation": object{"uri": uri.String()}}
	if finding.Line > 0 {
		location["region"] = object{"startLine": finding.Line}
	}
	finding.File = ""
	return object{
		"ruleId":    finding.Rule,
		"level":     finding.Severity,
		"message":   object{"text": finding.String()},
		"locations": []object{{"physicalLocation": location}},
	}
}
