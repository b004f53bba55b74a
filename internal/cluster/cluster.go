// Package cluster starts, finds and stops the embedded Kubernetes cluster of a home.
// The cluster itself is the operon-cluster program; this package links none of it.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"k8s.io/apimachinery/pkg/util/wait"

	"operon.dev/operon/internal/home"
)

const (
	programName  = "operon-cluster"
	pollInterval = 10 * time.Millisecond
	startTimeout = 5 * time.Minute
	// stopTimeout is how long the server may take to stop its pods before it is killed.
	stopTimeout = 20 * time.Second
)

// Options says how to start a cluster that is not running yet.
type Options struct {
	// Program is the path of operon-cluster. By default it is looked for beside this program, then on PATH.
	Program string
	// Ephemeral makes a cluster for tests: it ends with this process, and does not wait for the disk.
	Ephemeral bool
}

// Up starts the cluster, or finds it running, and returns once it is usable.
// It does not touch the user's kubeconfig; AddContext does. If ctx ends first, the cluster goes on starting.
func Up(ctx context.Context, h home.Home, options Options) (*Info, error) {
	if errUnsupported != nil {
		return nil, errUnsupported
	}
	dir := DirOf(h)
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf("it is not ready after %v; see %s", startTimeout, dir.Log()))
	defer cancel()
	unlock, err := takeTurn(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer unlock()

	var exited <-chan error
	for {
		info, err := Status(h)
		if err != nil || info.State == Running {
			return info, err
		}
		if info.State == Stopped && exited == nil {
			if exited, err = launch(h, options); err != nil {
				return nil, fmt.Errorf("start the embedded cluster: %w", err)
			}
		}
		select {
		case err := <-exited:
			return nil, fmt.Errorf("the embedded cluster ended as it started (%w): %s\nIts log is %s", err, lastWords(dir), dir.Log())
		case <-ctx.Done():
			return nil, fmt.Errorf("wait for the embedded cluster: %w", context.Cause(ctx))
		case <-time.After(pollInterval):
		}
	}
}

// Down stops the cluster and all its pods, and keeps its data. A cluster that is not running is no error.
func Down(ctx context.Context, h home.Home) error {
	return stopThen(ctx, h, func() error { return nil })
}

// Delete stops the cluster and erases its objects, images and credentials.
func Delete(ctx context.Context, h home.Home) error {
	return stopThen(ctx, h, func() error { return os.RemoveAll(string(DirOf(h))) })
}

func stopThen(ctx context.Context, h home.Home, then func() error) error {
	dir := DirOf(h)
	if _, err := os.Stat(string(dir)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	unlock, err := takeTurn(ctx, dir)
	if err != nil {
		return err
	}
	defer unlock()
	if err := stop(ctx, dir); err != nil {
		return fmt.Errorf("stop the embedded cluster: %w", err)
	}
	return then()
}

func stop(ctx context.Context, dir Dir) error {
	serverGone := func(context.Context) (bool, error) {
		pid, err := dir.serverPID()
		return pid == 0, err
	}
	if err := dir.signalServer(false); err != nil {
		return err
	}
	if wait.PollUntilContextTimeout(ctx, pollInterval, stopTimeout, true, serverGone) != nil && ctx.Err() == nil {
		if err := dir.signalServer(true); err != nil {
			return err
		}
	}
	if err := wait.PollUntilContextCancel(ctx, pollInterval, true, serverGone); err != nil {
		return err
	}
	// Pods end by themselves once the server is gone, and hold this lock until they have.
	pods := flock.New(dir.PodsLock())
	defer pods.Close()
	_, err := pods.TryLockContext(ctx, pollInterval)
	return err
}

// takeTurn lets one command at a time start or stop the cluster.
func takeTurn(ctx context.Context, dir Dir) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(string(dir)), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(string(dir) + ".lock")
	if _, err := lock.TryLockContext(ctx, pollInterval); err != nil {
		return nil, fmt.Errorf("wait for another command on the embedded cluster: %w", err)
	}
	return func() { _ = lock.Close() }, nil
}

func launch(h home.Home, options Options) (<-chan error, error) {
	program, err := options.program()
	if err != nil {
		return nil, err
	}
	dir := DirOf(h)
	if err := os.MkdirAll(string(dir), 0o700); err != nil {
		return nil, err
	}
	log, err := os.OpenFile(dir.Log(), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	// On a full disk the server could not even say why it gave up.
	if _, err := fmt.Fprintln(log, "Starting", program); err != nil {
		return nil, err
	}

	cmd := exec.Command(program, "serve", "--data", h.Data, "--cache", h.Cache)
	cmd.Stdout, cmd.Stderr = log, log
	// The server outlives this shell, so it takes none of its kubeconfig, proxy or credentials along.
	for _, variable := range os.Environ() {
		if strings.HasPrefix(variable, "PATH=") || strings.HasPrefix(variable, "OPERON_") {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	cmd.Env = append(cmd.Env, "HOME="+string(dir))
	if options.Ephemeral {
		cmd.Args = append(cmd.Args, "--ephemeral")
		// The write end stays open until the server or this process ends.
		if _, err := cmd.StdinPipe(); err != nil {
			return nil, err
		}
	}
	detach(cmd)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	return exited, nil
}

func (o Options) program() (string, error) {
	if o.Program != "" {
		return filepath.Abs(o.Program)
	}
	if self, err := os.Executable(); err == nil {
		if self, err = filepath.EvalSymlinks(self); err == nil {
			if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), programName)); err == nil {
				return path, nil
			}
		}
	}
	path, err := exec.LookPath(programName)
	if err != nil {
		return "", fmt.Errorf("%s is neither beside operon nor on PATH; install it from the same release as operon", programName)
	}
	return path, nil
}

// lastWords returns the end of the server's log, where it says why it gave up.
func lastWords(dir Dir) string {
	log, _ := os.ReadFile(dir.Log())
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return lines[len(lines)-1]
}
