package live

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/image/gobuild"
	"operon.dev/operon/internal/progress"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/build"
	"operon.dev/operon/internal/project/generate"
	"operon.dev/operon/internal/project/plugins"
	"operon.dev/operon/internal/workflow/deploy"
)

// builder generates and compiles a project, always onto the same file, which go leaves alone if it is up to date.
type builder struct {
	dir, output string
	home        home.Home
	lock        *flock.Flock
	report      *progress.Reporter
	warned      []string
	// command starts the program's arguments.
	command []string
	edition int
}

// built is a project whose program and generated files are up to date.
type built struct {
	project   *project.Project
	manifests *deploy.Manifests
	program   fs.FileInfo
	// edition counts the builds of a project whose sources the program reads only when it starts.
	edition int
}

func newBuilder(dir string, h home.Home, report *progress.Reporter) (*builder, error) {
	sum := sha256.Sum256([]byte(dir))
	slot := filepath.Join(h.Cache, "run", fmt.Sprintf("%x", sum[:8]))
	if err := os.MkdirAll(slot, 0o755); err != nil {
		return nil, err
	}
	name := "manager"
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	b := &builder{dir: dir, output: filepath.Join(slot, name), home: h, lock: flock.New(filepath.Join(slot, "lock")), report: report, command: []string{name}}
	if locked, err := b.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("another 'operon run' is running in %s", dir)
	}
	return b, nil
}

func (b *builder) close() { _ = b.lock.Close() }

// build compiles while it generates, and again only if that changed Go code, which few edits do.
func (b *builder) build(ctx context.Context) (*built, error) {
	p, err := project.Load(b.dir)
	if err != nil {
		return nil, err
	}
	compiled := make(chan error, 1)
	go func() { compiled <- b.compile(ctx, p) }()
	result := &built{project: p}
	if p.Language() != "go" {
		b.edition++
		result.edition = b.edition
	}
	generated, generateErr := generate.Run(ctx, p, generate.Options{Home: b.home})
	if generateErr == nil {
		result.manifests, generateErr = deploy.Load(p, "")
	}
	err = <-compiled
	if slices.ContainsFunc(slices.Concat(generated.Written, generated.Removed), func(file string) bool { return strings.HasSuffix(file, ".go") }) {
		err = b.compile(ctx, p)
	}
	for _, warning := range generated.Warnings {
		if !slices.Contains(b.warned, warning) {
			b.report.Warnf("%s", warning)
		}
	}
	b.warned = generated.Warnings
	if len(generated.Written) > 0 {
		b.report.Infof("Generated %s", strings.Join(generated.Written, ", "))
	}
	if generateErr != nil {
		return nil, generateErr
	} else if err != nil {
		return nil, err
	}
	result.program, err = os.Stat(b.output)
	return result, err
}

// compile uses the flags of an image's build, with which it then shares Go's cache.
func (b *builder) compile(ctx context.Context, p *project.Project) (err error) {
	if kind := plugins.For(p); kind != nil {
		b.command = []string{"operon-runtime", kind.Runtime().Command(), "run"}
		b.output, err = gobuild.HostRuntime(ctx, b.home)
		return err
	}
	program := build.ProgramOf(p)
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-tags="+strings.Join(program.Tags, ","), "-o", b.output, program.Package)
	cmd.Dir, cmd.Env = p.Dir, append([]string{"CGO_ENABLED=0"}, os.Environ()...)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, 2*time.Second
	out, err := cmd.CombinedOutput()
	if failed := (*exec.ExitError)(nil); errors.As(err, &failed) {
		return &gobuild.CompileError{Package: program.Package, Output: strings.TrimSpace(string(out))}
	}
	return err
}
