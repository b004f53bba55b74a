package gobuild

import (
	"bytes"
	"cmp"
	"debug/buildinfo"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"operon.dev/operon/internal/image"
)

type component struct {
	Type    string `json:"type"`
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
	PURL    string `json:"purl,omitempty"`
}

// SBOM lists, as CycloneDX JSON, the Go modules that are linked into the programs of an artifact that [Build] made.
// It does not look into a base image's packages.
func SBOM(name string, a image.Artifact) ([]byte, error) {
	images, err := image.Images(a)
	if err != nil {
		return nil, err
	}
	components := map[string]component{}
	add := func(module, version string) {
		purl := "pkg:golang/" + module + "@" + url.QueryEscape(version)
		components[purl] = component{"library", module, version, purl}
	}
	for _, img := range images {
		info, err := programInfo(img)
		if err != nil {
			return nil, fmt.Errorf("read the program's modules: %w", err)
		}
		add("stdlib", strings.TrimPrefix(strings.Fields(info.GoVersion)[0], "go"))
		for _, dependency := range info.Deps {
			// A module that is replaced by a directory keeps its name.
			if replacement := dependency.Replace; replacement != nil && strings.HasPrefix(replacement.Version, "v") {
				dependency = replacement
			}
			add(dependency.Path, dependency.Version)
		}
	}
	digest, err := a.Digest()
	if err != nil {
		return nil, err
	}
	document, err := json.MarshalIndent(map[string]any{
		"bomFormat": "CycloneDX", "specVersion": "1.5", "version": 1,
		"metadata":   map[string]any{"component": component{Type: "container", Name: name, Version: digest.String()}},
		"components": slices.SortedFunc(maps.Values(components), func(a, b component) int { return cmp.Compare(a.PURL, b.PURL) }),
	}, "", "  ")
	return append(document, '\n'), err
}

func programInfo(img v1.Image) (*buildinfo.BuildInfo, error) {
	files, err := image.Files(img)
	if err != nil {
		return nil, err
	}
	program, err := fs.ReadFile(files, ManagerPath[1:])
	if err != nil {
		return nil, err
	}
	return buildinfo.Read(bytes.NewReader(program))
}
