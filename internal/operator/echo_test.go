package operator

import (
	"strconv"
	"testing"
	"time"
)

func TestPassesThatSetOffTheNextAreDamped(t *testing.T) {
	pod := change{name: "pod"}
	for name, pass := range map[string]func(s *schedule, version int, now time.Time) (trigger uint64){
		"it edits its resource": func(s *schedule, version int, _ time.Time) uint64 {
			s.own = append(s.own, change{name: "resource", resourceVersion: strconv.Itoa(version)})
			s.noteEdit(strconv.Itoa(version))
			return s.handled + 1
		},
		"another controller answers its write": func(s *schedule, version int, now time.Time) uint64 {
			pod.resourceVersion = strconv.Itoa(2 * version)
			s.own = append(s.own, pod)
			pod.resourceVersion = strconv.Itoa(2*version + 1)
			s.noteChange(pod)
			s.changedAt = now
			return s.handled
		},
	} {
		t.Run(name, func(t *testing.T) {
			var s schedule
			now, trigger, passes := time.Now(), uint64(1), 0
			for end := now.Add(time.Hour); now.Before(end); now = now.Add(time.Second) {
				if s.next(trigger, false, now) == run {
					passes++
					trigger = pass(&s, passes, now)
					s.finish(false, 0, now)
				}
			}
			if passes != 9 {
				t.Errorf("%d passes in an hour, want 9", passes)
			}
			drifted, edited := s, s
			drifted.noteChange(change{name: "pod", resourceVersion: "1000"})
			drifted.changedAt = now
			edited.noteEdit("1001")
			if drifted.next(trigger, false, now) != run || edited.next(trigger+1, false, now) != run {
				t.Error("a change by someone else has to wait")
			}
		})
	}
}
