//go:build unix

package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
)

var errUnsupported error

// Claim makes this process the cluster's one server for as long as it lives.
// The kernel names the holder of such a lock, so no process id is ever read from a file, where it could go stale.
func (d Dir) Claim() error {
	// A bare descriptor, because the garbage collector would close an os.File and so drop the lock.
	fd, err := syscall.Open(d.serverLock(), syscall.O_RDWR|syscall.O_CREAT|syscall.O_CLOEXEC, 0o600)
	if err != nil {
		return &fs.PathError{Op: "open", Path: d.serverLock(), Err: err}
	}
	if err := syscall.FcntlFlock(uintptr(fd), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}); err != nil {
		return fmt.Errorf("another process serves %s: %w", d, err)
	}
	d.Retract()
	return nil
}

// serverPID returns the id of the process that has claimed the cluster, or 0.
func (d Dir) serverPID() (int, error) {
	file, err := os.Open(d.serverLock())
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer file.Close()
	lock := syscall.Flock_t{Type: syscall.F_WRLCK}
	if err := syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &lock); err != nil {
		return 0, fmt.Errorf("read the lock %s: %w", file.Name(), err)
	}
	switch {
	case lock.Type == syscall.F_UNLCK:
		return 0, nil
	case lock.Pid <= 0:
		return 0, fmt.Errorf("the cluster in %s runs in another container or on another machine; use it there, or set another OPERON_HOME", d)
	}
	return int(lock.Pid), nil
}

func (d Dir) signalServer(kill bool) error {
	pid, err := d.serverPID()
	if pid == 0 {
		return err
	}
	server, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	defer func() { _ = server.Release() }()
	// On Linux the handle names one process for good; asking again proves that it is the server.
	if again, err := d.serverPID(); again != pid {
		return err
	}
	signal := syscall.SIGTERM
	if kill {
		signal = syscall.SIGKILL
	}
	if err := server.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}

// detach keeps the terminal's Ctrl-C and hang-up from the server.
func detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }
