//go:build unix

package process

import (
	"os"
	"os/exec"
	"syscall"
)

// watchdog kills its own process group when its input closes, which happens also when this process is killed.
// So nothing is left behind, and no stored process id, which might have been reused, is ever signalled.
const watchdog = `trap '' HUP INT TERM; read -r line; kill -s KILL 0`

// confine sets cmd up to start in a process group of its own, and returns a function that kills that group.
func confine(cmd *exec.Cmd, hold *os.File) (killGroup func(), err error) {
	leader := exec.Command("/bin/sh", "-c", watchdog)
	leader.Env, leader.SysProcAttr = []string{}, &syscall.SysProcAttr{Setpgid: true}
	if hold != nil {
		leader.ExtraFiles = []*os.File{hold}
	}
	lifeline, err := leader.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := leader.Start(); err != nil {
		return nil, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: leader.Process.Pid}
	return func() {
		_ = lifeline.Close()
		_ = leader.Wait()
	}, nil
}
