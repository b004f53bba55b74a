package playbook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Run is one call of ansible-playbook.
type Run struct {
	// Playbook is a file. Without it Role runs: a directory, or a role's name in a collection.
	Playbook, Role string
	// Data are variables that are never evaluated. Vars may hold templates, and win over Data.
	Data, Vars map[string]any
	Verbosity  int
	// Args and Env are added to ansible-playbook's.
	Args, Env []string
	// Output takes what Ansible prints.
	Output *os.File
	// OnEvent is called for each event, in order.
	OnEvent func(Event)
}

// gracePeriod is how long a cancelled run has to end by itself.
const gracePeriod = 5 * time.Second

// Run runs a playbook to its end, or until ctx ends. A playbook that fails gives a [*Failure].
func (a *Ansible) Run(ctx context.Context, run Run) (*Stats, error) {
	dir, err := os.MkdirTemp(a.dir, "run-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	cmd, err := a.command(ctx, run, dir)
	if err != nil {
		return nil, err
	}
	events, eventsOut, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer events.Close()
	var problems tail
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = run.Output, io.MultiWriter(&problems, run.Output), []*os.File{eventsOut}
	cmd.Env, cmd.WaitDelay = append(cmd.Env, "OPERON_EVENTS_FD=3"), gracePeriod
	wait, err := start(cmd)
	eventsOut.Close()
	if err != nil {
		return nil, err
	}
	read := make(chan report)
	go func() { read <- readEvents(events, run.OnEvent) }()
	err = wait()
	// A process that a task left behind may hold the pipe open.
	_ = events.SetReadDeadline(time.Now().Add(gracePeriod))
	report := <-read
	if errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	}
	if err != nil && ctx.Err() != nil {
		return report.stats(), report.interrupted(context.Cause(ctx))
	}
	return report.stats(), report.judge(err, problems.String())
}

// command writes a run's inputs to dir.
func (a *Ansible) command(ctx context.Context, run Run, dir string) (*exec.Cmd, error) {
	var problem error
	write := func(name string, content []byte, err error) string {
		file := filepath.Join(dir, name)
		problem = errors.Join(problem, err, os.WriteFile(file, content, 0o600))
		return file
	}
	data, err := encodeData(run.Data)
	args := []string{"-e", "@" + write("data.yml", data, err)}
	if len(run.Vars) > 0 {
		vars, err := json.Marshal(run.Vars)
		args = append(args, "-e", "@"+write("vars.json", vars, err))
	}
	if os.Getenv("ANSIBLE_INVENTORY") == "" {
		args = append(args, "-i", write("hosts", inventory(), nil))
	}
	if run.Verbosity > 0 {
		args = append(args, "-"+strings.Repeat("v", run.Verbosity))
	}
	roles, playbook := a.Roles, run.Playbook
	if playbook == "" {
		role := run.Role
		if filepath.IsAbs(role) {
			roles, role = append([]string{filepath.Dir(role)}, roles...), filepath.Base(role)
		}
		play, err := json.Marshal([]any{map[string]any{"hosts": "localhost", "roles": []string{role}}})
		playbook = write("play.yml", play, err)
	}
	cmd := exec.CommandContext(ctx, a.program, slices.Concat(args, run.Args, []string{playbook})...)
	cmd.Env = slices.Concat(a.env, run.Env, []string{"ANSIBLE_ROLES_PATH=" + joinPaths(roles)})
	return cmd, problem
}

// inventory has modules run by Ansible's own Python, which is the one that has the Kubernetes client.
func inventory() []byte {
	python := "{{ ansible_playbook_python }}"
	if env := os.Getenv("VIRTUAL_ENV"); env != "" {
		python = filepath.Join(env, "bin", "python3")
	}
	return fmt.Appendf(nil, "localhost ansible_connection=local ansible_python_interpreter=%q\n", python)
}

// tail keeps the end of what is written to it.
type tail struct{ text []byte }

func (t *tail) Write(p []byte) (int, error) {
	const size = 8 << 10
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-size):]
	return len(p), nil
}

func (t *tail) String() string { return string(t.text) }
