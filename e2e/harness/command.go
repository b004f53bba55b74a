package harness

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"

	"operon.dev/operon/internal/testenv"
)

// Process is a command that a user has started.
type Process struct {
	user        *User
	cmd         *exec.Cmd
	stdout, all syncBuffer
	wait        func() error
}

// Operon runs an operon command that must succeed, and returns its standard output.
func (u *User) Operon(args ...string) string {
	u.T.Helper()
	return u.Run("operon", args...)
}

// Run runs a program that must succeed, and returns its standard output.
func (u *User) Run(program string, args ...string) string {
	u.T.Helper()
	return u.Start(program, args...).Succeeds().Stdout()
}

// Start starts a program, which is interrupted when the test ends.
func (u *User) Start(program string, args ...string) *Process {
	u.T.Helper()
	p := &Process{user: u, cmd: u.command(program, args...)}
	p.cmd.Stdout, p.cmd.Stderr = io.MultiWriter(&p.stdout, &p.all), &p.all
	p.wait = sync.OnceValue(p.cmd.Wait)
	u.Must(p.cmd.Start())
	u.T.Cleanup(func() { _ = p.Interrupt().wait() })
	return p
}

func (u *User) command(program string, args ...string) *exec.Cmd {
	if program == "operon" {
		program, _ = testenv.Build(program)
	}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = u.Dir, u.Env
	return cmd
}

// Succeeds waits for the command, which must exit with status 0 and have printed each text.
func (p *Process) Succeeds(texts ...string) *Process {
	p.user.T.Helper()
	if err := p.wait(); err != nil {
		p.user.T.Fatalf("%s: %v\n%s", p.cmd, err, p.Output())
	}
	p.user.Must(p.printed(texts))
	return p
}

// Fails waits for the command, which must exit with another status than 0 and have printed each text.
func (p *Process) Fails(texts ...string) *Process {
	p.user.T.Helper()
	if p.wait() == nil {
		p.user.T.Fatalf("%s succeeded, but should fail:\n%s", p.cmd, p.Output())
	}
	p.user.Must(p.printed(texts))
	return p
}

// Prints waits until the running command has printed each text.
func (p *Process) Prints(texts ...string) *Process {
	p.user.T.Helper()
	testenv.Eventually(p.user.T, func() error { return p.printed(texts) })
	return p
}

// Interrupt presses Ctrl-C.
func (p *Process) Interrupt() *Process {
	_ = p.cmd.Process.Signal(os.Interrupt)
	return p
}

// Kill ends the command with no chance to tidy up, and reports whether it was still running.
func (p *Process) Kill() bool {
	_ = p.cmd.Process.Kill()
	_ = p.wait()
	return !p.cmd.ProcessState.Exited()
}

// Wait waits for the command, and returns its failure.
func (p *Process) Wait() error { return p.wait() }

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Output returns standard output and error so far.
func (p *Process) Output() string { return p.all.String() }

func (p *Process) printed(texts []string) error {
	output := p.Output()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			return fmt.Errorf("%s did not print %q:\n%s", p.cmd, text, output)
		}
	}
	return nil
}

type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
