// Package up takes a project from source to a subscribed, running operator with its samples applied, and back.
//
// It keeps no state of its own. Images are named by content, and the project's CatalogSource records which
// version was published last, so a run that failed or was interrupted is simply run again.
package up

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/progress"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/build"
	"operon.dev/operon/internal/project/config"
	"operon.dev/operon/internal/project/generate"
	"operon.dev/operon/internal/project/plugin"
)

// Options say which project goes where.
type Options struct {
	// Dir lies in the project.
	Dir string
	// Cluster is the embedded one unless it names a context. Its namespace defaults to the project's own.
	Cluster kube.Options
	// Registry is the HOST[:PORT][/PATH] below which images are pushed. It defaults to the embedded cluster's.
	Registry string
	Images   image.Options
	Build    build.Options
	Mode     admin.InstallMode
	// AllowFieldLoss lets an upgrade drop fields that stored resources have set.
	AllowFieldLoss bool
	// DryRun builds, but pushes nothing and changes nothing in the cluster.
	DryRun bool
	// Timeout bounds each wait for the cluster.
	Timeout  time.Duration
	Progress *progress.Reporter
}

// Result is what runs in the end.
type Result struct {
	Context   string `json:"context"`
	Namespace string `json:"namespace"`
	Package   string `json:"package"`
	CSV       string `json:"csv"`
	Image     string `json:"image"`
	// Changed is false if this very version was published already.
	Changed bool          `json:"changed"`
	Changes []kube.Change `json:"changes"`
	Samples []Sample      `json:"samples"`
}

// run is one journey of a project to a cluster.
type run struct {
	Options
	*target
	project *project.Project
	config  *config.Config
	images  *image.Client
	manager admin.Manager
}

// Run brings the project up, or up to date.
func Run(ctx context.Context, options Options) (*Result, error) {
	p, err := project.Load(options.Dir)
	if err != nil {
		return nil, err
	}
	r := &run{Options: options, project: p}
	if err := r.Progress.Run("Cluster", func(step *progress.Step) error { return r.connect(ctx, step) }); err != nil {
		return nil, err
	}

	// Neither half cancels the other: each ends soon, and what it did is kept for the next run.
	var managerChanges []kube.Change
	managerDone := make(chan error, 1)
	go func() {
		managerDone <- r.Progress.Run("Lifecycle manager", func(step *progress.Step) (err error) {
			managerChanges, err = r.ensureManager(ctx, step)
			return err
		})
	}()
	operatorImage, err := r.buildOperator(ctx)
	if err := errors.Join(err, <-managerDone); err != nil {
		return nil, err
	}

	release, err := r.publish(ctx, operatorImage)
	if err != nil {
		return nil, err
	}
	result := &Result{
		Context: r.cluster.Context, Namespace: r.namespace, Package: p.Name,
		CSV: release.bundle.Name(), Image: operatorImage, Changed: release.isNew, Changes: managerChanges,
	}
	if err := r.deliver(ctx, release, result); err != nil {
		return nil, r.advise(err)
	}
	return result, nil
}

// buildOperator returns the operator's image by digest.
func (r *run) buildOperator(ctx context.Context) (pinned string, err error) {
	err = r.Progress.Run("Generate", func(step *progress.Step) error {
		generated, err := generate.Run(ctx, r.project, generate.Options{Home: r.Images.Home})
		for _, warning := range generated.Warnings {
			r.Progress.Warnf("%s", warning)
		}
		step.Resultf("%s", generated)
		if err == nil {
			r.config, err = config.Load(r.project, config.Options{Bundle: true})
		}
		return err
	})
	if err != nil {
		return "", err
	}
	var artifact image.Artifact
	err = r.Progress.Run("Compile", func(*progress.Step) error {
		options := r.Build
		options.Client, options.Runnable, options.Embedded = r.images, r.embedded, r.embedded
		if len(options.Platforms) == 0 {
			options.Platforms = r.platforms
		}
		artifact, err = build.Image(ctx, r.project, options)
		return err
	})
	if err != nil {
		return "", err
	}
	err = r.Progress.Run("Push operator image", func(step *progress.Step) error {
		pinned, err = r.push(ctx, r.project.Name, artifact)
		step.Resultf("%s", abbreviate(pinned))
		return err
	})
	return pinned, err
}

// push sends an image to the repository of that name, and returns it by digest.
func (r *run) push(ctx context.Context, name string, artifact image.Artifact) (string, error) {
	return admin.PushByContent(ctx, r.images, r.Registry+"/"+name, artifact, r.DryRun)
}

// wait runs a step that waits for the cluster.
func (r *run) wait(ctx context.Context, title string, work func(context.Context, *progress.Step) error) error {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	return r.Progress.Run(title, func(step *progress.Step) error { return work(ctx, step) })
}

// advise adds what an author can do about a failure in the cluster.
func (r *run) advise(err error) error {
	if denied, ok := errors.AsType[*kube.DeniedError](err); ok {
		if r.project.Language() != "go" {
			return fmt.Errorf("%w\nAllow it with a rule in %s, and run 'operon up' again", err, plugin.RoleFile(r.project))
		}
		advice := "Allow it with a marker in the controller's source, and run 'operon up' again:"
		for _, marker := range denied.Markers() {
			advice += "\n  " + marker
		}
		return fmt.Errorf("%w\n%s", err, advice)
	}
	if errors.Is(err, admin.ErrStuck) {
		return fmt.Errorf("%w\nIf stored resources stand in the way, --allow-field-loss lets them lose fields, and 'operon down --delete-crds' deletes them", err)
	}
	return err
}

func namespaceOf(p *project.Project, options kube.Options) string {
	return cmp.Or(options.Namespace, p.Name+"-system")
}

// abbreviate cuts a reference's digest to the length that people compare.
func abbreviate(pinned string) string {
	const dropped = 64 - 12
	return pinned[:max(len(pinned)-dropped, 0)]
}
