// Package scorecard runs a bundle's tests: the built-in ones in this process, and custom ones as pods.
package scorecard

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path"
	"slices"
	"sync"

	"github.com/operator-framework/api/pkg/apis/scorecard/v1alpha3"
	"k8s.io/apimachinery/pkg/labels"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manifest"
)

// Config returns the tests that match a selector, from a file or, if that is "", from the bundle.
// A bundle that configures none gets the built-in ones.
func Config(b *bundle.Bundle, file string, selector labels.Selector) (config v1alpha3.Configuration, err error) {
	inBundle := path.Join(b.TestsDir(), "config.yaml")
	data, found := b.Extras[inBundle]
	if file != "" {
		if data, err = os.ReadFile(file); err != nil {
			return config, err
		}
	}
	source := manifest.Source{File: cmp.Or(file, path.Join(b.Origin.Location, inBundle))}
	if file == "" && !found {
		config = defaultConfig()
	} else if err := manifest.Unmarshal(source.File, data, &config); err != nil {
		return config, err
	} else if config.Kind != v1alpha3.ConfigurationKind {
		return config, source.Errorf("this is no scorecard configuration; it must have kind %s and apiVersion %s", v1alpha3.ConfigurationKind, v1alpha3.GroupVersion)
	}
	for i := range config.Stages {
		config.Stages[i].Tests = slices.DeleteFunc(config.Stages[i].Tests, func(test v1alpha3.TestConfiguration) bool {
			return !selector.Matches(labels.Set(test.Labels))
		})
	}
	return config, nil
}

// List returns the configured tests, without results.
func List(config v1alpha3.Configuration) v1alpha3.TestList {
	list := v1alpha3.NewTestList()
	list.Items = []v1alpha3.Test{}
	for _, stage := range config.Stages {
		for _, spec := range stage.Tests {
			test := v1alpha3.NewTest()
			test.Spec = spec
			list.Items = append(list.Items, test)
		}
	}
	return list
}

// Options says how custom tests run.
type Options struct {
	// Connect is called only if there is a custom test.
	Connect func() (*kube.Cluster, error)
	// ServiceAccount yields to the configuration's.
	ServiceAccount string
	// UntarImage and StorageImage need tar, and the second also sh and sleep.
	UntarImage, StorageImage string
	// Restricted makes the pods meet the restricted Pod Security level.
	Restricted bool
	// OutputDir gets the files that tests leave in their storage.
	OutputDir   string
	SkipCleanup bool
}

// Run runs the stages in order. A test that cannot finish, as when ctx runs out, gets the state "error".
func Run(ctx context.Context, b *bundle.Bundle, config v1alpha3.Configuration, options Options) (list v1alpha3.TestList, err error) {
	list = List(config)
	var pods *podRunner
	if slices.ContainsFunc(list.Items, func(test v1alpha3.Test) bool { return builtInFor(test.Spec) == nil }) {
		if pods, err = startPodRunner(ctx, b, config, options); err != nil {
			return list, err
		}
		defer func() { err = errors.Join(err, pods.cleanUp(ctx)) }()
	}
	remaining := list.Items
	for _, stage := range config.Stages {
		var running sync.WaitGroup
		for i := range stage.Tests {
			test := &remaining[i]
			running.Go(func() {
				if builtIn := builtInFor(test.Spec); builtIn != nil {
					test.Status = builtIn.run(b)
				} else {
					test.Status = pods.run(ctx, test.Spec)
				}
			})
			if !stage.Parallel {
				running.Wait()
			}
		}
		running.Wait()
		remaining = remaining[len(stage.Tests):]
	}
	return list, nil
}

// Failed counts the tests that have a result other than a pass.
func Failed(list v1alpha3.TestList) (failed int) {
	for _, test := range list.Items {
		if slices.ContainsFunc(test.Status.Results, func(r v1alpha3.TestResult) bool { return r.State != v1alpha3.PassState }) {
			failed++
		}
	}
	return failed
}

// Name returns what to call a test.
func Name(test v1alpha3.TestConfiguration) string {
	if len(test.Entrypoint) > 0 {
		return cmp.Or(test.Labels["test"], test.Entrypoint[len(test.Entrypoint)-1])
	}
	return cmp.Or(test.Labels["test"], test.Image)
}
