//go:build amd64 || arm64

package process

import (
	"errors"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Redirection rests on seccomp's user notification: the kernel stops a program at chosen system calls and asks this
// process what to do. Unlike namespaces it needs no privilege, and it leaves the program on the machine's network.

// CanRedirect tells whether a Redirector has any effect on this machine.
func CanRedirect() bool { return canRedirect() }

var canRedirect = sync.OnceValue(func() bool {
	// Above level 1, Yama keeps even a parent from its child's memory.
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	if os.Getenv(RedirectVariable) == "false" || strings.TrimSpace(string(scope)) > "1" {
		return false
	}
	return redirected(trial{}, func() error {
		fd, err := unix.Open(trialPath, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		return unix.Close(fd)
	}) == nil
})

// trial redirects one path that cannot exist.
type trial struct{}

const trialPath = "/dev/null/operon"

func (trial) Path(path string) string {
	if path == trialPath {
		return os.DevNull
	}
	return path
}

func (trial) Listen(port uint16) (uint16, error) { return port, nil }

func (trial) Connect(address netip.AddrPort) (netip.AddrPort, error) { return address, nil }

// redirected calls start on a thread whose system calls, and those of the processes that it starts, go through r.
func redirected(r Redirector, start func() error) error {
	result := make(chan error)
	go func() {
		// A filter cannot be taken off. The thread stays locked, so it ends with this goroutine.
		runtime.LockOSThread()
		listener, err := installFilter()
		if err == nil {
			go supervise(listener, r)
			err = start()
		}
		result <- err
	}()
	return <-result
}

func installFilter() (listener int, err error) {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	instructions := filter()
	program := unix.SockFprog{Len: uint16(len(instructions)), Filter: &instructions[0]}
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	// The first choice, from Linux 5.19 on, keeps a signal from repeating a call that has been carried out.
	for _, flags := range []uintptr{flags | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, flags} {
		fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
		if errno == 0 {
			return int(fd), nil
		}
		err = errno
	}
	return 0, err
}

// filter stops socket calls always, but file calls only in statically linked code, which lies in the lowest 4 GiB.
// That covers Go programs, and spares an interpreter that they start its thousands of lookups.
func filter() []unix.SockFilter {
	const numberOffset, archOffset, addressHighOffset = 0, 4, 12
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	allow := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}
	notify := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF}
	const jumpIfEqual = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
	is := func(value uint32) unix.SockFilter { return unix.SockFilter{Code: jumpIfEqual, K: value, Jf: 1} }
	isNot := func(value uint32) unix.SockFilter { return unix.SockFilter{Code: jumpIfEqual, K: value, Jt: 1} }

	arch := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	program := []unix.SockFilter{
		load(archOffset), isNot(arch), allow,
		load(numberOffset), is(unix.SYS_BIND), notify, is(unix.SYS_CONNECT), notify,
		load(addressHighOffset), isNot(0), allow,
		load(numberOffset),
	}
	for number := range fileCalls {
		program = append(program, is(uint32(number)), notify)
	}
	return append(program, allow)
}

// call is the kernel's struct seccomp_notif.
type call struct {
	id     uint64
	thread uint32
	_      uint32
	number int32
	_      uint32
	_      uint64
	args   [6]uint64
}

// reply is the kernel's struct seccomp_notif_resp.
type reply struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

// errProceed lets the kernel carry out a call.
var errProceed = errors.New("proceed")

// supervise answers calls until no thread is left under the filter.
func supervise(listener int, r Redirector) {
	defer unix.Close(listener)
	for {
		ready := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, -1); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || ready[0].Revents&unix.POLLIN == 0 {
			return
		}
		s := stopped{listener: listener}
		if _, err := ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&s.call)); err != nil {
			continue // The caller has died.
		}
		value, err := s.handle(r)
		answer := reply{id: s.id, value: int64(value)}
		if errno := unix.Errno(0); errors.As(err, &errno) {
			answer.errno = -int32(errno)
		} else if err != nil {
			answer = reply{id: s.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
		}
		_, _ = ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&answer))
	}
}

func ioctl(fd int, request uintptr, argument unsafe.Pointer) (int, error) {
	for {
		result, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(argument))
		if errno == 0 {
			return int(result), nil
		} else if errno != unix.EINTR {
			return 0, errno
		}
	}
}
