package operator

import (
	"slices"
	"time"
)

// A resource whose pass failed waits for firstRetry, and twice as long after each further failure.
const (
	firstRetry   = 500 * time.Millisecond
	longestRetry = 5 * time.Minute
)

// maxChanges bounds the changes that are remembered for a resource. Past it, a pass is due whoever made them.
const maxChanges = 4096

// schedule decides when a resource gets a pass.
type schedule struct {
	// handled is the trigger of the last pass: a digest of all in the resource that calls for one at once.
	handled uint64
	// due is when the next pass is, if nothing happens before. It may be zero.
	due      time.Time
	failures int
	// changes have happened to dependents since the last pass began, and own are those that passes made.
	changes, own []change
	// ownBefore is how many of own are from before the last pass. Their events may be late, but not by two passes.
	ownBefore int
}

type verdict int

const (
	// idle means that nothing calls for a pass.
	idle verdict = iota
	// hold means that the last pass failed, and that it is too early to try the same again.
	hold
	run
)

func (s *schedule) noteChange(c change) {
	if len(s.changes) <= maxChanges {
		s.changes = append(s.changes, c)
	}
}

// next says what to do now, and takes a pass to begin if that is run.
func (s *schedule) next(trigger uint64, eager bool, now time.Time) verdict {
	foreign := len(s.changes) > maxChanges || slices.ContainsFunc(s.changes, func(c change) bool { return !slices.Contains(s.own, c) })
	switch {
	case trigger != s.handled:
		s.failures = 0
	case !s.due.IsZero() && !now.Before(s.due):
	case s.failures > 0:
		return hold
	case !eager && !foreign:
		s.changes = nil
		return idle
	}
	s.handled, s.changes, s.own = trigger, nil, s.own[s.ownBefore:]
	s.ownBefore = len(s.own)
	return run
}

// finish plans the pass after one that has ended.
func (s *schedule) finish(failed bool, period time.Duration, now time.Time) {
	if failed {
		period = min(firstRetry<<min(s.failures, 16), longestRetry)
		s.failures++
	} else {
		s.failures = 0
	}
	if s.due = (time.Time{}); period > 0 {
		s.due = now.Add(period)
	}
}
