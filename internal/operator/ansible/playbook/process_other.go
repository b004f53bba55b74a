//go:build !unix

package playbook

import (
	"errors"
	"os/exec"
)

func start(*exec.Cmd) (wait func() error, err error) {
	return nil, errors.New("ansible-playbook runs only on Linux and macOS")
}
