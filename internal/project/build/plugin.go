package build

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/image/gobuild"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/build/dockerfile"
	"operon.dev/operon/internal/project/plugin"
	"operon.dev/operon/internal/project/watches"
)

// planRuntime is plan for a project whose program is operon-runtime.
func planRuntime(ctx context.Context, p *project.Project, o Options, platform v1.Platform, runtime plugin.Runtime, contents plugin.Contents) (gobuild.Options, error) {
	program := "/usr/local/bin/" + runtime.Command()
	options := gobuild.Options{Home: o.Client.Home(), Platforms: []v1.Platform{platform}, Format: o.Format, Path: program}
	// The old runtime's image, under its own name or a distributor's.
	oldRuntime := regexp.MustCompile(`(^|/)(ose-)?` + runtime.Name + `(-rhel\d+)?-operator([:@]|$)`)
	entrypoint := []string{program, "run", "--watches-file=./" + watches.FileName}

	var base v1.Image
	in := dockerfile.Input{Platform: platform, NoProgram: true, Replaced: contents.Replaces}
	in.Base = func(ref string) (config v1.Config, err error) {
		if builtInBase.MatchString(ref) || contents.Base == nil && oldRuntime.MatchString(ref) {
			ref = ""
		}
		if o.Base == "" && contents.Base != nil {
			if ref, err = contents.Base(ref); err != nil {
				return config, err
			}
		}
		if ref = cmp.Or(o.Base, ref); ref == "" {
			config = builtInConfig(ref)
		} else if base, config, err = pullBase(ctx, o.Client, ref, platform); err != nil {
			return config, err
		}
		config.Env = slices.Concat(config.Env, []string{"HOME=" + runtime.Home()}, contents.Env)
		config.WorkingDir, config.Entrypoint = runtime.Home(), entrypoint
		return config, nil
	}
	recipe, err := readDockerfile(p, o, in)
	if err == nil && recipe == nil {
		in.Name, in.Text, in.Context = "the image's files", copyingDockerfile(p, contents.Sources), p.Dir
		recipe, err = dockerfile.Read(in)
	}
	if err != nil {
		return options, err
	}
	options.Files = slices.Concat(contents.Files, recipe.Files)
	options.Edit = func(config *v1.Config) {
		config.Entrypoint = entrypoint
		recipe.Configure(config)
		// The old image starts the runtime through an init process, which ours lacks.
		if i := slices.IndexFunc(config.Entrypoint, func(word string) bool { return path.Base(word) == runtime.Command() }); i > 0 && path.Base(config.Entrypoint[0]) == "tini" {
			config.Entrypoint = config.Entrypoint[i:]
		}
		maps.Copy(config.Labels, o.Labels)
	}
	return options, placeOn(base, &options)
}

// copyingDockerfile is what a project without a Dockerfile is built by, so that .dockerignore and links are treated alike.
func copyingDockerfile(p *project.Project, sources []string) []byte {
	text := "FROM scratch\n"
	for _, source := range slices.Compact(slices.Sorted(slices.Values(append([]string{watches.FileName}, sources...)))) {
		if p.Has(source) {
			literal := strings.NewReplacer(`$`, `\$`, `'`, `\'`).Replace(source)
			text += fmt.Sprintf("COPY [%q, %q]\n", literal, "./"+literal)
		}
	}
	return []byte(text)
}

// placeOn has the program and the files go where the links of a base, if there is one, lead.
func placeOn(base v1.Image, options *gobuild.Options) error {
	if base == nil {
		return nil
	}
	placed, err := image.Place(options.Home, base, slices.Concat([]image.File{{Path: options.Path}}, options.Files))
	if err != nil {
		return fmt.Errorf("base image: %w", err)
	}
	options.Base, options.Path, options.Files = base, placed[0].Path, placed[1:]
	return nil
}
