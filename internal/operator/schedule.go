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

// A pass may set off the next: it edits its own resource, or another controller answers one of its writes within
// echoTime. After freeEchoes of these in a row the next waits for firstEchoDelay, and each further one four times as long.
const (
	echoTime       = 2 * time.Second
	freeEchoes     = 3
	firstEchoDelay = 10 * time.Second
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
	// edits are the versions of the resource, since the last pass began, in which its trigger changed.
	edits []string
	// changedAt is the time of the last of changes, and finishedAt that of the last pass's end.
	changedAt, finishedAt time.Time
	// echoes counts the passes in a row that only the one before had called for.
	echoes int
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

func (s *schedule) noteEdit(resourceVersion string) {
	if len(s.edits) <= maxChanges {
		s.edits = append(s.edits, resourceVersion)
	}
}

// isEcho reports whether all that calls for a pass was set off by the last one.
func (s *schedule) isEcho(trigger uint64) bool {
	written := s.own[s.ownBefore:]
	byOthers := func(edit string) bool {
		return !slices.ContainsFunc(written, func(c change) bool { return c.resourceVersion == edit })
	}
	if trigger != s.handled && (len(s.edits) == 0 || slices.ContainsFunc(s.edits, byOthers)) {
		return false
	}
	answers := slices.DeleteFunc(slices.Clone(s.changes), func(c change) bool { return slices.Contains(s.own, c) })
	if len(answers) == 0 {
		return trigger != s.handled
	}
	return s.changedAt.Before(s.finishedAt.Add(echoTime)) &&
		!slices.ContainsFunc(answers, func(c change) bool { return !slices.ContainsFunc(written, c.sameObject) })
}

// next says what to do now, and takes a pass to begin if that is run.
func (s *schedule) next(trigger uint64, eager bool, now time.Time) verdict {
	foreign := len(s.changes) > maxChanges || slices.ContainsFunc(s.changes, func(c change) bool { return !slices.Contains(s.own, c) })
	echo := !eager && s.isEcho(trigger)
	switch {
	case trigger != s.handled && !echo:
		s.failures = 0
	case !s.due.IsZero() && !now.Before(s.due):
	case s.failures > 0:
		return hold
	case echo && s.echoes >= freeEchoes:
		if at := s.finishedAt.Add(firstEchoDelay << (2 * min(s.echoes-freeEchoes, 8))); now.Before(at) {
			if s.due.IsZero() || at.Before(s.due) {
				s.due = at
			}
			return idle
		}
	case !eager && !foreign && !echo:
		s.changes = nil
		return idle
	}
	s.handled, s.changes, s.own = trigger, nil, s.own[s.ownBefore:]
	s.ownBefore, s.edits = len(s.own), nil
	if s.echoes++; !echo {
		s.echoes = 0
	}
	return run
}

// finish plans the pass after one that has ended.
func (s *schedule) finish(failed bool, period time.Duration, now time.Time) {
	s.finishedAt = now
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
