package playbook

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"operon.dev/operon/internal/testenv"
)

// play runs tasks, given as the indented items of a list, and returns the directory that they know as playbook_dir.
func play(ctx context.Context, t *testing.T, a *Ansible, tasks string, run Run) (dir string, _ *Stats, _ error) {
	t.Helper()
	dir = t.TempDir()
	run.Playbook = filepath.Join(dir, "play.yml")
	if err := os.WriteFile(run.Playbook, []byte("- hosts: localhost\n  gather_facts: false\n  tasks:"+tasks+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	output, err := os.Create(filepath.Join(dir, "output"))
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	run.Output = output
	stats, err := a.Run(ctx, run)
	return dir, stats, err
}

func TestRuns(t *testing.T) {
	testenv.Tool(t, "ansible-playbook")
	a, err := Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { a.Close() })

	t.Run("rescued and ignored failures pass", func(t *testing.T) {
		t.Parallel()
		var said []string
		_, stats, err := play(t.Context(), t, a, `
  - {fail: {msg: first}, ignore_errors: true}
  - block: [fail: {msg: second}]
    rescue: [debug: {msg: rescued}]
  - {debug: {msg: s3cret}, no_log: true}
  - {debug: {msg: never}, when: false}`, Run{OnEvent: func(e Event) { said = append(said, e.Message) }})
		if err != nil || stats.Counts != (Counts{OK: 3, Skipped: 1}) {
			t.Errorf("got %+v, %v", stats, err)
		}
		if got := strings.Join(said, ""); got != "firstsecondrescued" {
			t.Errorf("the events say %q", got)
		}
	})

	for name, c := range map[string]struct {
		tasks     string
		want, not []string
	}{
		"only the failure that counts is named": {tasks: `
  - block: [fail: {msg: harmless}]
    rescue: [debug: {msg: rescued}]
  - {name: Check the disks, fail: {msg: "{{ item }} is full"}, loop: [sda, sdb]}`,
			want: []string{`task "Check the disks"`, "play.yml:6", "sda is full; sdb is full"}, not: []string{"harmless"}},
		"no_log hides the message": {tasks: `
  - {name: Log in, fail: {msg: s3cret}, no_log: true}`,
			want: []string{`"Log in"`, "no_log"}, not: []string{"s3cret"}},
		"an unknown module fails": {tasks: `
  - {no_such_module: {password: s3cret}, no_log: true}`,
			want: []string{"no_such_module", "play.yml"}, not: []string{"s3cret"}},
		"a crash fails": {tasks: `
  - {name: Crash, debug: {msg: "{{ lookup('pipe', 'kill -KILL $PPID') }}"}}`,
			want: []string{"stopped", `"Crash"`}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, _, err := play(t.Context(), t, a, c.tasks, Run{})
			if failure := (*Failure)(nil); !errors.As(err, &failure) {
				t.Fatalf("got %v, want a failure", err)
			}
			for _, text := range c.want {
				if !strings.Contains(err.Error(), text) {
					t.Errorf("%q is not in: %v", text, err)
				}
			}
			for _, text := range c.not {
				if strings.Contains(err.Error(), text) {
					t.Errorf("%q is in: %v", text, err)
				}
			}
		})
	}

	t.Run("data arrives as it is, however a role handles it", func(t *testing.T) {
		t.Parallel()
		const sum = "{{ 2 + 3 }}"
		data := map[string]any{
			"texts":   []any{sum, "{% if true %}x{% endif %}", "{# x #}", "5", "0x1f", "1e3", "1_000", "12:30", "2024-01-02", "yes", "null", "", "=", "<<", "[1]", "é😀\u2028\x00\x7f\"\\\n"},
			"numbers": []any{int64(1) << 40, 1.5, 1e21, true, nil},
			"keys":    map[string]any{sum: "text", "__ansible_vault": "x", "__ansible_unsafe": "y", "<<": "z", "1": "one", strings.Repeat("k", 2000): "long"},
		}
		dir, _, err := play(t.Context(), t, a, `
  - set_fact: {decoded: "{{ encoded | b64decode }}", joined: "{{ left }}{{ right }}", kept: "{{ data }}"}
  - {set_fact: {looped: "{{ looped | default([]) + [item.key] }}"}, loop: "{{ keyed | dict2items }}"}
  - set_fact: {all: {data: "{{ kept }}", derived: ["{{ decoded }}", "{{ joined }}", "{{ looped[0] }}", "{{ authored }}"]}}
  - copy: {dest: "{{ playbook_dir }}/got.json", content: "{{ all | to_json }}"}`,
			Run{
				Data: map[string]any{"data": data, "encoded": "e3sgMiArIDMgfX0=", "left": "{", "right": sum[1:], "keyed": map[string]any{sum: "text"}},
				Vars: map[string]any{"authored": "sum " + sum},
			})
		if err != nil {
			t.Fatal(err)
		}
		var got, want any
		written, _ := os.ReadFile(filepath.Join(dir, "got.json"))
		wanted, _ := json.Marshal(map[string]any{"data": data, "derived": []string{sum, sum, sum, "sum 5"}})
		if err := errors.Join(json.Unmarshal(written, &got), json.Unmarshal(wanted, &want)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got  %s\nwant %s\n%v", written, wanted, err)
		}
	})

	t.Run("a key that could be evaluated is refused", func(t *testing.T) {
		_, _, err := play(t.Context(), t, a, " []", Run{Data: map[string]any{"sizes": map[string]any{"{{ 2 + 3 }}": int64(1)}}})
		if err == nil || !strings.Contains(err.Error(), "rename the key") {
			t.Errorf("got %v", err)
		}
	})

	t.Run("cancelling ends what a task started", func(t *testing.T) {
		t.Parallel()
		ctx, cancel := context.WithCancelCause(t.Context())
		defer cancel(nil)
		file, ended := filepath.Join(t.TempDir(), "pid"), make(chan error)
		go func() {
			_, _, err := play(ctx, t, a, "\n  - {name: Wait, shell: 'echo $$ > "+file+"; exec sleep 600'}", Run{})
			ended <- err
		}()
		var pid int
		testenv.Eventually(t, func() (err error) {
			text, _ := os.ReadFile(file)
			pid, err = strconv.Atoi(strings.TrimSpace(string(text)))
			return err
		})
		cancel(errors.New("time is up"))
		if err := <-ended; err == nil || !strings.Contains(err.Error(), `"Wait"`) || !strings.Contains(err.Error(), "time is up") {
			t.Errorf("got %v", err)
		}
		testenv.Eventually(t, func() error {
			if process, _ := os.FindProcess(pid); process.Signal(syscall.Signal(0)) == nil {
				return errors.New("the task still runs")
			}
			return nil
		})
	})
}

func TestMissingAnsibleSaysHowToInstallIt(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	if _, err := Open(t.Context()); err == nil || !strings.Contains(err.Error(), "apt install ansible") {
		t.Errorf("got %v", err)
	}
}
