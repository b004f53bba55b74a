package ansible

import (
	"strings"

	"github.com/go-logr/logr"

	"operon.dev/operon/internal/operator/ansible/playbook"
)

// LogEvents says how much of a run is logged.
type LogEvents string

// The choices of --ansible-log-events.
const (
	// LogTasks logs each task's start, failures, what debug tasks say, and the recap.
	LogTasks LogEvents = "tasks"
	// LogEverything logs each task's outcome too.
	LogEverything LogEvents = "everything"
	LogNothing    LogEvents = "nothing"
)

func (l LogEvents) log(log logr.Logger, event playbook.Event) {
	if l == LogNothing {
		return
	}
	log = log.WithValues("event_type", event.Type)
	action := event.Action[strings.LastIndexByte(event.Action, '.')+1:]
	switch {
	case event.Type == playbook.Finished:
		log.Info("Run finished", "recap", event.Hosts)
	case event.Type == playbook.TaskFailed || event.Type == playbook.Unreachable:
		// It may yet be rescued. The loop logs the error of a run that fails.
		log.Info("Task failed", "task", event.Task, "path", event.Path, "message", event.Message, "ignored", event.Ignored)
	case event.Type == playbook.TaskOK && action == "debug":
		log.Info("Debug", "task", event.Task, "message", event.Message)
	case event.Type == playbook.TaskStarted && (l == LogEverything || action != "debug" && action != "set_fact"):
		log.Info("Task started", "task", event.Task)
	case l == LogEverything:
		log.Info("Task finished", "task", event.Task, "changed", event.Changed)
	}
}
