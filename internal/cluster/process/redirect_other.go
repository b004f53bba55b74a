//go:build !linux || !(amd64 || arm64)

package process

// CanRedirect tells whether a Redirector has any effect on this machine.
func CanRedirect() bool { return false }

func redirected(_ Redirector, start func() error) error { return start() }
