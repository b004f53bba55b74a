package operator

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// maxMessage is the longest message that Kubernetes' own conditions take.
const maxMessage = 32768

// Condition is an entry of status.conditions.
type Condition struct {
	Type            string
	Status          metav1.ConditionStatus
	Reason, Message string
	// Extra has further fields. Like all values of a status, they must be what decoding JSON gives, with int64 for integers.
	Extra map[string]any
}

// Status returns a copy of the status with the edits so far.
func (p *Pass) Status() map[string]any {
	status := map[string]any{}
	if stored, ok := p.current.Object["status"].(map[string]any); ok {
		status = runtime.DeepCopyJSON(stored)
	}
	for _, edit := range p.edits {
		edit(status)
	}
	return status
}

// Condition returns the condition of a type, with the edits so far.
func (p *Pass) Condition(conditionType string) (Condition, bool) {
	conditions, i := findCondition(p.Status(), conditionType)
	if i < 0 {
		return Condition{}, false
	}
	fields := conditions[i].(map[string]any)
	take := func(key string) string {
		text, _ := fields[key].(string)
		delete(fields, key)
		return text
	}
	take("lastTransitionTime")
	return Condition{take("type"), metav1.ConditionStatus(take("status")), take("reason"), take("message"), fields}, true
}

// SetStatus sets a key of the status, or removes it if value is nil. Keys that no pass sets are kept.
func (p *Pass) SetStatus(key string, value any) {
	p.edits = append(p.edits, func(status map[string]any) {
		if status[key] = value; value == nil {
			delete(status, key)
		}
	})
}

// SetObserved says that the status is about the spec with which the pass began.
func (p *Pass) SetObserved() { p.SetStatus("observedGeneration", p.Resource.GetGeneration()) }

// SetCondition adds or replaces a condition. Its time changes only with its status. Other conditions stay as they are.
func (p *Pass) SetCondition(c Condition) {
	if len(c.Message) > maxMessage {
		c.Message = c.Message[:maxMessage-3] + "..."
	}
	now := time.Now().UTC().Format(time.RFC3339)
	p.edits = append(p.edits, func(status map[string]any) {
		fields := map[string]any{"type": c.Type, "status": string(c.Status), "lastTransitionTime": now}
		for key, text := range map[string]string{"reason": c.Reason, "message": c.Message} {
			if text != "" {
				fields[key] = strings.ToValidUTF8(text, "")
			}
		}
		maps.Copy(fields, c.Extra)
		conditions, i := findCondition(status, c.Type)
		if i < 0 {
			status["conditions"] = append(conditions, fields)
			return
		}
		if before := conditions[i].(map[string]any); before["status"] == fields["status"] && before["lastTransitionTime"] != nil {
			fields["lastTransitionTime"] = before["lastTransitionTime"]
		}
		conditions[i] = fields
	})
}

// RemoveCondition removes the condition of a type, if there is one.
func (p *Pass) RemoveCondition(conditionType string) {
	p.edits = append(p.edits, func(status map[string]any) {
		if conditions, i := findCondition(status, conditionType); i >= 0 {
			status["conditions"] = slices.Delete(conditions, i, i+1)
		}
	})
}

func findCondition(status map[string]any, conditionType string) ([]any, int) {
	conditions, _ := status["conditions"].([]any)
	return conditions, slices.IndexFunc(conditions, func(entry any) bool {
		fields, _ := entry.(map[string]any)
		return fields["type"] == conditionType
	})
}

// WriteStatus writes the edits so far, if they change anything. The loop calls it at the end of every pass.
func (p *Pass) WriteStatus(ctx context.Context) error {
	if p.edits == nil {
		return nil
	}
	err := p.patch(ctx, func() []operation {
		stored, _ := p.current.Object["status"].(map[string]any)
		if status := p.Status(); len(status)+len(stored) > 0 && !reflect.DeepEqual(status, stored) {
			return []operation{{"add", "/status", status}}
		}
		return nil
	}, "status")
	if err != nil {
		return fmt.Errorf("write the status: %w", err)
	}
	p.edits = nil
	return nil
}
