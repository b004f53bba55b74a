package helm

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	release "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// clockSkew makes every field of a date differ between two renderings.
const clockSkew = 400*24*time.Hour + time.Hour + time.Minute + time.Second

// takeOver keeps a release that something else has deployed, unless the chart and values now give other objects.
func (j *job) takeOver(ctx context.Context, r *record) (action, error) {
	deployed, err := r.decode()
	if err != nil {
		return advance, err
	}
	have, err := j.parse(deployed.Manifest)
	if err != nil {
		return advance, err
	}
	// What is random or the time shows as a difference between renderings. It may hide one of the inputs, so it
	// is passed over only if those are as recorded.
	skews := []time.Duration{0}
	if j.sameInputs(deployed) {
		skews = append(skews, clockSkew, 2*clockSkew)
	}
	var renderings [][]*object
	for _, skew := range skews {
		c, err := j.enabledChart()
		if err != nil {
			return advance, err
		}
		rendered, err := j.render(ctx, c, deployed.Version, deployed.Version == 1, skew)
		if err != nil {
			return advance, err
		}
		objects, err := j.parse(rendered.Manifest)
		if err != nil || len(objects) != len(have) {
			return advance, err
		}
		renderings = append(renderings, objects)
	}
	for i, o := range renderings[0] {
		var others []any
		for _, rendering := range renderings[1:] {
			others = append(others, rendering[i].Object)
		}
		if !slices.ContainsFunc(have, func(h *object) bool { return h.kind() == o.kind() && agree(h.Object, o.Object, others) }) {
			return advance, nil
		}
	}
	metav1.SetMetaDataAnnotation(&r.ObjectMeta, inputsAnnotation, j.inputs)
	j.watchRecords(ctx)
	return keep, j.save(ctx, r, r.status(), "")
}

// sameInputs compares all that a record has of the chart and the values.
func (j *job) sameInputs(r *release.Release) bool {
	if r.Chart == nil || r.Chart.Metadata == nil || r.Chart.Metadata.Version != j.chart.Metadata.Version || len(r.Chart.Templates) != len(j.chart.Templates) {
		return false
	}
	templates := map[string]string{}
	for _, file := range j.chart.Templates {
		templates[file.Name] = string(file.Data)
	}
	for _, file := range r.Chart.Templates {
		if file == nil || templates[file.Name] != string(file.Data) {
			return false
		}
	}
	return len(r.Config)+len(j.values) == 0 || sameContent(r.Config, j.values)
}

// agree reports whether what is recorded equals what is rendered, wherever the other renderings equal that too.
func agree(recorded, rendered any, others []any) bool {
	descend := func(step func(any) any) (below []any) {
		for _, other := range others {
			below = append(below, step(other))
		}
		return below
	}
	if !slices.ContainsFunc(others, func(other any) bool { return !sameContent(rendered, other) }) {
		return sameContent(recorded, rendered)
	}
	switch rendered := rendered.(type) {
	case map[string]any:
		fields, ok := recorded.(map[string]any)
		for key, value := range rendered {
			ok = ok && agree(fields[key], value, descend(func(other any) any { m, _ := other.(map[string]any); return m[key] }))
		}
		return ok && len(fields) == len(rendered)
	case []any:
		items, ok := recorded.([]any)
		for i, value := range rendered {
			ok = ok && len(items) == len(rendered) && agree(items[i], value, descend(func(other any) any {
				if list, _ := other.([]any); i < len(list) {
					return list[i]
				}
				return nil
			}))
		}
		return ok
	}
	return true
}

// sameContent compares as JSON, to which all numbers are of one type.
func sameContent(a, b any) bool {
	x, _ := json.Marshal(a) // Both came from JSON or YAML.
	y, _ := json.Marshal(b)
	return slices.Equal(x, y)
}
