// Package gotest runs a project's Go tests against the embedded control plane, and never against the user's own cluster.
package gotest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"operon.dev/operon/internal/cluster"
	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/progress"
	"operon.dev/operon/internal/project"
)

// patientStart is a default. envtest's own 20 seconds fail on a busy machine, where packages start their servers side by side.
const patientStart = "KUBEBUILDER_CONTROLPLANE_START_TIMEOUT=2m"

// Options say what to test.
type Options struct {
	Home home.Home
	// Args are those of go test.
	Args []string
	// Context, if not empty, is the context of the user's kubeconfig that the tests get in place of a throwaway cluster.
	Context        string
	Stdout, Stderr io.Writer
	Progress       *progress.Reporter
}

// Run runs go test. If the tests fail, the error is an *exec.ExitError.
func Run(ctx context.Context, p *project.Project, o Options) (err error) {
	assets, err := cluster.Assets(o.Home, cluster.Options{})
	if err != nil {
		return err
	}
	throwaway, discard, err := cluster.Throwaway(o.Home)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, discard()) }()
	serving, stopServing := context.WithCancel(ctx)
	defer stopServing()

	kubeconfig := filepath.Join(throwaway.Data, "kubeconfig")
	if o.Context == "" {
		err = offerCluster(serving, throwaway, kubeconfig, mayUseExistingCluster(p))
	} else {
		o.Progress.Infof("Using context %s", o.Context)
		err = copyContext(o.Context, kubeconfig)
	}
	if err != nil {
		return err
	}
	args, err := selectPackages(ctx, p, o.Args, o.Progress)
	if err != nil {
		return err
	}

	test := exec.CommandContext(ctx, "go", append([]string{"test"}, args...)...)
	test.Stdout, test.Stderr = o.Stdout, o.Stderr
	test.Cancel, test.WaitDelay = func() error { return test.Process.Signal(os.Interrupt) }, 10*time.Second
	test.Env = slices.Concat([]string{patientStart}, slices.DeleteFunc(os.Environ(), leadsElsewhere), []string{"KUBECONFIG=" + kubeconfig, "KUBEBUILDER_ASSETS=" + assets})
	if err := test.Run(); err != nil {
		return fmt.Errorf("go test: %w", err)
	}
	return nil
}

func leadsElsewhere(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	// envtest prefers TEST_ASSET_* to KUBEBUILDER_ASSETS. The last two are set in a pod, as on many CI systems.
	return slices.Contains([]string{"USE_EXISTING_CLUSTER", "TEST_ASSET_ETCD", "TEST_ASSET_KUBE_APISERVER", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"}, name)
}

// copyContext writes a kubeconfig that holds one of the user's contexts, and no other.
func copyContext(name, path string) error {
	config, err := clientcmd.NewDefaultClientConfigLoadingRules().Load()
	if err != nil {
		return err
	}
	config.CurrentContext = name
	if err := api.MinifyConfig(config); err != nil {
		return fmt.Errorf("%w; 'kubectl config get-contexts' lists the contexts", err)
	}
	return clientcmd.WriteToFile(*config, path)
}
