package playbook

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Types of events, named as ansible-runner names them.
const (
	TaskStarted = "playbook_on_task_start"
	TaskOK      = "runner_on_ok"
	TaskFailed  = "runner_on_failed"
	Unreachable = "runner_on_unreachable"
	Finished    = "playbook_on_stats"
)

// Event is one step of a run. It holds nothing of a result under no_log.
type Event struct {
	Type   string `json:"event"`
	Task   string `json:"task"`
	Action string `json:"action"`
	// Path is the task's file and line.
	Path string `json:"path"`
	Host string `json:"host"`
	// Message is why a task failed, or what a debug task says.
	Message string `json:"message"`
	Changed bool   `json:"changed"`
	// Ignored marks a failure that the playbook goes on from.
	Ignored bool `json:"ignored"`
	// Hosts is the recap, in the last event.
	Hosts map[string]Counts `json:"hosts"`
}

// Counts are the outcomes of tasks.
type Counts struct {
	OK          int64 `json:"ok"`
	Changed     int64 `json:"changed"`
	Skipped     int64 `json:"skipped"`
	Failures    int64 `json:"failures"`
	Unreachable int64 `json:"unreachable"`
}

// Stats is the recap of a run, summed over its hosts.
type Stats struct {
	Counts
	Completion time.Time
}

// Failure is a run that Ansible counts as failed, or that did not come to its end.
type Failure struct {
	// Tasks are those whose failure was neither ignored nor rescued.
	Tasks []Event
	// Cause is set if no task is to blame.
	Cause string
}

func (f *Failure) Error() string {
	lines := []string{f.Cause}
	for _, task := range f.Tasks {
		lines = append(lines, fmt.Sprintf("%s failed: %s", task.describe(), cmp.Or(task.Message, "it gave no message")))
	}
	return strings.TrimSpace(strings.Join(lines, "\n"))
}

func (e Event) describe() string {
	if e.Path == "" {
		return fmt.Sprintf("task %q", e.Task)
	}
	return fmt.Sprintf("task %q (%s)", e.Task, e.Path)
}

// report is what a run's events come to.
type report struct {
	// current is the task that started last, and failed has each host's failures that were not ignored.
	current  Event
	failed   map[string][]Event
	hosts    map[string]Counts
	finished time.Time
}

func readEvents(from io.Reader, onEvent func(Event)) report {
	r := report{failed: map[string][]Event{}}
	// Ansible must never wait on a full pipe.
	defer io.Copy(io.Discard, from) //nolint:errcheck // The exit status tells what matters.
	for decoder := json.NewDecoder(from); ; {
		var event Event
		if decoder.Decode(&event) != nil {
			return r
		}
		switch event.Type {
		case TaskStarted:
			r.current = event
		case TaskFailed, Unreachable:
			if !event.Ignored {
				r.failed[event.Host] = append(r.failed[event.Host], event)
			}
		case Finished:
			r.hosts, r.finished = event.Hosts, time.Now()
		}
		if onEvent != nil {
			onEvent(event)
		}
	}
}

// stats returns nil for a run that did not come to its end.
func (r report) stats() *Stats {
	if r.finished.IsZero() {
		return nil
	}
	s := &Stats{Completion: r.finished}
	for _, host := range r.hosts {
		s.OK, s.Changed, s.Skipped = s.OK+host.OK, s.Changed+host.Changed, s.Skipped+host.Skipped
		s.Failures, s.Unreachable = s.Failures+host.Failures, s.Unreachable+host.Unreachable
	}
	return s
}

// judge follows Ansible's exit status. The events only supply the words.
func (r report) judge(exit error, problems string) error {
	if exit == nil && !r.finished.IsZero() {
		return nil
	}
	var failure Failure
	for _, host := range slices.Sorted(maps.Keys(r.hosts)) {
		// A rescued failure looks like any other, but a host stops at those that count, so they are its last.
		failed, counted := r.failed[host], int(r.hosts[host].Failures+r.hosts[host].Unreachable)
		failure.Tasks = append(failure.Tasks, failed[max(0, len(failed)-counted):]...)
	}
	if len(failure.Tasks) == 0 {
		failure.Cause = r.stopped(cmp.Or(exit, errors.New("it reported no result")))
		if complaint := lastComplaint(problems); complaint != "" {
			failure.Cause += "\n" + complaint
		}
	}
	return &failure
}

func (r report) interrupted(cause error) error { return &Failure{Cause: r.stopped(cause)} }

func (r report) stopped(cause error) string {
	if r.current.Task == "" {
		return fmt.Sprintf("ansible-playbook stopped: %v", cause)
	}
	return fmt.Sprintf("ansible-playbook stopped at %s: %v", r.current.describe(), cause)
}

var (
	errorStart = regexp.MustCompile(`(?m)^(ERROR!|\[ERROR\])`)
	// quotation starts the lines of a playbook that Ansible prints after an error. They may be those of a no_log task.
	quotation  = regexp.MustCompile(`(?s)(, but may\s+be elsewhere|\n\n\d+ |\n\n +\d+ ).*`)
	whitespace = regexp.MustCompile(`\s+`)
)

// lastComplaint picks the error out of Ansible's standard error, which also holds warnings.
func lastComplaint(text string) string {
	if found := errorStart.FindAllStringIndex(text, -1); found != nil {
		text = quotation.ReplaceAllString(text[found[len(found)-1][0]:], "")
	} else {
		text = strings.TrimSpace(text)
		text = text[strings.LastIndexByte(text, '\n')+1:]
	}
	return strings.TrimSpace(whitespace.ReplaceAllString(text, " "))
}
