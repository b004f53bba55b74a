// Package gobuild makes images of Go programs, with no daemon and no base to pull.
//
// The same source, Go version and options give the same digest in any directory. A build in which nothing
// changed costs one `go build` that does nothing.
package gobuild

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/image"
)

// ManagerPath is where pod specs expect an operator's program.
const ManagerPath = "/manager"

// Options say what to build. Home and Dir are required.
type Options struct {
	Home home.Home
	// Dir is where go runs, and Package, "." by default, the main package or its one file.
	Dir     string
	Package string
	// Flags and Env are added to go build's, and LDFlags to the linker's.
	Flags   []string
	Env     []string
	LDFlags string

	// Platforms default to [image.DefaultPlatform]. Several give an index.
	Platforms []v1.Platform
	// Runnable also compiles for this machine if it is not among Platforms, so that [image.Built] knows the result.
	Runnable bool
	// Format defaults to that of Base, or else to OCI.
	Format image.Format
	// Base replaces the built-in one, which has CA roots, time zones, a user and /tmp.
	Base image.Artifact
	// Path is where the program goes. [ManagerPath], the default, leads to it in any case.
	Path string
	// Files are added beside the program.
	Files []image.File
	// Edit has the last word on each image's configuration.
	Edit func(*v1.Config)

	// immutable says that the source never changes, so that go need not be asked twice.
	immutable bool
}

// HostPlatform is this machine's. An image for it is enough for the embedded cluster, also where that is not Linux.
func HostPlatform() v1.Platform {
	return v1.Platform{OS: runtime.GOOS, Architecture: runtime.GOARCH}
}

func isHost(platform v1.Platform) bool { return platform.Satisfies(HostPlatform()) }

// Build compiles a program into an image, or an index of images. If it does not compile, the error is a [*CompileError].
func Build(ctx context.Context, o Options) (image.Artifact, error) {
	held := contents{Names: []string{cmp.Or(o.Path, ManagerPath)}, OwnBase: o.Base == nil}
	taken := slices.ContainsFunc(o.Files, func(file image.File) bool { return file.Path == ManagerPath })
	if held.Names[0] != ManagerPath && !taken {
		held.Names = append(held.Names, ManagerPath)
	}
	return assemble(o, held, func(platform v1.Platform, held contents) (entry, error) {
		return compile(ctx, o, platform, held)
	})
}

// assemble makes an image for each platform from the program that obtain gives, and puts them on record.
func assemble(o Options, contents contents, obtain func(v1.Platform, contents) (entry, error)) (image.Artifact, error) {
	if len(o.Platforms) == 0 {
		o.Platforms = []v1.Platform{image.DefaultPlatform()}
	}
	program := image.Program{Names: contents.Names}
	var images []v1.Image
	for _, platform := range o.Platforms {
		base, err := o.baseFor(platform)
		if err != nil {
			return nil, fmt.Errorf("base image: %w", err)
		}
		built, err := obtain(platform, contents)
		if err != nil {
			return nil, err
		}
		if isHost(platform) {
			program.Path = built.program()
		}
		if program.Layers, err = o.fileLayers(); err != nil {
			return nil, err
		}
		img, err := image.Append(base, o.configure(contents), slices.Concat(built.layers, program.Layers)...)
		if err != nil {
			return nil, err
		}
		images = append(images, img)
	}
	artifact, err := image.Index(images...)
	if err != nil {
		return nil, err
	}
	if program.Path == "" && o.Runnable {
		built, err := obtain(HostPlatform(), contents)
		if err != nil {
			return nil, err
		}
		program.Path = built.program()
	}
	if program.Path == "" {
		return artifact, nil
	}
	return artifact, image.Record(o.Home, artifact, program)
}

func (o Options) baseFor(platform v1.Platform) (v1.Image, error) {
	if o.Base == nil {
		return o.Format.Scratch(platform)
	}
	// Only this machine's node takes an image that is not for Linux, and it ignores the base.
	platform.OS = "linux"
	base, err := image.ForPlatform(o.Base, platform)
	if err != nil || o.Format == "" {
		return base, err
	}
	return o.Format.Convert(base)
}

func (o Options) fileLayers() ([]image.Layer, error) {
	files := slices.Clone(o.Files)
	for _, dir := range writableDirectories {
		// A layer that writes into a directory also sets its mode.
		within := func(file image.File) bool { return strings.HasPrefix(file.Path+"/", dir.Path+"/") }
		if o.Base == nil && (within(image.File{Path: o.Path}) || slices.ContainsFunc(o.Files, within)) {
			files = append(files, dir)
		}
	}
	if len(files) == 0 {
		return nil, nil
	}
	layer, err := image.NewLayer(files)
	return []image.Layer{layer}, err
}

// numericNonRoot matches the users that the kubelet can prove not to be root.
var numericNonRoot = regexp.MustCompile(`^[1-9][0-9]*(:|$)`)

func (o Options) configure(contents contents) func(*v1.Config) {
	return func(config *v1.Config) {
		config.Entrypoint, config.Cmd = contents.Names[:1:1], nil
		if !numericNonRoot.MatchString(config.User) {
			config.User = User
		}
		if contents.OwnBase {
			config.Env, config.WorkingDir = []string{SearchPath}, "/"
		}
		if o.Edit != nil {
			o.Edit(config)
		}
	}
}
