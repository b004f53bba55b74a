// Package config reads a project's config directory, as `kustomize build` would, without changing a file.
package config

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/descriptors"
)

// Directories of a project, relative to its root.
const (
	DefaultDir   = "config/default"
	ManifestsDir = "config/manifests"
	SamplesDir   = "config/samples"
	// ExternalCRDDir holds the CRDs of other operators that this one needs in tests and trial runs. They are not shipped.
	ExternalCRDDir = "config/crd/external"
	managerDir     = "config/manager"
)

// Options says which of a project's manifests to read.
type Options struct {
	// Image replaces the operator's image, unless it is empty.
	Image string
	// Bundle reads what goes into a bundle: config/manifests where that has a kustomization, and the base CSV.
	Bundle bool
	// Dir is a kustomization to read in place of the usual one, relative to the project.
	Dir string
}

// Config is what a project installs.
type Config struct {
	// Objects holds the Namespace, CRDs, RBAC, Deployment and so on, in kustomize's order.
	Objects []manifest.Object
	// Samples are the example resources.
	Samples []manifest.Object
	// ExternalCRDs are those in ExternalCRDDir.
	ExternalCRDs []manifest.Object
	// Base is the ClusterServiceVersion to start a bundle from, and Scorecard the scorecard's Configuration.
	// They are read with Options.Bundle, and are nil if the project has none.
	Base, Scorecard *manifest.Object
}

// Load reads a project's manifests.
func Load(p *project.Project, options Options) (*Config, error) {
	dir := options.Dir
	if dir == "" {
		dir = DefaultDir
		if options.Bundle && kustomizationIn(p, ManifestsDir) != "" {
			dir = ManifestsDir
		}
	}
	if kustomizationIn(p, dir) == "" {
		return nil, fmt.Errorf("%s has no kustomization.yaml: add one that lists the operator's manifests", p.Path(dir))
	}
	objects, err := build(p, dir, options.Image)
	if err != nil {
		return nil, err
	}
	config := &Config{}
	if config.Samples, err = readDir(p, SamplesDir); err != nil {
		return nil, err
	}
	if config.ExternalCRDs, err = readDir(p, ExternalCRDDir); err != nil {
		return nil, err
	}
	if err := config.sort(objects, dir == ManifestsDir); err != nil {
		return nil, err
	}
	if options.Bundle {
		if err := config.completeBase(p); err != nil {
			return nil, err
		}
	}
	if options.Image != "" {
		if err := config.setImage(options.Image); err != nil {
			return nil, fmt.Errorf("%s: %w", dir, err)
		}
	}
	return config, nil
}

// BaseFile is where a project keeps the base ClusterServiceVersion of a package, below a directory such as ManifestsDir.
func BaseFile(dir, pkg string) string {
	return path.Join(dir, "bases", pkg+".clusterserviceversion.yaml")
}

// sort files each object of a build under its field.
func (c *Config) sort(objects []manifest.Object, includesSamples bool) error {
	owned := map[schema.GroupKind]bool{}
	for _, object := range objects {
		if object.GetKind() == "CustomResourceDefinition" {
			group, _, _ := unstructured.NestedString(object.Object, "spec", "group")
			kind, _, _ := unstructured.NestedString(object.Object, "spec", "names", "kind")
			owned[schema.GroupKind{Group: group, Kind: kind}] = true
		}
	}
	var samples []manifest.Object
	for _, object := range objects {
		var single **manifest.Object
		switch gk := object.GroupVersionKind().GroupKind(); {
		case gk.Kind == "ClusterServiceVersion":
			single = &c.Base
		case gk == schema.GroupKind{Group: "scorecard.operatorframework.io", Kind: "Configuration"}:
			single = &c.Scorecard
		case includesSamples && (owned[gk] || strings.HasPrefix(object.Source.File, SamplesDir+"/")):
			samples = append(samples, object)
			continue
		default:
			c.Objects = append(c.Objects, object)
			continue
		}
		if *single != nil {
			return object.Errorf("a project has one %s, and %s has one already; remove either from its kustomization", object.GetKind(), (*single).Source)
		}
		*single = &object
	}
	// The overlay may have patched the samples, or left some out.
	if len(samples) > 0 {
		c.Samples = samples
	}
	return nil
}

// completeBase reads the base if no kustomization did, and adds the descriptions of kinds that it lacks.
func (c *Config) completeBase(p *project.Project) error {
	if file := BaseFile(ManifestsDir, p.Name); c.Base == nil && p.Has(file) {
		data, err := os.ReadFile(p.Path(file))
		if err != nil {
			return err
		}
		if c.Base, err = ParseBase(file, data); err != nil {
			return err
		}
	}
	if c.Base == nil {
		return nil
	}
	owned, err := descriptors.Owned(p, ".")
	if err != nil {
		return err
	}
	return descriptors.Merge(*c.Base, owned, false)
}

// ParseBase reads a file that holds a base ClusterServiceVersion.
func ParseBase(file string, data []byte) (*manifest.Object, error) {
	objects, err := manifest.Parse(file, data)
	if err != nil {
		return nil, err
	}
	if len(objects) != 1 || objects[0].GetKind() != "ClusterServiceVersion" {
		return nil, fmt.Errorf("%s must hold one ClusterServiceVersion and nothing else", file)
	}
	return &objects[0], nil
}

// readDir returns what a directory's kustomization builds or, if it has none, what its files hold.
func readDir(p *project.Project, dir string) ([]manifest.Object, error) {
	if !p.Has(dir) {
		return nil, nil
	}
	if kustomizationIn(p, dir) != "" {
		return build(p, dir, "")
	}
	entries, err := fs.ReadDir(os.DirFS(p.Dir), dir)
	if err != nil {
		return nil, err
	}
	var objects []manifest.Object
	for _, entry := range entries {
		if entry.IsDir() || strings.HasPrefix(entry.Name(), ".") || !manifest.HasExtension(entry.Name()) {
			continue
		}
		more, err := readFile(p, path.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		objects = append(objects, more...)
	}
	return objects, nil
}

func readFile(p *project.Project, file string) ([]manifest.Object, error) {
	data, err := os.ReadFile(p.Path(file))
	if err != nil {
		return nil, err
	}
	return manifest.Parse(file, data)
}
