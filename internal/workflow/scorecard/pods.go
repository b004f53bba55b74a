package scorecard

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/operator-framework/api/pkg/apis/scorecard/v1alpha3"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/kube"
)

const cleanUpTime = 30 * time.Second

// podRunner runs custom tests. They get the bundle from one ConfigMap.
type podRunner struct {
	Options
	cluster   *kube.Cluster
	configMap *corev1.ConfigMap
	storage   string
}

func startPodRunner(ctx context.Context, b *bundle.Bundle, config v1alpha3.Configuration, options Options) (*podRunner, error) {
	archive, err := pack(b)
	if err != nil {
		return nil, err
	}
	cluster, err := options.Connect()
	if err != nil {
		return nil, fmt.Errorf("custom tests run as pods, so they need a cluster (--selector suite=olm leaves them out): %w", err)
	}
	options.ServiceAccount = cmp.Or(config.ServiceAccount, options.ServiceAccount)
	r := &podRunner{Options: options, cluster: cluster, storage: config.Storage.Spec.MountPath.Path, configMap: &corev1.ConfigMap{
		GenerateName: testName + "-", Namespace: cluster.Namespace, Labels: map[string]string{"app": testName},
		BinaryData: map[string][]byte{archiveName: archive},
	}}
	if err := cluster.Create(ctx, r.configMap); err != nil {
		return nil, fmt.Errorf("upload the bundle for the custom tests: %w", err)
	}
	return r, nil
}

func pack(b *bundle.Bundle) ([]byte, error) {
	files, err := b.FilesAsRead()
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	archive := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(files[name]))}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(files[name]); err != nil {
			return nil, err
		}
	}
	err = errors.Join(archive.Close(), compressed.Close())
	return out.Bytes(), err
}

// cleanUp also runs after a timeout or Ctrl-C.
func (r *podRunner) cleanUp(ctx context.Context) error {
	if r.SkipCleanup {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTime)
	defer cancel()
	err := errors.Join(
		r.cluster.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(r.configMap.Namespace), client.MatchingLabels{runLabel: r.configMap.Name}),
		r.cluster.Delete(ctx, r.configMap),
	)
	if err != nil {
		return fmt.Errorf("remove ConfigMap %s and its test pods: %w", r.configMap.Name, err)
	}
	return nil
}

func (r *podRunner) run(ctx context.Context, test v1alpha3.TestConfiguration) v1alpha3.TestStatus {
	status, log, err := r.runPod(ctx, test)
	if err != nil {
		status.Results = append(status.Results, v1alpha3.TestResult{Name: Name(test), State: v1alpha3.ErrorState, Errors: []string{err.Error()}, Log: log})
	}
	return status
}

func (r *podRunner) runPod(ctx context.Context, test v1alpha3.TestConfiguration) (status v1alpha3.TestStatus, log string, err error) {
	storage := cmp.Or(test.Storage.Spec.MountPath.Path, r.storage)
	pod := r.pod(test, storage)
	if err := r.cluster.Create(ctx, pod); err != nil {
		return status, "", fmt.Errorf("create the test's pod: %w", err)
	}
	if err := r.await(ctx, pod, storage != ""); err != nil {
		return status, "", err
	}
	log = r.cluster.Log(ctx, pod, corev1.PodLogOptions{Container: testName})
	if json.Unmarshal([]byte(log), &status) != nil || len(status.Results) == 0 {
		return v1alpha3.TestStatus{}, log, errors.New(`the test's whole log must be one JSON object like {"results": [{"name": "...", "state": "pass"}]}`)
	}
	if storage != "" {
		err = r.gather(ctx, pod, test, storage)
	}
	return status, "", err
}

// await waits until the test's container has ended, and the storage container, if any, runs.
func (r *podRunner) await(ctx context.Context, pod *corev1.Pod, withStorage bool) error {
	return r.cluster.Until(ctx, pod.Namespace, []client.ObjectList{&corev1.PodList{}}, func(ctx context.Context) (string, error) {
		if err := r.cluster.Get(ctx, client.ObjectKeyFromObject(pod), pod); err != nil {
			return "", err
		}
		if kube.Simulated(pod) {
			return "", fmt.Errorf("pod %s is simulated, so the test did not run; choose a real cluster with --context", pod.Name)
		}
		states := map[string]corev1.ContainerState{}
		for _, container := range pod.Status.ContainerStatuses {
			states[container.Name] = container.State
		}
		if states[testName].Terminated != nil && (!withStorage || states[storageName].Running != nil) {
			return "", nil
		}
		return "pod " + pod.Name + " to finish", r.cluster.PodProblem(ctx, pod)
	})
}
