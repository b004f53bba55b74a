package modules

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/util/retry"
)

type statusArguments struct {
	connection
	APIVersion   string           `json:"api_version"`
	Kind         string           `json:"kind"`
	Name         string           `json:"name"`
	Namespace    string           `json:"namespace"`
	Status       map[string]any   `json:"status"`
	Conditions   []map[string]any `json:"conditions"`
	Replace      bool             `json:"replace"`
	ReplaceLists bool             `json:"replace_lists"`
}

func (r Run) setStatus(ctx context.Context, a statusArguments) (result, error) {
	wanted, err := a.wanted()
	if err != nil {
		return nil, err
	}
	cluster, err := r.connect(a.connection)
	if err != nil {
		return nil, err
	}
	resource, err := cluster.resource(ctx, a.APIVersion, a.Kind, a.Namespace)
	if err != nil {
		return nil, err
	}
	var answer result
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		object, err := resource.Get(ctx, a.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		before := object.GetResourceVersion()
		current, _ := object.Object["status"].(map[string]any)
		if a.Replace {
			object.Object["status"] = wanted
			object, err = resource.UpdateStatus(ctx, object, metav1.UpdateOptions{})
		} else if merged := withConditions(wanted, current, time.Now()); !contains(current, merged, !a.ReplaceLists) {
			patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"resourceVersion": before}, "status": merged})
			object, err = resource.Patch(ctx, a.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		}
		if apierrors.IsNotFound(err) {
			return fmt.Errorf("%s %s has no status subresource: add `subresources: {status: {}}` to its CRD", a.Kind, a.Name)
		} else if err != nil {
			return err
		}
		answer = result{"result": object.Object, "changed": object.GetResourceVersion() != before}
		return nil
	})
	return answer, err
}

// wanted is the status that the task gives, with its conditions in it.
func (a statusArguments) wanted() (map[string]any, error) {
	status := map[string]any{}
	maps.Copy(status, a.Status)
	if len(a.Conditions) == 0 {
		return status, nil
	}
	if status["conditions"] != nil {
		return nil, errors.New("conditions are given both under status and beside it: give them once")
	}
	var conditions []any
	for _, condition := range a.Conditions {
		maps.DeleteFunc(condition, func(_ string, value any) bool { return value == nil })
		for _, key := range []string{"lastHeartbeatTime", "lastTransitionTime"} {
			if text, ok := condition[key].(string); ok {
				// `date --rfc-3339` writes a space, which Kubernetes does not take.
				text = strings.Replace(text, " ", "T", 1)
				if _, err := time.Parse(time.RFC3339, text); err != nil {
					return nil, fmt.Errorf("condition %v: %s is not an RFC 3339 time: %w", condition["type"], key, err)
				}
				condition[key] = text
			}
		}
		conditions = append(conditions, condition)
	}
	status["conditions"] = conditions
	return status, nil
}

// withConditions returns wanted with its conditions merged, by type, into those of the current status.
func withConditions(wanted, current map[string]any, now time.Time) map[string]any {
	given, _ := wanted["conditions"].([]any)
	if len(given) == 0 {
		return wanted
	}
	merged, _ := current["conditions"].([]any)
	merged = slices.Clone(merged)
	for _, item := range given {
		condition, ok := item.(map[string]any)
		if !ok {
			return wanted
		}
		condition = maps.Clone(condition)
		at := condition["lastTransitionTime"]
		delete(condition, "lastTransitionTime")
		i := slices.IndexFunc(merged, func(c any) bool { return contains(c, map[string]any{"type": condition["type"]}, false) })
		if i < 0 {
			i, merged = len(merged), append(merged, nil)
		} else if contains(merged[i], condition, false) {
			continue
		}
		if old, _ := merged[i].(map[string]any); at == nil && reflect.DeepEqual(old["status"], condition["status"]) {
			at = old["lastTransitionTime"]
		}
		if at == nil {
			at = now.UTC().Format(time.RFC3339)
		}
		condition["lastTransitionTime"], merged[i] = at, condition
	}
	wanted = maps.Clone(wanted)
	wanted["conditions"] = merged
	return wanted
}

// contains reports whether have holds all of want. With looseLists, a list need only have the wanted items.
func contains(have, want any, looseLists bool) bool {
	switch want := want.(type) {
	case map[string]any:
		have, _ := have.(map[string]any)
		for key, value := range want {
			if !contains(have[key], value, looseLists) {
				return false
			}
		}
		return true
	case []any:
		if have, ok := have.([]any); ok && looseLists {
			return !slices.ContainsFunc(want, func(item any) bool {
				return !slices.ContainsFunc(have, func(other any) bool { return reflect.DeepEqual(item, other) })
			})
		}
	}
	return reflect.DeepEqual(have, want)
}
