package kustomization_test

import (
	"strings"
	"testing"

	"operon.dev/operon/internal/project/kustomization"
)

func TestAddAndRemove(t *testing.T) {
	for name, test := range map[string]struct{ before, after string }{
		"no list":         {"# Mine\nnamePrefix: a-", "# Mine\nnamePrefix: a-\nresources:\n- b.yaml\n"},
		"empty brackets":  {"resources: [] # None yet\nnamePrefix: a-\n", "resources: # None yet\n- b.yaml\nnamePrefix: a-\n"},
		"only comments":   {"resources:\n#- b.yaml\n", "resources:\n- b.yaml\n#- b.yaml\n"},
		"indented":        {"resources:\n  - a.yaml\n  # Marker\n\n# Next\nimages: []\n", "resources:\n  - a.yaml\n  - b.yaml\n  # Marker\n\n# Next\nimages: []\n"},
		"CRLF and BOM":    {"\ufeffresources:\r\n- a.yaml\r\n", "\ufeffresources:\r\n- a.yaml\r\n- b.yaml\r\n"},
		"mixed line ends": {"resources:\r\n- a.yaml\n- c.yaml\nimages: []\n", "resources:\r\n- a.yaml\n- c.yaml\n- b.yaml\r\nimages: []\n"},
		"spaced brackets": {"resources: [ ]\n", "resources:\n- b.yaml\n"},
		"null":            {"resources: null\n", "resources:\n- b.yaml\n"},
		"separators":      {"---\n---\nresources:\n- a.yaml\n---\n", "---\n---\nresources:\n- a.yaml\n- b.yaml\n---\n"},
		"name as a value": {"namespace: resources\n...\n", "namespace: resources\nresources:\n- b.yaml\n...\n"},
		"UTF-16":          {"\xff\xfe#\x00\n\x00", "#\nresources:\n- b.yaml\n"},
		"no file":         {"", "resources:\n- b.yaml\n"},
		"listed":          {"bases:\n- ./b.yaml\n", "bases:\n- ./b.yaml\n"},
	} {
		added, err := kustomization.Add("k", []byte(test.before), "resources", "b.yaml")
		if err != nil || string(added) != test.after {
			t.Errorf("%s: added %q, %v; want %q", name, added, err, test.after)
		}
		removed, err := kustomization.Remove("k", added, "b.yaml")
		if lost := strings.Count(test.after, "\n") - strings.Count(string(removed), "\n"); err != nil || lost != 1 || strings.Contains(string(removed), "\n- b.yaml") {
			t.Errorf("%s: removed to %q, %v", name, removed, err)
		}
	}
}

func TestAddRefusesAListInBrackets(t *testing.T) {
	if _, err := kustomization.Add("k", []byte("resources: [a.yaml]\n"), "resources", "b.yaml"); err == nil || !strings.Contains(err.Error(), "one item on each line") {
		t.Errorf("got error %v", err)
	}
}
