// Package plugin is what the commands need of a kind of project that has no Go code, but a watches.yaml which
// operon-runtime carries out. Package plugins lists the implementations.
package plugin

import (
	"context"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/rbac/infer"
)

// Plugin is a kind of project.
type Plugin interface {
	Runtime() Runtime
	// Scaffolder adds the plugin's flags to `init` or `create api`, and returns what acts on them.
	Scaffolder(flags *pflag.FlagSet) Scaffolder
	// Generate returns the files, other than the role, that follow from the sources, by their paths in the project.
	// It is called only for projects that Operon scaffolded.
	Generate(ctx context.Context, p *project.Project) (files map[string][]byte, warnings []string, err error)
	// Needs returns the permissions that the project's charts or roles need. [Needs] adds those of the loop itself.
	Needs(ctx context.Context, p *project.Project) (*infer.Result, error)
	// Image returns what the image holds beside the runtime.
	Image(ctx context.Context, p *project.Project, o ImageOptions) (Contents, error)
}

// Runtime describes a plugin, and the pod that runs its operators.
type Runtime struct {
	// Name is what --plugins takes and [project.Project.Language] returns, and Title the same for people.
	Name, Title string
	// Sources is a sentence for a new project's README that says where its logic is.
	Sources    string
	HealthPort int
	// MemoryRequest and MemoryLimit are quantities, such as "64Mi".
	MemoryRequest, MemoryLimit string
	Env                        []corev1.EnvVar
	// Done is the condition that is True on a resource that is reconciled.
	Done string
	// Frugal says that the runtime works without events, and that its owner references block no deletion.
	Frugal bool
}

// Command is the name that operon-runtime answers to.
func (r Runtime) Command() string { return r.Name + "-operator" }

// Home is the image's home and working directory.
func (r Runtime) Home() string { return "/opt/" + r.Name }

// Layout is the key in PROJECT.
func (r Runtime) Layout() string { return r.Name + ".sdk.operatorframework.io/v1" }

// Scaffolder says what a plugin adds to a project. It writes nothing.
type Scaffolder interface {
	// Init returns the files that every project of the plugin has, beyond those that all plugins share.
	Init() map[string][]byte
	// API returns what a new kind needs. It may fill in the group, version and kind of r, which are checked afterwards.
	API(ctx context.Context, p *project.Project, r *project.Resource, h home.Home) (API, error)
}

// API is a plugin's part of a new kind.
type API struct {
	// Files are keyed by their paths in the project. One that exists is kept.
	Files map[string][]byte
	// Watch is YAML, not indented: the fields of the entry in watches.yaml other than group, version and kind.
	Watch string
	// Sample is YAML, not indented: the fields of the sample's spec.
	Sample string
	// Spec and Status are the CRD's schemas. One that is nil takes anything.
	Spec, Status *apiextensionsv1.JSONSchemaProps
	Columns      []apiextensionsv1.CustomResourceColumnDefinition
	Notices      []string
}

// ImageOptions describe a build.
type ImageOptions struct {
	Home home.Home
	// Base is what --base names, if anything.
	Base string
	// Embedded says that the image is for the embedded cluster alone.
	Embedded bool
}

// Contents is a plugin's part of an image.
type Contents struct {
	// Sources are the project's files and directories that go into the home directory. Those that do not exist are
	// left out. If there is a Dockerfile, its COPY lines decide instead.
	Sources []string
	// Files are added in any case, by absolute paths.
	Files []image.File
	// Base, if set, chooses the image to build on where --base names none. It is given the Dockerfile's, and "" stands
	// for Operon's own, which holds no program. Without it, Operon's own takes the place of the old runtime's image.
	Base func(from string) (string, error)
	// Env has NAME=VALUE settings, which the Dockerfile's beat.
	Env []string
	// Replaces, if set, reports whether Files has the effect of a RUN line of the Dockerfile. Any other stops the build.
	Replaces func(command string) bool
}
