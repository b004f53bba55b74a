// Package process runs a program that was written for a container as a process on this machine.
package process

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// RedirectVariable, when "false", turns redirection off.
const RedirectVariable = "OPERON_REDIRECT"

// drainTimeout bounds the wait for output from a descendant that has left the process group.
const drainTimeout = time.Second

// Spec is what to run.
type Spec struct {
	Path string
	// Args starts with the program's name.
	Args []string
	// Env is the whole environment.
	Env []string
	Dir string
	// Output gets standard output and error.
	Output io.Writer
	// Hold, if not nil, is kept open until the process and its descendants are gone, even if this process dies first.
	Hold *os.File
	// Redirect, if not nil, takes effect where CanRedirect.
	Redirect Redirector
}

// Redirector moves the ports and paths that a program asks for. It is a convenience, and no sandbox.
type Redirector interface {
	// Path returns where an absolute path really is.
	Path(path string) string
	// Listen returns the loopback port on which the program listens when it asks for port.
	Listen(port uint16) (uint16, error)
	// Connect returns where a connection to address really goes. An error refuses it.
	Connect(address netip.AddrPort) (netip.AddrPort, error)
}

// Process is a running program. Neither it nor its descendants outlive this process.
type Process struct {
	cmd      *exec.Cmd
	done     chan struct{}
	exitCode int
}

// Start starts a program.
func Start(spec Spec) (*Process, error) {
	output, outputWriter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer outputWriter.Close()
	cmd := &exec.Cmd{Path: spec.Path, Args: spec.Args, Env: append([]string{}, spec.Env...), Dir: spec.Dir, Stdout: outputWriter, Stderr: outputWriter}
	killGroup, err := confine(cmd, spec.Hold)
	if err != nil {
		return nil, errors.Join(err, output.Close())
	}
	if spec.Redirect != nil && CanRedirect() {
		err = redirected(spec.Redirect, cmd.Start)
	} else {
		err = cmd.Start()
	}
	if err != nil {
		killGroup()
		return nil, errors.Join(err, output.Close())
	}

	p := &Process{cmd: cmd, done: make(chan struct{})}
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		_, _ = io.Copy(spec.Output, output)
	}()
	go func() {
		defer close(p.done)
		defer output.Close()
		_ = cmd.Wait()
		p.exitCode = cmd.ProcessState.ExitCode()
		if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
			p.exitCode = 128 + int(status.Signal())
		}
		killGroup()
		select {
		case <-drained:
		case <-time.After(drainTimeout):
		}
	}()
	return p, nil
}

// Done is closed once the program has ended and its output has been written.
func (p *Process) Done() <-chan struct{} { return p.done }

// ExitCode waits for the program, and returns its exit status, or 128 plus the signal that ended it.
func (p *Process) ExitCode() int {
	<-p.done
	return p.exitCode
}

// Stop asks the program to end, kills it once grace has passed, and waits for it.
func (p *Process) Stop(grace time.Duration) {
	if p.cmd.Process.Signal(syscall.SIGTERM) != nil {
		grace = 0
	}
	select {
	case <-p.done:
	case <-time.After(grace):
		p.Kill()
	}
	<-p.done
}

// Kill ends the program at once.
func (p *Process) Kill() { _ = p.cmd.Process.Kill() }

// FreePort returns a loopback port that nothing uses now.
func FreePort() (uint16, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).AddrPort().Port(), nil
}
