// Package sampletest tests a Helm or Ansible project: it deploys the operator to a throwaway cluster, under its own
// permissions, and has it reconcile and finalize each sample.
package sampletest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/cluster"
	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/progress"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/build"
	"operon.dev/operon/internal/project/config"
	"operon.dev/operon/internal/project/generate"
	"operon.dev/operon/internal/project/plugins"
	"operon.dev/operon/internal/project/watches"
	"operon.dev/operon/internal/workflow/deploy"
)

// Options configure Run.
type Options struct {
	Home home.Home
	// Timeout bounds each wait for the cluster.
	Timeout time.Duration
	// Output gets a line for each sample that passes.
	Output   io.Writer
	Progress *progress.Reporter
}

type test struct {
	Options
	cluster  *kube.Cluster
	operator client.ObjectKey
	// done is the condition that a reconciled resource has.
	done string
}

// Run fails at the first sample that does.
func Run(ctx context.Context, p *project.Project, o Options) (err error) {
	generated, err := generate.Run(ctx, p, generate.Options{Home: o.Home})
	for _, warning := range generated.Warnings {
		o.Progress.Warnf("%s", warning)
	}
	if err != nil {
		return err
	}
	manifests, err := config.Load(p, config.Options{Bundle: true})
	if err != nil {
		return err
	}
	// The other samples are there for these to use.
	watched, err := watchedSamples(p, manifests.Samples)
	if err != nil {
		return err
	}
	throwaway, discard, err := cluster.Throwaway(o.Home)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, discard()) }()

	t := &test{Options: o, done: plugins.For(p).Runtime().Done}
	if err := t.deploy(ctx, p, manifests, throwaway); err != nil {
		return err
	}
	o.Progress.Infof("The operator runs. All other pods are simulated.")
	if _, err := t.cluster.ApplyAll(ctx, manifests.Samples, false); err != nil {
		return err
	}
	for _, sample := range watched {
		if err := t.await(ctx, sample, false); err != nil {
			return err
		}
	}
	for _, sample := range slices.Backward(watched) {
		if err := t.await(ctx, sample, true); err != nil {
			return err
		}
		fmt.Fprintf(o.Output, "ok  %s was reconciled and deleted\n", sample)
	}
	return nil
}

func watchedSamples(p *project.Project, samples []manifest.Object) ([]manifest.Object, error) {
	data, err := os.ReadFile(p.Path(watches.FileName))
	if err != nil {
		return nil, err
	}
	entries, err := watches.Parse[watches.Watch](watches.FileName, data)
	samples = slices.DeleteFunc(slices.Clone(samples), func(sample manifest.Object) bool {
		return !slices.ContainsFunc(entries, func(w watches.Watch) bool { return w.GVK().GroupKind() == sample.GroupVersionKind().GroupKind() })
	})
	if err == nil && len(samples) == 0 {
		err = fmt.Errorf("there is nothing to test: put a resource of a kind that %s names in %s", watches.FileName, config.SamplesDir)
	}
	return samples, err
}

func (t *test) deploy(ctx context.Context, p *project.Project, manifests *config.Config, throwaway home.Home) error {
	info, err := cluster.Up(ctx, throwaway, cluster.Options{Ephemeral: true})
	if err != nil {
		return err
	}
	if t.cluster, err = kube.Connect(kube.Options{Kubeconfig: info.Kubeconfig, Context: info.Context}); err != nil {
		return err
	}
	if _, err := t.cluster.ApplyAll(ctx, manifests.ExternalCRDs, false); err != nil {
		return err
	}
	// A base is pulled as the user, and the image pushed with the cluster's own login.
	artifact, err := build.Image(ctx, p, build.Options{Client: image.NewClient(image.Options{Home: t.Home}), Runnable: true})
	if err != nil {
		return err
	}
	images := image.NewClient(image.Options{Home: throwaway})
	pinned, err := admin.PushByContent(ctx, images, info.Registry+"/"+p.Name, artifact, false)
	if err != nil {
		return err
	}
	operator, _, err := manifests.Operator()
	if err != nil {
		return err
	}
	t.operator = client.ObjectKeyFromObject(operator)
	ctx, cancel := context.WithTimeout(ctx, t.Timeout)
	defer cancel()
	_, err = deploy.Deploy(ctx, p, pinned, images, deploy.Options{Cluster: t.cluster, Progress: t.Progress})
	return err
}

// await waits until a sample is reconciled or, after deleting it, until it is gone.
func (t *test) await(ctx context.Context, sample manifest.Object, deleted bool) error {
	ctx, cancel := context.WithTimeout(ctx, t.Timeout)
	defer cancel()
	live := sample.DeepCopy()
	if live.GetNamespace() == "" {
		live.SetNamespace(t.cluster.Namespace)
	}
	if deleted {
		if err := t.cluster.Delete(ctx, live); client.IgnoreNotFound(err) != nil {
			return sample.Errorf("%w", err)
		}
	}
	failingSince := time.Now()
	err := t.cluster.Every(ctx, 100*time.Millisecond, func(ctx context.Context) (string, error) {
		if found, err := t.cluster.Find(ctx, client.ObjectKeyFromObject(live), live); !found {
			return "", err
		}
		if rollout, err := t.cluster.Rollout(ctx, t.operator); err != nil || rollout.Problem != nil {
			return "", errors.Join(err, rollout.Problem)
		}
		done, fault := t.judge(live)
		if fault == nil {
			failingSince = time.Now()
		} else if time.Since(failingSince) > retries {
			return "", fault
		}
		switch {
		case deleted:
			return "it to be deleted", nil
		case done.Status == metav1.ConditionTrue:
			return "", nil
		}
		return fmt.Sprintf("its condition %s: %s", t.done, done.Message), nil
	})
	if err != nil {
		return sample.Errorf("%w", err)
	}
	return nil
}

// retries is how long an operator may go on failing, as it does while it waits for another sample's objects.
const retries = 5 * time.Second

func (t *test) judge(resource *unstructured.Unstructured) (done metav1.Condition, fault error) {
	var fields struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	_ = manifest.Object{Unstructured: resource}.As(&fields) // A status of another shape has no conditions.
	for _, c := range fields.Status.Conditions {
		if c.Type == t.done {
			done = c
		} else if c.Status == metav1.ConditionTrue && slices.Contains([]string{"ReleaseFailed", "Irreconcilable", "Failure"}, c.Type) {
			fault = fmt.Errorf("%s: %s", c.Reason, c.Message)
		}
	}
	return done, fault
}
