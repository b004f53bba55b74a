//go:build !unix

package cluster

import (
	"errors"
	"os/exec"
)

var errUnsupported = errors.New("the embedded cluster needs Linux or macOS; use WSL, or name another cluster with --context")

// Claim fails: there is no embedded cluster on this system.
func (Dir) Claim() error { return errUnsupported }

func (Dir) serverPID() (int, error) { return 0, nil }

func (Dir) signalServer(bool) error { return nil }

func detach(*exec.Cmd) {}
