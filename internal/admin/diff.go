package admin

import (
	"bytes"
	"maps"
	"slices"

	textdiff "github.com/rogpeppe/go-internal/diff"
	"sigs.k8s.io/yaml"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/kube"
)

// Difference is how one object differs between two versions of an operator.
type Difference struct {
	// Action is Created, Configured or Deleted, and Kept for a CRD that is no longer shipped.
	Action kube.Action `json:"action"`
	// Object is its kind and name.
	Object string `json:"object"`
	// Text holds the hunks of a unified diff, for a configured object that is no Secret.
	Text string `json:"text,omitempty"`
}

type described struct {
	kind string
	text []byte
}

// diff compares the Deployments and objects of two bundles. Findings tell of permissions and webhooks.
func diff(old, next *bundle.Bundle) []Difference {
	if old == nil {
		return nil
	}
	before, after := contentOf(old), contentOf(next)
	var differences []Difference
	for _, name := range slices.Sorted(maps.Keys(after)) {
		was, existed := before[name]
		switch now := after[name]; {
		case !existed && old.RawCSV.Unstructured == nil && now.kind != install.DeploymentKind.Kind:
			// Only the old CSV is known.
		case !existed:
			differences = append(differences, Difference{Action: kube.Created, Object: name})
		case bytes.Equal(was.text, now.text):
		case now.kind == "Secret":
			differences = append(differences, Difference{Action: kube.Configured, Object: name})
		default:
			text := textdiff.Diff("old", was.text, "new", now.text)
			differences = append(differences, Difference{kube.Configured, name, string(text[bytes.Index(text, []byte("@@")):])})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if _, stays := after[name]; !stays && before[name].kind == bundle.CRDKind {
			differences = append(differences, Difference{Action: kube.Kept, Object: name})
		} else if !stays {
			differences = append(differences, Difference{Action: kube.Deleted, Object: name})
		}
	}
	return differences
}

func contentOf(b *bundle.Bundle) map[string]described {
	all := map[string]described{}
	add := func(kind, name string, value any) {
		text, _ := yaml.Marshal(value) // It was read from JSON.
		all[kind+" "+name] = described{kind, text}
	}
	for _, deployment := range b.CSV.Spec.InstallStrategy.StrategySpec.DeploymentSpecs {
		add(install.DeploymentKind.Kind, deployment.Name, deployment.Spec)
	}
	for _, object := range b.Objects {
		fields := maps.Clone(object.Object)
		delete(fields, "status")
		add(object.GetKind(), object.GetName(), fields)
	}
	return all
}
