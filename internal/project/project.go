// Package project is the model of an operator's source directory, as its
// PROJECT file describes it. Its subpackages scaffold a project, generate its
// manifests and read its config directory.
package project

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"operon.dev/operon/internal/manifest"
)

// Paths in a project.
const (
	// FileName is the file that marks a project's root directory.
	FileName = "PROJECT"
	// BoilerplateFile holds the comment that starts each scaffolded or generated Go file.
	BoilerplateFile = "hack/boilerplate.go.txt"
	// CRDDir holds the generated CustomResourceDefinitions.
	CRDDir = "config/crd/bases"
)

// Keys of a project's layout and plugins.
const (
	// LayoutGo has cmd/main.go and internal/controller.
	LayoutGo = "go.kubebuilder.io/v4"
	// PluginScaffold marks a project that Operon scaffolded.
	PluginScaffold = "go.operon.dev/v1"
	// PluginInferRBAC has the role inferred from the code, on top of the markers.
	PluginInferRBAC = "rbac.operon.dev/v1"
)

// ErrNotFound means that a directory is not in a project.
var ErrNotFound = errors.New("no PROJECT file")

// Project is a PROJECT file and the directory that holds it.
type Project struct {
	// Dir is absolute.
	Dir string `yaml:"-"`

	Domain     string                    `yaml:"domain,omitempty"`
	Layout     Layout                    `yaml:"layout,omitempty"`
	MultiGroup bool                      `yaml:"multigroup,omitempty"`
	Plugins    map[string]map[string]any `yaml:"plugins,omitempty"`
	// Name is also the default package name and prefix of object names.
	Name string `yaml:"projectName,omitempty"`
	// Repo is the Go module path.
	Repo      string     `yaml:"repo,omitempty"`
	Resources []Resource `yaml:"resources,omitempty"`
	Version   string     `yaml:"version"`
	// Other keeps the keys of other tools.
	Other map[string]any `yaml:",inline"`

	header []byte
}

// Layout is the chain of plugins that scaffolded a project.
type Layout []string

// UnmarshalYAML accepts a list or one comma-separated string.
func (l *Layout) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*l = strings.Split(node.Value, ",")
		return nil
	}
	return node.Decode((*[]string)(l))
}

var leadingComments = regexp.MustCompile(`\A(#.*\n)*`)

// Load reads the project that dir is in: the nearest PROJECT file in dir or above it.
func Load(dir string) (*Project, error) {
	start, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(start); err != nil {
		return nil, err
	}
	for dir := start; ; dir = filepath.Dir(dir) {
		file := filepath.Join(dir, FileName)
		// Where letter case is ignored, a directory named "project" answers too.
		if info, err := os.Stat(file); err == nil && !info.IsDir() {
			return read(file)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if dir == filepath.Dir(dir) {
			return nil, fmt.Errorf("%w in %s or above it: go to an operator's directory, or start one with `operon init`", ErrNotFound, start)
		}
	}
}

func read(file string) (*Project, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	p := &Project{Dir: filepath.Dir(file), header: leadingComments.Find(bytes.TrimPrefix(data, []byte("\ufeff")))}
	text, err := manifest.OneDocument(file, data)
	if err != nil {
		return nil, err
	}
	if err := yaml.Unmarshal(text, p); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	if !slices.Contains([]string{"2", "3-alpha", "3"}, p.Version) {
		return nil, fmt.Errorf(`%s: version is %q, but Operon reads version "3"`, file, p.Version)
	}
	if p.Name == "" {
		p.Name = strings.ToLower(filepath.Base(p.Dir))
	}
	return p, nil
}

// Marshal returns the content of the PROJECT file.
func (p *Project) Marshal() ([]byte, error) {
	out := bytes.NewBuffer(slices.Clone(p.header))
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := errors.Join(encoder.Encode(p), encoder.Close()); err != nil {
		return nil, fmt.Errorf("encode %s: %w", FileName, err)
	}
	return out.Bytes(), nil
}

// Path returns the absolute path of a slash-separated path in the project.
func (p *Project) Path(rel string) string {
	return filepath.Join(p.Dir, filepath.FromSlash(rel))
}

// Has reports whether a file or directory is in the project.
func (p *Project) Has(rel string) bool {
	_, err := os.Stat(p.Path(rel))
	return err == nil
}

// Language is "go", "helm" or "ansible".
func (p *Project) Language() string {
	for _, plugin := range p.Layout {
		if name, _, ok := strings.Cut(plugin, ".sdk.operatorframework.io/"); ok && (name == "helm" || name == "ansible") {
			return name
		}
	}
	// Some generators write Go's layout whatever the project is.
	switch {
	case p.Has("go.mod") || !p.Has("watches.yaml"):
		return "go"
	case p.Has("helm-charts"):
		return "helm"
	}
	return "ansible"
}

// Native reports whether Operon scaffolded the project, rather than operator-sdk or kubebuilder.
func (p *Project) Native() bool {
	_, ok := p.Plugins[PluginScaffold]
	return ok
}

// InfersRBAC reports whether the role is generated from the code as well as from markers.
func (p *Project) InfersRBAC() bool {
	_, ok := p.Plugins[PluginInferRBAC]
	return ok
}

// MainFile is the operator's main.go, relative to Dir.
func (p *Project) MainFile() string {
	for _, file := range []string{"cmd/main.go", "main.go", "cmd/manager/main.go", "cmd/operator/main.go", "cmd/" + p.Name + "/main.go"} {
		if p.Has(file) {
			return file
		}
	}
	return "cmd/main.go"
}

// MainPackage is the operator's main package as `go build` takes it in Dir: "./cmd" or ".".
func (p *Project) MainPackage() string {
	return strings.TrimSuffix("./"+p.MainFile(), "/main.go")
}
