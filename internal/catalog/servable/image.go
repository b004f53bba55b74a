// Package servable makes catalog images that hold a server, which OLM runs as a pod.
package servable

import (
	"context"
	"runtime"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/servecmd"
	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/image/gobuild"
)

// Options say what goes under the catalog.
type Options struct {
	Home home.Home
	// Platforms default to Linux on this machine's architecture or, where this
	// machine is not Linux and so says little of the cluster, on amd64 and arm64.
	Platforms []v1.Platform
	// Base replaces Operon's runtime with an image that has /bin/opm. It brings its own platforms.
	Base image.Artifact
}

// Build returns an image, or an index of images, that serves the catalog on
// port 50051. It holds no cache, so nothing in it depends on where it was built.
func Build(ctx context.Context, c *catalog.Catalog, o Options) (image.Artifact, error) {
	contents, err := c.ImageFiles()
	if err != nil {
		return nil, err
	}
	var files []image.File
	for name, data := range contents {
		files = append(files, image.File{Path: name, Data: data})
	}
	if o.Base == nil {
		if len(o.Platforms) == 0 && runtime.GOOS != "linux" {
			o.Platforms = []v1.Platform{{OS: "linux", Architecture: "amd64"}, {OS: "linux", Architecture: "arm64"}}
		}
		if o.Base, err = gobuild.Runtime(ctx, o.Home, o.Platforms...); err != nil {
			return nil, err
		}
		files = append(files, image.File{Path: "bin/" + servecmd.ProbeName, Link: gobuild.RuntimePath})
	}
	return image.Extend(o.Home, o.Base, files, func(config *v1.Config) {
		config.Labels[catalog.ConfigsLabel] = catalog.ConfigsDir
		config.Entrypoint, config.Cmd = []string{gobuild.OpmPath}, []string{"serve", catalog.ConfigsDir}
		config.ExposedPorts = map[string]struct{}{"50051/tcp": {}}
	})
}
