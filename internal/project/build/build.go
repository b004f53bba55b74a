// Package build makes a project's operator image, honouring its Dockerfile if it has one.
package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/image/gobuild"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/build/dockerfile"
	"operon.dev/operon/internal/project/plugin"
	"operon.dev/operon/internal/project/plugins"
)

// OwnDockerfile is read in place of a project's Dockerfile. An empty one asks for Operon's defaults.
const OwnDockerfile = "Dockerfile.operon"

// Options adjust a build. Client, which must have a home, is required.
type Options struct {
	Client *image.Client
	// Platforms default to Linux on the architecture that the Dockerfile fixes, or else on this machine's.
	Platforms []v1.Platform
	// Runnable makes sure that the embedded cluster can run the image, whatever its platforms.
	Runnable bool
	// Embedded says that only the embedded cluster will run it, so that it may lean on this machine's programs.
	Embedded bool
	Format   image.Format
	// Base replaces the Dockerfile's base, or the built-in one.
	Base string
	// Dockerfile is the file to honour, if not the project's own, and Args are its build arguments.
	Dockerfile string
	Args       map[string]string
	Labels     map[string]string
}

// Image builds the operator's image, or an index if there are several platforms. It generates no code.
func Image(ctx context.Context, p *project.Project, o Options) (image.Artifact, error) {
	planFor, build := func(platform v1.Platform) (gobuild.Options, error) { return plan(ctx, p, o, platform) }, gobuild.Build
	if kind := plugins.For(p); kind != nil {
		contents, err := kind.Image(ctx, p, plugin.ImageOptions{Home: o.Client.Home(), Base: o.Base, Embedded: o.Embedded})
		if err != nil {
			return nil, err
		}
		build = gobuild.BuildRuntime
		planFor = func(platform v1.Platform) (gobuild.Options, error) {
			return planRuntime(ctx, p, o, platform, kind.Runtime(), contents)
		}
	}
	platforms := o.Platforms
	if len(platforms) == 0 {
		platforms = []v1.Platform{image.DefaultPlatform()}
	}
	var images []v1.Image
	var program *image.Program
	for i, platform := range platforms {
		options, err := planFor(platform)
		if err != nil {
			return nil, err
		}
		options.Runnable = o.Runnable && program == nil && i == len(platforms)-1
		built, err := build(ctx, options)
		if err != nil || len(platforms) == 1 {
			return built, err
		}
		digest, err := built.Digest()
		if err != nil {
			return nil, err
		}
		if found, ok := image.Built(options.Home, digest.String()); ok {
			program = &found
		}
		images = append(images, built.(v1.Image))
	}
	index, err := image.Index(images...)
	if err != nil || program == nil {
		return index, err
	}
	return index, image.Record(o.Client.Home(), index, *program)
}

// plan says how to build for one platform, which a Dockerfile may treat differently from the others.
func plan(ctx context.Context, p *project.Project, o Options, platform v1.Platform) (gobuild.Options, error) {
	options := gobuild.Options{Home: o.Client.Home(), Dir: p.Dir, Package: p.MainPackage(), Platforms: []v1.Platform{platform}, Format: o.Format}
	var base v1.Image
	chooseBase := func(ref string) (config v1.Config, err error) {
		if o.Base == "" && builtInBase.MatchString(ref) {
			return builtInConfig(ref), nil
		}
		base, config, err = pullBase(ctx, o.Client, cmp.Or(o.Base, ref), platform)
		return config, err
	}
	recipe, err := readDockerfile(p, o, dockerfile.Input{Platform: platform, Base: chooseBase})
	if err != nil {
		return options, err
	}
	if recipe == nil {
		recipe = &dockerfile.Recipe{Path: gobuild.ManagerPath, Configure: func(*v1.Config) {}}
		if _, err := chooseBase("scratch"); err != nil {
			return options, fmt.Errorf("base image: %w", err)
		}
	} else {
		program := recipe.Program
		if fixed := program.Architecture; len(o.Platforms) == 0 && fixed != "" && fixed != platform.Architecture {
			o.Platforms = []v1.Platform{{OS: "linux", Architecture: fixed}}
			return plan(ctx, p, o, o.Platforms[0])
		}
		options.Dir, options.Package, options.Flags, options.Env, options.LDFlags = program.Dir, program.Package, program.Flags, program.Env, program.LDFlags
	}
	options.Path, options.Files = recipe.Path, recipe.Files
	options.Edit = func(config *v1.Config) {
		recipe.Configure(config)
		maps.Copy(config.Labels, o.Labels)
	}
	return options, placeOn(base, &options)
}

// builtInBase matches the bases that hold no more than Operon's own. One that is pinned by digest is pulled.
var builtInBase = regexp.MustCompile(`^(scratch|gcr\.io/distroless/static(-debian\d+)?(:(latest|nonroot))?)$`)

func builtInConfig(ref string) v1.Config {
	config := v1.Config{Env: []string{gobuild.SearchPath}}
	if strings.HasSuffix(ref, ":nonroot") {
		config.WorkingDir = gobuild.UserHome
	}
	return config
}

func pullBase(ctx context.Context, client *image.Client, ref string, platform v1.Platform) (v1.Image, v1.Config, error) {
	if ref == "scratch" { // No registry has it.
		return nil, builtInConfig(ref), nil
	}
	artifact, err := client.Get(ctx, ref)
	if err != nil {
		return nil, v1.Config{}, err
	}
	platform.OS = "linux"
	base, err := image.ForPlatform(artifact, platform)
	if err != nil {
		return nil, v1.Config{}, fmt.Errorf("%s: %w", ref, err)
	}
	file, err := base.ConfigFile()
	if err != nil {
		return nil, v1.Config{}, fmt.Errorf("%s: %w", ref, err)
	}
	if len(file.Config.OnBuild) > 0 {
		return nil, v1.Config{}, fmt.Errorf("%s has ONBUILD instructions, which need a container", ref)
	}
	return base, file.Config, nil
}

func readDockerfile(p *project.Project, o Options, in dockerfile.Input) (*dockerfile.Recipe, error) {
	name, file := o.Dockerfile, o.Dockerfile
	if name == "" {
		name = findDockerfile(p)
		file = p.Path(name)
	}
	if name == "" {
		if len(o.Args) > 0 {
			return nil, errors.New("build arguments need a Dockerfile, and the project has none")
		}
		return nil, nil
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	in.Name, in.Text, in.Context, in.Args = name, text, p.Dir, o.Args
	recipe, err := dockerfile.Read(in)
	if unsupported := (*dockerfile.UnsupportedError)(nil); errors.As(err, &unsupported) {
		return nil, fmt.Errorf("%w\nChange that line, or write a %s, which Operon reads instead (an empty one builds just the program), or build with Docker", err, OwnDockerfile)
	}
	if recipe == nil && err == nil && len(o.Args) > 0 {
		return nil, fmt.Errorf("%s declares no build arguments", name)
	}
	return recipe, err
}

func findDockerfile(p *project.Project) string {
	entries, _ := os.ReadDir(p.Dir) // The compiler will say so if it is unreadable.
	for _, name := range []string{OwnDockerfile, "Dockerfile", "Containerfile"} {
		if i := slices.IndexFunc(entries, func(e os.DirEntry) bool { return !e.IsDir() && strings.EqualFold(e.Name(), name) }); i >= 0 {
			return entries[i].Name()
		}
	}
	return ""
}
