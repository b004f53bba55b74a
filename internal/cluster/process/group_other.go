//go:build !unix

package process

import (
	"os"
	"os/exec"
)

// confine has no process groups to use here, so descendants may outlive the program.
func confine(*exec.Cmd, *os.File) (killGroup func(), err error) { return func() {}, nil }
