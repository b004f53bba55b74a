package deploy

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/progress"
)

const (
	// WorkingLine is what controller-runtime logs when a controller leads with full caches.
	WorkingLine = "Starting workers"
	// FirstPass is how long a working operator gets to show a fault.
	FirstPass = 150 * time.Millisecond
	// startPatience is short, since an operator may never log that line, or first wait out its predecessor's lease.
	startPatience = 2 * time.Second
)

// await waits for the manifests' Deployments, of which changes tell which are new.
func await(ctx context.Context, c *kube.Cluster, m *Manifests, changes []kube.Change, report *progress.Reporter) error {
	for _, object := range m.Objects {
		if object.GetKind() != deploymentKind {
			continue
		}
		key := client.ObjectKey{Namespace: cmp.Or(object.GetNamespace(), c.Namespace), Name: object.GetName()}
		if err := c.AwaitRollout(ctx, key); err != nil {
			return err
		}
		switch rollout, _ := c.Rollout(ctx, key); {
		case len(rollout.Pods) == 0:
		case kube.Simulated(&rollout.Pods[0]):
			report.Warnf("Deployment %s is only simulated: the embedded cluster runs just the images that 'operon build' made here", key)
		case object.Unstructured == m.Operator.Unstructured && !slices.Contains(changes, c.Change(kube.Unchanged, object.Unstructured)):
			if err := awaitFirstRequests(ctx, c, key); err != nil {
				return err
			}
		}
	}
	return nil
}

// awaitFirstRequests watches an operator come to work. It turns ready before it has asked the cluster for anything.
func awaitFirstRequests(ctx context.Context, c *kube.Cluster, key client.ObjectKey) error {
	deadline, working := time.Now().Add(startPatience), false
	return c.Every(ctx, 50*time.Millisecond, func(ctx context.Context) (string, error) {
		over := time.Now().After(deadline)
		rollout, err := c.Rollout(ctx, key)
		if err := cmp.Or(err, rollout.Problem); err != nil || over {
			return "", err
		}
		if !working && LastLogLine(ctx, c, rollout.Pods, WorkingLine) != "" {
			deadline, working = time.Now().Add(FirstPass), true
		}
		return "the operator to start its controllers", nil
	})
}

// LastLogLine returns the last recent line in the pods' logs that holds text, or "".
func LastLogLine(ctx context.Context, c *kube.Cluster, pods []corev1.Pod, text string) (last string) {
	const tailLines = 1000
	for _, pod := range pods {
		for _, container := range pod.Spec.Containers {
			for line := range strings.Lines(c.Log(ctx, &pod, corev1.PodLogOptions{Container: container.Name, TailLines: new(int64(tailLines))})) {
				if strings.Contains(line, text) {
					last = strings.TrimSpace(line)
				}
			}
		}
	}
	return last
}
