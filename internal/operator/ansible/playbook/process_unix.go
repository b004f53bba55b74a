//go:build unix

package playbook

import (
	"os"
	"os/exec"
	"sync"
	"syscall"
)

var running struct {
	sync.Mutex
	count int
}

// start starts cmd in a process group of its own, so that cancelling it also ends what its tasks started.
func start(cmd *exec.Cmd) (wait func() error, err error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cancelled := false
	cmd.Cancel = func() error {
		cancelled = true
		return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM)
	}
	running.Lock()
	defer running.Unlock()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	running.count++
	return func() error {
		err := cmd.Wait()
		if cancelled {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		}
		running.Lock()
		defer running.Unlock()
		if running.count--; running.count == 0 && os.Getpid() == 1 {
			reapOrphans()
		}
		return err
	}, nil
}

// reapOrphans does the duty of a container's first process. It must not run beside a command, whose status it would take.
func reapOrphans() {
	for {
		if pid, _ := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); pid <= 0 {
			return
		}
	}
}
