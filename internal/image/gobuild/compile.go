package gobuild

import (
	"cmp"
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// CompileError holds what go build printed when it failed.
type CompileError struct {
	Package string
	Output  string
}

func (e *CompileError) Error() string {
	return fmt.Sprintf("%s does not compile:\n%s", e.Package, e.Output)
}

// compile runs go build onto the slot's last output, which go leaves alone if it is up to date.
func compile(ctx context.Context, o Options, platform v1.Platform, contents contents) (entry, error) {
	dir, err := filepath.Abs(o.Dir)
	if err != nil {
		return entry{}, err
	}
	pkg := cmp.Or(o.Package, ".")
	flags := slices.Concat([]string{"-trimpath", "-buildvcs=false", "-ldflags=" + strings.TrimSpace("-s -w "+o.LDFlags)}, o.Flags)
	env := slices.Concat([]string{"CGO_ENABLED=0"}, platformEnv(platform), o.Env)
	slot, err := openSlot(ctx, o.Home, dir, pkg, flags, env, contents)
	if err != nil {
		return entry{}, err
	}
	defer slot.close()

	output := filepath.Join(slot.dir, "output")
	last, complete := slot.entryOf(output)
	if complete && o.immutable {
		return last, nil
	}
	if !complete {
		// An interrupted link can leave a short file that go takes for up to date.
		_ = os.Remove(output)
	}
	_, err = runGo(ctx, dir, append(env, "GOTMPDIR="+slot.scratch()), slices.Concat([]string{"build", "-o", output}, flags, []string{"--", pkg})...)
	if failed := (*goError)(nil); errors.As(err, &failed) {
		return entry{}, &CompileError{Package: pkg, Output: failed.output}
	}
	if err != nil {
		return entry{}, err
	}
	if unchanged, ok := slot.entryOf(output); ok {
		return unchanged, nil
	}
	if _, err := buildinfo.ReadFile(output); err != nil {
		return entry{}, fmt.Errorf("%s in %s is not a main package", pkg, dir)
	}
	goroot, err := runGo(ctx, dir, nil, "env", "GOROOT")
	if err != nil {
		return entry{}, err
	}
	contents.zones = filepath.Join(goroot, "lib", "time", "zoneinfo.zip")
	return slot.add(fmt.Sprint(time.Now().UnixNano()), contents, func(program string) error { return os.Link(output, program) })
}

// platformEnv also fixes the CPU level, which the user's environment might raise beyond what the nodes have.
func platformEnv(platform v1.Platform) []string {
	env := []string{"GOOS=" + platform.OS, "GOARCH=" + platform.Architecture}
	switch platform.Architecture {
	case "amd64":
		env = append(env, "GOAMD64="+cmp.Or(platform.Variant, "v1"))
	case "arm":
		env = append(env, "GOARM="+strings.TrimPrefix(cmp.Or(platform.Variant, "v7"), "v"))
	case "arm64":
		level := cmp.Or(platform.Variant, "v8")
		if !strings.Contains(level, ".") {
			level += ".0"
		}
		env = append(env, "GOARM64="+level)
	}
	return env
}

type goError struct{ output string }

func (e *goError) Error() string { return e.output }

func runGo(ctx context.Context, dir string, env []string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), env...)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, 2*time.Second
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	var exit *exec.ExitError
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return "", errors.New("building needs Go, and go is not on PATH")
	case errors.As(err, &exit):
		return "", &goError{cmp.Or(strings.TrimSpace(stderr.String()), exit.String())}
	}
	return strings.TrimSpace(string(out)), err
}
