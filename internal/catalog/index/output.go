package index

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os/exec"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/servable"
	"operon.dev/operon/internal/image"
)

// Dir is where Generate keeps the catalog.
const Dir = "index"

// Generate edits from, or else the catalog that is in Dir, saves it there and
// writes a Dockerfile for it. base may be empty.
func Generate(ctx context.Context, from *catalog.Catalog, dockerfile, base string, edit func(*catalog.Catalog) ([]string, error)) (notices []string, err error) {
	text, err := servable.Dockerfile{Dir: Dir, Base: base, Builder: base}.Text()
	if err != nil {
		return nil, err
	}
	notices, err = catalog.Update(ctx, Dir, "", func(c *catalog.Catalog) ([]string, error) {
		if len(c.Packages) > 0 && len(from.Packages) > 0 {
			return nil, fmt.Errorf("the directory %s holds a catalog already; move it, or leave out --from-index to add to it", Dir)
		}
		c.Merge(from)
		return edit(c)
	})
	if err != nil {
		return nil, err
	}
	return notices, atomicfs.WriteFile(dockerfile, text, 0o644)
}

// Tools returns the container tools to try for a value of --container-tool.
// If none is named, any will do for one who wants it, and otherwise none.
func Tools(named string, wanted bool) ([]string, error) {
	switch {
	case named == "podman", named == "docker":
		return []string{named}, nil
	case named == "" && wanted:
		return []string{"podman", "docker"}, nil
	case named == "", named == "none":
		return nil, nil
	}
	return nil, fmt.Errorf("%q is no container tool; choose podman, docker or none", named)
}

// HandOver loads an image into the first of the tools that is installed, and
// returns its name, or "" if there is none. The tools take one platform only:
// of several, they get amd64.
func HandOver(ctx context.Context, tools []string, ref string, a image.Artifact) (string, error) {
	for _, tool := range tools {
		if _, err := exec.LookPath(tool); err != nil {
			continue
		}
		if img, err := image.ForPlatform(a, v1.Platform{OS: "linux", Architecture: "amd64"}); err == nil {
			a = img
		}
		archive, w := io.Pipe()
		go func() { w.CloseWithError(image.WriteArchive(w, ref, a)) }()
		defer archive.Close()
		cmd := exec.CommandContext(ctx, tool, "load")
		cmd.Stdin = archive
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s load: %w: %s\nThe image is in the local store all the same; 'operon push %s' publishes it", tool, err, bytes.TrimSpace(out), ref)
		}
		return tool, nil
	}
	return "", nil
}
