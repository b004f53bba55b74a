// Package watches reads watches.yaml, which says what a Helm or Ansible operator does for each kind.
package watches

import (
	"encoding/json"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"operon.dev/operon/internal/manifest"
)

// FileName is the file's name in a project and in its image.
const FileName = "watches.yaml"

// Watch has the fields that both runtimes know. A runtime's own entry embeds it.
type Watch struct {
	Group   string `json:"group"`
	Version string `json:"version"`
	Kind    string `json:"kind"`
	// ReconcilePeriod, unless it is zero, beats the flag.
	ReconcilePeriod         Duration             `json:"reconcilePeriod,omitempty"`
	WatchDependentResources *bool                `json:"watchDependentResources,omitempty"`
	Selector                metav1.LabelSelector `json:"selector,omitzero"`

	// Source is where the entry starts.
	Source manifest.Source `json:"-"`
}

// Common returns the shared part of an entry.
func (w *Watch) Common() *Watch { return w }

// GVK is the kind that is watched.
func (w *Watch) GVK() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: w.Group, Version: w.Version, Kind: w.Kind}
}

// WatchesDependents reports whether a change to what a resource made leads to a reconcile.
func (w *Watch) WatchesDependents() bool {
	return w.WatchDependentResources == nil || *w.WatchDependentResources
}

// Duration is written as in Go: "90s", or a bare 0.
type Duration time.Duration

// UnmarshalJSON implements json.Unmarshaler.
func (d *Duration) UnmarshalJSON(data []byte) error {
	text := string(data)
	if text == "null" {
		return nil
	}
	_ = json.Unmarshal(data, &text) // A number stays as it is written.
	parsed, err := time.ParseDuration(text)
	if *d = Duration(parsed); err != nil || parsed < 0 {
		return fmt.Errorf("%s is not a duration such as 90s or 10m", data)
	}
	return nil
}

// Parse returns a file's entries. Keys that E lacks are ignored, as other runtimes do.
func Parse[E any, P interface {
	*E
	Common() *Watch
}](file string, data []byte) ([]E, error) {
	documents, err := manifest.Documents(file, data)
	if err != nil {
		return nil, err
	}
	var entries []E
	locator, seen := manifest.NewLocator(data), map[schema.GroupVersionKind]manifest.Source{}
	for _, document := range documents {
		var items []json.RawMessage
		if err := json.Unmarshal(document.JSON, &items); err != nil {
			return nil, document.Source.Errorf(`this must be a list, with an entry that starts "- group:" for each kind`)
		}
		for i, item := range items {
			var entry E
			w, source := P(&entry).Common(), locator.Find(document.Source, fmt.Sprintf("[%d]", i))
			if err := json.Unmarshal(item, &entry); err != nil {
				return nil, source.Errorf("%w", err)
			}
			if w.Source = source; w.Version == "" || w.Kind == "" {
				return nil, source.Errorf("this entry needs a version and a kind")
			}
			if _, err := metav1.LabelSelectorAsSelector(&w.Selector); err != nil {
				return nil, source.Errorf("selector: %w", err)
			}
			if first, repeated := seen[w.GVK()]; repeated {
				return nil, source.Errorf("%s %s is watched at line %d already; keep one entry", w.Kind, w.GVK().GroupVersion(), first.Line)
			}
			seen[w.GVK()], entries = source, append(entries, entry)
		}
	}
	return entries, nil
}
