package gobuild

import (
	"context"
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/mod/modfile"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/version"
)

const (
	// RuntimePath is the entrypoint of the image that [Runtime] makes.
	RuntimePath = "/bin/" + runtimeProgram
	// OpmPath is a link to it, for catalog images.
	OpmPath = "/bin/opm"

	runtimeProgram = "operon-runtime"
	runtimePackage = version.Module + "/cmd/" + runtimeProgram
)

// Runtime returns the image of operon-runtime, or an index if several platforms are given, and puts it on record
// for [image.Built]. It takes the static program named operon-runtime or operon-runtime-OS-ARCH from beside the
// running one or from PATH, and builds one that is missing at Operon's own version.
func Runtime(ctx context.Context, h home.Home, platforms ...v1.Platform) (image.Artifact, error) {
	o := Options{Home: h, Platforms: platforms}
	if !slices.ContainsFunc(platforms, isHost) {
		_, o.Runnable = installedRuntime(HostPlatform())
	}
	return assemble(o, contents{Names: []string{RuntimePath, OpmPath}, OwnBase: true}, obtainRuntime(ctx, h))
}

// BuildRuntime is [Build] with operon-runtime as the program. The last element of o.Path chooses what it runs as.
func BuildRuntime(ctx context.Context, o Options) (image.Artifact, error) {
	return assemble(o, contents{Names: []string{o.Path}, OwnBase: o.Base == nil}, obtainRuntime(ctx, o.Home))
}

// HostRuntime returns the path of an operon-runtime that runs on this machine.
func HostRuntime(ctx context.Context, h home.Home) (string, error) {
	if program, ok := installedRuntime(HostPlatform()); ok {
		return program, nil
	}
	built, err := obtainRuntime(ctx, h)(HostPlatform(), contents{Names: []string{RuntimePath, OpmPath}, OwnBase: true})
	if err != nil {
		return "", err
	}
	return built.program(), nil
}

func obtainRuntime(ctx context.Context, h home.Home) func(v1.Platform, contents) (entry, error) {
	return func(platform v1.Platform, contents contents) (entry, error) {
		if program, ok := installedRuntime(platform); ok {
			return adopt(ctx, h, program, contents)
		}
		source, err := runtimeSource(h)
		if err != nil {
			return entry{}, fmt.Errorf("no static %s for %s lies beside operon or on PATH, and %w", runtimeProgram, platform, err)
		}
		return compile(ctx, source, platform, contents)
	}
}

func ownDirectory() string {
	self, _ := os.Executable() // Without it nothing is found beside us.
	if target, err := filepath.EvalSymlinks(self); err == nil {
		self = target
	}
	return filepath.Dir(self)
}

func installedRuntime(platform v1.Platform) (string, bool) {
	names := []string{runtimeProgram + "-" + platform.OS + "-" + platform.Architecture, runtimeProgram}
	// Not exec.LookPath: a program for Linux is no executable to Windows.
	for _, dir := range append([]string{ownDirectory()}, filepath.SplitList(os.Getenv("PATH"))...) {
		for _, name := range names {
			if program := filepath.Join(dir, name); filepath.IsAbs(dir) && suits(program, platform) {
				return program, true
			}
		}
	}
	return "", false
}

// suits reports whether program is of our version and runs, with no libraries, on platform.
func suits(program string, platform v1.Platform) bool {
	info, err := buildinfo.ReadFile(program)
	if err != nil || !slices.Contains(info.Settings, debug.BuildSetting{Key: "GOOS", Value: platform.OS}) ||
		!slices.Contains(info.Settings, debug.BuildSetting{Key: "GOARCH", Value: platform.Architecture}) {
		return false
	}
	if theirs, ours := info.Main.Version, version.Operon(); isPublished(theirs) && isPublished(ours) && theirs != ours {
		return false
	}
	if platform.OS != "linux" {
		return true
	}
	file, err := elf.Open(program)
	if err != nil {
		return false
	}
	defer file.Close()
	return !slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}

func isPublished(version string) bool {
	return strings.HasPrefix(version, "v") && !strings.HasSuffix(version, "+dirty")
}

// adopt copies a program into the cache, so that a running pod's file outlives an upgrade of Operon.
func adopt(ctx context.Context, h home.Home, program string, contents contents) (entry, error) {
	info, err := os.Stat(program)
	if err != nil {
		return entry{}, err
	}
	slot, err := openSlot(ctx, h, program, contents)
	if err != nil {
		return entry{}, err
	}
	defer slot.close()
	name := fmt.Sprintf("%d-%d", info.ModTime().UnixNano(), info.Size())
	if known, ok := slot.load(name); ok {
		return known, nil
	}
	return slot.add(name, contents, func(copied string) error {
		return atomicfs.Write(copied, 0o755, image.Blob{Open: func() (io.ReadCloser, error) { return os.Open(program) }}.CopyTo)
	})
}

// runtimeSource finds the source that this program was built from: its checkout, or else its module version.
func runtimeSource(h home.Home) (Options, error) {
	_, thisFile, _, _ := runtime.Caller(0)
	for _, dir := range []string{filepath.Dir(thisFile), ownDirectory()} {
		for ; filepath.IsAbs(dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if data, err := os.ReadFile(filepath.Join(dir, "go.mod")); err == nil && modfile.ModulePath(data) == version.Module {
				inModuleCache := strings.HasSuffix(dir, "@"+version.Operon())
				return Options{Home: h, Dir: dir, Package: runtimePackage, Env: []string{"GOWORK=off"}, immutable: inModuleCache}, nil
			}
		}
	}
	if !isPublished(version.Operon()) {
		return Options{}, fmt.Errorf("this build has no version to fetch; in Operon's source, with GOOS and GOARCH set, run: CGO_ENABLED=0 go build -o %s ./cmd/%s",
			filepath.Join(ownDirectory(), runtimeProgram+"-$GOOS-$GOARCH"), runtimeProgram)
	}
	return moduleSource(h, version.Operon())
}

// moduleSource makes a module that requires one version of Operon's, since `go install` cannot choose where a
// program for another platform goes.
func moduleSource(h home.Home, wanted string) (Options, error) {
	source := Options{
		Home: h, Dir: filepath.Join(h.Cache, "runtime-source", wanted), Package: runtimePackage,
		Flags: []string{"-mod=mod"}, Env: []string{"GOWORK=off"}, immutable: true,
	}
	file := filepath.Join(source.Dir, "go.mod")
	if _, err := os.Stat(file); err == nil {
		return source, nil
	}
	return source, atomicfs.WriteFile(file, fmt.Appendf(nil, "module runtime-source\n\nrequire %s %s\n", version.Module, wanted), 0o644)
}
