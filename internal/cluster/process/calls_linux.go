//go:build amd64 || arm64

package process

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// stopped is a thread that waits in a system call.
type stopped struct {
	call
	listener int
}

// fileCalls carries out calls on the real path. In each of them the path is the second argument.
var fileCalls = map[int32]func(s *stopped, path string) (int, error){
	unix.SYS_OPENAT:            (*stopped).open,
	unix.SYS_NEWFSTATAT:        (*stopped).stat,
	unix.SYS_READLINKAT:        (*stopped).readLink,
	unix.SYS_INOTIFY_ADD_WATCH: (*stopped).watch,
	unix.SYS_MKDIRAT:           func(s *stopped, path string) (int, error) { return 0, unix.Mkdir(path, uint32(s.args[2])) },
	unix.SYS_FCHMODAT:          func(s *stopped, path string) (int, error) { return 0, unix.Chmod(path, uint32(s.args[2])) },
	unix.SYS_UNLINKAT: func(s *stopped, path string) (int, error) {
		return 0, unix.Unlinkat(unix.AT_FDCWD, path, int(s.args[2]))
	},
	unix.SYS_RENAMEAT: nil, // It has two paths.
}

func (s *stopped) handle(r Redirector) (int, error) {
	switch s.number {
	case unix.SYS_BIND:
		return 0, s.moveAddress(func(address netip.AddrPort) (netip.AddrPort, error) {
			if address.Port() == 0 {
				return address, nil
			}
			port, err := r.Listen(address.Port())
			return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port), err
		}, unix.EADDRINUSE)
	case unix.SYS_CONNECT:
		return 0, s.moveAddress(r.Connect, unix.ECONNREFUSED)
	}
	path, moved := s.path(1, r)
	if s.number == unix.SYS_RENAMEAT {
		if to, toMoved := s.path(3, r); (moved || toMoved) && path != "" && to != "" {
			return 0, unix.Rename(path, to)
		}
	} else if moved {
		return fileCalls[s.number](s, path)
	}
	return 0, errProceed
}

// moveAddress rewrites the call's socket address in the caller's memory.
func (s *stopped) moveAddress(move func(netip.AddrPort) (netip.AddrPort, error), refusal unix.Errno) error {
	raw := s.read(s.args[1], int(min(s.args[2], unix.SizeofSockaddrInet6)))
	var ip []byte
	switch {
	case len(raw) >= 8 && binary.NativeEndian.Uint16(raw) == unix.AF_INET:
		ip = raw[4:8]
	case len(raw) >= 24 && binary.NativeEndian.Uint16(raw) == unix.AF_INET6:
		ip = raw[8:24]
	default:
		return errProceed
	}
	addr, _ := netip.AddrFromSlice(ip)
	from := netip.AddrPortFrom(addr.Unmap(), binary.BigEndian.Uint16(raw[2:]))
	to, err := move(from)
	if err != nil {
		return refusal
	}
	if to != from {
		mapped := to.Addr().As16()
		copy(ip, mapped[len(mapped)-len(ip):])
		binary.BigEndian.PutUint16(raw[2:], to.Port())
		if err := s.write(s.args[1], raw); err != nil {
			return err
		}
	}
	return errProceed
}

// path returns the real path that an argument names, or "" if that is not absolute.
func (s *stopped) path(argument int, r Redirector) (path string, moved bool) {
	text, _, _ := bytes.Cut(s.read(s.args[argument], unix.PathMax), []byte{0})
	if !filepath.IsAbs(string(text)) {
		return "", false
	}
	path = r.Path(string(text))
	return path, path != string(text)
}

func (s *stopped) open(path string) (int, error) {
	flags := int(s.args[2])
	fd, err := unix.Open(path, flags|unix.O_CLOEXEC, uint32(s.args[3]))
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	// This is the kernel's struct seccomp_notif_addfd.
	gift := struct {
		id                                 uint64
		flags, source, target, targetFlags uint32
	}{id: s.id, source: uint32(fd), targetFlags: uint32(flags & unix.O_CLOEXEC)}
	return ioctl(s.listener, unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&gift))
}

func (s *stopped) stat(path string) (int, error) {
	var stat unix.Stat_t
	if err := unix.Fstatat(unix.AT_FDCWD, path, &stat, int(s.args[3])); err != nil {
		return 0, err
	}
	return 0, s.write(s.args[2], unsafe.Slice((*byte)(unsafe.Pointer(&stat)), unsafe.Sizeof(stat)))
}

func (s *stopped) readLink(path string) (int, error) {
	target := make([]byte, min(s.args[3], unix.PathMax))
	length, err := unix.Readlink(path, target)
	if err != nil {
		return 0, err
	}
	return length, s.write(s.args[2], target[:length])
}

// watch adds a watch to the caller's inotify instance, through a copy of its descriptor.
func (s *stopped) watch(path string) (int, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.thread))
	if err != nil {
		return 0, err
	}
	_, group, _ := strings.Cut(string(status), "\nTgid:\t")
	group, _, _ = strings.Cut(group, "\n")
	pid, _ := strconv.Atoi(group)
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(process)
	instance, err := unix.PidfdGetfd(process, int(s.args[0]), 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(instance)
	return unix.InotifyAddWatch(instance, path, uint32(s.args[2]))
}

// read returns the caller's memory at address, up to size bytes or the end of what is mapped.
func (s *stopped) read(address uint64, size int) []byte {
	if size == 0 {
		return nil
	}
	data := make([]byte, size)
	// The kernel stops short only between pieces, so the first ends where its page does.
	first := min(size, os.Getpagesize()-int(address)%os.Getpagesize())
	pieces := []unix.RemoteIovec{{Base: uintptr(address), Len: first}, {Base: uintptr(address) + uintptr(first), Len: size - first}}
	length, err := unix.ProcessVMReadv(int(s.thread), []unix.Iovec{{Base: &data[0], Len: uint64(size)}}, pieces, 0)
	if err != nil {
		return nil
	}
	return data[:length]
}

func (s *stopped) write(address uint64, data []byte) error {
	// The thread's id could be another's by now, had it died.
	if _, err := ioctl(s.listener, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&s.id)); err != nil {
		return err
	}
	_, err := unix.ProcessVMWritev(int(s.thread), []unix.Iovec{{Base: &data[0], Len: uint64(len(data))}}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(data)}}, 0)
	return err
}
